"""Cue parsing and cue layout, shared by SubRip and WebVTT."""

import html
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path

from fewhours.errors import UserError
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.markup import collapse_whitespace, remove_noise_tags, sanitize_text
from fewhours.formats.speaker_labels import WORD_JOINER, split_speaker_labels
from fewhours.formats.times import compute_duration_ms, make_interval, parse_seconds
from fewhours.transcript import Segment, Transcript, Word, split_at_pauses

MAX_CUE_CHARACTERS = 84  # Two lines.
MAX_CUE_SECONDS = 7
CUE_MARGIN_SECONDS = 0.3
MAX_ROLLING_LINES = 8

TIMING_LINE = re.compile(r"\s*(\d+:[\d:.,]+)\s*-+>\s*(\d+:[\d:.,]+)(\s.*)?")
_VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]+)?\s++([^<>]+)>")
# Ruby text repeats its base text; `{\an8}` positions a cue.
_MARKUP = re.compile(
    r"<rt>(?:(?!<rt>).)*?</rt>|</?(?:[bcisuv]|em|font|lang|ruby|span|strong)\b[^<>]*>|<\d[^<>]*>|\{\\[^{}]*\}|[♪♫]",
    re.IGNORECASE,
)
_SOUND_TAG = re.compile(r"\[[^\[\]]*\]|</?[A-Za-z][^<>]*>")

type BodyExtractor = Callable[[list[str], bool], list[str]]


def parse_cues(
    path: Path, text: str, extract_body: BodyExtractor, unescape: Callable[[str], str]
) -> Document:
    """Parse the cues that contain speech.

    `extract_body(lines, is_last)` selects a cue's text from the lines between two timing lines.
    """
    lines = text.split("\n")
    indices = [index for index, line in enumerate(lines) if "-->" in line or TIMING_LINE.fullmatch(line)]
    if not indices and any(line.strip() for line in lines[1:]) and not text.startswith("WEBVTT"):
        raise _make_timing_error(path, 1)
    times, bodies = [], []
    for index, next_index in pairwise([*indices, len(lines)]):
        if not (timing := TIMING_LINE.fullmatch(lines[index])):
            raise _make_timing_error(path, index + 1)
        times.append([_parse_timestamp(timestamp, path, index + 1) for timestamp in timing.group(1, 2)])
        bodies.append("\n".join(extract_body(lines[index + 1 : next_index], next_index == len(lines))))

    cue_lines = _remove_rolling_lines([_strip_markup(body) for body in bodies])
    cue_texts = [remove_noise_tags(" ".join(new_lines), _SOUND_TAG) for new_lines in cue_lines]
    voices = [set(_VOICE_TAG.findall(body)) for body in bodies]
    labeled_texts = (
        [(None, cue_text) for cue_text in cue_texts] if any(voices) else split_speaker_labels(cue_texts)
    )
    annotations = []
    for index, (start, end), names, (label, cue_text) in zip(
        indices, times, voices, labeled_texts, strict=True
    ):
        speaker = names.pop() if len(names) == 1 else label
        if cue_text := collapse_whitespace(unescape(html.unescape(cue_text))):
            speaker = speaker and unescape(html.unescape(speaker)).strip()
            annotations.append(
                Annotation(text=cue_text, start=start, end=end, speaker=speaker, line=index + 1)
            )
    return Document(path, [Tier(annotations)])


def _make_timing_error(path: Path, line: int) -> UserError:
    return UserError(
        "expected a cue timing line, such as 00:00:01,000 --> 00:00:02,500.",
        code="invalid_cue_timing",
        path=path,
        line=line,
    )


def _parse_timestamp(timestamp: str, path: Path, line: int) -> float:
    """Like FFmpeg, read a short last field as a count of milliseconds: `0:0:0,50` is 50 ms."""
    padded = re.sub(r"(?<=[.,])\d{1,2}$", lambda field: field[0].zfill(3), timestamp)
    return round(parse_seconds(padded, path, line), 3)


