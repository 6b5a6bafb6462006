"""The tiers of an ELAN file that an edit covers, and the drafts on the other tiers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from fewhours.errors import UserError
from fewhours.formats.document import Document, Tier
from fewhours.formats.drafts import make_entry
from fewhours.formats.output_tiers import WORDS_TIER
from fewhours.formats.tiers import fill_empty_tier, get_role, select_tiers
from fewhours.transcript import Segment


def select_editable_tiers(document: Document, patterns: Sequence[str]) -> list[Tier]:
    """Return the tiers that the corpus reader selects, and the equivalent tiers that have no text yet."""
    selected: list[Tier] = []
    try:
        selected = select_tiers(document, patterns)
    except UserError as error:
        if error.code != "empty_transcript_tier":
            raise
    # Selection ignores tiers without text, so it is repeated on the segmented ones, then on all of them.
    for min_blank_count in (1, 0):
        originals = {
            fill_empty_tier(tier): tier
            for tier in document.tiers
            if not tier.annotations and tier.blank_count >= min_blank_count
        }
        if not selected:
            with suppress(UserError):
                selected = [
                    originals[tier] for tier in select_tiers(replace(document, tiers=list(originals)))
                ]
    roles = {(get_role(tier), tier.linguistic_type) for tier in selected}
    return [
        tier
        for tier in document.tiers
        if tier in selected
        or (not patterns and not tier.annotations and (get_role(tier), tier.linguistic_type) in roles)
    ]


def list_other_drafts(document: Document, selected: Sequence[Tier]) -> list[Segment]:
    """Return the machine text outside the `selected` tiers, which a rewritten draft record must retain."""
    other_tiers = [
        tier for tier in document.tiers if tier not in selected and not WORDS_TIER.fullmatch(tier.name)
    ]
    if not document.drafts or not other_tiers:
        return []
    # A copy of a selected annotation would keep that annotation a draft after it is accepted.
    selected_keys = {(item.start, item.text) for tier in selected for item in tier.annotations}
    machine_hashes = {entry.text_hash for entry in document.drafts}
    return [
        Segment(text=item.text, start=item.start, end=item.end, is_draft=True)
        for tier in other_tiers
        for item in tier.annotations
        if item.start is not None
        and item.end is not None
        and (item.start, item.text) not in selected_keys
        and make_entry(item.text, item.start, item.end).text_hash in machine_hashes
    ]
