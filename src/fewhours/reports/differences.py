"""The spans to highlight where a hypothesis differs from its reference."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from fewhours.reports.direction import Direction, find_first_direction
from fewhours.scoring.alignment import AlignedSpan, WordAlignment

# Grapheme clusters that are linked by a virama or a zero-width joiner. Unicode's segmentation links them in
# only some scripts. Tamil's virama (U+0BCD) is a visible dot that forms no conjunct.
_CLUSTER = regex.compile(r"(?:\X(?<=[\p{ccc=9}\u200d])(?<!\u0bcd)(?=\p{L}))*\X")


class DiffSpan(NamedTuple):
    text: str
    is_edited: bool


class DiffColumn(NamedTuple):
    """Reference text and the hypothesis text aligned to it. `hypothesis` is None for a correct word."""

    reference: list[DiffSpan]
    hypothesis: list[DiffSpan] | None


def list_columns(alignment: WordAlignment) -> Iterator[DiffColumn]:
    for span in alignment.spans:
        if span.is_correct:
            yield from (DiffColumn([DiffSpan(word, False)], None) for word in span.reference.split())
        else:
            yield _diff_clusters(span)


def group_columns(
    alignment: WordAlignment, base_direction: Direction
) -> list[tuple[Direction, list[DiffColumn]]]:
    """Return the runs of columns that have one direction.

    A column is a box, which the browser's bidirectional algorithm treats as neutral. As in that algorithm, a
    number continues the preceding run.
    """
    runs: list[tuple[Direction, list[DiffColumn]]] = []
    direction = base_direction
    for column in list_columns(alignment):
        text = "".join(span.text for span in (*column.reference, *(column.hypothesis or ())))
        direction = find_first_direction(text) or direction
        if not runs or runs[-1][0] != direction:
            runs.append((direction, []))
        runs[-1][1].append(column)
    return runs


def _diff_clusters(span: AlignedSpan) -> DiffColumn:
    reference, hypothesis = map(_CLUSTER.findall, span)
    edits = Levenshtein.editops(reference, hypothesis)
    return DiffColumn(
        _merge_clusters(reference, {edit.src_pos for edit in edits if edit.tag != "insert"}),
        _merge_clusters(hypothesis, {edit.dest_pos for edit in edits if edit.tag != "delete"}),
    )


def _merge_clusters(clusters: list[str], edited_indices: set[int]) -> list[DiffSpan]:
    runs = groupby(range(len(clusters)), edited_indices.__contains__)
    return [DiffSpan("".join(clusters[index] for index in run), is_edited) for is_edited, run in runs]
