"""Assigning hypothesis words to the streams of overlapping speakers.

A stream is a sequence of non-overlapping reference segments of one speaker. A beam search minimizes the
edit distance between the hypothesis and any interleaving of the streams that their times permit.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

# A hypothesis word can match a reference segment this far outside its own segment.
COLLAR_SECONDS = 1.0
BEAM_WIDTH = 64
# The edit distance is the total word count of both sides minus the sum of these scores.
MATCH_SCORE, SUBSTITUTION_SCORE = 2, 1
# Subtracted per consumed reference word when pruning, so that a distant match does not displace the others.
POSITION_PENALTY = 0.4


class ReferenceSegment(NamedTuple):
    input_index: int
    words: list[str]
    start: float
    end: float
    speaker: str | None


class HypothesisWord(NamedTuple):
    text: str
    time: float
    segment_start: float
    segment_end: float


class _PathNode(NamedTuple):
    """A node of a linked list of matches and substitutions."""

    word_index: int
    stream_index: int
    previous: _PathNode | None


type _Beam = dict[tuple[int, ...], tuple[int, _PathNode | None]]
"""The best score and path for each state, which is the next position in every stream."""


class _SpeakerStream:
    def __init__(self, segments: list[ReferenceSegment]) -> None:
        self.segments = segments
        self.words = [word for segment in segments for word in segment.words]
        self._positions_by_word: dict[str, list[int]] = defaultdict(list)
        for position, word in enumerate(self.words):
            self._positions_by_word[word].append(position)
        self._starts = [segment.start for segment in segments]
        self._ends = [segment.end for segment in segments]
        self._offsets = [0, *accumulate(len(segment.words) for segment in segments)]

    def get_window(self, word: HypothesisWord) -> range:
        """Return the positions of the reference words that `word` can be aligned to."""
        first_index = bisect_left(self._ends, word.segment_start - COLLAR_SECONDS)
        end_index = bisect_right(self._starts, word.segment_end + COLLAR_SECONDS)
        return range(self._offsets[first_index], self._offsets[end_index])

    def find_word(self, text: str, start: int) -> int:
        """Return the first position of `text` from `start`, or the stream's length if there is none."""
        positions = self._positions_by_word.get(text, ())
        rank = bisect_left(positions, start)
        return positions[rank] if rank < len(positions) else len(self.words)

    def compute_distance(self, time: float) -> float:
        """Return the seconds from `time` to the nearest segment."""
        index = bisect_right(self._starts, time)
        neighbors = self.segments[max(index - 1, 0) : index + 1]
        return min(max(segment.start - time, time - segment.end, 0) for segment in neighbors)


def assign_words_to_streams(
    segments: list[ReferenceSegment], words: list[HypothesisWord]
) -> list[tuple[list[ReferenceSegment], list[HypothesisWord]]]:
    """Return each stream's segments and hypothesis words. Both inputs are sorted by segment start."""
    streams = _partition_segments(segments)
    stream_indices = _search_alignment(streams, words)
    stream_words: list[list[HypothesisWord]] = [[] for _ in streams]
    for word_index, word in enumerate(words):
        if word_index not in stream_indices:
            distances = [stream.compute_distance(word.time) for stream in streams]
            stream_indices[word_index] = distances.index(min(distances))
        stream_words[stream_indices[word_index]].append(word)
    return [(stream.segments, stream_words[index]) for index, stream in enumerate(streams)]


def _partition_segments(segments: list[ReferenceSegment]) -> list[_SpeakerStream]:
    groups_by_speaker: dict[str | None, list[list[ReferenceSegment]]] = defaultdict(list)
    for segment in segments:
        groups = groups_by_speaker[segment.speaker]
        if group := next((group for group in groups if group[-1].end <= segment.start), None):
            group.append(segment)
        else:
            groups.append([segment])
    return [_SpeakerStream(group) for groups in groups_by_speaker.values() for group in groups]


def _search_alignment(streams: list[_SpeakerStream], words: list[HypothesisWord]) -> dict[int, int]:
    """Return the stream index of each word that is not an insertion, by word index."""
    beam: _Beam = {(0,) * len(streams): (0, None)}
    for word_index, word in enumerate(words):
        windows = [stream.get_window(word) for stream in streams]
        window_starts = [window.start for window in windows]
        # In order of distance, so that the nearest stream wins a tie.
        active_indices = sorted(
            (index for index, window in enumerate(windows) if window),
            key=lambda index: streams[index].compute_distance(word.time),
        )
        candidates: _Beam = {}
        for previous_state, (score, path) in beam.items():
            # Windows never move back, so states that differ only before them can be merged.
            state = tuple(map(max, previous_state, window_starts, strict=True))
            if score > candidates.get(state, (-1,))[0]:
                candidates[state] = score, path
            for index in active_indices:
                match_position = streams[index].find_word(word.text, state[index])
                for position, next_score in (
                    (match_position, score + MATCH_SCORE),
                    (state[index], score + SUBSTITUTION_SCORE),
                ):
                    if position < windows[index].stop:
                        next_state = (*state[:index], position + 1, *state[index + 1 :])
                        if next_score > candidates.get(next_state, (-1,))[0]:
                            candidates[next_state] = next_score, _PathNode(word_index, index, path)
        beam = dict(
            heapq.nlargest(
                BEAM_WIDTH, candidates.items(), lambda item: item[1][0] - POSITION_PENALTY * sum(item[0])
            )
        )
    _, path = max(beam.values(), key=lambda value: value[0])
    stream_indices = {}
    while path:
        stream_indices[path.word_index], path = path.stream_index, path.previous
    return stream_indices
