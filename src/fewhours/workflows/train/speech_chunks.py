"""Sampling chunks of speech from raw recordings, without any audio that the corpus transcribes."""

import hashlib
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fewhours.audio import is_silent, probe_audio, stream_audio
from fewhours.corpus import SPLIT_NAMES, Clip, Utterance
from fewhours.corpus.totals import format_clip_total
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.models.devices import map_in_threads
from fewhours.vad.chunking import AudioChunk, generate_speech_chunks, split_audio
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.fingerprints import FingerprintIndex, compute_fingerprint
from fewhours.workflows.train.untranscribed import make_unusable_recordings_error

# Recordings are read in windows in random order, so the time depends on the sample's size, not on theirs.
WINDOW_SECONDS = 300
MIN_CHUNK_SECONDS = 1


def sample_speech_chunks(
    recordings: Sequence[Path], data: TrainingData, max_seconds: float, seed: int
) -> list[Clip]:
    """Return about `max_seconds` of speech at most, as clips without text, in a seeded random order."""
    windows = list(_generate_windows(recordings))
    if not windows:
        raise make_unusable_recordings_error()
    random.Random(seed).shuffle(windows)
    corpus_audio = _CorpusAudio(data)

    def read_window(window: Utterance) -> list[tuple[Clip, bool]]:
        try:
            return [
                (clip := _make_clip(window, chunk), corpus_audio.overlaps(clip.utterance, chunk))
                for chunk in generate_speech_chunks(stream_audio(window.audio, window.start, window.end))
                if chunk.end - chunk.start >= MIN_CHUNK_SECONDS and not is_silent(chunk.samples)
            ]
        except UserError as error:
            logger.warning("Excluded %s from %.0f s: %s", window.audio, window.start, error)
            return []

    clips: dict[str, Clip] = {}
    excluded_clips, total_seconds = [], 0.0
    with track_progress("Finding speech", len(windows)) as advance:
        for results in map_in_threads(read_window, windows):
            for clip, is_in_corpus in results:
                if is_in_corpus:
                    excluded_clips.append(clip)
                elif total_seconds < max_seconds and clips.setdefault(clip.digest, clip) is clip:
                    total_seconds += clip.duration_seconds
            advance(1)
            if total_seconds >= max_seconds:
                logger.info("The untranscribed speech is limited to a sample of %.3g h.", max_seconds / 3600)
                break
    logger.info(
        "Untranscribed speech: %s, excluding %s with audio of train, dev or test.",
        *(format_clip_total(list(clips.values())), format_clip_total(excluded_clips)),
    )
    return list(clips.values())


class _CorpusAudio:
    """Identifies the corpus's audio by path and time, and a copy of it by fingerprint."""

    def __init__(self, data: TrainingData) -> None:
        clips = [clip for split_name in SPLIT_NAMES for clip in list_clips(data, split_name) if clip.digest]
        self._spans: dict[Path, list[tuple[float, float]]] = {}
        for clip in (*clips, *(clip for language in data.values() for clip, _ in language.split.left_out)):
            if clip.text:
                span = clip.utterance.start or 0.0, clip.utterance.end or math.inf
                self._spans.setdefault(clip.utterance.audio.resolve(), []).append(span)
        self._index = FingerprintIndex(_generate_fingerprints(clips))

    def overlaps(self, utterance: Utterance, chunk: AudioChunk) -> bool:
        start, end = utterance.start or 0.0, utterance.end or math.inf
        spans = self._spans.get(utterance.audio.resolve(), ())
        if any(start < span_end and span_start < end for span_start, span_end in spans):
            return True
        return self._index.has_match(compute_fingerprint(chunk.samples))


def _generate_fingerprints(clips: Sequence[Clip]) -> Iterator[np.ndarray]:
    def compute_fingerprints(clip: Clip) -> list[np.ndarray]:
        return [compute_fingerprint(chunk.samples) for chunk in split_audio([clip.utterance.load()])]

    with track_progress("Fingerprinting the corpus", len(clips)) as advance:
        for fingerprints in map_in_threads(compute_fingerprints, clips):
            yield from fingerprints
            advance(1)


def _generate_windows(recordings: Iterable[Path]) -> Iterator[Utterance]:
    for path in recordings:
        try:
            duration_seconds = probe_audio(path).duration_seconds or 0.0
        except UserError as error:
            logger.warning("Excluded %s: %s", path, error)
            continue
        window_count = max(math.ceil(duration_seconds / WINDOW_SECONDS), 1)
        starts = [round(index * duration_seconds / window_count) for index in range(window_count)]
        # The last window is open, because a container can understate its duration.
        for start, end in pairwise([*starts, None]):
            yield Utterance(id=path.name, audio=path, text="", start=start, end=end, origin=str(path))


def _make_clip(window: Utterance, chunk: AudioChunk) -> Clip:
    offset = window.start or 0.0
    utterance = replace(window, start=offset + chunk.start, end=offset + chunk.end)
    digest = hashlib.sha256(chunk.samples.tobytes()).hexdigest()[:32]
    return Clip(utterance, "", len(chunk.samples), digest)
