"""The competing hypotheses of each word, from an n-best search of that word's frames only.

A clip's n-best list spends its entries on combinations of a few uncertain words, so it says little about
the others, and less the longer the clip is. Here the neighboring words are fixed instead, and only provide
the language model's context.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.decoder import Decoder
from fewhours.decoding.labels import Frames, Labels
from fewhours.decoding.result import DecodedText

CONTEXT_WORD_COUNT = 2
NBEST_SIZE = 32
# In nats. A competitor further than this below the best hypothesis is pruned.
MARGIN = 10.0
_IMPOSSIBLE_SCORE = -1e4


class Competitor(NamedTuple):
    """A hypothesis in which `text`, possibly empty, replaces the words at `replaced_range`."""

    text: str
    replaced_range: range
    score: float


@dataclass(frozen=True)
class WordEvidence:
    supporting_scores: list[float]
    """The scores of the hypotheses that contain the word."""
    competitors: list[Competitor]
    label_probabilities: NDArray[np.float32]
    boundary_probability: float
    """The lower acoustic probability of the labels before and after the word, which are its spaces."""


def collect_evidence(decoder: Decoder, frames: Frames, best: DecodedText) -> Iterator[WordEvidence]:
    """Yield the evidence for each word of `best`, which is the result of decoding `frames`."""
    emissions, words = best.emissions, [word.text for word in best.words]
    # Word `i` consists of the emissions from `firsts[i]` to `stops[i]`, exclusive.
    firsts = np.searchsorted(emissions["start"], [word.start for word in best.words]).tolist()
    stops = np.searchsorted(emissions["start"], [word.end for word in best.words]).tolist()
    contexts = [
        range(max(index - CONTEXT_WORD_COUNT, 0), min(index + CONTEXT_WORD_COUNT + 1, len(words)))
        for index in range(len(words))
    ]

    def build_window(index: int) -> Frames:
        """Return the frames between the word's neighbors, which include its boundaries, in their context."""
        first = min(stops[index - 1], firsts[index]) if index else 0
        stop = max(firsts[index + 1], stops[index]) if index + 1 < len(words) else len(emissions)
        start_frame = min(emissions["end"][first - 1], emissions["start"][first]) if first else 0
        end_frame = emissions["start"][stop] if stop < len(emissions) else len(frames)
        before = _force_labels(emissions["label"][firsts[contexts[index][0]] : first], decoder.labels)
        after = _force_labels(emissions["label"][stop : stops[contexts[index][-1]]], decoder.labels)
        return np.concatenate([before, frames[start_frame:end_frame], after])

    windows = map(build_window, range(len(words)))
    for index, hypotheses in enumerate(decoder.generate_nbest_texts(windows, NBEST_SIZE, MARGIN)):
        supporting_scores, competitors = [], []
        for text, score in hypotheses:
            replacement, replaced_range = _remove_context(text.split(), words, index, contexts[index])
            if words[index] in replacement:
                supporting_scores.append(score)
            else:
                competitors.append(Competitor(" ".join(replacement), replaced_range, score))
        first, stop, peaks = firsts[index], stops[index], emissions["peak"]
        boundary_probability = min([*peaks[max(first - 1, 0) : first], *peaks[stop : stop + 1]], default=1)
        yield WordEvidence(supporting_scores, competitors, peaks[first:stop], float(boundary_probability))


def _force_labels(label_ids: NDArray[np.int32], labels: Labels) -> Frames:
    """Return frames that can only be decoded as `label_ids`."""
    path = np.full(max(2 * len(label_ids) - 1, 0), labels.blank)
    path[::2] = label_ids
    frames = np.full((len(path), len(labels.spellings)), _IMPOSSIBLE_SCORE, np.float32)
    frames[np.arange(len(path)), path] = 0
    return frames


def _remove_context(
    hypothesis: list[str], words: list[str], index: int, context: range
) -> tuple[list[str], range]:
    """Return `hypothesis` without the unchanged neighbors of `words[index]`, and the range that remains."""
    start, stop = context.start, context.stop
    while start < index and hypothesis and hypothesis[0] == words[start]:
        start += 1
        del hypothesis[0]
    while stop > index + 1 and hypothesis and hypothesis[-1] == words[stop - 1]:
        stop -= 1
        del hypothesis[-1]
    return hypothesis, range(start, stop)
