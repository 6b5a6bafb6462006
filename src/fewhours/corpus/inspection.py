"""Decoding every utterance once, to measure it and to determine whether it is trainable."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewhours.audio import is_silent, stream_audio
from fewhours.corpus.utterance import Clip, ClipErrorCode, Utterance
from fewhours.errors import UserError
from fewhours.execution.processes import map_in_processes
from fewhours.fileio.tables import escape_surrogates
from fewhours.text import Normalizer

MIN_CLIP_SECONDS = 0.1
# Annotation tools and subtitles round the last segment's end upward. Kaldi has the same tolerance.
MAX_OVERRUN_SECONDS = 0.5
FULL_SCALE_AMPLITUDE = 0.99
ERROR_CODES: dict[str, ClipErrorCode] = {"audio_missing": "missing", "invalid_time_range": "bad-times"}


def inspect(utterances: Sequence[Utterance], normalizer: Normalizer) -> list[Clip]:
    """Return one clip per utterance, in order. Invalid audio is recorded on its clip, never raised."""
    texts = normalizer.many([utterance.text for utterance in utterances])
    # Worker processes can have another working directory.
    jobs = [u if u.audio.is_absolute() else replace(u, audio=u.audio.absolute()) for u in utterances]
    measured_clips = map_in_processes(_inspect_audio, jobs, "Reading audio")
    clips = []
    for utterance, text, clip in zip(utterances, texts, measured_clips, strict=True):
        if not clip.error_code and normalizer.is_unintelligible(utterance.text):
            clip = _mark_invalid(clip, "unintelligible", "the transcript marks speech as unintelligible")
        elif not clip.error_code and not text:
            clip = _mark_invalid(clip, "no-transcript", "the transcript is empty")
        clips.append(replace(clip, utterance=utterance, text=text))
    return clips


def _inspect_audio(utterance: Utterance) -> Clip:
    path, start, end = utterance.audio, utterance.start or 0.0, utterance.end
    clip = Clip(utterance, "", 0, "")
    if start < 0 or (end is not None and end <= start):
        return _mark_invalid(clip, "bad-times", f"the segment runs from {start:g} s to {end or 0:g} s")
    digest, sample_count, clipped_count, is_all_silent = hashlib.sha256(), 0, 0, True
    try:
        for block in stream_audio(path, start, end, track=utterance.track, channel=utterance.channel):
            digest.update(block.data)
            sample_count += len(block)
            clipped_count += int(np.count_nonzero(np.abs(block) >= FULL_SCALE_AMPLITUDE))
            is_all_silent = is_all_silent and is_silent(block)
    except UserError as error:
        code = ERROR_CODES.get(error.code, "broken")
        message = f"the audio file is missing: {path}" if code == "missing" else str(error).removesuffix(".")
        return _mark_invalid(clip, code, message)
    if not sample_count and start:
        message = f"the segment starts at {start:g} s, after the end of {path.name}"
        return _mark_invalid(clip, "bad-times", message)
    if not sample_count:
        return _mark_invalid(clip, "broken", f"the audio is empty: {path}")

    clip = Clip(utterance, "", sample_count, digest.hexdigest()[:32])
    clip = replace(clip, clipped_fraction=clipped_count / sample_count)
    if end is not None and (overrun := end - start - clip.duration_seconds) > MAX_OVERRUN_SECONDS:
        return _mark_invalid(clip, "bad-times", f"the segment ends {overrun:.1f} s after {path.name}")
    if clip.duration_seconds < MIN_CLIP_SECONDS:
        return _mark_invalid(clip, "too-short", f"the audio is too short ({clip.duration_seconds:.3f} s)")
    return _mark_invalid(clip, "silent", "the audio is silent") if is_all_silent else clip


def _mark_invalid(clip: Clip, code: ClipErrorCode, message: str) -> Clip:
    return replace(clip, error_code=code, error_message=escape_surrogates(message))
