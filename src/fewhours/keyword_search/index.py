"""The search index of one recording: its pruned CTC scores and the words of its transcript."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fewhours.decoding.labels import Frames, Labels, compute_frame_maxima
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.keyword_search.spotting import COST_UNITS_PER_NAT, SparseFrames
from fewhours.transcript import Segment

# More labels per frame gave no better ranking on dev.
LABELS_PER_FRAME = 12
MAX_COST = 255


@dataclass(frozen=True)
class IndexedChunk:
    hypothesis: Segment
    frames: SparseFrames

    @classmethod
    def from_log_probs(cls, hypothesis: Segment, log_probs: Frames, labels: Labels) -> Self:
        """Prune `log_probs`, whose frames span `hypothesis`, and add a word boundary frame at each end."""
        boundary = np.full((1, log_probs.shape[1]), MAX_COST, np.float32)
        boundary[0, labels.spellings.index(" ") if " " in labels.spellings else labels.blank] = 0
        costs = np.concatenate([boundary, compute_frame_maxima(log_probs)[:, None] - log_probs, boundary])
        # Labels without text, such as language tags, are equivalent to the blank.
        empty_labels = [index for index, spelling in enumerate(labels.spellings) if not spelling]
        costs[:, labels.blank] = costs[:, empty_labels].min(1)
        best_labels = np.argsort(costs, 1)[:, :LABELS_PER_FRAME]
        units = np.take_along_axis(costs, best_labels, 1) * COST_UNITS_PER_NAT
        frames = SparseFrames(best_labels.astype(np.uint16), units.round().clip(0, MAX_COST).astype(np.uint8))
        return cls(hypothesis, frames)


@dataclass(frozen=True)
class RecordingIndex:
    """Times are milliseconds from the start of the recording."""

    labels: NDArray[np.uint16]
    costs: NDArray[np.uint8]
    frame_starts: NDArray[np.int32]
    """A boundary frame has no duration, so the next frame's start is the end of every other frame."""
    encoded_words: NDArray[np.uint8]
    encoded_alternatives: NDArray[np.uint8]
    """One line per word, with tabs between its alternatives."""
    word_starts: NDArray[np.int32]
    word_ends: NDArray[np.int32]
    word_confidences: NDArray[np.float32]
    word_surprisals: NDArray[np.float32]

    @classmethod
    def from_chunks(cls, chunks: Sequence[IndexedChunk], surprisal_model: SurprisalModel) -> Self:
        words = [word for chunk in chunks for word in chunk.hypothesis.words]
        frame_starts: list[float] = []
        for chunk in chunks:
            start, end = chunk.hypothesis.start, chunk.hypothesis.end
            frame_starts += [start, *np.linspace(start, end, len(chunk.frames.costs) - 1).tolist()]
        arrays = [chunk.frames for chunk in chunks] or [
            SparseFrames(np.zeros((0, 1), np.uint16), np.zeros((0, 1), np.uint8))
        ]
        return cls(
            labels=np.concatenate([frames.labels for frames in arrays]),
            costs=np.concatenate([frames.costs for frames in arrays]),
            frame_starts=_convert_to_milliseconds(frame_starts),
            encoded_words=_encode_lines(word.text for word in words),
            encoded_alternatives=_encode_lines("\t".join(word.alternatives) for word in words),
            word_starts=_convert_to_milliseconds(word.start for word in words),
            word_ends=_convert_to_milliseconds(word.end for word in words),
            word_confidences=np.array([word.confidence for word in words], np.float32),
            word_surprisals=np.array(
                [surprisal_model.compute_surprisal(f" {word.text} ") for word in words], np.float32
            ),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({field.name: getattr(self, field.name) for field in fields(self)})

    @property
    def frames(self) -> SparseFrames:
        return SparseFrames(self.labels, self.costs)

    @cached_property
    def words(self) -> list[str]:
        return _decode_lines(self.encoded_words)

    @cached_property
    def alternatives(self) -> list[str]:
        return _decode_lines(self.encoded_alternatives)


def _encode_lines(lines: Iterable[str]) -> NDArray[np.uint8]:
    return np.frombuffer("".join(f"{line}\n" for line in lines).encode(), np.uint8)


def _decode_lines(data: NDArray[np.uint8]) -> list[str]:
    return data.tobytes().decode().split("\n")[:-1]


def _convert_to_milliseconds(seconds: Iterable[float]) -> NDArray[np.int32]:
    return (np.fromiter(seconds, np.float64) * 1000).round().astype(np.int32)
