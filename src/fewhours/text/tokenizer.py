"""Whisper's tokenizer: the pretrained byte-level BPE, or a unigram vocabulary fitted to the training text."""

import codecs
import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models

from fewhours.text.alphabet import compose_hangul, decompose_hangul
from fewhours.text.morphs import MorphModel, join_morphs

START_TOKEN, END_TOKEN = "<|startoftranscript|>", "<|endoftext|>"
TRANSCRIBE_TOKEN, NO_TIMESTAMPS_TOKEN = "<|transcribe|>", "<|notimestamps|>"
PREFIX_LENGTH = 4

_WHISPER_LANGUAGE_CODES = {"jv": "jw", "nb": "no", "fil": "tl"}
_LANGUAGE_TOKEN = re.compile(r"<\|[a-z]{2,3}\|>")
# Byte-level BPE represents a printable byte by itself, and every other byte by a code point from U+0100.
_PRINTABLE_BYTES = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_BYTES_BY_CODE_POINT = dict(enumerate(sorted(set(range(256)) - _PRINTABLE_BYTES), 0x100))


def format_language_token(language_code: str) -> str:
    return f"<|{_WHISPER_LANGUAGE_CODES.get(language_code, language_code)}|>"


class DecoderTokenizer:
    """Encodes text, and decodes tokens incrementally. With `morphs`, text is segmented into morphs first."""

    def __init__(self, backend: Tokenizer, morphs: MorphModel | None = None) -> None:
        self.backend, self.morphs = backend, morphs
        self.vocabulary: dict[str, int] = backend.get_vocab()
        self.end_token = self.vocabulary[END_TOKEN]
        self.is_fitted = isinstance(backend.model, models.Unigram)

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def token_bytes(self) -> list[bytes]:
        """The UTF-8 bytes of each token. Special tokens, identified by name, have none."""
        added_tokens = self.backend.get_added_tokens_decoder()
        token_bytes = [b""] * len(self)
        for name, token in self.vocabulary.items():
            if token in added_tokens:
                token_bytes[token] = b"" if name.startswith("<|") else name.encode()
            elif self.is_fitted:
                token_bytes[token] = name.encode()
            else:
                token_bytes[token] = name.translate(_BYTES_BY_CODE_POINT).encode("latin-1")
        return token_bytes

    @cached_property
    def special_tokens(self) -> NDArray[np.int64]:
        """The ids of the special tokens, which produce no text."""
        return np.flatnonzero([not token_bytes for token_bytes in self.token_bytes])

    @property
    def language_tokens(self) -> list[int]:
        """The ids of the language tokens."""
        return sorted(token for name, token in self.vocabulary.items() if _LANGUAGE_TOKEN.fullmatch(name))

    def build_prefix(self, language_code: str) -> list[int]:
        """Return the decoder prompt that precedes the first word."""
        return [
            self.vocabulary[name]
            for name in (
                START_TOKEN,
                format_language_token(language_code),
                TRANSCRIBE_TOKEN,
                NO_TIMESTAMPS_TOKEN,
            )
        ]

    def pretokenize(self, text: str) -> str:
        """Segment normalized `text` into morphs, if any, and prefix a space so the first word has one too."""
        return " " + (self.morphs.split(text) if self.morphs else text)

    def encode(self, text: str) -> list[int]:
        """Return the token ids of normalized `text`. A fitted vocabulary skips characters that it lacks."""
        return self.encode_pretokenized(self.pretokenize(text)) if text else []

    def encode_pretokenized(self, text: str) -> list[int]:
        if self.is_fitted:
            # The vocabulary has no unknown token, because the decoder must never generate one.
            text = "".join(character for character in decompose_hangul(text) if character in self.vocabulary)
        else:
            text = compose_hangul(text)
        return self.backend.encode(text, add_special_tokens=False).ids

    def decode_next_token(self, pending_bytes: bytes, token: int) -> tuple[str, bytes] | None:
        """Return the text that `token` completes and the bytes still pending; None for invalid UTF-8."""
        buffer = pending_bytes + self.token_bytes[token]
        try:
            text, consumed_count = codecs.utf_8_decode(buffer, "strict", False)
        except UnicodeDecodeError:
            return None
        if not self.morphs:
            return text, buffer[consumed_count:]
        # An unpaired trailing plus sign starts a morph boundary marker.
        deferred_count = (len(text) - len(text.rstrip("+"))) % 2
        return join_morphs(text[: len(text) - deferred_count]), buffer[consumed_count - deferred_count :]

    def decode(self, tokens: Iterable[int]) -> str:
        """Return the text of `tokens`, omitting incomplete UTF-8 sequences."""
        text = b"".join(self.token_bytes[token] for token in tokens).decode(errors="ignore")
        return compose_hangul(" ".join((join_morphs(text + " ") if self.morphs else text).split()))
