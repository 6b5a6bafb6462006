"""Word alignment of a hypothesis to its reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein


class AlignedSpan(NamedTuple):
    """Consecutive reference words, and the hypothesis words aligned to them. Either may be empty."""

    reference: str
    hypothesis: str

    @property
    def is_correct(self) -> bool:
        return self.reference == self.hypothesis

    @property
    def is_boundary_error(self) -> bool:
        """Whether the two sides differ only in spaces."""
        return not self.is_correct and self.reference.replace(" ", "") == self.hypothesis.replace(" ", "")


@dataclass(frozen=True, slots=True)
class WordAlignment:
    spans: tuple[AlignedSpan, ...]
    substituted_words: tuple[str, ...]
    deleted_words: tuple[str, ...]
    inserted_words: tuple[str, ...]

    @property
    def boundary_error_count(self) -> int:
        """The number of word errors that correcting only the word boundaries would remove."""
        if not any(span.is_boundary_error for span in self.spans):
            return 0
        reference = " ".join(span.reference for span in self.spans)
        corrected = " ".join(
            span.reference if span.is_boundary_error else span.hypothesis for span in self.spans
        )
        error_count = len(self.substituted_words) + len(self.deleted_words) + len(self.inserted_words)
        return max(error_count - Levenshtein.distance(reference.split(), corrected.split()), 0)


def align_words(reference: str, hypothesis: str) -> WordAlignment:
    """Align two normalized texts by minimum word edit distance."""
    reference_words, hypothesis_words = reference.split(), hypothesis.split()
    spans: list[AlignedSpan] = []
    error_words: dict[str, list[str]] = {"replace": [], "delete": [], "insert": []}
    opcodes = Levenshtein.opcodes(reference_words, hypothesis_words).as_list()
    for is_match, group in groupby(opcodes, lambda opcode: opcode[0] == "equal"):
        run = list(group)
        span = AlignedSpan(
            " ".join(reference_words[run[0][1] : run[-1][2]]),
            " ".join(hypothesis_words[run[0][3] : run[-1][4]]),
        )
        if is_match:
            spans.append(span)
            continue
        spans += _split_at_aligned_spaces(span)
        for tag, start, end, hypothesis_start, hypothesis_end in run:
            if tag == "insert":
                error_words[tag] += hypothesis_words[hypothesis_start:hypothesis_end]
            else:
                error_words[tag] += reference_words[start:end]
    return WordAlignment(tuple(spans), *map(tuple, error_words.values()))


def _split_at_aligned_spaces(span: AlignedSpan) -> Iterator[AlignedSpan]:
    """Split a run of word errors at the spaces that a character alignment matches."""
    reference, hypothesis = span
    reference_start = hypothesis_start = 0
    if " " in reference and " " in hypothesis:
        for block in Levenshtein.editops(reference, hypothesis).as_matching_blocks():
            for offset in range(block.size):
                reference_end, hypothesis_end = block.a + offset, block.b + offset
                if reference[reference_end] == " ":
                    yield AlignedSpan(
                        reference[reference_start:reference_end], hypothesis[hypothesis_start:hypothesis_end]
                    )
                    reference_start, hypothesis_start = reference_end + 1, hypothesis_end + 1
    yield AlignedSpan(reference[reference_start:], hypothesis[hypothesis_start:])


def list_character_edits(span: AlignedSpan) -> list[tuple[str, str]]:
    """Return (reference, hypothesis) for each character edit; "" marks an insertion or a deletion."""
    reference, hypothesis = span.reference.replace(" ", ""), span.hypothesis.replace(" ", "")
    edits = Levenshtein.editops(reference, hypothesis)
    is_substitution = reference and hypothesis and span.reference.count(" ") == span.hypothesis.count(" ")
    if not is_substitution and 2 * len(edits) > len(reference):
        return []  # Deleted or inserted words are not character confusions.
    return [
        (
            "" if edit.tag == "insert" else reference[edit.src_pos],
            "" if edit.tag == "delete" else hypothesis[edit.dest_pos],
        )
        for edit in edits
    ]
