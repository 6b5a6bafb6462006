"""Transferring the times of any recognizer's hypothesis to an untimed reference text."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from fewhours.alignment import matching
from fewhours.alignment.tokenization import ReferenceToken, extract_characters, join_words, tokenize
from fewhours.text import Normalizer
from fewhours.transcript import Flag, Segment, Transcript, Word, split_at_pauses

# A shorter unmatched span is more likely a recognition error.
MIN_FLAGGED_CHARACTERS = 10
# CTC emits a label in the middle of its phone, so a segment extends this far into the adjacent pauses.
MARGIN_SECONDS = 0.5
MAX_SEGMENT_SECONDS = 20
# The penalty for moving a boundary by one character, in seconds of pause duration.
BOUNDARY_SHIFT_PENALTY = 0.08
MAX_PAUSE_SECONDS = 1.0
CHARACTERS_PER_DIGIT = 5

type _TokenRun = list[ReferenceToken]


class _TimedCharacters:
    """The characters of a hypothesis, each with an equal fraction of its word's duration."""

    def __init__(self, transcript: Transcript, normalizer: Normalizer) -> None:
        # A segment without word times, as from a pretrained Whisper, is treated as one word.
        words = [
            word
            for segment in transcript.segments
            for word in segment.words or [Word(segment.text, segment.start, segment.end, 0.0)]
        ]
        texts = map(extract_characters, normalizer.many(word.text for word in words))
        pairs = [(word, text) for word, text in zip(words, texts, strict=True) if text]
        self.words = [word for word, _ in pairs]
        self.characters = "".join(text for _, text in pairs)
        self.word_indices = [index for index, (_, text) in enumerate(pairs) for _ in text]
        boundaries = [np.linspace(word.start, word.end, len(text) + 1).tolist() for word, text in pairs]
        self.starts = [time for times in boundaries for time in times[:-1]]
        self.ends = [time for times in boundaries for time in times[1:]]
        self.duration_seconds = max(transcript.seconds, *self.ends[-1:], 0)

    def get_pause(self, index: int) -> tuple[float, float]:
        """Return the start and end of the pause before the character at `index`."""
        end = self.starts[index] if index < len(self.starts) else self.duration_seconds
        return self.ends[index - 1] if index else 0.0, end

    def find_boundary(self, expected_index: int, min_index: int, max_index: int) -> int:
        def score_boundary(index: int) -> float:
            start, end = self.get_pause(index)
            pause = end - start if 0 < index < len(self.characters) else MAX_PAUSE_SECONDS
            return min(pause, MAX_PAUSE_SECONDS) - BOUNDARY_SHIFT_PENALTY * abs(index - expected_index)

        return max(range(min_index, max_index + 1), key=score_boundary)

    def get_text(self, start_index: int, end_index: int) -> str:
        words = self.words[self.word_indices[start_index] : self.word_indices[end_index - 1] + 1]
        return " ".join(word.text for word in words)


def align_text(text: str, transcript: Transcript, normalizer: Normalizer) -> Transcript:
    """Return `text` unchanged, one sentence per segment, with the times of `transcript`.

    A word's confidence is the fraction of its characters that match. A sentence is split at each flag, so
    that a segment's text always corresponds to its audio.
    """
    tokens, hypothesis = tokenize(text, normalizer), _TimedCharacters(transcript, normalizer)
    _match_tokens(tokens, hypothesis)
    runs = list(_split_into_runs(tokens))
    spans = deque(_find_spans(list(filter(_has_match, runs)), hypothesis))
    character_count = len(hypothesis.characters)

    segments: list[Segment] = []
    flags: list[Flag] = []
    consumed_count = 0
    for run in runs:
        start_index, end_index = spans[0] if spans else (character_count, character_count)
        if not _has_match(run):
            start, end = hypothesis.get_pause(consumed_count)[0], hypothesis.get_pause(start_index)[1]
            raw_text = join_words((token.raw_text for token in run), normalizer)
            flags.append(Flag("unspoken", raw_text, round(start, 3), round(end, 3), run[0].line_number))
            continue
        flags += _flag_omission(hypothesis, consumed_count, start_index, run[0].line_number)
        words = _interpolate_word_times(run, hypothesis, start_index, end_index)
        min_start, max_end = hypothesis.get_pause(start_index)[0], hypothesis.get_pause(end_index)[1]
        segments += _build_segments(words, min_start, max_end, normalizer)
        _, consumed_count = spans.popleft()
    flags += _flag_omission(hypothesis, consumed_count, character_count, tokens[-1].line_number)
    return Transcript(_remove_overlaps(segments), hypothesis.duration_seconds, tuple(flags))


