"""In-place editing of the transcript in an ELAN file, as segments with stable ids."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element, SubElement

from fewhours.errors import UserError
from fewhours.formats import elan_dependents as dependents
from fewhours.formats.document import Document, Tier
from fewhours.formats.drafts import make_entry, serialize_record
from fewhours.formats.elan import DRAFT_PROPERTY, build_document, parse_elan_tree
from fewhours.formats.elan_tiers import list_other_drafts, select_editable_tiers
from fewhours.formats.elan_tree import (
    ALIGNED_TAG,
    REFERENCE_TAG,
    SLOT_ATTRIBUTES,
    ElanTree,
    TimeSlot,
    get_id,
    get_text,
    set_text,
)
from fewhours.formats.markup import sanitize_text
from fewhours.formats.output_tiers import TRANSCRIPTION_TIER
from fewhours.formats.registry import extract_segments
from fewhours.formats.tiers import get_role, get_speaker, list_tier_patterns
from fewhours.transcript import Segment

_ANNOTATION_ID = re.compile(r"[A-Za-z_][\w.-]{0,63}", re.ASCII)


class InvalidEditError(UserError):
    """The edit would make the document invalid. The document is unchanged."""


class DeletedSegment(NamedTuple):
    """What inserting a deleted id again restores: the annotations before the deletion or merge."""

    annotations: list[dependents.SavedAnnotation]
    merged_texts: dict[str, str]
    """The dependents' texts after a merge, by id. If one has changed since, nothing is restored."""


