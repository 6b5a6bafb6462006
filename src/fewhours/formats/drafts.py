"""The draft record, which identifies text that is still unedited machine output.

The record has one entry per machine segment. Removing an entry accepts that segment.
"""

import hashlib
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.versions import check_format_version
from fewhours.formats.document import Annotation, DraftEntry
from fewhours.formats.markup import remove_noise_tags, sanitize_text
from fewhours.transcript import Segment

RECORD_VERSION = 1
RECORD_KEY = "drafts"
# A user is unlikely to type this many words of a machine segment from another time by coincidence.
MIN_DISTINCTIVE_WORDS = 3
# Bounds the comparisons per annotation, which keeps matching linear.
MAX_NEIGHBOR_DISTANCE = 16
EXPORT_TOLERANCE_SECONDS = 0.02


def make_entry(text: str, start: float, end: float) -> DraftEntry:
    words = _split_words(text)
    return DraftEntry(round(start, 3), round(end, 3), len(words), _hash_words(words))


def serialize_record(segments: Iterable[Segment]) -> dict[str, Any]:
    entries = (
        make_entry(segment.text, segment.start, segment.end) for segment in segments if segment.is_draft
    )
    return {"version": RECORD_VERSION, "segments": [list(entry) for entry in entries]}


def parse_record(record: Any, path: Path) -> list[DraftEntry]:
    if isinstance(record, dict) and "version" in record:
        check_format_version(record["version"], RECORD_VERSION, path)
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            return [
                DraftEntry(float(start), float(end), int(count), str(key))
                for start, end, count, key in record["segments"]
            ]
    raise UserError(
        "the record of machine-written segments is corrupt. Restore the file.",
        code="invalid_draft_record",
        path=path,
    )


def mark_drafts(annotations: Sequence[Annotation], entries: Sequence[DraftEntry]) -> list[Annotation]:
    """Set `is_draft` on unedited machine text, even if it was moved, split or merged.

    `annotations` are in time order.
    """
    if not entries:
        return list(annotations)
    entries = sorted(entry for entry in entries if entry.word_count > 0)
    words = [_split_words(annotation.text) for annotation in annotations]
    overlaps = list(_find_overlaps(annotations, entries))
    # Text that is only a tag, such as `[Music]`, is no correction.
    draft_indices = {index for index, annotation_words in enumerate(words) if not annotation_words}
    matched_entries: set[int] = set()
    for annotation_index, entry_index in overlaps:
        annotation_range, entry_range = _match_run(words, entries, annotation_index, entry_index)
        draft_indices.update(annotation_range)
        matched_entries.update(entry_range)

    # An annotation that no longer overlaps its entry is identified by its text alone.
    hashes = [_hash_words(annotation_words) for annotation_words in words]
    machine_hashes = {entry.text_hash for entry in entries}
    edited_entries = {
        entry_index
        for index, entry_index in overlaps
        if hashes[index] not in machine_hashes and annotations[index].start is not None
    }
    moved_hashes = {
        entry.text_hash
        for index, entry in enumerate(entries)
        if index not in matched_entries
        and (entry.word_count >= MIN_DISTINCTIVE_WORDS or index not in edited_entries)
    }
    return [
        replace(annotation, is_draft=True)
        if index in draft_indices or text_hash in moved_hashes
        else annotation
        for index, (annotation, text_hash) in enumerate(zip(annotations, hashes, strict=True))
    ]


def mark_exported_drafts(
    annotations: Sequence[Annotation], entries: Iterable[DraftEntry]
) -> list[Annotation]:
    """Set `is_draft` where both text and times equal an entry of another file, as in an export of it.

    Consecutive annotations can match one entry, because subtitles split a long segment. Without times, the
    lines must equal all of several entries.
    """
    entries = sorted(set(entries))
    words = [_split_words(annotation.text) for annotation in annotations]
    draft_indices: set[int] = set()
    if all(annotation.start is None for annotation in annotations):
        hashes = [_hash_words(line_words) for line_words in words if line_words]
        if len(hashes) > 1 and hashes == [entry.text_hash for entry in entries]:
            draft_indices.update(range(len(annotations)))
    for index, entry_index in _find_overlaps(annotations, entries):
        entry, start = entries[entry_index], annotations[index].start
        if start is not None and abs(entry.start - start) <= EXPORT_TOLERANCE_SECONDS:
            run, _ = _match_run(words, [entry], index, 0)
            if run and abs(entry.end - (annotations[run[-1]].end or 0)) <= EXPORT_TOLERANCE_SECONDS:
                draft_indices.update(run)
    return [
        replace(annotation, is_draft=True) if index in draft_indices else annotation
        for index, annotation in enumerate(annotations)
    ]


def _split_words(text: str) -> list[str]:
    """Ignore the differences that writing, saving and reading a file introduce."""
    return unicodedata.normalize("NFC", remove_noise_tags(sanitize_text(text))).split()


def _hash_words(words: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


def _find_overlaps(annotations: Sequence[Annotation], entries: list[DraftEntry]) -> Iterator[tuple[int, int]]:
    """Yield (annotation index, entry index) pairs. Without times, the line order substitutes for them."""
    starts = [entry.start for entry in entries]
    for index, annotation in enumerate(annotations):
        start, end = annotation.start, annotation.end
        center = index if start is None else bisect_left(starts, start)
        first, last = (
            max(center - MAX_NEIGHBOR_DISTANCE, 0),
            min(center + MAX_NEIGHBOR_DISTANCE, len(entries)),
        )
        for entry_index, entry in enumerate(entries[first:last], first):
            if start is None or end is None or (entry.start < end and start <= entry.end):
                yield index, entry_index


def _match_run(
    words: list[list[str]], entries: list[DraftEntry], first_annotation: int, first_entry: int
) -> tuple[range, range]:
    """Return the shortest runs of annotations and entries that have equal words; empty if there are none."""
    buffer: list[str] = []
    annotation_index = first_annotation
    for entry_index in range(first_entry, len(entries)):
        entry = entries[entry_index]
        while len(buffer) < entry.word_count and annotation_index < len(words):
            buffer += words[annotation_index]
            annotation_index += 1
        if _hash_words(buffer[: entry.word_count]) != entry.text_hash:
            break
        del buffer[: entry.word_count]
        if not buffer:
            return range(first_annotation, annotation_index), range(first_entry, entry_index + 1)
    return range(0), range(0)
