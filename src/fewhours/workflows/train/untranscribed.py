"""Reading untranscribed audio and segmenting it for pre-training."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fewhours.corpus import Clip, Utterance, inspect
from fewhours.corpus.layouts.media import list_media_files
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.text import Normalizer

MIN_SEGMENT_SECONDS, MAX_SEGMENT_SECONDS = 1, 15
DEV_FRACTION, MAX_DEV_SEGMENTS = 0.05, 200


@dataclass(frozen=True)
class PretrainingData:
    train: list[Utterance]
    dev: list[Utterance]
    duration_seconds: float


def list_recordings(paths: Iterable[Path]) -> list[Path]:
    """Return the files of `paths`, and the recordings in its directories."""
    files: list[Path] = []
    for path in paths:
        media_files = list_media_files(path)
        if not (media_files or path.is_file()):
            raise UserError(
                "contains no recordings. Set `untranscribed` to a directory of audio or video files.",
                code="no_recordings",
                path=path,
                parameter="untranscribed",
            )
        files += media_files or [path]
    return files


def read_untranscribed(paths: Iterable[Path]) -> list[Clip]:
    """Return a clip for each decodable, non-silent recording in the files and directories `paths`."""
    if not (files := list_recordings(paths)):
        return []
    recordings = [Utterance(id=file.name, audio=file, text="", origin=str(file)) for file in files]
    usable_clips = []
    for clip in inspect(recordings, Normalizer.for_language("und")):
        if clip.error_code == "no-transcript":
            usable_clips.append(clip)
        else:
            logger.warning("Excluded %s: %s", clip.utterance.origin, clip.error_message)
    if not usable_clips:
        raise make_unusable_recordings_error()
    return usable_clips


def make_unusable_recordings_error() -> UserError:
    return UserError(
        "No recording in `untranscribed` is usable. Check the files, or omit it.",
        code="no_usable_recordings",
        parameter="untranscribed",
    )


def make_pretraining_data(clips: Sequence[Clip], held_out_clips: Collection[Clip]) -> PretrainingData:
    """Segment `clips` uniformly, excluding every recording that contains one of `held_out_clips`."""
    held_out_digests = {clip.digest for clip in held_out_clips}
    held_out_files = {clip.utterance.audio.resolve() for clip in held_out_clips}
    clips_by_digest = {
        clip.digest: clip
        for clip in clips
        if clip.digest not in held_out_digests and clip.utterance.audio.resolve() not in held_out_files
    }
    usable_clips = [
        clip for _, clip in sorted(clips_by_digest.items()) if clip.duration_seconds >= MIN_SEGMENT_SECONDS
    ]
    segments = []
    for clip in usable_clips:
        offset, segment_count = (
            clip.utterance.start or 0.0,
            math.ceil(clip.duration_seconds / MAX_SEGMENT_SECONDS),
        )
        boundaries = np.linspace(offset, offset + clip.duration_seconds, segment_count + 1).tolist()
        segments += [
            replace(clip.utterance, id=clip.digest, start=start, end=end)
            for start, end in pairwise(boundaries)
        ]
    if len(segments) < 2:
        raise UserError(
            f"Pre-training needs at least 2 recordings of {MIN_SEGMENT_SECONDS} s or more with no dev or "
            "test clip. Add audio to `untranscribed`.",
            code="too_little_pretraining_audio",
            parameter="untranscribed",
        )
    dev_count = min(math.ceil(DEV_FRACTION * len(segments)), MAX_DEV_SEGMENTS)
    duration_seconds = sum_duration_seconds(usable_clips)
    return PretrainingData(segments[dev_count:], segments[:dev_count], duration_seconds)