def _match_tokens(tokens: list[ReferenceToken], hypothesis: _TimedCharacters) -> None:
    reference = "".join(token.characters for token in tokens)
    offsets = _compute_offsets(tokens)
    gap_penalties = np.full(len(reference) + 1, matching.INSIDE_WORD_PENALTY)
    gap_penalties[offsets] = matching.SENTENCE_BOUNDARY_PENALTY
    for offset, (previous, token) in zip(offsets[1:], pairwise(tokens), strict=False):
        if previous.sentence_index == token.sentence_index:
            gap_penalties[offset] = matching.WORD_BOUNDARY_PENALTY
    aligned_indices = matching.align_characters(reference, gap_penalties, hypothesis.characters).tolist()
    for token, (start, end) in zip(tokens, pairwise(offsets), strict=True):
        pairs = list(zip(token.characters, aligned_indices[start:end], strict=True))
        token.hypothesis_indices = [index for _, index in pairs if index >= 0]
        token.match_count = sum(
            index >= 0 and hypothesis.characters[index] == character for character, index in pairs
        )


def _compute_offsets(tokens: Sequence[ReferenceToken]) -> list[int]:
    offsets: list[int] = np.cumsum([0, *(len(token.characters) for token in tokens)]).tolist()
    return offsets


def _has_match(run: _TokenRun) -> bool:
    return any(token.match_count for token in run)


def _split_into_runs(tokens: list[ReferenceToken]) -> Iterator[_TokenRun]:
    """Yield the sentences, split around long unspoken spans and at omitted speech."""
    for _, sentence in groupby(tokens, lambda token: token.sentence_index):
        run: _TokenRun = []
        previous_index, has_recent_digits = None, False
        for is_aligned, group in groupby(sentence, lambda token: bool(token.hypothesis_indices)):
            span = list(group)
            length = sum(len(token.characters) for token in span if not token.has_digits)
            if not is_aligned and length >= MIN_FLAGGED_CHARACTERS:
                yield from filter(None, [run, span])
                run, previous_index = [], None
                continue
            for token in span:
                has_recent_digits |= token.has_digits
                if token.hypothesis_indices:
                    gap = 0 if previous_index is None else token.hypothesis_indices[0] - previous_index
                    if gap > MIN_FLAGGED_CHARACTERS * (4 if has_recent_digits else 1.5):
                        yield run
                        run = []
                    previous_index, has_recent_digits = token.hypothesis_indices[-1], token.has_digits
                run.append(token)
        if run:
            yield run