class ElanTranscript:
    """The segments of the transcript tiers, including those without text.

    A segment's id is that of its time-aligned annotation, which can be on an ancestor of the text's tier.
    `offset_seconds` is the position in the recording of the document's time 0.
    """

    def __init__(
        self, root: Element, document: Document, tiers: Sequence[str] = (), offset_seconds: float = 0.0
    ) -> None:
        self.tree, self.document, self.offset_seconds = ElanTree(root), document, offset_seconds
        self.deleted_segments: dict[str, DeletedSegment] = {}
        selected = select_editable_tiers(document, tiers)
        names_are_speakers = len({get_role(tier) for tier in selected if not get_speaker(tier)}) > 1
        self._speakers = {
            self.tree.tiers[tier.name]: get_speaker(tier)
            or (tier.name if names_are_speakers and not TRANSCRIPTION_TIER.fullmatch(tier.name) else None)
            for tier in selected
        }
        self._tier_chains = {tier: self._list_tier_chain(tier) for tier in self._speakers}
        self._other_drafts = list_other_drafts(document, selected)
        self._text_tiers: dict[str, Element] = {}
        self.segments: dict[str, Segment] = {}
        self._read_segments(list_tier_patterns(document, selected))

    @classmethod
    def read(cls, path: Path, tiers: Sequence[str] = (), offset_seconds: float = 0.0) -> Self:
        root, line_numbers = parse_elan_tree(path, None)
        return cls(root, build_document(root, line_numbers, path), tiers, offset_seconds)

    @property
    def tier_names(self) -> list[str]:
        return [tier.attrib["TIER_ID"] for tier in self._speakers]

    @property
    def speakers(self) -> list[str]:
        return sorted(set(filter(None, self._speakers.values())))

    def apply_edits(
        self, edits: Mapping[str, Segment | None], merged_into: Mapping[str, str] | None = None
    ) -> None:
        """Insert, update or, for None, delete each segment. `merged_into` maps deleted ids to surviving ones.

        A split is an update and an insertion: symbolic dependents stay with the update.
        """
        edits = {key: item for key, item in edits.items() if item != self.segments.get(key)}
        self.validate_edits(edits)
        targets = {
            key: target
            for key, target in (merged_into or {}).items()
            if key in self.segments
            and edits.get(key, True) is None
            and edits.get(target, self.segments.get(target))
        }
        for key in edits.keys() & self.deleted_segments.keys() - self.segments.keys():
            self._restore_segment(key, edits)
        structural_ids = [
            key for key, item in edits.items() if _get_layout(item) != _get_layout(self.segments.get(key))
        ]
        structural_ids = list(dict.fromkeys([*structural_ids, *targets.values()]))
        annotations = self.tree.annotations
        children = dependents.find_aligned_children(
            self.tree, [annotations[key] for key in structural_ids if key in annotations]
        )
        deleted_ids = sorted(
            (key for key in edits if not edits[key]), key=lambda key: self.segments[key].start
        )
        saved = {key: self._save_segments([key, targets.get(key)], children) for key in deleted_ids}
        for key in structural_ids:
            if segment := edits.get(key):
                self._position_segment(key, segment, children)
        successors = {
            annotations[key]: self._delete_segment(key, targets.get(key), children) for key in deleted_ids
        }
        parents = [annotations[key] for key in structural_ids if key in annotations]
        dependents.refit_aligned_children(self.tree, parents, children, successors)
        for key in {**edits, **dict.fromkeys(targets.values())}:
            if segment := edits.get(key, self.segments.get(key)):
                self._write_text(key, segment.text)
                self.segments[key] = segment
        for key, items in saved.items():
            self.deleted_segments[key] = DeletedSegment(items, self._list_dependent_texts(targets.get(key)))

    def serialize(self) -> str:
        """Return the file's content, with a draft record of the segments that have `is_draft` set."""
        drafts = [
            replace(item, start=item.start - self.offset_seconds, end=item.end - self.offset_seconds)
            for item in self.segments.values()
            if item.is_draft
        ]
        self.tree.set_property(DRAFT_PROPERTY, json.dumps(serialize_record([*drafts, *self._other_drafts])))
        return self.tree.serialize()

    def _list_tier_chain(self, tier: Element) -> list[Element]:
        """Return the tiers from the nearest time-aligned ancestor of `tier` down to `tier`."""
        chain = [tier]
        while (parent := self.tree.get_parent_tier(chain[0])) is not None and parent not in chain:
            if not (self.tree.get_type_attribute(chain[0], "CONSTRAINTS") or "").startswith("Symbolic") and (
                chain[0].find(f"ANNOTATION/{REFERENCE_TAG}") is None
            ):
                break
            chain.insert(0, parent)
        return chain

    def _read_segments(self, tier_patterns: list[str]) -> None:
        annotations = extract_segments(self.document, tier_patterns) if tier_patterns else []
        drafts = {(item.start, item.text) for item in annotations if item.is_draft}
        record = set(self.document.drafts or ())
        for tier, speaker in self._speakers.items():
            for annotation in self._tier_chains[tier][0].iter(ALIGNED_TAG):
                if (key := get_id(annotation)) in self.segments:
                    raise UserError(
                        "several of the selected tiers depend on one annotation. Set `tiers` to one of them.",
                        code="ambiguous_tier",
                        path=self.document.path,
                        parameter="tiers",
                    )
                self._text_tiers[key] = tier
                text = sanitize_text(" ".join(map(get_text, self._find_text_annotations(key))))
                start, end = (time_ms / 1000 for time_ms in self.tree.get_span(annotation))
                self.segments[key] = Segment(
                    text=text,
                    start=round(start + self.offset_seconds, 3),
                    end=round(end + self.offset_seconds, 3),
                    speaker=speaker,
                    is_draft=(start, " ".join(text.split())) in drafts
                    or (bool(record and text.strip()) and make_entry(text, start, end) in record),
                )
        self._apply_exact_draft_record()

    def _apply_exact_draft_record(self) -> None:
        """If no draft has moved or changed, the record identifies the drafts without heuristics.

        Those would also match an accepted tag such as `[laughs]`, and a draft's neighbor with the same text.
        """
        entries = {
            key: make_entry(item.text, item.start - self.offset_seconds, item.end - self.offset_seconds)
            for key, item in self.segments.items()
            if item.is_draft
        }
        if (record := set(self.document.drafts or ())) and record <= set(entries.values()):
            for key in (key for key, entry in entries.items() if entry not in record):
                self.segments[key] = replace(self.segments[key], is_draft=False)

    def _find_text_annotations(self, key: str) -> list[Element]:
        annotations = [self.tree.annotations[key]]
        for tier in self._tier_chains[self._text_tiers[key]][1:]:
            annotations = [child for item in annotations for child in self.tree.list_references(item, tier)]
        return annotations

    def _write_text(self, key: str, text: str) -> None:
        if text == sanitize_text(" ".join(map(get_text, self._find_text_annotations(key)))):
            return
        annotation = self.tree.annotations[key]
        for tier in self._tier_chains[self._text_tiers[key]][1:]:
            if not self.tree.list_references(annotation, tier):
                attributes = {"ANNOTATION_ID": self.tree.create_id(), "ANNOTATION_REF": get_id(annotation)}
                self.tree.add_annotation(_create_annotation(REFERENCE_TAG, attributes), tier)
            annotation = self.tree.list_references(annotation, tier)[0]
        set_text(annotation, text)

    def _find_text_tier(self, key: str, speaker: str | None) -> Element | None:
        tiers = [self._text_tiers[key]] if key in self._text_tiers else []
        return next((tier for tier in [*tiers, *self._speakers] if self._speakers[tier] == speaker), None)

    def validate_edits(self, edits: Mapping[str, Segment | None]) -> None:
        """Raise the `InvalidEditError` that `apply_edits` would raise."""

        def make_error(message: str, code: str) -> InvalidEditError:
            return InvalidEditError(message, code=code, path=self.document.path)

        moved_ids = set()
        for key, segment in edits.items():
            current = self.segments.get(key)
            if not current and (key in self.tree.annotations or not _ANNOTATION_ID.fullmatch(key)):
                raise make_error(f"the id {key!r:.70} is invalid or in use.", "invalid_segment_id")
            if (
                current
                and segment
                and current.text != segment.text
                and len(self._find_text_annotations(key)) > 1
            ):
                raise make_error("this text is subdivided. Edit it in ELAN.", "constrained_tier")
            if _get_layout(segment) == _get_layout(current):
                continue
            if not self._speakers or any(
                "PARENT_REF" in chain[0].attrib for chain in self._tier_chains.values()
            ):
                message = "the transcript has no independent time-aligned tier. Change its segments in ELAN."
                raise make_error(message, "constrained_tier")
            if segment and not self.offset_seconds <= segment.start <= segment.end - 0.0005:
                message = f"a segment from {segment.start} s to {segment.end} s is invalid."
                raise make_error(message, "invalid_segment_times")
            moved_ids.add(key)
        if moved_ids and (overlap := self.find_overlaps(edits)):
            start = min(segment.start for key in overlap if (segment := edits[key]))
            raise make_error(f"two segments of one speaker overlap near {start} s.", "segment_overlap")

    def find_overlaps(self, edits: Mapping[str, Segment | None]) -> set[str]:
        """Return the ids of inserted or moved segments that would overlap a neighbor on their tier."""
        spans_by_tier: dict[Element | str | None, list[tuple[float, float, str]]] = {}
        for key, segment in {**self.segments, **edits}.items():
            if segment:
                tier = self._find_text_tier(key, segment.speaker)
                spans = spans_by_tier.setdefault(segment.speaker if tier is None else tier, [])
                spans.append((segment.start, segment.end, key))
        return {
            key
            for spans in spans_by_tier.values()
            for previous, following in pairwise(sorted(spans))
            if following[0] < previous[1]
            for key in (previous[2], following[2])
            if key in edits and _get_layout(edits[key]) != _get_layout(self.segments.get(key))
        }

    def _position_segment(self, key: str, segment: Segment, children: dependents.AlignedChildren) -> None:
        if (text_tier := self._find_text_tier(key, segment.speaker)) is None:
            template = self._text_tiers.get(key, next(iter(self._speakers)))
            text_tier = self._ensure_speaker_tier(template, segment.speaker)
            self._speakers[text_tier] = segment.speaker
            self._tier_chains[text_tier] = self._list_tier_chain(text_tier)
        if (annotation := self.tree.annotations.get(key)) is None:
            annotation = _create_annotation(ALIGNED_TAG, {"ANNOTATION_ID": key})
            self.tree.add_annotation(annotation, self._tier_chains[text_tier][0])
            self._text_tiers[key] = text_tier
        self._move_to_tier(key, text_tier, children)
        for attribute, time in zip(SLOT_ATTRIBUTES, (segment.start, segment.end), strict=True):
            self.tree.set_slot(annotation, attribute, TimeSlot(round((time - self.offset_seconds) * 1000)))

    def _move_to_tier(self, key: str, text_tier: Element, children: dependents.AlignedChildren) -> None:
        """Move a segment, and each of its dependents, to the equivalent tier of another speaker."""
        if (source_tier := self._text_tiers[key]) is text_tier:
            return
        source_chain, target_chain = self._tier_chains[source_tier], self._tier_chains[text_tier]
        annotation, speaker = self.tree.annotations[key], self._speakers[text_tier]
        tier_map = dict(zip(source_chain, target_chain, strict=False))
        for item in [annotation, *dependents.list_dependents(self.tree, annotation, children)]:
            if (tier := self.tree.get_tier(item)) not in tier_map:
                parent = tier_map[self.tree.tiers[tier.attrib["PARENT_REF"]]]
                tier_map[tier] = self._ensure_speaker_tier(tier, speaker, parent)
            self.tree.remove_annotation(item)
            self.tree.add_annotation(item, tier_map[tier])
        self._text_tiers[key] = text_tier

    def _ensure_speaker_tier(
        self, template: Element, speaker: str | None, parent: Element | None = None
    ) -> Element:
        """Return the tier of `speaker` below `parent` that corresponds to `template`; create it if absent."""
        if parent is None and (template_parent := self.tree.get_parent_tier(template)) is not None:
            parent = self._ensure_speaker_tier(template_parent, speaker)
        role = get_role(_describe_tier(template))
        for tier in self.tree.tiers.values():
            is_equivalent = tier.get("LINGUISTIC_TYPE_REF") == template.get("LINGUISTIC_TYPE_REF") and (
                get_role(_describe_tier(tier)) == role
            )
            has_speaker = parent is not None or get_speaker(_describe_tier(tier)) == speaker
            if is_equivalent and has_speaker and self.tree.get_parent_tier(tier) is parent:
                return tier
        prefix = template.attrib["TIER_ID"].partition("@")[0]
        prefix = prefix if prefix.casefold() == role else role or "transcription"
        names = (f"{prefix}{f'-{n}' if n > 1 else ''}{f'@{speaker}' if speaker else ''}" for n in count(1))
        attributes = template.attrib | {
            "TIER_ID": next(name for name in names if name not in self.tree.tiers)
        }
        attributes.pop("PARTICIPANT", None)
        attributes |= {"PARTICIPANT": speaker} if speaker else {}
        attributes |= {} if parent is None else {"PARENT_REF": parent.attrib["TIER_ID"]}
        return self.tree.add_tier(attributes)

    def _delete_segment(
        self, key: str, target_id: str | None, children: dependents.AlignedChildren
    ) -> Element | None:
        annotation, target = self.tree.annotations[key], self.tree.annotations.get(target_id or "")
        if target is not None:
            self._move_to_tier(key, self._text_tiers[get_id(target)], children)
            dependents.merge_references(self.tree, annotation, target)
        dependents.remove_with_references(self.tree, annotation)
        del self.segments[key], self._text_tiers[key]
        return target

    def _save_segments(
        self, keys: list[str | None], children: dependents.AlignedChildren
    ) -> list[dependents.SavedAnnotation]:
        roots = [self.tree.annotations[key] for key in keys if key in self.segments]
        return dependents.save_annotations(
            self.tree,
            (
                item
                for root in roots
                for item in (root, *dependents.list_dependents(self.tree, root, children))
            ),
        )

    def _list_dependent_texts(self, key: str | None) -> dict[str, str]:
        """Return the text of each dependent of a segment, except that of the transcript itself."""
        if key is None:
            return {}
        annotation = self.tree.annotations[key]
        children = dependents.find_aligned_children(self.tree, [annotation])
        return {
            get_id(item): get_text(item)
            for item in dependents.list_dependents(self.tree, annotation, children)
            if self.tree.get_tier(item) not in self._speakers
        }

    def _restore_segment(self, key: str, edits: Mapping[str, Segment | None]) -> None:
        """Undo a deletion or a merge, unless that would overwrite a later change of a dependent."""
        saved, merged_texts = self.deleted_segments.pop(key)
        text_tiers = {chain[0].attrib["TIER_ID"]: tier for tier, chain in self._tier_chains.items()}
        roots = {get_id(item.element): item.tier_name for item in saved if item.tier_name in text_tiers}
        target_id = next((root_id for root_id in roots if root_id != key), None)
        if (
            key not in roots
            or any(item.tier_name not in self.tree.tiers for item in saved)
            or (target_id and not (edits.get(target_id) and target_id in self.segments))
            or self._list_dependent_texts(target_id) != merged_texts
        ):
            return
        dependents.restore_annotations(self.tree, saved)
        for root_id, tier_name in roots.items():
            self._text_tiers[root_id] = text_tiers[tier_name]
            self.segments.pop(root_id, None)  # Makes the caller position it.


def _get_layout(segment: Segment | None) -> tuple[float, float, str | None] | None:
    return (segment.start, segment.end, segment.speaker) if segment else None


def _create_annotation(tag: str, attributes: dict[str, str]) -> Element:
    annotation = Element(tag, attributes)
    SubElement(annotation, "ANNOTATION_VALUE")
    return annotation


def _describe_tier(tier: Element) -> Tier:
    return Tier([], tier.attrib["TIER_ID"], tier.get("PARTICIPANT", "").strip() or None)
