"""Distributing the hypothesis words of one recording over its reference segments.

Word alignment decides, and times only break ties, so a different segmentation adds no errors. Where reference
segments overlap, each word is first assigned to a speaker's stream (see `streams`).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import Any

from rapidfuzz.distance import Levenshtein

from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.scoring.pairs import MAX_TEXT_CHARACTERS
from fewhours.scoring.streams import HypothesisWord, ReferenceSegment, assign_words_to_streams
from fewhours.transcript import Segment

# No word is aligned across a gap of this length in both transcripts.
MIN_BLOCK_GAP_SECONDS = 2.0

type Assignment = dict[int, list[str]]
"""The hypothesis words of each reference segment, by segment index."""


def resegment_hypotheses(references: Sequence[Segment[Any]], hypotheses: Sequence[Segment[Any]]) -> list[str]:
    """Return the hypothesis text for each of `references`, which must be non-empty. Texts are normalized.

    If either side has no times, each side is treated as one word sequence.
    """
    use_times = has_times(references) and has_times(hypotheses)
    segments = [
        ReferenceSegment(index, segment.text.split(), *_get_times(segment, use_times), segment.speaker)
        for index, segment in _sort_segments(references)
    ]
    words = [word for _, segment in _sort_segments(hypotheses) for word in _split_segment(segment, use_times)]
    assignment: Assignment = {}
    for block_segments, block_words in _iter_blocks(segments, words):
        check_cancelled()
        assignment |= _align_block(block_segments, block_words)
    return [" ".join(assignment[index]) for index in range(len(references))]


def has_times(segments: Sequence[Segment[Any]]) -> bool:
    return all(segment.start is not None and segment.end is not None for segment in segments)


def _sort_segments(segments: Sequence[Segment[Any]]) -> list[tuple[int, Segment[Any]]]:
    indexed_segments = list(enumerate(segments))
    return (
        sorted(indexed_segments, key=lambda item: item[1].start) if has_times(segments) else indexed_segments
    )


def _get_times(segment: Segment[Any], use_times: bool) -> tuple[float, float]:
    return (segment.start, segment.end) if use_times else (0.0, 0.0)


def _split_segment(segment: Segment[Any], use_times: bool) -> Iterator[HypothesisWord]:
    """Yield the words of `segment`, with evenly interpolated times."""
    start, end = _get_times(segment, use_times)
    texts = segment.text.split()
    for index, text in enumerate(texts):
        yield HypothesisWord(text, start + (end - start) * (index + 0.5) / len(texts), start, end)


def _iter_blocks(
    segments: list[ReferenceSegment], words: list[HypothesisWord]
) -> Iterator[tuple[list[ReferenceSegment], list[HypothesisWord]]]:
    """Split both sequences at their common gaps. Every block has at least one reference segment."""
    first_segment = first_word = segment_count = word_count = 0
    block_end = 0.0
    intervals = [(segment.start, segment.end, True) for segment in segments]
    intervals += ((word.segment_start, word.segment_end, False) for word in words)
    for start, end, is_reference in sorted(intervals):
        if start - block_end >= MIN_BLOCK_GAP_SECONDS and first_segment < segment_count < len(segments):
            yield segments[first_segment:segment_count], words[first_word:word_count]
            first_segment, first_word = segment_count, word_count
        segment_count += is_reference
        word_count += not is_reference
        block_end = max(block_end, end)
    yield segments[first_segment:], words[first_word:]


def _align_block(segments: list[ReferenceSegment], words: list[HypothesisWord]) -> Assignment:
    reference_length = sum(len(word) for segment in segments for word in segment.words)
    if max(reference_length, sum(len(word.text) for word in words)) > MAX_TEXT_CHARACTERS:
        raise UserError(
            f"a transcript has over {MAX_TEXT_CHARACTERS:,} characters without a pause. "
            "Split the recording, or pair its utterances by id.",
            code="text_too_long",
        )
    assignment = _align_stream(segments, words)
    has_overlap = any(following.start < preceding.end for preceding, following in pairwise(segments))
    if has_overlap and (error_count := _count_word_errors(segments, assignment)):
        stream_assignment: Assignment = {}
        for stream_segments, stream_words in assign_words_to_streams(segments, words):
            stream_assignment |= _align_stream(stream_segments, stream_words)
        # The stream search is approximate.
        if _count_word_errors(segments, stream_assignment) <= error_count:
            return stream_assignment
    return assignment


def _count_word_errors(segments: list[ReferenceSegment], assignment: Assignment) -> int:
    return sum(Levenshtein.distance(segment.words, assignment[segment.input_index]) for segment in segments)


def _align_stream(segments: list[ReferenceSegment], words: list[HypothesisWord]) -> Assignment:
    """Split `words` into one consecutive run per segment, with the minimum total edit distance."""
    reference_words = [word for segment in segments for word in segment.words]
    # The position in `segments` of each reference word, between two sentinels.
    owners = [0, *(position for position, segment in enumerate(segments) for _ in segment.words)]
    owners.append(len(segments) - 1)
    word_counts: Counter[int] = Counter()
    opcodes = Levenshtein.opcodes(reference_words, [word.text for word in words]).as_list()
    for is_match, group in groupby(opcodes, lambda opcode: opcode[0] == "equal"):
        run = list(group)
        previous_owner, *run_owners, next_owner = owners[run[0][1] : run[-1][2] + 2]
        run_counts = Counter(run_owners)
        if not is_match:
            positions = range(previous_owner, next_owner + 1)
            run_counts = _distribute_errors(segments, positions, run_counts, words[run[0][3] : run[-1][4]])
        word_counts.update(run_counts)
    assignment, start = {}, 0
    for position, segment in enumerate(segments):
        assignment[segment.input_index] = [word.text for word in words[start : start + word_counts[position]]]
        start += word_counts[position]
    return assignment


def _distribute_errors(
    segments: list[ReferenceSegment],
    positions: range,
    reference_counts: Counter[int],
    words: list[HypothesisWord],
) -> Counter[int]:
    """Return how many of the unmatched `words` each segment gets: by time, without adding an edit."""
    counts: Counter[int] = Counter()
    start, later_reference_count = 0, reference_counts.total()
    for position, next_position in pairwise(positions):
        later_reference_count -= reference_counts[position]
        boundary = (segments[position].end + segments[next_position].start) / 2
        is_earlier = (words[index].time < boundary for index in range(start, len(words)))
        count_by_time = sum(takewhile(bool, is_earlier))
        # Any count between these two keeps the number of substitutions at its maximum.
        low, high = sorted([reference_counts[position], max(len(words) - start - later_reference_count, 0)])
        counts[position] = min(max(count_by_time, low), high)
        start += counts[position]
    counts[positions[-1]] = len(words) - start
    return counts
