"""A mutable ELAN document. Every element that no method changes is written back as it was read."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from fewhours.formats.elan import describe_media, serialize_elan_tree, sort_subdivisions
from fewhours.formats.markup import sanitize_text
from fewhours.formats.media_urls import parse_file_url

ALIGNED_TAG, REFERENCE_TAG = "ALIGNABLE_ANNOTATION", "REF_ANNOTATION"
SLOT_ATTRIBUTES = ("TIME_SLOT_REF1", "TIME_SLOT_REF2")
_LAST_ID_PROPERTY = "lastUsedAnnotationId"


class TimeSlot(NamedTuple):
    time_ms: float
    is_aligned: bool = True
    """False for a slot without a time in the file, whose `time_ms` is interpolated."""


def get_id(annotation: Element) -> str:
    return annotation.attrib["ANNOTATION_ID"]


def get_text(annotation: Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE") or ""


def set_text(annotation: Element, text: str) -> None:
    if text != get_text(annotation):
        value = annotation.find("ANNOTATION_VALUE")
        (SubElement(annotation, "ANNOTATION_VALUE") if value is None else value).text = sanitize_text(text)
        # ELAN would replace the text with that of the vocabulary entry.
        annotation.attrib.pop("CVE_REF", None)


class ElanTree:
    """Indexes the annotations by id, tier and parent. Time slots are immutable, because tiers share them."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self.tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iterfind("TIER")}
        self.annotations: dict[str, Element] = {}
        self._locations: dict[Element, tuple[Element, Element]] = {}
        self._references: dict[str, list[Element]] = defaultdict(list)
        for tier in self.tiers.values():
            for wrapper in tier.iterfind("ANNOTATION"):
                for annotation in wrapper:
                    self._index(annotation, tier, wrapper)
        self._slot_elements = {slot.attrib["TIME_SLOT_ID"]: slot for slot in root.iter("TIME_SLOT")}
        self.slots = {
            slot_id: TimeSlot(round(float(value)))
            for slot_id, slot in self._slot_elements.items()
            if (value := slot.get("TIME_VALUE"))
        }
        if len(self.slots) < len(self._slot_elements):
            self._interpolate_slots()
        self._slot_numbers = count(len(self._slot_elements) + 1)
        self._modified_tiers: set[Element] = set()
        self._removed_ids: set[str] = set()

    def get_tier(self, annotation: Element) -> Element:
        return self._locations[annotation][0]

    def get_parent_tier(self, tier: Element) -> Element | None:
        return self.tiers.get(tier.get("PARENT_REF", ""))

    def list_child_tiers(self, tier: Element) -> list[Element]:
        return [child for child in self.tiers.values() if self.get_parent_tier(child) is tier]

    def get_type_attribute(self, tier: Element, name: str) -> str | None:
        """Return an attribute of the tier's linguistic type, such as `CONSTRAINTS`."""
        for element in self.root.iterfind("LINGUISTIC_TYPE"):
            if element.get("LINGUISTIC_TYPE_ID") == tier.get("LINGUISTIC_TYPE_REF"):
                return element.get(name)
        return None

    def list_references(self, parent: Element, tier: Element | None = None) -> list[Element]:
        """Return the annotations that refer to `parent`: all of them, or those of `tier` in order."""
        children = self._references.get(get_id(parent), [])
        if tier is None:
            return list(children)
        return sort_subdivisions([child for child in children if self.get_tier(child) is tier])

    def get_slots(self, annotation: Element) -> tuple[TimeSlot, TimeSlot]:
        start, end = (self.slots.get(annotation.attrib[name], TimeSlot(0, False)) for name in SLOT_ATTRIBUTES)
        return start, end

    def get_span(self, annotation: Element) -> tuple[float, float]:
        start, end = self.get_slots(annotation)
        return start.time_ms, end.time_ms

    def set_slot(self, annotation: Element, attribute: str, slot: TimeSlot | str) -> None:
        """Point `attribute` at an existing slot id, or at a new slot unless its current one is equal."""
        if isinstance(slot, TimeSlot):
            if self.slots.get(annotation.get(attribute, "")) == slot:
                return
            slot = self.create_slot(slot)
        annotation.set(attribute, slot)
        self._modified_tiers.add(self.get_tier(annotation))

    def create_slot(self, slot: TimeSlot) -> str:
        slot_id = next(
            key for number in self._slot_numbers if (key := f"ts{number}") not in self._slot_elements
        )
        time_attribute = {"TIME_VALUE": str(round(slot.time_ms))} if slot.is_aligned else {}
        self._slot_elements[slot_id] = Element("TIME_SLOT", {"TIME_SLOT_ID": slot_id, **time_attribute})
        self.slots[slot_id] = slot
        return slot_id

    def create_id(self) -> str:
        last_id = self.get_property(_LAST_ID_PROPERTY) or ""
        numbers = count(int(last_id) + 1 if last_id.isdecimal() else len(self.annotations) + 1)
        number = next(number for number in numbers if f"a{number}" not in self.annotations)
        self.set_property(_LAST_ID_PROPERTY, str(number))
        return f"a{number}"

    def add_annotation(self, annotation: Element, tier: Element) -> None:
        wrapper = SubElement(tier, "ANNOTATION")
        wrapper.append(annotation)
        self._index(annotation, tier, wrapper)
        self._modified_tiers.add(tier)

    def remove_annotation(self, annotation: Element) -> None:
        """Remove `annotation` alone; the caller removes or reattaches its dependents."""
        tier, wrapper = self._locations.pop(annotation)
        tier.remove(wrapper)
        self.annotations.pop(get_id(annotation), None)
        if parent_id := annotation.get("ANNOTATION_REF"):
            self._references[parent_id].remove(annotation)
        self._removed_ids.add(get_id(annotation))
        self._modified_tiers.add(tier)

    def add_tier(self, attributes: dict[str, str]) -> Element:
        tier = Element("TIER", attributes)
        preceding = [index for index, child in enumerate(self.root) if child.tag in ("TIME_ORDER", "TIER")]
        self.root.insert(preceding[-1] + 1, tier)
        self.tiers[attributes["TIER_ID"]] = tier
        return tier

    def get_property(self, name: str) -> str | None:
        return self.root.findtext(f"HEADER/PROPERTY[@NAME='{name}']")

    def set_property(self, name: str, value: str) -> None:
        header = self._get_section("HEADER", 0)
        element = header.find(f"PROPERTY[@NAME='{name}']")
        (SubElement(header, "PROPERTY", NAME=name) if element is None else element).text = value

    def relink_media(self, media: Path, directory: Path, offset_seconds: float = 0.0) -> None:
        """Link `media` from a file in `directory`, replacing the URLs of a link with the same file name.

        `offset_seconds` is the position in `media` of the document's time 0, for a link that is added.
        """
        header, attributes = self._get_section("HEADER", 0), describe_media(media, directory)
        for element in header.iterfind("MEDIA_DESCRIPTOR"):
            if any(Path(path).name == media.name for path in parse_file_url(element.get("MEDIA_URL", ""))):
                element.attrib.update(attributes)
                return
        if offset_seconds:
            attributes["TIME_ORIGIN"] = str(round(1000 * offset_seconds))
        header.insert(0, Element("MEDIA_DESCRIPTOR", attributes))

    def serialize(self) -> str:
        if self._modified_tiers:
            self._sort_by_time()
            self._remove_dangling_links()
            self._modified_tiers.clear()
        return serialize_elan_tree(self.root)

    def _index(self, annotation: Element, tier: Element, wrapper: Element) -> None:
        self.annotations[get_id(annotation)] = annotation
        self._locations[annotation] = tier, wrapper
        if parent_id := annotation.get("ANNOTATION_REF"):
            self._references[parent_id].append(annotation)

    def _get_section(self, tag: str, index: int) -> Element:
        if (section := self.root.find(tag)) is None:
            self.root.insert(index, section := Element(tag))
        return section

    def _interpolate_slots(self) -> None:
        """Space the unaligned slots evenly, in parent tiers first, because their children share them."""
        for tier in self._walk_tiers(None):
            successors = {
                annotation.attrib[SLOT_ATTRIBUTES[0]]: annotation.attrib[SLOT_ATTRIBUTES[1]]
                for annotation in tier.iter(ALIGNED_TAG)
            }
            for first_id in [slot_id for slot_id in successors if slot_id in self.slots]:
                chain = [successors[first_id]]
                while chain[-1] not in self.slots and chain[-1] in successors:
                    chain.append(successors.pop(chain[-1]))
                start_ms = self.slots[first_id].time_ms
                step_ms = (self.slots.get(chain[-1], TimeSlot(start_ms)).time_ms - start_ms) / len(chain)
                for index, slot_id in enumerate(chain[:-1], 1):
                    self.slots[slot_id] = TimeSlot(start_ms + index * step_ms, is_aligned=False)

    def _walk_tiers(self, parent: Element | None) -> Iterator[Element]:
        for tier in self.tiers.values():
            if self.get_parent_tier(tier) is parent:
                yield tier
                yield from self._walk_tiers(tier)

    def _sort_by_time(self) -> None:
        """ELAN takes the order of unaligned slots from the file."""
        for tier in self._modified_tiers:
            if tier.find(f"ANNOTATION/{REFERENCE_TAG}") is None:
                tier[:] = sorted(tier, key=lambda wrapper: [self.get_span(item) for item in wrapper])
        used_ids = {item.get(name) for item in self.annotations.values() for name in SLOT_ATTRIBUTES}
        slot_ids = [slot_id for slot_id in self._slot_elements if slot_id in used_ids]
        slot_ids.sort(key=lambda slot_id: self.slots[slot_id].time_ms if slot_id in self.slots else 0)
        self._get_section("TIME_ORDER", 1)[:] = [self._slot_elements[slot_id] for slot_id in slot_ids]

    def _remove_dangling_links(self) -> None:
        removed_ids = self._removed_ids - self.annotations.keys()
        for link_set in self.root.iterfind("REF_LINK_SET"):
            for link in list(link_set):
                members = [member for member in link.get("REFS", "").split() if member not in removed_ids]
                if members:
                    link.set("REFS", " ".join(members))
                elif "REFS" in link.attrib or removed_ids & {link.get("REF1"), link.get("REF2")}:
                    link_set.remove(link)