def _strip_markup(body: str) -> list[str]:
    text = _MARKUP.sub("", body.replace("<br>", " "))
    return [collapse_whitespace(line) for line in text.split("\n") if line.strip()]


def _remove_rolling_lines(cues: list[list[str]]) -> list[list[str]]:
    """Rolling captions, such as YouTube's, repeat each line at the top of the next cue."""
    repeat_counts = [
        max(
            count
            for count in range(min(len(previous), len(cue), MAX_ROLLING_LINES) + 1)
            if previous[len(previous) - count :] == cue[:count]
        )
        for previous, cue in pairwise([[], *cues])
    ]
    # In other files, a repeated line is repeated speech.
    rolling_count = sum(0 < count < len(cue) for count, cue in zip(repeat_counts, cues, strict=True))
    if 2 * rolling_count > sum(len(cue) > 1 for cue in cues) and 4 * rolling_count >= len(cues):
        return [cue[count:] for count, cue in zip(repeat_counts, cues, strict=True)]
    return cues


def build_cues(transcript: Transcript) -> list[Segment]:
    """Split segments into cues, sorted by start. Overlapping segments give overlapping cues."""
    cues = (
        replace(cue, text=text, speaker=" ".join(sanitize_text(cue.speaker or "").split()) or None)
        for segment in transcript.segments
        for cue in _split_segment(segment)
        if (text := sanitize_text(cue.text).replace(WORD_JOINER, "").strip())
    )
    return sorted(cues, key=lambda cue: cue.start)


def format_cues(transcript: Transcript, cues: list[Segment], bodies: list[str], decimal_mark: str) -> str:
    def format_timestamp(time_ms: int) -> str:
        clock_time = f"{time_ms // 3_600_000:02}:{time_ms // 60_000 % 60:02}:{time_ms // 1000 % 60:02}"
        return f"{clock_time}{decimal_mark}{time_ms % 1000:03}"

    duration_ms, blocks = compute_duration_ms(transcript), []
    for cue_number, (cue, body) in enumerate(zip(cues, bodies, strict=True), 1):
        start_ms, end_ms, _ = make_interval(cue, duration_ms)
        blocks.append(
            f"{cue_number}\n{format_timestamp(start_ms)} --> {format_timestamp(end_ms)}\n{body}\n\n"
        )
    return "".join(blocks)


def _fits_in_cue(words: Sequence[Word]) -> bool:
    character_count = sum(len(word.text) + 1 for word in words) - 1
    return character_count <= MAX_CUE_CHARACTERS and words[-1].end - words[0].start <= MAX_CUE_SECONDS


def _split_segment(segment: Segment) -> list[Segment]:
    if not segment.words:
        return [segment]
    groups = split_at_pauses(segment.words, _fits_in_cue)
    midpoints = [(left[-1].end + right[0].start) / 2 for left, right in pairwise(groups)]
    bounds = pairwise([segment.start, *midpoints, segment.end])
    return [
        replace(
            segment,
            text=text,
            start=max(words[0].start - CUE_MARGIN_SECONDS, min_start),
            end=min(words[-1].end + CUE_MARGIN_SECONDS, max_end),
            words=(),
        )
        for words, text, (min_start, max_end) in zip(
            groups, _split_text(segment, groups), bounds, strict=True
        )
    ]


def _split_text(segment: Segment, groups: list[Sequence[Word]]) -> list[str]:
    """Slice the segment's text at the groups' first words, which preserves a script's word separator."""
    if len(groups) == 1:
        return [segment.text]
    word_offsets, offset = [], 0
    for word in segment.words:
        if (offset := segment.text.find(word.text, offset)) < 0:
            return [" ".join(word.text for word in words) for words in groups]
        word_offsets.append(offset)
        offset += len(word.text)
    boundaries = [word_offsets[index] for index in accumulate(map(len, groups[:-1]))]
    return [segment.text[start:end] for start, end in pairwise([0, *boundaries, len(segment.text)])]
