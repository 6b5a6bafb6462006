"""Writing drafts into a user's ELAN file or template."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from fewhours.errors import UserError
from fewhours.formats.document import Document
from fewhours.formats.draft_target import (
    DraftFile,
    add_other_speakers,
    build_draft_record,
    remove_annotated_spans,
    require_single_tier,
    select_target_tiers,
)
from fewhours.formats.elan import DRAFT_PROPERTY, build_document, parse_elan_tree
from fewhours.formats.elan_transcript import ElanTranscript
from fewhours.formats.tiers import get_speaker, list_tier_patterns
from fewhours.transcript import Segment, Transcript

# A copy with the same URN would be the same document to ELAN.
_DOCUMENT_PROPERTIES = ("URN", DRAFT_PROPERTY)
_RECORDING_ELEMENTS = ("TIME_ORDER/*", "TIER/*", "REF_LINK_SET/*", "HEADER/*[@MIME_TYPE]")


class ElanTarget:
    """`offset_seconds` is the position in the recording of the document's time 0."""

    def __init__(
        self, root: Element, document: Document, tiers: Sequence[str], offset_seconds: float
    ) -> None:
        self.document, self.tiers = document, select_target_tiers(document, tiers)
        patterns = list_tier_patterns(document, self.tiers)
        self._transcript = ElanTranscript(root, document, patterns, offset_seconds)
        self._empty_segments = {
            key: segment
            for key, segment in self._transcript.segments.items()
            if not segment.text.strip() and segment.start < segment.end
        }

    def list_transcribed_segments(self) -> list[Segment]:
        return [segment for segment in self._transcript.segments.values() if segment.text.strip()]

    def list_empty_segments(self) -> list[Segment]:
        return list(self._empty_segments.values())

    def list_turns(self) -> list[Segment]:
        editor = self._transcript
        patterns = list_tier_patterns(self.document, add_other_speakers(self.document, self.tiers))
        # Tiers that share their parent's annotations have no times of their own.
        with suppress(UserError):
            editor = ElanTranscript(editor.tree.root, self.document, patterns, editor.offset_seconds)
        return list(editor.segments.values())

    def fill_segments(self, texts: Sequence[str]) -> DraftFile:
        self._transcript.apply_edits(
            {
                key: replace(segment, text=text, is_draft=True)
                for (key, segment), text in zip(self._empty_segments.items(), texts, strict=True)
                if text
            }
        )
        return self._serialize()

    def insert_segments(self, transcript: Transcript) -> DraftFile:
        editor, default_speaker = self._transcript, get_speaker(self.tiers[0])
        before_origin = Segment(text="", start=-1, end=editor.offset_seconds)
        existing, original_tiers = [before_origin, *self.list_turns()], list(editor.tree.tiers.values())
        editor.apply_edits(
            {
                editor.tree.create_id(): replace(draft, speaker=draft.speaker or default_speaker)
                for draft in remove_annotated_spans(transcript.segments, existing, self.document)
            }
        )
        self._copy_dependent_tiers(original_tiers)
        return self._serialize()

    def link_media(self, media: Path, output_directory: Path) -> None:
        self._transcript.tree.relink_media(media, output_directory)

    def validate_template(self, has_speakers: bool) -> None:
        """Reject a file that cannot take new segments. With speakers, each candidate tier is one's tier."""
        tier = require_single_tier(self.document, self.tiers, has_speakers)
        tree = self._transcript.tree
        element = tree.tiers[tier.name]
        while (parent := tree.get_parent_tier(element)) is not None:
            if not (tree.get_type_attribute(element, "CONSTRAINTS") or "").startswith("Symbolic"):
                raise UserError(
                    f"the tier {tier.name!r} subdivides another tier in time, so it cannot take new "
                    "segments. Set `tiers` to an independent tier or to a symbolic dependent of one.",
                    code="constrained_tier",
                    path=self.document.path,
                    parameter="tiers",
                )
            element = parent

    def _copy_dependent_tiers(self, original_tiers: list[Element]) -> None:
        """Give each new speaker the other tiers, such as a translation, that the first speaker has."""
        tree, source_speaker = self._transcript.tree, get_speaker(self.tiers[0])
        chain = [tree.tiers[self.tiers[0].name]]
        while (parent := tree.get_parent_tier(chain[0])) is not None:
            chain.insert(0, parent)
        new_tiers = [tier for tier in tree.tiers.values() if tier not in original_tiers]
        for speaker in dict.fromkeys(filter(None, (tier.get("PARTICIPANT") for tier in new_tiers))):
            # A speaker's new tiers are copies of the last tiers of `chain`.
            copies = [tier for tier in new_tiers if tier.get("PARTICIPANT") == speaker]
            queue = list(zip(reversed(chain), reversed(copies), strict=False))
            for source, copy in queue:
                for child in original_tiers:
                    if child in chain or tree.get_parent_tier(child) is not source:
                        continue
                    name = _format_tier_name(child.attrib["TIER_ID"], source_speaker, speaker)
                    attributes = {
                        "TIER_ID": name,
                        "PARTICIPANT": speaker,
                        "PARENT_REF": copy.attrib["TIER_ID"],
                    }
                    if name not in tree.tiers:
                        queue.append((child, tree.add_tier(child.attrib | attributes)))

    def _serialize(self) -> DraftFile:
        editor, offset = self._transcript, self._transcript.offset_seconds
        drafts = (
            replace(segment, start=segment.start - offset, end=segment.end - offset)
            for segment in editor.segments.values()
        )
        record = build_draft_record(self.document, drafts)
        editor.tree.set_property(DRAFT_PROPERTY, json.dumps(record))
        return DraftFile(editor.tree.serialize(), record)


def _format_tier_name(name: str, source_speaker: str | None, speaker: str) -> str:
    """Return `ft@Ben` for the tier `ft`, `ft@Ana` or `Ana - ft`."""
    return f"{name.partition('@')[0].removeprefix(f'{source_speaker} - ')}@{speaker}"


def read_elan_target(path: Path, tiers: Sequence[str], offset_seconds: float = 0.0) -> ElanTarget:
    root, line_numbers = parse_elan_tree(path, None)
    return ElanTarget(root, build_document(root, line_numbers, path), tiers, offset_seconds)


def read_elan_structure(path: Path, tiers: Sequence[str]) -> ElanTarget:
    """Read the tiers, types and vocabularies, without the annotations and links of another recording."""
    root, line_numbers = parse_elan_tree(path, None)
    document = build_document(root, line_numbers, path)
    # The annotations help to identify the transcript tier, so it is selected before they are removed.
    patterns = list_tier_patterns(document, select_target_tiers(document, tiers))
    queries = [*_RECORDING_ELEMENTS, *(f"HEADER/PROPERTY[@NAME='{name}']" for name in _DOCUMENT_PROPERTIES)]
    removed = {element for query in queries for element in root.iterfind(query)}
    for section in root:
        section[:] = [element for element in section if element not in removed]
    for header in root.iterfind("HEADER[@MEDIA_FILE]"):
        header.set("MEDIA_FILE", "")
    return ElanTarget(root, build_document(root, line_numbers, path), patterns, 0.0)
