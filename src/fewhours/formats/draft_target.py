"""The interface of a user's ELAN or Praat file that receives drafts, and what both formats share."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.formats.document import Document, Tier
from fewhours.formats.drafts import serialize_record
from fewhours.formats.tiers import fill_empty_tier, get_speaker, is_one_transcript, select_tiers
from fewhours.messages import format_count, format_list
from fewhours.transcript import Segment, Transcript, split_by_word_labels

# ELAN creates this tier in every new file.
_DEFAULT_TIER_NAME = "default"


class DraftFile(NamedTuple):
    content: str
    draft_record: dict[str, Any]


class DraftTarget(Protocol):
    """An in-memory copy of a file. One instance supports one call of `fill_segments` or `insert_segments`.

    For an ELAN file, `insert_segments` can follow `fill_segments`, and its result includes both.
    """

    document: Document

    def list_transcribed_segments(self) -> list[Segment]:
        """Return the segments of the selected tiers that have text."""

    def list_empty_segments(self) -> list[Segment]: ...

    def list_turns(self) -> list[Segment]:
        """Return the segments of all speakers, selected or not, with or without text."""

    def fill_segments(self, texts: Sequence[str]) -> DraftFile:
        """Write one text for each of `list_empty_segments`."""

    def insert_segments(self, transcript: Transcript) -> DraftFile:
        """Add the words of `transcript` that are in no existing annotation of any speaker."""


def select_target_tiers(document: Document, patterns: Sequence[str]) -> list[Tier]:
    """Return the transcript tiers. Unlike in a corpus, a tier without text is a candidate."""
    originals = {fill_empty_tier(tier): tier for tier in document.tiers}

    def select_among(candidates: Iterable[Tier]) -> list[Tier]:
        return [originals[tier] for tier in select_tiers(replace(document, tiers=list(candidates)), patterns)]

    try:
        return select_among(originals)
    except UserError as error:
        if error.code != "ambiguous_tier" or patterns:
            raise
        used = [
            tier
            for tier, original in originals.items()
            if original.name != _DEFAULT_TIER_NAME or original.annotations or original.blank_count
        ]
        tiers = select_among(used)
        if not any(tier.blank_count for tier in tiers):
            raise
        return tiers


def add_other_speakers(document: Document, tiers: Sequence[Tier]) -> list[Tier]:
    """Return `tiers` and the equivalent tiers of the other speakers, in the document's order."""
    speakers = {None, *map(get_speaker, tiers)}
    return [
        tier
        for tier in document.tiers
        if tier in tiers or (get_speaker(tier) not in speakers and is_one_transcript([*tiers[:1], tier]))
    ]


def require_single_tier(document: Document, tiers: Sequence[Tier], has_speakers: bool) -> Tier:
    """Return the first of `tiers`. With `has_speakers`, there can be one tier for each speaker."""
    speakers = set(filter(None, map(get_speaker, tiers)))
    if len(tiers) != 1 and not (has_speakers and len(speakers) == len(tiers) > 1):
        names = format_list([tier.name for tier in tiers or document.tiers]) or "none"
        raise UserError(
            f"has {len(tiers)} candidate tiers for the drafts. Set `tiers` to one of: {names}.",
            code="ambiguous_tier",
            path=document.path,
            parameter="tiers",
        )
    return tiers[0]


def build_draft_record(document: Document, drafts: Iterable[Segment]) -> dict[str, Any]:
    """Return the record of `drafts` and of the document's earlier drafts, which can be on other tiers."""
    record = serialize_record(drafts)
    rows = dict.fromkeys(map(tuple, [*(document.drafts or ()), *record["segments"]]))
    return record | {"segments": list(map(list, rows))}


def remove_annotated_spans(
    drafts: Sequence[Segment], existing: Sequence[Segment], document: Document
) -> list[Segment]:
    """Exclude the words that `existing` annotations cover, and trim the rest to the gaps between those.

    A draft without word times is excluded if it overlaps any annotation.
    """
    remaining, excluded_count = [], 0
    for draft in drafts:
        overlapping = [item for item in existing if item.start < draft.end and draft.start < item.end]
        if not overlapping or not draft.words:
            remaining += [] if overlapping else [draft]
            excluded_count += len(draft.text.split()) if overlapping else 0
            continue
        gaps = [_find_gap((word.start + word.end) / 2, overlapping) for word in draft.words]
        for gap, part in split_by_word_labels(draft, gaps):
            if gap and (start := max(part.start, gap[0])) < (end := min(part.end, gap[1])):
                remaining.append(replace(part, start=start, end=end))
            else:
                excluded_count += len(part.words)
    if excluded_count:
        logger.info(
            "%s: omitting %s within existing annotations.",
            *(document.path, format_count(excluded_count, "recognized word")),
        )
    return remaining


def _find_gap(time: float, segments: Sequence[Segment]) -> tuple[float, float] | None:
    """Return the span between `segments` that contains `time`; None if a segment contains it."""
    if any(segment.start <= time <= segment.end for segment in segments):
        return None
    return (
        max((segment.end for segment in segments if segment.end < time), default=-math.inf),
        min((segment.start for segment in segments if segment.start > time), default=math.inf),
    )
