"""Tiny random checkpoints, and a synthetic tone language that they can learn in seconds."""

import json
from contextlib import contextmanager

import numpy as np
import pytest

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.errors import UserError

TONE_FREQUENCIES = {"a": 300, "m": 700, "i": 1300, "k": 2100, "u": 3200, " ": 5000}
WORDS = ["amma", "kai", "muk", "ika", "umi", "aki", "mau", "kum"]
FAMILIES = ["w2v-bert", "wav2vec2", "xls-r", "whisper"]
# Recipe settings with which the tiny Whisper encoder learns the tone language.
FAST_CTC_SETTINGS = {
    "training.epochs": 20,
    "training.least_steps": 0,
    "training.batch_seconds": 6,
    "training.learning_rate": 0.01,
    "training.precision": "fp32",
    "adapting.epochs": 0,
    "head.width": 32,
    "head.channel_dropout": 0.1,
    "augment.mix": 0.1,
    "augment.time_mask": 0.05,
}
TINY_ENCODER_SIZE = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
TINY_CONVOLUTION_SIZE = {
    "conv_dim": [16] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}


@contextmanager
def raises_user_error(code, **fields):
    """Assert that the block raises a `UserError` with this code and these field values."""
    with pytest.raises(UserError) as raised:
        yield raised
    assert {name: getattr(raised.value, name) for name in ("code", *fields)} == {"code": code, **fields}


def synthesize_tones(text, seed=0):
    """Return audio with a 100 ms tone per character, separated by 40 ms of silence."""
    times, gap = np.arange(SAMPLE_RATE // 10) / SAMPLE_RATE, np.zeros(SAMPLE_RATE // 25)
    tones = [0.3 * np.sin(2 * np.pi * TONE_FREQUENCIES[character] * times) for character in text]
    samples = np.concatenate([gap, *(segment for tone in tones for segment in (tone, gap))])
    return (samples + np.random.default_rng(seed).normal(0, 0.003, len(samples))).astype(np.float32)


def write_corpus(directory, sentence_count=48, seed=0, transform_text=str):
    """Write a table corpus without splits. The last parameter maps each text to its transcript."""
    generator, texts = np.random.default_rng(seed), {}
    while len(texts) < sentence_count:
        texts[" ".join(generator.choice(WORDS, generator.integers(2, 4)))] = None
    directory.mkdir(parents=True, exist_ok=True)
    rows = ["audio\ttext"]
    for index, text in enumerate(texts):
        (directory / f"{index}.wav").write_bytes(encode_audio(synthesize_tones(text, seed * 1000 + index)))
        rows.append(f"{index}.wav\t{transform_text(text)}")
    (directory / "clips.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return directory


def create_tiny_model(family):
    import torch
    import transformers

    torch.manual_seed(0)
    if family == "w2v-bert":
        config = transformers.Wav2Vec2BertConfig(
            **TINY_ENCODER_SIZE,
            conv_depthwise_kernel_size=5,
            left_max_position_embeddings=6,
            right_max_position_embeddings=3,
        )
        return transformers.Wav2Vec2BertModel(config).eval()
    if family == "whisper":
        config = transformers.WhisperConfig(
            d_model=32,
            encoder_layers=3,
            decoder_layers=1,
            encoder_attention_heads=2,
            decoder_attention_heads=2,
            encoder_ffn_dim=64,
            decoder_ffn_dim=64,
            init_std=0.1,
        )
        return transformers.WhisperForConditionalGeneration(config).eval()
    config = transformers.Wav2Vec2Config(
        **TINY_ENCODER_SIZE,
        **TINY_CONVOLUTION_SIZE,
        feat_extract_norm="layer" if family == "xls-r" else "group",
        do_stable_layer_norm=family == "xls-r",
        vocab_size=8,
        num_codevectors_per_group=16,
        codevector_dim=16,
        proj_codevector_dim=16,
        num_negatives=10,
    )
    # The published XLS-R checkpoint includes the quantizer.
    model_class = transformers.Wav2Vec2ForPreTraining if family == "xls-r" else transformers.Wav2Vec2ForCTC
    return model_class(config).eval()


def save_tiny_checkpoint(family, directory):
    create_tiny_model(family).save_pretrained(directory)
    return str(directory)


def save_tiny_ctc_checkpoint(directory):
    """Save a typical fine-tuned checkpoint: upper-case labels, "|" as the delimiter, and the blank last."""
    import transformers

    save_tiny_checkpoint("wav2vec2", directory)
    labels = ["|", "A", "M", "I", "K", "U", "[UNK]", "[PAD]"]
    (directory / "vocab.json").write_text(json.dumps({label: index for index, label in enumerate(labels)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(
        str(directory / "vocab.json"), unk_token="[UNK]", pad_token="[PAD]"
    )
    tokenizer.save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    return str(directory)
