"""A recognizer that consists of Whisper and the joint search. It does not import torch."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.decoding.joint import EncoderOutput, JointSearch, TokenModel
from fewhours.decoding.labels import Frames
from fewhours.errors import UserError
from fewhours.inference.recognizer import LogProbs, Recognizer
from fewhours.models.lengths import SAMPLES_PER_FRAME
from fewhours.text import parse_language_code
from fewhours.text.tokenizer import format_language_token
from fewhours.transcript import Segment, Word
from fewhours.vad.chunking import AudioChunk, find_quietest_index

# No script needs 448 tokens for a shorter chunk, so an overflow there is a decoding failure.
MIN_BISECTION_SAMPLES = 5 * SAMPLE_RATE
DETECT_LANGUAGE = -1


class WhisperModel(TokenModel, Protocol):
    def encode(self, samples: Samples) -> tuple[Any, Frames | None]:
        """Return the cross-attention cache and the CTC log-probabilities (None without a CTC head)."""


class WhisperRecognizer(Recognizer[EncoderOutput]):
    """If the language token in `prefix` is `DETECT_LANGUAGE`, the language of each chunk is detected."""

    def __init__(
        self, model: WhisperModel, prefix: Sequence[int], search: JointSearch, search_without_lm: JointSearch
    ) -> None:
        self.model, self.prefix, self.normalizer = model, prefix, search.normalizer
        self.search, self.search_without_lm = search, search_without_lm
        self.labels, self.morphs = search.labels, search.tokenizer.morphs

    @property
    def has_lm(self) -> bool:
        return self.search.lm_decoder is not None and self.search.lm_decoder.lm is not None

    def select_language(self, lang: str) -> Self:
        recognizer, language_code = super().select_language(lang), parse_language_code(lang)
        if DETECT_LANGUAGE not in self.prefix or language_code == self.normalizer.language:
            return recognizer
        if format_language_token(language_code) not in self.search.tokenizer.vocabulary:
            raise UserError(
                f"This Whisper checkpoint has no language token for {lang!r}.",
                code="unsupported_language",
                parameter="lang",
            )
        recognizer = copy.copy(self)
        recognizer.prefix = self.search.tokenizer.build_prefix(language_code)
        return recognizer

    def encode(self, samples: Samples) -> EncoderOutput:
        return EncoderOutput(*self.model.encode(samples))

    def extract_log_probs(self, encoder_output: EncoderOutput) -> LogProbs:
        if encoder_output.ctc_log_probs is None:
            raise UserError(
                "This Whisper model has no CTC head, so it has no frame-level log-probabilities.",
                code="no_ctc_head",
                parameter="model",
            )
        return np.asarray(encoder_output.ctc_log_probs, np.float32)

    def decode(self, encoder_output: EncoderOutput, chunk: AudioChunk, use_lm: bool) -> Segment:
        search = self.search if use_lm else self.search_without_lm
        result = search.generate_candidates(encoder_output, self._resolve_prefix(encoder_output))
        if result.is_truncated and len(chunk.samples) > MIN_BISECTION_SAMPLES:
            return self._decode_halves(chunk, use_lm)
        text = search.joint_weights.select_best(result.candidates).text

        def get_time(frame_index: int) -> float:
            return round(min(chunk.start + frame_index * SAMPLES_PER_FRAME / SAMPLE_RATE, chunk.end), 3)

        words = tuple(
            Word(word.text, get_time(word.start), get_time(word.end), word.confidence)
            for word in search.align_words(encoder_output, text)
        )
        return Segment(text=text, start=chunk.start, end=chunk.end, words=words)

    def _resolve_prefix(self, encoder_output: EncoderOutput) -> Sequence[int]:
        if DETECT_LANGUAGE not in self.prefix:
            return self.prefix
        log_probs, _ = self.model.step(
            np.array([self.prefix[:1]], np.int64), encoder_output.cross_attention_cache, None, []
        )
        language_id = max(self.search.tokenizer.language_tokens, key=log_probs[0, 0].__getitem__)
        return [language_id if token == DETECT_LANGUAGE else token for token in self.prefix]

    def _decode_halves(self, chunk: AudioChunk, use_lm: bool) -> Segment:
        """Bisect a chunk whose text exceeds the decoder's positions, as 20 s of Malayalam can."""
        third = len(chunk.samples) // (3 * SAMPLES_PER_FRAME) * SAMPLES_PER_FRAME
        boundary = find_quietest_index(chunk.samples, third, 2 * third)
        halves = (
            AudioChunk(chunk.offset, chunk.samples[:boundary]),
            AudioChunk(chunk.offset + boundary, chunk.samples[boundary:]),
        )
        first, second = (self.decode(self.encode(half.samples), half, use_lm) for half in halves)
        text = f"{first.text} {second.text}".strip()
        return replace(first, text=text, end=second.end, words=first.words + second.words)
