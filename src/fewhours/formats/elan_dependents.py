"""Keeping the dependent annotations of an ELAN annotation valid when it is moved, split, merged or deleted.

A symbolic dependent names its parent. A time-aligned dependent belongs to the parent whose span contains it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from fewhours.formats.elan_tree import (
    ALIGNED_TAG,
    SLOT_ATTRIBUTES,
    ElanTree,
    TimeSlot,
    get_id,
    get_text,
    set_text,
)

type AlignedChildren = dict[Element, list[Element]]


class SavedAnnotation(NamedTuple):
    tier_name: str
    element: Element
    slots: tuple[TimeSlot, ...]


def find_aligned_children(tree: ElanTree, parents: Iterable[Element]) -> AlignedChildren:
    """Map `parents` and their time-aligned descendants to their children. Call it before any time changes."""
    result: AlignedChildren = {}
    pending = list(parents)
    visited = set(pending)
    while pending:
        parent = pending.pop()
        start_ms, end_ms = tree.get_span(parent)
        result[parent] = [
            child
            for tier in tree.list_child_tiers(tree.get_tier(parent))
            for child in tier.iter(ALIGNED_TAG)
            if start_ms <= sum(tree.get_span(child)) / 2 < end_ms and child not in visited
        ]
        pending += result[parent]
        visited.update(result[parent])
    return result


def list_dependents(tree: ElanTree, parent: Element, aligned_children: AlignedChildren) -> list[Element]:
    """Return all descendants of `parent`, each after its own parent."""
    children = [*aligned_children.get(parent, []), *tree.list_references(parent)]
    return [item for child in children for item in (child, *list_dependents(tree, child, aligned_children))]


def remove_with_references(tree: ElanTree, annotation: Element) -> None:
    for item in [*list_dependents(tree, annotation, {}), annotation]:
        tree.remove_annotation(item)


def merge_references(tree: ElanTree, source: Element, target: Element) -> None:
    """Append the symbolic dependents of `source` to those of `target`."""
    for tier in dict.fromkeys(map(tree.get_tier, tree.list_references(source))):
        existing, moved = tree.list_references(target, tier), tree.list_references(source, tier)
        if existing and tree.get_type_attribute(tier, "CONSTRAINTS") != "Symbolic_Subdivision":
            for child in moved:
                texts = [get_text(existing[0]), get_text(child)]
                is_same_entry = "CVE_REF" in child.attrib and texts[0] == texts[1]
                set_text(existing[0], texts[0] if is_same_entry else " ".join(filter(None, texts)))
                merge_references(tree, child, existing[0])
                tree.remove_annotation(child)
            continue
        if existing:
            moved[0].set("PREVIOUS_ANNOTATION", get_id(existing[-1]))
        for child in moved:
            tree.remove_annotation(child)
            child.set("ANNOTATION_REF", get_id(target))
            tree.add_annotation(child, tier)


def refit_aligned_children(
    tree: ElanTree,
    parents: Sequence[Element],
    aligned_children: AlignedChildren,
    successors: Mapping[Element, Element | None],
) -> None:
    """Assign each child to the item of `parents` that it overlaps most, and fit it into that span.

    A child that overlaps none stays with its parent. `successors` maps a removed parent to the one that it
    was merged into, or to None to delete such children.
    """
    groups: dict[tuple[Element, Element], list[Element]] = defaultdict(list)
    removed: dict[Element, Element | None] = {}
    for owner in [*parents, *successors]:
        for child in aligned_children.get(owner, []):
            tier, (start_ms, end_ms) = tree.get_tier(child), tree.get_span(child)
            overlaps = {
                parent: min(end_ms, tree.get_span(parent)[1]) - max(start_ms, tree.get_span(parent)[0])
                for parent in parents
                if tree.get_tier(parent) is tree.get_parent_tier(tier)
            }
            candidates = [parent for parent, overlap_ms in overlaps.items() if overlap_ms > 0]
            best = max(candidates, key=overlaps.__getitem__, default=successors.get(owner, owner))
            if best is None:
                remove_with_references(tree, child)
                removed[child] = None
            else:
                groups[best, tier].append(child)
    for (parent, tier), children in groups.items():
        children.sort(key=tree.get_span)
        _fit_children(tree, parent, children, tree.get_type_attribute(tier, "CONSTRAINTS"))
    if groups or removed:
        fitted = [child for children in groups.values() for child in children]
        refit_aligned_children(tree, fitted, aligned_children, removed)


def _fit_children(tree: ElanTree, parent: Element, children: list[Element], constraint: str | None) -> None:
    """Clamp `children` to `parent`; if that would leave one without a duration, rescale all of them."""
    start_ms, end_ms = tree.get_span(parent)
    spans = [tree.get_span(child) for child in children]
    fitted = [(max(start, start_ms), min(end, end_ms)) for start, end in spans]
    if any(start >= end for start, end in fitted):
        origin_ms, scale = spans[0][0], (end_ms - start_ms) / (spans[-1][1] - spans[0][0] or 1)
        fitted = [
            (start_ms + (start - origin_ms) * scale, start_ms + (end - origin_ms) * scale)
            for start, end in spans
        ]
    for child, span in zip(children, fitted, strict=True):
        for attribute, slot, time_ms in zip(SLOT_ATTRIBUTES, tree.get_slots(child), span, strict=True):
            tree.set_slot(child, attribute, TimeSlot(time_ms, slot.is_aligned))
    if constraint == "Time_Subdivision":
        # Subdivisions cover their parent without gaps, and share its slots.
        start_attribute, end_attribute = SLOT_ATTRIBUTES
        tree.set_slot(children[0], start_attribute, parent.attrib[start_attribute])
        tree.set_slot(children[-1], end_attribute, parent.attrib[end_attribute])
        for previous, following in pairwise(children):
            tree.set_slot(previous, end_attribute, following.attrib[start_attribute])


def save_annotations(tree: ElanTree, annotations: Iterable[Element]) -> list[SavedAnnotation]:
    return [
        SavedAnnotation(
            tree.get_tier(item).attrib["TIER_ID"],
            deepcopy(item),
            tree.get_slots(item) if item.tag == ALIGNED_TAG else (),
        )
        for item in annotations
    ]


def restore_annotations(tree: ElanTree, saved: Iterable[SavedAnnotation]) -> None:
    """Add copies of `saved`, which replace the annotations with the same ids."""
    slot_ids: dict[str, str] = {}
    for tier_name, element, slots in saved:
        if (existing := tree.annotations.get(get_id(element))) is not None:
            tree.remove_annotation(existing)
        tree.add_annotation(annotation := deepcopy(element), tree.tiers[tier_name])
        for attribute, slot in zip(SLOT_ATTRIBUTES, slots, strict=False):
            if (saved_id := element.attrib[attribute]) not in slot_ids:
                slot_ids[saved_id] = tree.create_slot(slot)
            tree.set_slot(annotation, attribute, slot_ids[saved_id])
