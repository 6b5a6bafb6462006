"""The registry of transcript file formats."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.output_formats import OUTPUT_SUFFIXES, OutputFormat
from fewhours.fileio.output_manifest import find_record
from fewhours.formats import audacity, transcript_json
from fewhours.formats.chat import read_chat
from fewhours.formats.decoding import read_prefix
from fewhours.formats.document import Annotation, Document
from fewhours.formats.draft_inference import mark_inferred_drafts
from fewhours.formats.drafts import RECORD_KEY, mark_drafts, parse_record, serialize_record
from fewhours.formats.elan import read_elan, render_elan
from fewhours.formats.flex import read_flextext
from fewhours.formats.nist import read_ctm, read_stm
from fewhours.formats.output_tiers import WORDS_TIER
from fewhours.formats.plain_text import build_lines, read_plain_text, render_plain_text
from fewhours.formats.subrip import read_subrip, render_subrip
from fewhours.formats.subtitles import build_cues
from fewhours.formats.textgrid import read_textgrid, render_textgrid
from fewhours.formats.tiers import find_unmatched_patterns, merge_tiers, select_tiers
from fewhours.formats.transcriber import read_transcriber
from fewhours.formats.webvtt import read_webvtt, render_webvtt
from fewhours.transcript import Segment, Transcript


@dataclass(frozen=True)
class FileFormat:
    name: str
    suffixes: tuple[str, ...]
    """The suffixes that identify the format without reading the file."""
    read: Callable[[Path, str | None], Document]
    render: Callable[[Transcript, Path | None, Path | None], str] | None = None
    signature: re.Pattern[str] | None = None
    """Identifies the format from the start of a file with one of `GENERIC_SUFFIXES`."""
    build_units: Callable[[Transcript], Sequence[Segment]] = lambda transcript: transcript.segments
    """Returns the segments as `render` writes them, for the draft record."""
    is_timed: bool = True


GENERIC_SUFFIXES = (".txt", ".lab", ".json")
PLAIN_TEXT = FileFormat(
    "txt", (), read_plain_text, render_plain_text, build_units=build_lines, is_timed=False
)
# In order of precedence: other files of a recording are usually exports of its ELAN file.
FORMATS = (
    FileFormat("eaf", (".eaf",), read_elan, render_elan),
    FileFormat(
        "textgrid",
        (".textgrid",),
        read_textgrid,
        render_textgrid,
        re.compile(r'File type = "ooTextFile"\s+Object class = "TextGrid"'),
    ),
    FileFormat("trs", (".trs",), read_transcriber),
    FileFormat("cha", (".cha",), read_chat),
    FileFormat("flextext", (".flextext",), read_flextext),
    FileFormat(
        "srt", (".srt",), read_subrip, render_subrip, re.compile(r"\s*\d+\s*\n\d+:[\d:.,]+ *-->"), build_cues
    ),
    FileFormat("vtt", (".vtt",), read_webvtt, render_webvtt, re.compile("WEBVTT"), build_cues),
    FileFormat("stm", (".stm",), read_stm),
    FileFormat("audacity", (), audacity.read_audacity_labels, signature=audacity.SIGNATURE),
    FileFormat(
        "json",
        (),
        transcript_json.read_transcript_json,
        transcript_json.render_transcript_json,
        transcript_json.SIGNATURE,
    ),
    FileFormat("ctm", (".ctm",), read_ctm),
    PLAIN_TEXT,
)
FORMATS_BY_SUFFIX = {suffix: file_format for file_format in FORMATS for suffix in file_format.suffixes}


def detect_format(path: Path) -> FileFormat | None:
    """Return the format of a transcript file, or None. Signatures are ASCII, so any encoding matches."""
    suffix = path.suffix.lower()
    # Reading the prefix of a pipe would consume it.
    if suffix not in GENERIC_SUFFIXES or not path.is_file():
        return FORMATS_BY_SUFFIX.get(suffix)
    prefix = read_prefix(path)
    for file_format in FORMATS:
        if file_format.signature and file_format.signature.match(prefix):
            return file_format
    return None if suffix == ".json" else PLAIN_TEXT


def read_document(path: Path, encoding: str | None = None, file_format: FileFormat | None = None) -> Document:
    """Parse a transcript file with its draft record. A file of no known format is read as plain text."""
    file_format = file_format or detect_format(path) or PLAIN_TEXT
    document = file_format.read(path, encoding)
    if document.drafts is None and (record := find_record(path)) and RECORD_KEY in record.metadata:
        return replace(document, drafts=parse_record(record.metadata[RECORD_KEY], path))
    return document


def extract_segments(document: Document, tiers: Sequence[str] = ()) -> list[Annotation]:
    """Return the transcript of `document`, with `is_draft` set. `tiers` are names or patterns."""
    selected = select_tiers(document, tiers)
    annotations = merge_tiers(selected)
    # The record does not cover single words.
    if document.drafts is None or (
        document.drafts and any(WORDS_TIER.fullmatch(tier.name) for tier in selected)
    ):
        return mark_inferred_drafts(document, annotations)
    return mark_drafts(annotations, document.drafts)


def read_segments(path: Path, tiers: Sequence[str] = (), encoding: str | None = None) -> list[Annotation]:
    """Read the transcript in a file of any format, without its recording."""
    document = read_document(path, encoding)
    find_unmatched_patterns([document], tiers)
    return extract_segments(document, tiers)


def render(
    transcript: Transcript,
    format: OutputFormat,
    media: Path | None = None,
    output_directory: Path | None = None,
) -> str:
    """Return the content of a transcript file. JSON names the recording `media`, and ELAN links to it.

    With `output_directory`, the link is a relative path from it. Otherwise it is only the recording's name,
    which resolves beside the file and reveals no path.
    """
    return _get_writer(format)[0](transcript, media, output_directory)


def describe_drafts(transcript: Transcript, format: OutputFormat) -> dict[str, Any]:
    """Return the output manifest metadata that records which text of the rendered file is a draft."""
    return {RECORD_KEY: serialize_record(_get_writer(format)[1](transcript))}


def _get_writer(
    name: str,
) -> tuple[Callable[[Transcript, Path | None, Path | None], str], Callable[[Transcript], Sequence[Segment]]]:
    for file_format in FORMATS:
        if file_format.name == name and file_format.render:
            return file_format.render, file_format.build_units
    raise UserError(
        f"`format` {name!r} is not an output format. Use one of: {', '.join(OUTPUT_SUFFIXES)}.",
        code="unknown_output_format",
        parameter="format",
    )