def _find_spans(runs: list[_TokenRun], hypothesis: _TimedCharacters) -> list[tuple[int, int]]:
    """Return each run's character range. Boundaries move to pauses, as outer characters are often wrong."""
    indices_by_run = [[index for token in run for index in token.hypothesis_indices] for run in runs]
    # A boundary can move past some of a run's characters, but never past its median.
    medians = [indices[len(indices) // 2] for indices in indices_by_run] + [len(hypothesis.characters)]
    spans: list[tuple[int, int]] = []
    for run, indices, (median, next_median) in zip(runs, indices_by_run, pairwise(medians), strict=True):
        start = _find_run_boundary(run, hypothesis, indices[0], -1, (spans[-1][1] if spans else 0, median))
        end = _find_run_boundary(run[::-1], hypothesis, indices[-1] + 1, 1, (median + 1, next_median))
        spans.append((start, end))
    return spans


def _find_run_boundary(
    tokens: _TokenRun, hypothesis: _TimedCharacters, index: int, direction: int, limits: tuple[int, int]
) -> int:
    """`tokens` are ordered from the boundary inward, and `index` is that of their outermost alignment."""
    unaligned = tokens[: next(count for count, token in enumerate(tokens) if token.hypothesis_indices)]
    expected_index = index + direction * sum(
        len(token.characters) * (CHARACTERS_PER_DIGIT if token.has_digits else 1) for token in unaligned
    )
    radius = MIN_FLAGGED_CHARACTERS * (3 if any(token.has_digits for token in (*unaligned, tokens[0])) else 1)
    min_index, max_index = limits
    expected_index = min(max(expected_index, min_index), max_index)
    return hypothesis.find_boundary(
        expected_index, max(min_index, expected_index - radius), min(max_index, expected_index + radius)
    )


def _flag_omission(hypothesis: _TimedCharacters, start_index: int, end_index: int, line: int) -> list[Flag]:
    if end_index - start_index < MIN_FLAGGED_CHARACTERS:
        return []
    start, end = round(hypothesis.starts[start_index], 3), round(hypothesis.ends[end_index - 1], 3)
    return [Flag("omitted", hypothesis.get_text(start_index, end_index), start, end, line)]


def _interpolate_word_times(
    run: _TokenRun, hypothesis: _TimedCharacters, start_index: int, end_index: int
) -> list[Word]:
    """Time each word by its aligned characters, or by interpolation if it has none."""
    # Boundary 2 * n is the start of word n, and boundary 2 * n + 1 is its end.
    boundary_times = {0: hypothesis.starts[start_index], 2 * len(run) - 1: hypothesis.ends[end_index - 1]}
    for word_index, token in enumerate(run):
        if indices := [index for index in token.hypothesis_indices if start_index <= index < end_index]:
            boundary_times.setdefault(2 * word_index, hypothesis.starts[indices[0]])
            boundary_times.setdefault(2 * word_index + 1, hypothesis.ends[indices[-1]])
    offsets = [offset for start, end in pairwise(_compute_offsets(run)) for offset in (start, end - 0.01)]
    points = [(offsets[boundary], time) for boundary, time in sorted(boundary_times.items())]
    times = np.interp(offsets, [offset for offset, _ in points], [time for _, time in points])
    word_times = np.maximum.accumulate(times).round(3).reshape(-1, 2).tolist()
    return [
        Word(token.raw_text, start, end, token.match_count / len(token.characters))
        for token, (start, end) in zip(run, word_times, strict=True)
    ]


def _build_segments(
    words: list[Word], min_start: float, max_end: float, normalizer: Normalizer
) -> Iterator[Segment]:
    for group in split_at_pauses(words, lambda group: group[-1].end - group[0].start <= MAX_SEGMENT_SECONDS):
        yield Segment(
            text=join_words((word.text for word in group), normalizer),
            start=round(max(group[0].start - MARGIN_SECONDS, min_start), 3),
            end=round(min(group[-1].end + MARGIN_SECONDS, max_end), 3),
            words=tuple(group),
        )


def _remove_overlaps(segments: list[Segment]) -> tuple[Segment, ...]:
    """Move the boundary of adjacent segments whose margins overlap to the midpoint of their pause."""
    for index in range(1, len(segments)):
        previous, current = segments[index - 1 : index + 1]
        if previous.end > current.start:
            midpoint = round((previous.words[-1].end + current.words[0].start) / 2, 3)
            segments[index - 1 : index + 1] = (
                replace(previous, end=midpoint),
                replace(current, start=midpoint),
            )
    return tuple(segments)
