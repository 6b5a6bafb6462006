"""ELAN annotation files (.eaf)."""

import json
import mimetypes
import os
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from fewhours.errors import UserError
from fewhours.formats.decoding import parse_xml
from fewhours.formats.document import Annotation, Document, DraftEntry, MediaLink, Tier
from fewhours.formats.drafts import parse_record, serialize_record
from fewhours.formats.markup import sanitize_text
from fewhours.formats.media_urls import escape_url_path, make_file_url
from fewhours.formats.output_tiers import build_output_tiers
from fewhours.transcript import Transcript

# ELAN preserves header properties when it saves a file.
DRAFT_PROPERTY = "fewhours.drafts"
LINGUISTIC_TYPE = "default-lt"
MAX_TIER_DEPTH = 50
# SayMore writes these in segments that the user excluded.
IGNORE_MARKERS = ("%ignore%", "%junk%")

type SlotPair = tuple[str, str]


def read_elan(path: Path, encoding: str | None) -> Document:
    return build_document(*parse_elan_tree(path, encoding), path)


def parse_elan_tree(path: Path, encoding: str | None) -> tuple[Element, dict[Element, int]]:
    return parse_xml(path, encoding, "ANNOTATION_DOCUMENT", "ELAN")


def build_document(root: Element, line_numbers: dict[Element, int], path: Path) -> Document:
    try:
        parser = _TierParser(root, line_numbers)
        tiers = [parser.parse_tier(element) for element in root.iterfind("TIER")]
        links = _parse_media_links(root)
    except (KeyError, ValueError, OverflowError) as error:
        raise UserError(
            f"an id or time is missing or invalid ({error}). Save the file again from ELAN.",
            code="invalid_elan_file",
            path=path,
        ) from None
    return Document(path, tiers, has_named_tiers=True, media_links=links, drafts=_parse_drafts(root, path))


def _parse_media_links(root: Element) -> tuple[MediaLink, ...]:
    links = [
        MediaLink(
            tuple(filter(None, (element.get("RELATIVE_MEDIA_URL"), element.get("MEDIA_URL")))),
            float(element.get("TIME_ORIGIN") or 0) / 1000,
            is_audio="audio" in element.get("MIME_TYPE", ""),
        )
        for element in root.iterfind("HEADER/MEDIA_DESCRIPTOR")
    ]
    # Early versions of the format name the recording in an attribute of the header.
    links += [MediaLink((name,)) for header in root.iterfind("HEADER") if (name := header.get("MEDIA_FILE"))]
    return tuple(sorted((link for link in links if link.locations), key=lambda link: not link.is_audio))


def _parse_drafts(root: Element, path: Path) -> list[DraftEntry] | None:
    text = root.findtext(f"HEADER/PROPERTY[@NAME='{DRAFT_PROPERTY}']")
    if text is None:
        return None
    try:
        record = json.loads(text)
    except ValueError, RecursionError:
        record = None
    return parse_record(record, path)


class _TierParser:
    def __init__(self, root: Element, line_numbers: dict[Element, int]) -> None:
        self.line_numbers = line_numbers
        self.slot_times = {
            slot.attrib["TIME_SLOT_ID"]: round(float(slot.attrib["TIME_VALUE"])) / 1000
            for slot in root.iter("TIME_SLOT")
            if slot.get("TIME_VALUE")
        }
        self.elements_by_id = {
            element.attrib["ANNOTATION_ID"]: element for element in root.iterfind("TIER/ANNOTATION/*")
        }

    def parse_tier(self, tier: Element) -> Tier:
        # Subdivisions of one parent have no times of their own, so they form one annotation.
        groups: dict[SlotPair, list[Element]] = {}
        for element in tier.iterfind("ANNOTATION/*"):
            groups.setdefault(self._resolve_slots(element), []).append(element)
        # Adjacent annotations that share a slot without a time also form one annotation.
        successors = {start: (start, end) for start, end in groups if start not in self.slot_times}
        annotations, blank_count = [], 0
        for slots in sorted(groups, key=lambda slots: slots[0] not in self.slot_times):
            elements, end_slot = [], slots[1]
            next_slots: SlotPair | None = slots
            while next_slots in groups:
                elements += sort_subdivisions(groups.pop(next_slots))
                end_slot = next_slots[1]
                next_slots = successors.get(end_slot)
            text = " ".join(element.findtext("ANNOTATION_VALUE") or "" for element in elements).strip()
            if text and text.lower() not in IGNORE_MARKERS:
                start, end = self.slot_times.get(slots[0]), self.slot_times.get(end_slot)
                if start is None or end is None:
                    start = end = None
                line = self.line_numbers.get(elements[0], 1)
                annotations.append(Annotation(text=text, start=start, end=end, line=line))
            elif elements:
                blank_count += 1
        return Tier(
            annotations,
            name=tier.attrib["TIER_ID"],
            participant=tier.get("PARTICIPANT", "").strip() or None,
            linguistic_type=tier.get("LINGUISTIC_TYPE_REF", ""),
            parent=tier.get("PARENT_REF"),
            blank_count=blank_count,
        )

    def _resolve_slots(self, element: Element) -> SlotPair:
        """Return the time slots of an annotation, or of its nearest time-aligned ancestor."""
        for _ in range(MAX_TIER_DEPTH):
            if element.tag != "REF_ANNOTATION":
                return element.attrib["TIME_SLOT_REF1"], element.attrib["TIME_SLOT_REF2"]
            if (parent_id := element.attrib["ANNOTATION_REF"]) not in self.elements_by_id:
                # The parent was deleted by a script, so the annotation has no times.
                return f"{parent_id} start", f"{parent_id} end"
            element = self.elements_by_id[parent_id]
        raise ValueError(f"annotation references are cyclic, or more than {MAX_TIER_DEPTH} levels deep")


