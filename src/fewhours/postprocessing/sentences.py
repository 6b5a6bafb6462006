"""Sentence boundaries in a sequence of timed words: the best path of a semi-Markov model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from pydantic import BaseModel, Field

from fewhours.postprocessing.acoustics import (
    compute_voice_change_logits,
    extract_speech_frames,
    locate_word_gaps,
)
from fewhours.postprocessing.classifier import Classifier
from fewhours.postprocessing.features import list_boundary_features
from fewhours.postprocessing.prosody import ProsodyModel
from fewhours.transcript import Segment, Word
from fewhours.vad.chunking import AudioChunk

BOUNDARY = "boundary"
# With its margins, a sentence must remain short enough to be a training clip.
MAX_SENTENCE_SECONDS = 25
MAX_SENTENCE_WORDS = 100

# The logit of a boundary is linear in the logarithm of the pause, and 0 at the neutral pause.
PAUSE_WEIGHT = 2.5
PAUSE_OFFSET_SECONDS = 0.1
NEUTRAL_PAUSE_SECONDS = 0.4
TEXT_WEIGHT = 0.55
TEXT_BIAS = -0.5
DURATION_WEIGHT = 1.0
# Word times overstate the pause after a lengthened syllable, so the measured silence replaces part of it.
SILENCE_FRACTION = 0.6
PROSODY_WEIGHT = 0.7
# A change of voice is evidence for a boundary, but a monologue has boundaries without one.
VOICE_CHANGE_WEIGHT, VOICE_CHANGE_SCALE = 1.35, 2.0
ACOUSTIC_BIAS = -0.8
# Word times exclude the silence at both ends of a clip.
CLIP_MARGIN_SECONDS = 0.4


class SentenceModel(BaseModel):
    """The defaults use only pauses, changes of voice and a typical sentence duration."""

    classifier: Classifier | None = None
    prior_logit: float = Field(default=0.0, allow_inf_nan=False)
    """The log-odds of a boundary after an arbitrary word of the training text."""
    median_seconds: float = Field(default=4.0, gt=0, allow_inf_nan=False)
    log_deviation: float = Field(default=0.7, gt=0, allow_inf_nan=False)
    """The standard deviation of the logarithm of a sentence's duration."""
    prosody: ProsodyModel | None = None

    def score_boundaries(self, segment: Segment, chunk: AudioChunk) -> Segment:
        """Set `boundary_logit` of each word of `segment` but the first, from its audio `chunk`."""
        words = segment.words
        if len(words) < 2 or len((frames := extract_speech_frames(chunk.samples)).levels) < 2:
            return segment
        positions, silences = locate_word_gaps(frames, words, chunk.start)
        changes = np.logaddexp(0, VOICE_CHANGE_SCALE * compute_voice_change_logits(frames, positions))
        logits = ACOUSTIC_BIAS + VOICE_CHANGE_WEIGHT * changes
        if self.prosody:
            logits += PROSODY_WEIGHT * self.prosody.compute_logits(frames, positions)
        scored_words = [words[0]]
        for (previous, word), silence, logit in zip(pairwise(words), silences, logits, strict=True):
            correction = _compute_pause_logit(silence) - _compute_pause_logit(word.start - previous.end)
            scored_words.append(replace(word, boundary_logit=float(logit + SILENCE_FRACTION * correction)))
        return replace(segment, words=tuple(scored_words))

    def split_words(self, words: Sequence[Word], boundary_penalty: float = 0.0) -> list[Sequence[Word]]:
        """Partition normalized `words` into sentences. `boundary_penalty` is subtracted from each logit."""
        texts, logits = [word.text for word in words], [0.0]
        for index, (previous, following) in enumerate(pairwise(words)):
            audio_logit = _compute_pause_logit(following.start - previous.end) + following.boundary_logit
            logits.append(audio_logit + self._compute_text_logit(texts, index) - boundary_penalty)
        # Item `end` is the best score of `words[:end]`, and the start of its last sentence.
        best_paths = [(0.0, 0)]
        for end in range(1, len(words) + 1):
            candidates: list[tuple[float, int]] = []
            for start in reversed(range(max(end - MAX_SENTENCE_WORDS, 0), end)):
                seconds = max(words[end - 1].end - words[start].start, 0)
                if candidates and seconds > MAX_SENTENCE_SECONDS:
                    break
                score = best_paths[start][0] + logits[start] + self._score_duration(seconds)
                candidates.append((score, start))
            best_paths.append(max(candidates))
        boundaries = [len(words)]
        while boundaries[-1]:
            boundaries.append(best_paths[boundaries[-1]][1])
        return [words[start:end] for start, end in pairwise(reversed(boundaries))]

    def _compute_text_logit(self, texts: Sequence[str], index: int) -> float:
        if self.classifier is None:
            return 0.0
        logits = self.classifier.compute_logits(list_boundary_features(texts, index))
        return TEXT_BIAS + TEXT_WEIGHT * (logits.get(BOUNDARY, 0) - logits.get("", 0) - self.prior_logit)

    def _score_duration(self, seconds: float) -> float:
        deviation = math.log((seconds + CLIP_MARGIN_SECONDS) / self.median_seconds) / self.log_deviation
        return -DURATION_WEIGHT * deviation**2 / 2


def _compute_pause_logit(seconds: float) -> float:
    ratio = (max(seconds, 0) + PAUSE_OFFSET_SECONDS) / (NEUTRAL_PAUSE_SECONDS + PAUSE_OFFSET_SECONDS)
    return PAUSE_WEIGHT * math.log(ratio)
