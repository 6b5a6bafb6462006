"""The results of decoding. Times are frame indices."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.labels import Labels
from fewhours.text import compose_hangul

# An emitted label: its frame range, its maximum probability in that range, and the previous emission.
EMISSION = np.dtype([("label", "i4"), ("start", "i4"), ("end", "i4"), ("peak", "f4"), ("previous", "i4")])


@dataclass(frozen=True)
class DecodedWord:
    """A word and its frame range, `end` exclusive.

    `confidence` is the acoustic probability of its labels, until `estimate_confidence` replaces it.
    """

    text: str
    start: int
    end: int
    confidence: float
    alternatives: tuple[str, ...] = ()


def _join_parts(parts: list[DecodedWord]) -> DecodedWord:
    text = compose_hangul("".join(part.text for part in parts))
    return DecodedWord(text, parts[0].start, parts[-1].end, math.prod(part.confidence for part in parts))


@dataclass(frozen=True, eq=False)
class DecodedText:
    text: str
    emissions: NDArray[np.void] = field(repr=False)
    _labels: Labels = field(repr=False)

    @cached_property
    def words(self) -> list[DecodedWord]:
        emissions = self.emissions.tolist()
        next_starts = [*self.emissions["start"][1:].tolist(), math.inf]
        words: list[list[DecodedWord]] = [[]]
        for (label, start, end, peak, _), next_start in zip(emissions, next_starts, strict=False):
            for index, part in enumerate(self._labels.spellings[label].split(" ")):
                if index:
                    words.append([])
                if part:
                    words[-1].append(DecodedWord(part, start, int(min(end, next_start)), peak))
        return [_join_parts(parts) for parts in words if parts]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DecodedText) and self.words == other.words


@dataclass(frozen=True, eq=False)
class Hypothesis(DecodedText):
    """An entry of an n-best list, ranked by `score`. All three scores are natural logarithms.

    `acoustic_score` and `lm_score` are log-probabilities of the text, without weights or bonuses.
    """

    acoustic_score: float
    lm_score: float
    score: float
