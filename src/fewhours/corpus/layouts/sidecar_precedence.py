"""Selection among several transcript files of one recording."""

import re

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import get_media_stem
from fewhours.corpus.layouts.sidecar_pairing import Sidecar
from fewhours.errors import UserError
from fewhours.fileio.names import fold_file_name
from fewhours.formats.document import DraftEntry
from fewhours.formats.drafts import make_entry, mark_exported_drafts
from fewhours.formats.registry import FORMATS
from fewhours.transcript import make_overlap_predicate

_TAGGED_SUBTITLE_NAME = re.compile(r"\.([a-z]{2,3})(?:[-_]\w+)*\.(?:srt|vtt)$", re.IGNORECASE)


def select_sidecars(sidecars: list[Sidecar], context: ScanContext) -> list[Sidecar]:
    """Return those of one recording's `sidecars` that are used, and record why each other one is not."""
    if len(sidecars) < 2:
        return sidecars
    entries = [entry for sidecar in sidecars for entry in _list_draft_entries(sidecar)]
    for sidecar in sidecars:
        if entries and sidecar.drafts is None:
            sidecar.annotations = mark_exported_drafts(sidecar.annotations, entries)
    primary, *others = sorted(sidecars, key=_rank_sidecar)
    selected = [primary]
    for other in others:
        is_peer = other.file_format is primary.file_format and not _is_machine_written(other)
        if _list_contents(other) == _list_contents(primary):
            is_peer = False
        elif _is_machine_written(other) and _merge_corrections(other, selected):
            selected.append(other)
            continue
        # ELAN files link their recording explicitly, and can cover different speakers.
        is_complement = primary.file_format.name == "eaf" or (
            is_peer and _is_disjoint(other, primary) and not _may_be_translations(other, primary)
        )
        if is_peer and is_complement:
            selected.append(other)
        elif (is_peer and _rank_sidecar(other) == _rank_sidecar(primary)) or _may_be_translations(
            other, primary
        ):
            _report_conflict(sidecars, primary, other, context)
            return []
        else:
            context.exclude(
                other.path,
                "superseded_transcript",
                f"{primary.path.name} is used as the transcript of {other.audio.name}.",
            )
    return selected


def has_references(sidecar: Sidecar) -> bool:
    return any(not annotation.is_draft for annotation in sidecar.annotations)


def _list_draft_entries(sidecar: Sidecar) -> list[DraftEntry]:
    """Return the file's draft record; for a format that flags each segment, the equivalent entries."""
    return sidecar.drafts or [
        make_entry(item.text, item.start, item.end)
        for item in sidecar.annotations
        if item.is_draft and item.start is not None and item.end is not None
    ]


def _rank_sidecar(sidecar: Sidecar) -> tuple[bool, bool, float, int, bool]:
    """Prefer a user's text, then times, fewer drafts, the format order, and the recording's exact name."""
    lengths = [(len(item.text), item.is_draft) for item in sidecar.annotations]
    draft_length = sum(length for length, is_draft in lengths if is_draft)
    return (
        not has_references(sidecar),
        not _has_times(sidecar),
        draft_length / max(sum(length for length, _ in lengths), 1),
        FORMATS.index(sidecar.file_format),
        fold_file_name(get_media_stem(sidecar.path.stem)) != fold_file_name(sidecar.audio.stem),
    )


def _may_be_translations(first: Sidecar, second: Sidecar) -> bool:
    """Return whether both are a user's subtitles with different language tags, as in `talk.en.srt`."""
    tags = {
        match[1].lower()
        for sidecar in (first, second)
        if not _is_machine_written(sidecar) and (match := _TAGGED_SUBTITLE_NAME.search(sidecar.path.name))
    }
    return len(tags) == 2 and _list_contents(first) != _list_contents(second)


def _has_times(sidecar: Sidecar) -> bool:
    return any(annotation.start is not None for annotation in sidecar.annotations)


def _is_machine_written(sidecar: Sidecar) -> bool:
    return bool(sidecar.drafts) or any(annotation.is_draft for annotation in sidecar.annotations)


def _list_contents(sidecar: Sidecar) -> list[tuple[str, float | None, float | None]]:
    return [(annotation.text, annotation.start, annotation.end) for annotation in sidecar.annotations]


def _merge_corrections(sidecar: Sidecar, selected: list[Sidecar]) -> bool:
    """Reduce `sidecar` to the corrections that `selected` lacks, and return whether there are any."""
    if not all(map(_has_times, [sidecar, *selected])):
        return False
    overlaps_reference = make_overlap_predicate(
        [item for other in selected for item in other.annotations if not item.is_draft]
    )
    corrections = [item for item in sidecar.annotations if not item.is_draft and not overlaps_reference(item)]
    if corrections:
        sidecar.annotations, overlaps_correction = corrections, make_overlap_predicate(corrections)
        for other in selected:
            other.annotations = [item for item in other.annotations if not overlaps_correction(item)]
    return bool(corrections)


def _is_disjoint(first: Sidecar, second: Sidecar) -> bool:
    return _has_times(first) and not any(map(make_overlap_predicate(second.annotations), first.annotations))


def _report_conflict(sidecars: list[Sidecar], first: Sidecar, second: Sidecar, context: ScanContext) -> None:
    message = (
        f"{first.path.name} and {second.path.name} are different transcripts of {first.audio.name}, so "
        "neither is used. Remove the one that is not its transcript from the corpus."
    )
    for sidecar in sidecars:
        context.report_error(
            UserError(message, code="conflicting_transcripts", path=sidecar.path), sidecar.path
        )
