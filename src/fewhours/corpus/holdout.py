"""Selecting the clips to hold out of training, with the least loss of training data.

Holding out speakers S and sentences T yields the clips of S with a sentence in T. Training keeps the clips
outside both sets, and the remaining clips are excluded. For a given S, sorting finds the optimal T, so the
search is over S alone.
"""

import hashlib
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fewhours.corpus.utterance import Clip

# The objective is log(training samples) + size_weight * log(held-out samples, up to the target), plus this
# weight times log(speaker count) on each side, since few speakers bias both the score and the model.
SPEAKER_COUNT_WEIGHT = 0.04
MAX_REWARDED_SPEAKERS = 8
# A held-out speaker's clips beyond the target are kept for evaluation, up to this multiple of the target.
MAX_TARGET_MULTIPLE = 2.5
# Below this many clips, or this fraction of the target if that is less, the held-out size has priority.
MIN_HELD_OUT_CLIPS = 20
MIN_TARGET_FRACTION = 0.5
RESTART_COUNT = 3
MAX_STEPS = 1500
STEPS_PER_SPEAKER = 30
# The initial decrease of the objective that a step may cause, to escape a local optimum.
INITIAL_THRESHOLD = 0.05


@dataclass(frozen=True)
class ClipPool:
    """Clips in an order that depends only on their content, each with its sentence key."""

    clips: Sequence[Clip]
    sentences: Sequence[str]

    @property
    def sample_count(self) -> int:
        return sum(clip.sample_count for clip in self.clips)

    def select_clips(self, mask: Iterable[bool]) -> ClipPool:
        mask = list(mask)
        return ClipPool(list(compress(self.clips, mask)), list(compress(self.sentences, mask)))


def hold_out_sentences(pool: ClipPool, target_samples: float, ineligible: set[str], seed: int) -> set[str]:
    """Return sentences, none of them in `ineligible`, whose clips total about `target_samples`."""
    sample_counts: dict[str, int] = {}
    for clip, sentence in zip(pool.clips, pool.sentences, strict=True):
        if sentence not in ineligible:
            sample_counts[sentence] = sample_counts.get(sentence, 0) + clip.sample_count
    selected, total = set(), 0
    for sentence in _shuffle_sentences(sample_counts, seed):
        if total + sample_counts[sentence] / 2 <= target_samples:
            selected.add(sentence)
            total += sample_counts[sentence]
    return selected or {min(sample_counts, key=sample_counts.__getitem__)}


def hold_out_speakers(
    pool: ClipPool, target_samples: float, ineligible: set[str], size_weight: float, seed: int
) -> tuple[set[str], set[str]]:
    """Return speakers and sentences whose clips total `target_samples`, or less if that costs too much."""
    search = _SpeakerSearch(pool, target_samples, ineligible, size_weight, seed)
    rng = random.Random(seed)
    results = (search.optimize_speakers(rng) for _ in range(RESTART_COUNT))
    _, speaker_indices = max(results, key=lambda result: result[0])
    _, sentence_indices = search.optimize_sentences(speaker_indices)
    return {search.speakers[i] for i in speaker_indices}, {search.sentences[i] for i in sentence_indices}


def _shuffle_sentences(sentences: Iterable[str], seed: int) -> list[str]:
    """Sort by hash, so that a sentence tends to stay in its split as the corpus grows."""
    return sorted(sentences, key=lambda sentence: hashlib.sha256(f"{seed} {sentence}".encode()).digest())


