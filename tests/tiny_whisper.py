"""A tiny random Whisper with a tokenizer, and settings with which it learns the tone language."""

import json
from pathlib import Path

from tiny import WORDS

FAST_WHISPER_SETTINGS = {
    "training.epochs": 12,
    "training.batch_seconds": 6,
    "training.learning_rate": 0.01,
    "training.pretrained_learning_rate": 0.003,
    "training.precision": "fp32",
    "head.width": 32,
    "head.blocks": 1,
    "augment.time_mask": 0.0,
    "decoding.beam": 2,
}
SPECIAL_TOKENS = [
    "endoftext",
    "startoftranscript",
    "en",
    "sw",
    "ta",
    "translate",
    "transcribe",
    "notimestamps",
]


def save_tiny_whisper_checkpoint(directory, max_positions=64, decoder_layers=3):
    """Save a checkpoint with Whisper's token order: bytes, merges, special tokens, timestamps."""
    import tokenizers
    import torch
    import transformers

    bpe = tokenizers.Tokenizer(tokenizers.models.BPE())
    bpe.pre_tokenizer = byte_level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=266, initial_alphabet=byte_level.alphabet(), show_progress=False
    )
    bpe.train_from_iterator(WORDS, trainer)
    bpe_model = json.loads(bpe.to_str())["model"]
    tokenizer = transformers.WhisperTokenizer(bpe_model["vocab"], list(map(tuple, bpe_model["merges"])))
    tokenizer.add_tokens([f"<|{name}|>" for name in SPECIAL_TOKENS], special_tokens=True)
    tokenizer.add_tokens(["<|0.00|>", "<|0.02|>"])
    end, start = tokenizer.convert_tokens_to_ids(["<|endoftext|>", "<|startoftranscript|>"])
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        d_model=32,
        encoder_layers=2,
        decoder_layers=decoder_layers,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        max_target_positions=max_positions,
        init_std=0.1,
        pad_token_id=end,
        bos_token_id=end,
        eos_token_id=end,
        decoder_start_token_id=start,
        begin_suppress_tokens=[tokenizer.convert_tokens_to_ids("Ġ"), end],
    )
    transformers.WhisperForConditionalGeneration(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def update_generation_config(checkpoint, **settings):
    path = Path(checkpoint, "generation_config.json")
    path.write_text(
        json.dumps(json.loads(path.read_text("utf-8")) | {"_from_model_config": False} | settings)
    )
