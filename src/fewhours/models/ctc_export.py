"""Saving a CTC network with a linear head as a transformers checkpoint."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from fewhours.fileio.reading import read_json
from fewhours.fileio.writing import write_json, write_text
from fewhours.lm import LanguageModel
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.ctc_runner import TorchCtcRunner
from fewhours.models.export_support import reject_components
from fewhours.models.families import get_family
from fewhours.models.family import EncoderFamily
from fewhours.models.int8 import dequantize_state_dict
from fewhours.models.pretrained_ctc import PretrainedCtcNetwork

# Weights that were tuned for fewhours' decoder have a different meaning in pyctcdecode.
_PYCTCDECODE_DEFAULTS = {"alpha": 0.5, "beta": 1.5, "unk_score_offset": -10.0, "score_boundary": True}


def save_ctc_checkpoint(
    network: CtcNetwork, labels: Sequence[str], lm: LanguageModel | None, output_directory: Path
) -> TorchCtcRunner:
    """Write the checkpoint, and return a runner that transformers loaded from it."""
    family = get_family(network.encoder.config.to_dict())
    components = {
        f"a CTC head on the {family.name} encoder": family.weight_names is None,
        "the head's convolution blocks": network.head.config.blocks,
        "a head on the mean of several layers": min(network.averaged_layer_count, len(network.encoder.layers))
        > 1,
        # transformers reloads every CTC tokenizer with this word delimiter, whichever one was saved.
        "the label '|'": "|" in labels,
    }
    reject_components(components, "Set `to` to onnx, or train with the paper-ctc recipe.")
    has_other_characters = lm and not {character for word in lm.vocabulary for character in word} <= {*labels}
    component = "an LM with characters that are not labels"
    reject_components({component: has_other_characters}, "Export it without the LM.", "with_lm")

    _create_model(network, family, len(labels)).save_pretrained(output_directory)
    _write_processor(network.encoder.create_feature_extractor(), labels, output_directory)
    if lm:
        _write_lm(lm, labels, output_directory)
    return TorchCtcRunner(PretrainedCtcNetwork(output_directory))


def _create_model(network: CtcNetwork, family: EncoderFamily, label_count: int) -> Any:
    """Map the head's input norm to the encoder's final norm.

    A post-norm encoder has no final norm, so it gets an additional layer that applies only that norm.
    """
    config, head = copy.deepcopy(network.encoder.config), network.head
    config.update({"vocab_size": label_count, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None})
    config.update({"add_adapter": False})
    weights, norm_name = dequantize_state_dict(network), "encoder.layer_norm"
    if not getattr(config, "do_stable_layer_norm", False):
        layer_name = f"encoder.layers.{config.num_hidden_layers}"
        for name, template in dequantize_state_dict(network.encoder.layers[0]).items():
            weights[f"{layer_name}.{name}"] = torch.full_like(template, name.endswith("norm.weight"))
        norm_name, config.num_hidden_layers = f"{layer_name}.final_layer_norm", config.num_hidden_layers + 1
    weights |= {f"{norm_name}.weight": 1 / head.spread, f"{norm_name}.bias": -head.mean / head.spread}
    weights |= {"lm_head.weight": head.output.weight, "lm_head.bias": head.output.bias}

    model = transformers.AutoModelForCTC.from_config(config)
    for name, weight in model.state_dict().items():
        if not name.endswith("masked_spec_embed"):
            weight.copy_(weights[family.to_native_name(name)].detach().view_as(weight))
    return model


def _write_processor(feature_extractor: Any, labels: Sequence[str], output_directory: Path) -> None:
    vocabulary_path = output_directory / "vocab.json"
    write_json(vocabulary_path, {token: index for index, token in enumerate(["<pad>", "|", *labels[2:]])})
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        str(vocabulary_path),
        bos_token=None,
        eos_token=None,
        unk_token="<pad>",
        clean_up_tokenization_spaces=False,
    )
    feature_extractor.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)


def _write_lm(lm: LanguageModel, labels: Sequence[str], output_directory: Path) -> None:
    """Write the files of `Wav2Vec2ProcessorWithLM`, which itself needs pyctcdecode and KenLM to save them."""
    lm_directory = output_directory / "language_model"
    lm.save_arpa(lm_directory / f"{lm.order}gram.arpa")
    write_text(lm_directory / "unigrams.txt", "".join(f"{word}\n" for word in sorted(lm.vocabulary)))
    write_json(lm_directory / "attrs.json", _PYCTCDECODE_DEFAULTS)
    write_json(output_directory / "alphabet.json", {"labels": list(labels), "is_bpe": False})
    # The pipeline finds the LM through the feature extractor's config. `AutoProcessor` cannot load that
    # class, and reads processor_config.json first.
    extractor_path = output_directory / "preprocessor_config.json"
    write_json(extractor_path, read_json(extractor_path) | {"processor_class": "Wav2Vec2ProcessorWithLM"})
    write_json(output_directory / "processor_config.json", {"processor_class": "Wav2Vec2Processor"})
