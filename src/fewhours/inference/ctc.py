"""A recognizer that consists of a CTC network and a decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.decoding import Decoder
from fewhours.decoding.calibration import WordFeatures
from fewhours.decoding.confidence import estimate_confidence
from fewhours.decoding.pauses import insert_pause_spaces
from fewhours.inference.recognizer import LogProbs, Recognizer, fill_segment
from fewhours.text import Normalizer
from fewhours.transcript import Segment, Word
from fewhours.vad.chunking import AudioChunk
from fewhours.vad.phrases import split_phrases


class CtcModel(Protocol):
    def compute_log_probs(self, samples: Samples) -> Any:
        """Return a tensor or array with shape (frames, labels) for one chunk."""


@dataclass(frozen=True)
class SearchConfig:
    decoder: Decoder
    beam: int
    calibration: WordFeatures | None = None
    """None for the default calibration of word confidence."""


class CtcRecognizer(Recognizer[Any]):
    """Decodes greedily if `search` is None or `use_lm` is false."""

    def __init__(
        self,
        model: CtcModel,
        labels: Sequence[str],
        blank: int,
        normalizer: Normalizer,
        search: SearchConfig | None,
    ) -> None:
        self.model, self.labels, self.blank, self.normalizer = model, labels, blank, normalizer
        self.greedy_search = SearchConfig(Decoder(labels, blank=blank), beam=1)
        self.search = search or self.greedy_search

    @property
    def has_lm(self) -> bool:
        return self.search.decoder.lm is not None

    def encode(self, samples: Samples) -> Any:
        return self.model.compute_log_probs(samples)

    def encode_speech(self, samples: Samples) -> Any:
        """Encode in phrases if `samples` is longer than most training clips, which have no junctions."""
        max_seconds = self.postprocessor.long_clip_seconds
        if max_seconds is None or len(samples) <= max_seconds * SAMPLE_RATE:
            return self.encode(samples)
        outputs = map(self.encode, split_phrases(samples, max_seconds))
        log_probs = np.concatenate(list(map(self.extract_log_probs, outputs)))
        return insert_pause_spaces(log_probs, self.labels, self.blank)

    def extract_log_probs(self, encoder_output: Any) -> LogProbs:
        is_tensor = hasattr(encoder_output, "detach")
        return np.asarray(encoder_output.detach().float().cpu() if is_tensor else encoder_output, np.float32)

    def decode(self, encoder_output: Any, chunk: AudioChunk, use_lm: bool) -> Segment:
        return self._decode_span(encoder_output, chunk.start, chunk.end, use_lm)

    def decode_log_probs(self, segment: Segment, log_probs: LogProbs, use_lm: bool = True) -> Segment:
        """Return `segment` filled from `log_probs`, whose frames span it, without running the network."""
        hypothesis = self._decode_span(log_probs, segment.start, segment.end, use_lm)
        return fill_segment(segment, [hypothesis], self.normalizer)

    def _decode_span(self, log_probs: Any, start: float, end: float, use_lm: bool) -> Segment:
        search = self.search if use_lm else self.greedy_search
        hypothesis = search.decoder.decode(log_probs, search.beam)

        def get_time(frame_index: int) -> float:
            return round(start + frame_index / len(log_probs) * (end - start), 3)

        words = tuple(
            Word(word.text, get_time(word.start), get_time(word.end), word.confidence, word.alternatives)
            for word in estimate_confidence(search.decoder, log_probs, hypothesis, search.calibration)
        )
        return Segment(text=hypothesis.text, start=start, end=end, words=words)