def sort_subdivisions(siblings: list[Element]) -> list[Element]:
    """Follow the PREVIOUS_ANNOTATION links, whose order can differ from the order in the file."""
    successors = {
        element.attrib["PREVIOUS_ANNOTATION"]: element
        for element in siblings
        if "PREVIOUS_ANNOTATION" in element.attrib
    }
    ordered = []
    for sibling in siblings:
        element = None if "PREVIOUS_ANNOTATION" in sibling.attrib else sibling
        while element is not None:
            ordered.append(element)
            element = successors.pop(element.attrib["ANNOTATION_ID"], None)
    return ordered + list(successors.values())


def render_elan(transcript: Transcript, media: Path | None, output_directory: Path | None) -> str:
    return serialize_elan_tree(build_elan_tree(transcript, media, output_directory))


def build_elan_tree(transcript: Transcript, media: Path | None, output_directory: Path | None) -> Element:
    schema = {
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
    }
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element("ANNOTATION_DOCUMENT", schema, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if media:
        SubElement(header, "MEDIA_DESCRIPTOR", describe_media(media, output_directory))
    time_order = SubElement(root, "TIME_ORDER")
    slot_times: list[int] = []
    for tier in build_output_tiers(transcript):
        # The tiers are independent, so correcting a segment does not require editing its words.
        tier_element = SubElement(root, "TIER", LINGUISTIC_TYPE_REF=LINGUISTIC_TYPE, TIER_ID=tier.name)
        if tier.speaker:
            tier_element.set("PARTICIPANT", tier.speaker)
        for start_ms, end_ms, text in tier.intervals:
            slot_times += [start_ms, end_ms]
            annotation = SubElement(
                SubElement(tier_element, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{len(slot_times) // 2}",
                TIME_SLOT_REF1=f"ts{len(slot_times) - 1}",
                TIME_SLOT_REF2=f"ts{len(slot_times)}",
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = sanitize_text(text)
    for slot_number, time_ms in sorted(enumerate(slot_times, 1), key=lambda slot: slot[1]):
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=f"ts{slot_number}", TIME_VALUE=str(time_ms))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(slot_times) // 2)
    SubElement(header, "PROPERTY", NAME=DRAFT_PROPERTY).text = json.dumps(
        serialize_record(transcript.segments)
    )
    SubElement(
        root,
        "LINGUISTIC_TYPE",
        GRAPHIC_REFERENCES="false",
        LINGUISTIC_TYPE_ID=LINGUISTIC_TYPE,
        TIME_ALIGNABLE="true",
    )
    return root


def serialize_elan_tree(root: Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def describe_media(media: Path, output_directory: Path | None) -> dict[str, str]:
    target, relative_path = Path(media.name), media.name
    if output_directory:
        # A recording that is a symbolic link keeps its own name.
        target, directory = media.parent.resolve() / media.name, output_directory.resolve()
        if target.anchor == directory.anchor:  # Windows has no relative path between drives.
            relative_path = Path(os.path.relpath(target, directory)).as_posix()
    mime_type = mimetypes.guess_file_type(media.name)[0] or ""
    if not mime_type.startswith("video/"):
        mime_type = "audio/x-wav" if media.suffix.lower() == ".wav" else "audio/*"
    prefix = "" if relative_path.startswith("../") else "./"
    return {
        "MEDIA_URL": make_file_url(target),
        "MIME_TYPE": mime_type,
        # ELAN writes spaces literally, so the link that it falls back on keeps them.
        "RELATIVE_MEDIA_URL": prefix + escape_url_path(relative_path, safe=" "),
    }
