"""Changes of single segments, and their three-way merge with concurrent changes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from fewhours.audio.reading import MAX_TIME_SECONDS
from fewhours.errors import UserError
from fewhours.formats.markup import sanitize_text
from fewhours.transcript import Segment

type Segments = Mapping[str, Segment]
type _Time = Annotated[float, Field(ge=0, le=MAX_TIME_SECONDS), AfterValidator(lambda time: round(time, 3))]


class SegmentFields(BaseModel):
    """The editable fields of a segment, normalized to the values that an ELAN file stores."""

    start: _Time
    end: _Time
    text: Annotated[str, AfterValidator(sanitize_text)]
    speaker: Annotated[str | None, AfterValidator(lambda name: sanitize_text(name or "").strip() or None)] = (
        None
    )
    is_draft: bool = False

    def to_segment(self) -> Segment:
        is_draft = self.is_draft and bool(self.text.strip())
        return Segment(**self.model_dump(exclude={"is_draft"}), is_draft=is_draft)


@dataclass(frozen=True)
class Change:
    """An insertion has no `before`, and a deletion has no `after`."""

    id: str
    before: Segment | None
    after: Segment | None
    merged_into: str | None = None
    is_automatic: bool = False
    """Whether a job made this change, so that losing it loses no work of the user."""

    def to_dict(self) -> dict[str, Any]:
        segments = {"before": serialize_segment(self.before), "after": serialize_segment(self.after)}
        return {"id": self.id, **segments, "merged_into": self.merged_into, "is_automatic": self.is_automatic}


class ChangeFields(BaseModel):
    id: str
    before: SegmentFields | None
    after: SegmentFields | None
    merged_into: str | None = None
    is_automatic: bool = False

    def to_change(self) -> Change:
        before, after = (fields.to_segment() if fields else None for fields in (self.before, self.after))
        return Change(self.id, before, after, self.merged_into, self.is_automatic)


class EditConflictError(UserError):
    def __init__(self, conflicts: Mapping[str, Segment | None]) -> None:
        super().__init__(
            "Another program or tab changed the same segment. Choose which version to keep.",
            code="edit_conflict",
        )
        self.conflicts = conflicts
        """The current value of each conflicting segment, by id."""


def serialize_segment(segment: Segment[Any] | None) -> dict[str, Any] | None:
    return {name: getattr(segment, name) for name in SegmentFields.model_fields} if segment else None


def is_verified(segment: Segment) -> bool:
    return bool(segment.text.strip()) and not segment.is_draft


def combine_changes(changes: Iterable[Change]) -> list[Change]:
    """Return one change for each id, from its first `before` to its last `after`."""
    combined: dict[str, Change] = {}
    for change in changes:
        first = combined.get(change.id, change)
        is_automatic = first.is_automatic and change.is_automatic
        combined[change.id] = replace(change, before=first.before, is_automatic=is_automatic)
    return [change for change in combined.values() if change.before != change.after]


def compute_changes(before: Segments, after: Segments) -> list[Change]:
    return combine_changes(Change(key, before.get(key), after.get(key)) for key in {**before, **after})


def merge_changes(
    changes: Iterable[Change], segments: Segments, edited_draft_ids: Collection[str] = ()
) -> tuple[list[Change], list[Change]]:
    """Return the changes rebased on the current `segments`, and the changes that conflict with them."""
    rebased, conflicts = [], []
    for change in combine_changes(changes):
        before, ours, theirs = change.before, change.after, segments.get(change.id)
        if before and theirs and theirs != ours and (theirs.end < before.start or before.end < theirs.start):
            # Another program has renumbered the annotations, so this id now denotes other speech.
            conflicts.append(change)
            continue
        if before and theirs and theirs.is_draft and change.id not in edited_draft_ids:
            # Newer machine text is not an edit, so it conflicts with nothing.
            has_our_text = not ours or (ours.text, ours.is_draft) != (before.text, before.is_draft)
            if has_our_text:
                before = replace(before, text=theirs.text, is_draft=True)
        if theirs in (before, ours):
            result = ours
        elif change.is_automatic and theirs and is_verified(theirs) and not (before and is_verified(before)):
            continue
        elif not (before and ours and theirs and (result := _merge_fields(before, ours, theirs))):
            conflicts.append(change)
            continue
        if result != theirs:
            rebased.append(replace(change, before=theirs, after=result))
    return rebased, conflicts


def _merge_fields(before: Segment, ours: Segment, theirs: Segment) -> Segment | None:
    """Return None if both sides changed one field to different values."""
    fields: dict[str, Any] = {}
    for name in SegmentFields.model_fields:
        original, our_value, their_value = (getattr(item, name) for item in (before, ours, theirs))
        if our_value != original and their_value not in (original, our_value):
            return None
        fields[name] = their_value if our_value == original else our_value
    # One side may have accepted the text that the other changed, so the flag follows the resulting text.
    if ours.text != theirs.text:
        fields["is_draft"] = (ours if fields["text"] == ours.text else theirs).is_draft
    return Segment(**fields)
