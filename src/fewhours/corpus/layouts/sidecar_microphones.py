"""Assignment of each speaker to their own microphone: a linked file, or a channel of one file."""

import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fewhours.audio import load_audio, probe_audio
from fewhours.corpus.choices import Choices
from fewhours.corpus.layouts.sidecar_pairing import PairedRecording, Sidecar
from fewhours.errors import UserError
from fewhours.formats import Annotation
from fewhours.messages import format_list

SAMPLED_INTERVAL_COUNT = 5
MIN_SAMPLED_SECONDS = 0.3
MAX_SAMPLED_SECONDS = 3.0
MAX_SPEAKER_COUNT = 32
# Microphone gains can differ by this much. A source that is quieter still does not record the speaker.
MAX_GAIN_DIFFERENCE_DB = 12.0
# A smaller advantage is ordinary stereo, for which the downmix is better than either channel.
MIN_ADVANTAGE_DB = 3.0
MIN_POWER = 1e-12

type TimeRange = tuple[float, float]


class Microphone(NamedTuple):
    recording: PairedRecording
    channel: int | None = None


def assign_microphones(sidecar: Sidecar, choices: Choices) -> dict[str | None, Microphone]:
    """Return the microphone of each speaker who has their own. Decodes a few seconds per speaker."""
    annotations = [item for item in sidecar.annotations if item.start is not None and item.channel is None]
    speakers = {item.speaker for item in annotations if item.speaker}
    if not sidecar.recordings or not 2 <= len(speakers) <= MAX_SPEAKER_COUNT:
        return {}
    try:
        microphones = _list_microphones(sidecar.recordings, choices)
        if len(microphones) < 2:
            return {}
        levels = {
            speaker: [_measure_level(microphone, intervals, choices) for microphone in microphones]
            for speaker, intervals in _sample_intervals(annotations).items()
        }
    except UserError:
        return {}  # Inspection reports unreadable audio for each clip.
    mean_levels = [fmean(column) for column in zip(*levels.values(), strict=True)]
    indices = {speaker: _select_microphone(row, mean_levels) for speaker, row in levels.items()}
    if len(sidecar.recordings) == 1 and len(set(indices.values()) - {None}) < 2:
        return {}
    if set(indices.values()) == {None} and _are_named_per_speaker(sidecar.recordings, speakers):
        names = format_list([recording.path.name for recording in sidecar.recordings])
        raise UserError(
            f"cannot determine each speaker's recording among {names}, because their levels are equal. Save "
            "each speaker's tier in a file that links only their recording, or link only one recording.",
            code="ambiguous_microphone",
            path=sidecar.path,
        )
    return {speaker: microphones[index] for speaker, index in indices.items() if index is not None}


def _are_named_per_speaker(recordings: list[PairedRecording], speakers: set[str]) -> bool:
    """Return whether the names differ only in a number, a single letter or a speaker's name."""
    names = "|".join(map(re.escape, sorted(speakers, key=len, reverse=True)))
    label = re.compile(rf"\d+|(?<![^\W_])(?:{names}|[^\W_])(?![^\W_])", re.IGNORECASE)
    stems = {recording.path.stem for recording in recordings}
    return len(stems) > 1 and len({label.sub("#", stem) for stem in stems}) == 1


def _list_microphones(recordings: list[PairedRecording], choices: Choices) -> list[Microphone]:
    if len(recordings) > 1 or choices.channel:
        return [Microphone(recording) for recording in recordings]
    channel_count = probe_audio(recordings[0].path, track=choices.track).channel_count
    return [Microphone(recordings[0], channel) for channel in range(1, channel_count + 1)]


def _sample_intervals(annotations: list[Annotation]) -> dict[str | None, list[TimeRange]]:
    """Return evenly spaced intervals of each speaker, preferring those in which nobody else speaks."""
    all_intervals: dict[str | None, list[TimeRange]] = defaultdict(list)
    solo_intervals: dict[str | None, list[TimeRange]] = defaultdict(list)
    events = []
    for item in annotations:
        start, end = item.start or 0, item.end or 0
        all_intervals[item.speaker].append((start, end))
        events += [(start, 1, item.speaker), (max(start, end), -1, item.speaker)]
    active_counts: Counter[str | None] = Counter()
    for (start, change, speaker), (end, _, _) in pairwise(sorted(events, key=lambda event: event[0])):
        active_counts[speaker] += change
        if len(active_speakers := list(+active_counts)) == 1 and end - start >= MIN_SAMPLED_SECONDS:
            solo_intervals[active_speakers[0]].append((start, end))
    return {
        speaker: intervals[:: math.ceil(len(intervals) / SAMPLED_INTERVAL_COUNT)]
        for speaker, intervals in (all_intervals | solo_intervals).items()
    }


def _measure_level(microphone: Microphone, intervals: list[TimeRange], choices: Choices) -> float:
    """Return the mean level of `intervals` in dBFS."""
    path, offset_seconds = microphone.recording
    levels = []
    for interval in intervals:
        start, end = (max(time + offset_seconds, 0) for time in interval)
        end = min(max(end, start), start + MAX_SAMPLED_SECONDS)
        samples = load_audio(path, start, end, track=choices.track, channel=microphone.channel)
        levels.append(10 * math.log10(MIN_POWER + float(np.square(samples).sum()) / max(len(samples), 1)))
    return fmean(levels)


def _select_microphone(levels: list[float], mean_levels: list[float]) -> int | None:
    """Return the index at which a speaker is loudest relative to the other speakers, which cancels gain."""
    advantages = {
        index: level - mean_level
        for index, (level, mean_level) in enumerate(zip(levels, mean_levels, strict=True))
        if level >= max(levels) - MAX_GAIN_DIFFERENCE_DB
    }
    best_index = max(advantages, key=advantages.__getitem__)
    is_distinct = advantages[best_index] - min(advantages.values()) >= MIN_ADVANTAGE_DB
    return best_index if is_distinct or len(advantages) == 1 else None
