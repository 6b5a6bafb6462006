"""Model directories with random weights, which emit more varied text than briefly trained models do."""

from dataclasses import asdict

import numpy as np
import torch
from tiny import WORDS, synthesize_tones

from fewhours import LanguageModel
from fewhours.decoding import Weights
from fewhours.decoding.joint_weights import JointWeights
from fewhours.model_store import resolve_model
from fewhours.model_store.directory import LanguageConfig, ModelDirectory, WhisperLanguageConfig
from fewhours.model_store.onnx_backend import create_onnx_runner, read_weights
from fewhours.model_store.saving import save_model
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.models.whisper.pretrained import load_pretrained_whisper
from fewhours.text import Alphabet, Normalizer
from fewhours.text.morphs import MorphModel
from fewhours.text.tokenizer import DecoderTokenizer
from fewhours.text.vocabulary_fitting import extend_vocabulary, fit_vocabulary, map_source_tokens

TEXTS = [" ".join(WORDS), "amma kai"]
LABELS = list(Alphabet.from_texts(TEXTS).labels)


def create_ctc_network(
    checkpoint, layer_count=3, frozen_count=3, averaged_count=1, int8=False, block_count=2
):
    torch.manual_seed(0)
    encoder = resolve_model(checkpoint).load_encoder(layer_count)
    head = CtcHead(encoder.hidden_size, len(LABELS), HeadConfig(block_count, 32, 3))
    return CtcNetwork(encoder, head, min(frozen_count, layer_count), averaged_count, int8)


def save_ctc_model(path, checkpoint, has_lm=False, labels=LABELS, parent=None, **network_options):
    """Save a model on the encoder of `checkpoint`. Its lineage starts at `parent`, if given."""
    network = create_ctc_network(checkpoint, **network_options)
    return _save_randomized(path, parent or checkpoint, network, has_lm, labels)


def save_whisper_model(path, checkpoint, language_code="sw", has_lm=False, extensions=()):
    """Save a plain fine-tune, with any of the `extensions` gates, feedback, clip, fitted, morphs and ctc."""
    torch.manual_seed(0)
    pretrained = load_pretrained_whisper(checkpoint)
    head = CtcHead(32, len(LABELS), HeadConfig(1, 32, 3)) if "ctc" in extensions else None
    network = WhisperNetwork(pretrained.model, head, "clip" if "clip" in extensions else "full")
    if "gates" in extensions:
        network.decoder.add_gates()
    if "feedback" in extensions:
        network.decoder.add_feedback()
    tokenizer = DecoderTokenizer(
        pretrained.tokenizer.backend, MorphModel.train(TEXTS) if "morphs" in extensions else None
    )
    tokenizer = fit_vocabulary(tokenizer, TEXTS, 0) if "fitted" in extensions else tokenizer
    tokenizer = extend_vocabulary(tokenizer, TEXTS, [language_code])
    network.decoder.remap_token_embeddings(map_source_tokens(tokenizer, pretrained.tokenizer))
    settings = WhisperLanguageConfig.model_validate(
        {"prefix": tokenizer.build_prefix(language_code), "rescores": False, "rescores_without_lm": False}
        | dict.fromkeys(("blend", "blend_without_lm"), asdict(JointWeights()))
    )
    return _save_randomized(path, checkpoint, network, has_lm, LABELS, language_code, settings, tokenizer)


def _save_randomized(path, base, network, has_lm, labels, language_code="sw", whisper=None, tokenizer=None):
    """Perturb constant weights first. Otherwise a graph that omitted them would pass the tests."""
    torch.manual_seed(1)
    for weight in network.state_dict().values():
        if weight.is_floating_point() and weight.min() == weight.max():
            weight += 0.15 * torch.randn_like(weight)
    directory = ModelDirectory(path)
    path.mkdir(exist_ok=True)
    if has_lm:
        LanguageModel.build(TEXTS).save(directory.get_lm_path(language_code))
    language = LanguageConfig(
        normalizer=Normalizer.for_language(language_code).to_dict(),
        decoder_weights=asdict(Weights()) if has_lm else None,
        beam=64 if has_lm else 1,
        whisper=whisper,
    )
    save_model(directory, network, labels, {language_code: language}, resolve_model(base), tokenizer)
    directory.write_clip_splits({})
    return directory


def load_both_runners(directory):
    """Return the model's torch runner, and its ONNX runner without post-training quantization."""
    reference = resolve_model(directory.path).load_reference()
    weights = read_weights(directory.path / reference.weights_filename, quantize=False)
    return reference.runner, create_onnx_runner(reference.config, weights)


def assert_graph_matches_network(directory):
    torch_runner, onnx_runner = load_both_runners(directory)
    samples = synthesize_tones("amma kai muk")
    for sample_count in (399, 2400, 16_161, len(samples)):
        expected = torch_runner.compute_log_probs(samples[:sample_count]).numpy()
        np.testing.assert_allclose(onnx_runner.compute_log_probs(samples[:sample_count]), expected, atol=0.01)
    assert np.isfinite(onnx_runner.compute_log_probs(np.zeros(8000, np.float32))).all()
