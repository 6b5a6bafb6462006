"""Saving a Whisper network without extensions as a transformers checkpoint."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.models.checkpoints import load_pretrained
from fewhours.models.export_support import reject_components
from fewhours.models.int8 import dequantize_state_dict
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.text.tokenizer import NO_TIMESTAMPS_TOKEN, START_TOKEN, TRANSCRIBE_TOKEN, DecoderTokenizer


class TransformersWhisperRunner:
    """Runs a saved checkpoint with transformers only, for the parity check."""

    def __init__(self, checkpoint: Path) -> None:
        self.model = load_pretrained(transformers.WhisperForConditionalGeneration, checkpoint, strict=True)
        self.extractor = transformers.WhisperFeatureExtractor.from_pretrained(checkpoint)
        self.max_positions = self.model.config.max_target_positions

    def encode(self, samples: Samples) -> tuple[Any, None]:
        return self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features, None

    @torch.no_grad()
    def step(self, tokens: np.ndarray, features: Any, *_: Any) -> tuple[Any, None]:
        logits = self.model(features, decoder_input_ids=torch.from_numpy(tokens)).logits
        return logits.log_softmax(-1).numpy(), None


def save_whisper_checkpoint(
    network: WhisperNetwork,
    tokenizer: DecoderTokenizer,
    prefix: Sequence[int],
    has_lm: bool,
    output_directory: Path,
) -> TransformersWhisperRunner:
    """Write the checkpoint, and return a runner that transformers loaded from it."""
    components = {
        "the attention gates": network.decoder.has_gates,
        "the self-conditioning feedback": network.decoder.feedback is not None,
        "text segmented into morphs": tokenizer.morphs,
        "the fitted vocabulary": tokenizer.is_fitted,
        "windows shorter than 30 s": network.window != "full",
        "the CTC head": network.has_ctc,
        # Other runtimes treat every id above the no-timestamps token as a timestamp.
        "the added language token": not tokenizer.is_fitted
        and max(prefix) > tokenizer.vocabulary[NO_TIMESTAMPS_TOKEN],
    }
    reject_components(components, "Set `to` to onnx, which supports all of these.")
    reject_components({"the LM": has_lm}, "Set `to` to onnx, or export it without the LM.", "with_lm")

    config = copy.deepcopy(network.encoder.config)
    config.update({"vocab_size": len(tokenizer), "max_target_positions": network.decoder.max_positions})
    config.update(dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "forced_decoder_ids")))
    config._attn_implementation = "sdpa"
    alignment_heads = vars(config).pop("alignment_heads", None) or _list_default_alignment_heads(config)
    model = transformers.WhisperForConditionalGeneration(config)
    weights = dequantize_state_dict(network)
    for name, weight in model.model.state_dict().items():
        weight.copy_(weights[name.replace("encoder.layer_norm", "audio_norm")])
    model.generation_config = _create_generation_config(tokenizer, prefix, network.decoder.max_positions)
    model.generation_config.alignment_heads = alignment_heads
    model.save_pretrained(output_directory)
    backend = Tokenizer.from_str(tokenizer.backend.to_str())
    transformers.WhisperTokenizer(tokenizer_object=backend).save_pretrained(output_directory)
    network.encoder.create_feature_extractor().save_pretrained(output_directory)
    return TransformersWhisperRunner(output_directory)


def _list_default_alignment_heads(config: Any) -> list[list[int]]:
    """Return every head in the upper half of the decoder, the default of OpenAI's implementation."""
    layers = range(config.decoder_layers // 2, config.decoder_layers)
    return [[layer, head] for layer in layers for head in range(config.decoder_attention_heads)]


def _create_generation_config(tokenizer: DecoderTokenizer, prefix: Sequence[int], max_length: int) -> Any:
    """Set the training prefix as the default, so that callers need not name the language."""
    get_name, ids, end = tokenizer.backend.id_to_token, tokenizer.vocabulary, tokenizer.end_token
    is_multilingual = ids[TRANSCRIBE_TOKEN] in prefix
    language_settings = {
        "lang_to_id": {get_name(token): token for token in tokenizer.language_tokens},
        "task_to_id": {"transcribe": ids[TRANSCRIBE_TOKEN]},
        "language": get_name(prefix[1]),
        "task": "transcribe",
    }
    return transformers.GenerationConfig(
        decoder_start_token_id=ids[START_TOKEN],
        bos_token_id=end,
        eos_token_id=end,
        pad_token_id=end,
        no_timestamps_token_id=ids[NO_TIMESTAMPS_TOKEN],
        suppress_tokens=[
            token for token in tokenizer.special_tokens.tolist() if end < token <= ids[NO_TIMESTAMPS_TOKEN]
        ],
        begin_suppress_tokens=[],
        max_length=max_length,
        is_multilingual=is_multilingual,
        **(language_settings if is_multilingual else {}),
    )