class _SpeakerSearch:
    def __init__(
        self, pool: ClipPool, target_samples: float, ineligible: set[str], size_weight: float, seed: int
    ) -> None:
        self.target_samples, self.size_weight = target_samples, size_weight
        self.total_samples = pool.sample_count
        self.min_samples = min(
            MIN_TARGET_FRACTION * target_samples, MIN_HELD_OUT_CLIPS * self.total_samples / len(pool.clips)
        )
        self.sentences = _shuffle_sentences(set(pool.sentences), seed)
        index_by_sentence = {sentence: index for index, sentence in enumerate(self.sentences)}
        self.sentence_indices = np.array([index_by_sentence[sentence] for sentence in pool.sentences])
        self.clip_samples = np.array([clip.sample_count for clip in pool.clips], np.float64)
        self.sentence_samples = np.bincount(self.sentence_indices, self.clip_samples)
        self.is_eligible = np.array([sentence not in ineligible for sentence in self.sentences])
        indices_by_speaker: dict[str, list[int]] = {}
        for index, clip in enumerate(pool.clips):
            if clip.utterance.speaker is not None:
                indices_by_speaker.setdefault(clip.utterance.speaker, []).append(index)
        self.speakers = list(indices_by_speaker)
        self.clip_indices = [np.array(indices) for indices in indices_by_speaker.values()]
        self.speaker_samples = np.array([self.clip_samples[indices].sum() for indices in self.clip_indices])

    def optimize_speakers(self, rng: random.Random) -> tuple[float, list[int]]:
        """Run threshold accepting from a random speaker set; return the best objective and its speakers."""
        all_speakers = range(len(self.speakers))
        selected: list[int] = []
        remaining_samples = self.target_samples
        for speaker in rng.sample(all_speakers, len(all_speakers)):
            if self.speaker_samples[speaker] <= remaining_samples:
                selected.append(speaker)
                remaining_samples -= self.speaker_samples[speaker]
        current_objective = self.optimize_sentences(selected)[0]
        best_result = current_objective, selected
        step_count = min(MAX_STEPS, STEPS_PER_SPEAKER * len(all_speakers))
        for step in range(step_count):
            # The thirds of `move` remove a speaker, swap one and add one.
            move, new_speaker, candidate = rng.random(), rng.choice(all_speakers), selected.copy()
            if move < 2 / 3 and candidate:
                candidate.pop(rng.randrange(len(candidate)))
            if move > 1 / 3 and new_speaker not in candidate:
                candidate.append(new_speaker)
            threshold = INITIAL_THRESHOLD * (1 - step / step_count) ** 2
            if (objective := self.optimize_sentences(candidate)[0]) > current_objective - threshold:
                current_objective, selected = objective, candidate
                best_result = max(best_result, (current_objective, selected))
        return best_result

    def optimize_sentences(self, speakers: list[int]) -> tuple[float, NDArray[np.intp]]:
        """Return the objective of holding out `speakers`, and the sentence indices that attain it."""
        infeasible = -math.inf, np.empty(0, np.intp)
        if not speakers:
            return infeasible
        clip_indices = np.concatenate([self.clip_indices[speaker] for speaker in speakers])
        sentences, inverse = np.unique(self.sentence_indices[clip_indices], return_inverse=True)
        gains = np.bincount(inverse, self.clip_samples[clip_indices])
        costs = self.sentence_samples[sentences] - gains
        order = np.argsort(costs / gains, kind="stable")
        order = order[self.is_eligible[sentences[order]]]
        held_out_samples = np.cumsum(gains[order])
        training_samples = self.total_samples - gains.sum() - np.cumsum(costs[order])
        if not len(order) or training_samples[0] <= 0:
            return infeasible
        objectives = np.log(np.maximum(training_samples, 1))
        objectives += self.size_weight * np.log(np.minimum(held_out_samples, self.target_samples))
        objectives += np.log(np.minimum(held_out_samples, self.min_samples))
        best_index = int(objectives.argmax())
        is_within_limit = held_out_samples <= MAX_TARGET_MULTIPLE * self.target_samples
        zero_cost_count = int(np.count_nonzero((costs[order] == 0) & is_within_limit))
        fractions = self.speaker_samples[speakers] / gains.sum()
        effective_speaker_count = min(1 / (fractions**2).sum(), MAX_REWARDED_SPEAKERS)
        diversity = effective_speaker_count * (len(self.speakers) - len(speakers) + 1)
        # Rounding makes the result independent of the platform's logarithm.
        objective = round(float(objectives[best_index]) + SPEAKER_COUNT_WEIGHT * math.log(diversity), 9)
        return objective, sentences[order[: max(best_index + 1, zero_cost_count)]]
