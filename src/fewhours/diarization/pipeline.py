"""From a recording and its transcript to segments that each have one speaker."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from os import PathLike

import numpy as np

from fewhours.audio import AudioSource, buffer_file_object, probe_audio, stream_audio
from fewhours.diarization import clustering
from fewhours.diarization.channels import compute_frame_powers, score_channels
from fewhours.diarization.features import Array, SpeechBlocks, extract_speech_blocks
from fewhours.diarization.viterbi import find_best_labels
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.messages import format_count, format_list
from fewhours.transcript import Segment, Transcript, Word, split_by_word_labels

MAX_SPEAKER_COUNT = 32
MIN_SECONDS_PER_SPEAKER = 1.0
# CTC word times omit the edges of a word.
WORD_MARGIN_SECONDS = 0.1


def parse_speaker_count(speakers: int | str) -> int | None:
    """Return `speakers` as an integer, or None for "auto"."""
    text = str(speakers).strip().lower()
    if text == "auto":
        return None
    if text not in map(str, range(1, MAX_SPEAKER_COUNT + 1)):
        raise UserError(
            f"`speakers` is {speakers!r:.40}. Set it to auto, or an integer from 1 to {MAX_SPEAKER_COUNT}.",
            code="invalid_speaker_count",
            parameter="speakers",
        )
    return int(text)


def diarize(
    audio: AudioSource,
    transcript: Transcript,
    *,
    speakers: int | str = "auto",
    known_speakers: Iterable[Segment] = (),
    split: bool = True,
    track: int | None = None,
    channel: int | None = None,
) -> Transcript:
    """Return `transcript` with a speaker for each segment: "S1", "S2" and so on, in order of appearance.

    `speakers` is their number, or "auto". `known_speakers` are segments of this recording whose `speaker`
    names a voice; a segment of `transcript` that has a speaker is one too, and is unchanged. With `split`, a
    segment with word times is split at each speaker change.
    """
    speaker_count, audio = parse_speaker_count(speakers), buffer_file_object(audio)
    path = audio if isinstance(audio, str | PathLike) else None
    known = [segment for segment in (*known_speakers, *transcript.segments) if segment.speaker]
    names = list(dict.fromkeys(str(segment.speaker) for segment in known))
    if speaker_count and len(names) > speaker_count:
        raise UserError(
            f"`speakers` is {speaker_count}, but the labeled segments name {len(names)}: "
            f"{format_list(names)}. Increase it, or set it to auto.",
            code="too_few_speakers",
            path=path,
            parameter="speakers",
        )
    # Each item is a span that gets one speaker, with the index of its segment.
    items: list[tuple[int, Word | Segment]] = [
        (index, span)
        for index, segment in sorted(enumerate(transcript.segments), key=lambda item: item[1].start)
        if not segment.speaker
        for span in (segment.words if split and segment.words else (segment,))
    ]
    if not items:
        return transcript
    with track_progress("Identifying speakers", transcript.seconds) as advance:
        blocks = extract_speech_blocks(stream_audio(audio, track=track, channel=channel), advance)
        _validate_speech_duration(blocks, speaker_count, path)
        if speaker_count == 1 or not len(blocks.starts):
            labels, column_names = np.zeros(len(items), int), dict(enumerate(names[:1]))
        else:
            channel_scores = _score_channels(audio, track, blocks) if channel is None else None
            scores, column_names = _score_speakers(blocks, channel_scores, speaker_count, known, names, path)
            labels = _label_spans(blocks, scores, [span for _, span in items])

    unused_names = (name for number in count(1) if (name := f"S{number}") not in names)
    segment_speakers: dict[int, list[str | None]] = {}
    for (index, _), label in zip(items, labels.tolist(), strict=True):
        if label not in column_names:
            column_names[label] = next(unused_names)
        segment_speakers.setdefault(index, []).append(column_names[label])
    segments = (
        replace(part, speaker=speaker)
        for index, segment in enumerate(transcript.segments)
        for speaker, part in split_by_word_labels(segment, segment_speakers.get(index, [segment.speaker]))
    )
    return replace(transcript, segments=tuple(segments))


def _validate_speech_duration(
    blocks: SpeechBlocks, speaker_count: int | None, path: str | PathLike[str] | None
) -> None:
    speech_seconds = blocks.durations.sum()
    if speaker_count and speaker_count > max(speech_seconds / MIN_SECONDS_PER_SPEAKER, 1):
        raise UserError(
            f"`speakers` is {speaker_count}, but the recording has only {speech_seconds:.1f} s of speech, "
            f"and each speaker needs {MIN_SECONDS_PER_SPEAKER:g} s. Reduce it, or set it to auto.",
            code="too_many_speakers",
            path=path,
            parameter="speakers",
        )


def _score_channels(audio: AudioSource, track: int | None, blocks: SpeechBlocks) -> Array | None:
    if (channel_count := probe_audio(audio, track=track).channel_count) < 2:
        return None
    streams = (stream_audio(audio, track=track, channel=number) for number in range(1, channel_count + 1))
    return score_channels(blocks, list(map(compute_frame_powers, streams)))


def _score_speakers(
    blocks: SpeechBlocks,
    channel_scores: Array | None,
    speaker_count: int | None,
    known: list[Segment],
    names: list[str],
    path: str | PathLike[str] | None,
) -> tuple[Array, dict[int, str]]:
    """Return a score for each block and speaker, and the names of the columns that have one."""
    known_labels, names = _label_known_blocks(blocks, known, names)
    if channel_scores is not None and speaker_count in (None, channel_scores.shape[1]):
        columns = [int(channel_scores[known_labels == label].sum(0).argmax()) for label in range(len(names))]
        # Two names on one channel show that the channels are not speakers.
        if len(set(columns)) == len(names):
            return channel_scores, dict(zip(columns, names, strict=True))
    result = clustering.cluster_blocks(blocks, speaker_count, known_labels)
    if speaker_count and result.distinct_count < speaker_count:
        logger.warning(
            "%s`speakers` is %d, but only %s detected, so one person may have several labels. "
            "If there are fewer speakers, reduce it or set it to auto.",
            f"{path}: " if path else "",
            speaker_count,
            format_count(result.distinct_count, "distinct voice")
            + (" was" if result.distinct_count == 1 else " were"),
        )
    return result.scores, dict(enumerate(names))


def _label_known_blocks(
    blocks: SpeechBlocks, known: list[Segment], names: list[str]
) -> tuple[Array, list[str]]:
    """Return each block's index in the list of the names that have speech without overlap, and that list."""
    centers = (blocks.starts + blocks.ends) / 2
    is_active = np.zeros((len(centers), len(names)), bool)
    for segment in known:
        first, stop = np.searchsorted(centers, [segment.start, segment.end])
        is_active[first:stop, names.index(str(segment.speaker))] = True
    is_active &= is_active.sum(1, keepdims=True) == 1
    has_speech = is_active.any(0)
    if unusable_names := [name for name, usable in zip(names, has_speech, strict=True) if not usable]:
        logger.warning(
            "The labeled segments of %s have no speech without overlap, so no other segment gets that name.",
            format_list(unusable_names),
        )
    labels = np.full(len(centers), clustering.UNLABELED)
    block_indices, name_indices = np.nonzero(is_active[:, has_speech])
    labels[block_indices] = name_indices
    return labels, [name for name in names if name not in unusable_names]


def _label_spans(blocks: SpeechBlocks, scores: Array, spans: list[Word | Segment]) -> Array:
    starts, ends = np.array([(span.start, span.end) for span in spans]).T
    margins = np.clip(np.r_[np.inf, starts[1:] - ends[:-1], np.inf] / 2, 0, WORD_MARGIN_SECONDS)
    span_scores = blocks.sum_over_spans(scores, starts - margins[:-1], ends + margins[1:])
    return find_best_labels(span_scores, starts, ends, clustering.CHANGE_PENALTY)
