"""Drafts whose text the user has typed, changed or deleted, but not accepted.

They are not references, but they contain corrections, so no model redrafts them. The record is a header
property of the ELAN file, so that it survives renaming, copying and restoring the file.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, ValidationError

from fewhours.formats.elan_transcript import ElanTranscript
from fewhours.formats.elan_tree import ElanTree
from fewhours.formats.markup import remove_noise_tags
from fewhours.projects.changes import Change, is_verified
from fewhours.transcript import Segment

EDITED_DRAFTS_PROPERTY = "fewhours.edited-drafts"


class EditedDraftRecord(BaseModel):
    version: Literal[1] = 1
    hashes: dict[str, str | None] = {}
    """Maps the hash of each edited text to that of its segment id and machine text, if that is known."""


def find_edited_drafts(transcript: ElanTranscript) -> set[str]:
    """Return the segment ids."""
    hashes = _read_hashes(transcript)
    return {
        key
        for key, item in transcript.segments.items()
        if not is_verified(item) and ((hashes and _hash_entry(key, item) in hashes) or _has_noise_tag(item))
    }


def record_edited_drafts(transcript: ElanTranscript, changes: Sequence[Change]) -> None:
    """Update the record for `changes`, before they are applied to `transcript`."""
    hashes, added = _read_hashes(transcript), dict[str, str | None]()
    user_changes = [change for change in changes if not change.is_automatic]
    inputs = [change.before for change in user_changes if change.before]
    outputs = [change.after for change in user_changes if change.after]
    has_user_input = any(is_verified(item) or _hash_text(item) in hashes for item in inputs)
    # A split or a merge of machine text only redistributes it.
    if not has_user_input and _join_texts(inputs) == _join_texts(outputs) and len(inputs) != len(outputs):
        return
    for change in user_changes:
        before, after = change.before, change.after
        if not after or is_verified(after) or not (before or after.is_draft):
            continue
        machine_hash = None
        if before and not is_verified(before):
            machine_hash = hashes.get(_hash_entry(change.id, before), _hash_text(before, change.id))
        # Returning to the machine text, as undo does, leaves no entry.
        if _hash_text(after, change.id) != machine_hash:
            added[_hash_entry(change.id, after)] = machine_hash
    if hashes or added:
        segments = transcript.segments | {change.id: change.after for change in changes}
        current = {_hash_entry(key, item) for key, item in segments.items() if item and not is_verified(item)}
        _write_hashes(
            transcript.tree, {key: item for key, item in (hashes | added).items() if key in current}
        )


def mark_edited_drafts(tree: ElanTree, drafts: Iterable[Segment]) -> None:
    """Write the record of a new document."""
    _write_hashes(tree, dict.fromkeys(map(_hash_text, drafts)))


def _read_hashes(transcript: ElanTranscript) -> dict[str, str | None]:
    """If the record is corrupt or of a newer version, every draft counts as edited."""
    try:
        content = transcript.tree.get_property(EDITED_DRAFTS_PROPERTY) or "{}"
        return EditedDraftRecord.model_validate_json(content).hashes
    except ValidationError:
        return dict.fromkeys(_hash_text(item) for item in transcript.segments.values() if item.is_draft)


def _write_hashes(tree: ElanTree, hashes: dict[str, str | None]) -> None:
    tree.set_property(EDITED_DRAFTS_PROPERTY, EditedDraftRecord(hashes=hashes).model_dump_json())


def _has_noise_tag(segment: Segment) -> bool:
    """Detect the one edit in ELAN that leaves a segment a draft: adding a tag such as `[laughs]`.

    The draft record ignores tags, because the readers of subtitles remove them.
    """
    return remove_noise_tags(segment.text).split() != segment.text.split()


def _hash_entry(key: str, segment: Segment) -> str:
    """Return the key in the record. An emptied draft has no text to identify it, so its id is used."""
    return _hash_text(segment, "" if segment.text.strip() else key)


def _hash_text(segment: Segment, prefix: str = "") -> str:
    """Unlike the hash of the draft record, this covers tags such as `[laughs]`."""
    return hashlib.sha256((prefix + " ".join(segment.text.split())).encode(errors="replace")).hexdigest()[:12]


def _join_texts(segments: Iterable[Segment]) -> str:
    """Return the text in time order, without whitespace."""
    return "".join(
        word for item in sorted(segments, key=lambda item: item.start) for word in item.text.split()
    )
