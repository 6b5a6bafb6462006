"""Loading a transformers Whisper checkpoint."""

from pathlib import Path
from typing import Any, NamedTuple

from transformers import AutoTokenizer
from transformers.models.whisper import modeling_whisper
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from fewhours.errors import UserError
from fewhours.models.checkpoints import load_pretrained, translate_load_errors
from fewhours.text.tokenizer import NO_TIMESTAMPS_TOKEN, DecoderTokenizer


class PretrainedWhisper(NamedTuple):
    model: Any
    """A transformers `WhisperModel`."""
    tokenizer: DecoderTokenizer
    is_multilingual: bool
    language_code: str | None
    """The language that the checkpoint's generation config selects, if any."""
    suppress_tokens: list[int]
    begin_suppress_tokens: list[int]


def load_pretrained_whisper(checkpoint: Path) -> PretrainedWhisper:
    """Load the network, the tokenizer and the generation settings from a local directory."""
    model = load_pretrained(modeling_whisper.WhisperForConditionalGeneration, checkpoint, strict=True)
    with translate_load_errors(checkpoint):
        backend = AutoTokenizer.from_pretrained(checkpoint, trust_remote_code=False).backend_tokenizer
    if backend.token_to_id(NO_TIMESTAMPS_TOKEN) is None:
        raise UserError(
            "the checkpoint has no Whisper tokenizer. Save the tokenizer in the directory of the weights.",
            code="missing_tokenizer",
            path=checkpoint,
        )
    # Older checkpoints do not name the timestamp tokens.
    unnamed_tokens = range(backend.get_vocab_size(), model.config.vocab_size)
    backend.add_special_tokens([f"<|token {token}|>" for token in unnamed_tokens])
    backend.no_padding()
    backend.no_truncation()
    generation_config, tokenizer = model.generation_config, DecoderTokenizer(backend)
    # The encoder's config is stored in the model directory, from which export restores this setting.
    if alignment_heads := getattr(generation_config, "alignment_heads", None):
        model.model.encoder.config.alignment_heads = alignment_heads
    return PretrainedWhisper(
        model.model,
        tokenizer,
        getattr(generation_config, "is_multilingual", True),
        _get_language_code(generation_config, tokenizer),
        list(generation_config.suppress_tokens or ()),
        list(generation_config.begin_suppress_tokens or ()),
    )


def _get_language_code(generation_config: Any, tokenizer: DecoderTokenizer) -> str | None:
    """Read `language` ("swahili", "sw" or "<|sw|>"), or else the older `forced_decoder_ids`."""
    language = getattr(generation_config, "language", None)
    forced_token = dict(getattr(generation_config, "forced_decoder_ids", None) or ()).get(1)
    if language is None and forced_token in tokenizer.language_tokens:
        language = tokenizer.backend.id_to_token(forced_token)
    if not isinstance(language, str):
        return None
    name = language.lower().strip("<|>")
    return TO_LANGUAGE_CODE.get(name, name)
