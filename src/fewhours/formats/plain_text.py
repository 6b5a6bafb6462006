"""Plain text, and the detection of text files that are not prose."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fewhours.errors import UserError
from fewhours.formats.decoding import decode_file, read_prefix
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.markup import sanitize_text
from fewhours.transcript import Segment, Transcript

MAX_SAMPLED_CHARACTERS = 20_000
MAX_SAMPLED_LINES = 100
MAX_SAMPLED_LINE_LENGTH = 400

# Format name: a pattern at the start of the file.
_FILE_SIGNATURES = {
    "HTML": r"(?i)<!doctype html|<html\b",
    "XML": r"(?s)<\?xml|<([\w:.-]+)[^<>]*>\s*<\w.*</",
    "RTF": r"\{\\rtf",
    "PDF": r"%PDF-",
    "JSON": r'(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*,',
    "a Praat file": r'(?:File type = )?"(?:ooTextFile|Praat chronological)',
    "a CHAT transcript": r"@(?:UTF8|Begin)\b",
    "a subtitle file": r"WEBVTT|\[Script Info\]",
    "an ARPA language model": r"\\data\\",
    "a Toolbox database": r"\\_sh\s",
    "an HTK label file": r"#!MLF!#",
    "a Git LFS pointer": r"version https://git-lfs",
}
_TIMESTAMP = (
    r"^\W*\d+:\d\d(?::\d\d|[.,]\d)|\d:\d\d:\d\d[\d.,]*\W*$|[\[(<#]\d+:\d\d[\d:.,-]*[\])>#]|^0\d?:\d\d\b"
    r"|(?:^|\s\s|\t)\d+:\d\d$|\d+[.,]\d+(?:[\s,;]+|\s*-+>?\s*)\d+[.,]\d+(?:[\s,;\])]|$)|^\d+\s+\d{4,}\s|^\[\d+\.\d+\]"
)
_METADATA_KEY = (
    r"date|time|speaker|location|place|duration|title|language|recorder|device|age|gender|sex|file"
)
# Format name: a line pattern, and the fraction of lines that must match it.
_LINE_SIGNATURES = {
    "a Toolbox or other backslash-coded file": (r"^\\[A-Za-z_]\w*(?:\s|$)", 0.4),
    "a CHAT transcript": (r"^[*%]\w+:\t", 0.4),
    "a transcript with timestamps": (_TIMESTAMP, 0.25),
    "a list of file paths": (r"(?i)\w\.(?:wav|mp[34]|flac|m4a|ogg|opus)\b", 0.5),
    "a tab-separated table": (r"\S\t+\S", 0.8),
    "a metadata file": (rf"(?i)^(?:{_METADATA_KEY})\s*[:=]", 0.5),
}


# Every line pattern contains one of these characters, which most short transcripts lack.
_STRUCTURE_CHARACTER = re.compile(r"[\d\t\\:=]|\.\w")


def check_prose(text: str, path: Path) -> None:
    """Reject text whose markup, times or file names would be read as words."""
    sample = text[:MAX_SAMPLED_CHARACTERS].lstrip()
    nonempty_lines = filter(None, map(str.strip, sample.split("\n")))
    lines = [line[:MAX_SAMPLED_LINE_LENGTH] for line in islice(nonempty_lines, MAX_SAMPLED_LINES)]
    if not _STRUCTURE_CHARACTER.search(sample):
        lines = []
    format_names = [name for name, pattern in _FILE_SIGNATURES.items() if re.match(pattern, sample)]
    format_names += [
        name
        for name, (pattern, min_fraction) in _LINE_SIGNATURES.items()
        if lines and sum(bool(re.search(pattern, line)) for line in lines) >= min_fraction * len(lines)
    ]
    if format_names:
        raise UserError(
            f"this is {format_names[0]}, not plain text. Export it as ELAN, TextGrid or subtitles, or as "
            "text that contains only the spoken words.",
            code="not_prose",
            path=path,
        )


def read_plain_text(path: Path, encoding: str | None) -> Document:
    """Return one annotation without times for each non-empty line."""
    try:
        text = decode_file(path, encoding)
    except UserError:
        # Setting `encoding` is no remedy for a file in an unsupported format.
        check_prose(read_prefix(path) if path.is_file() else "", path)
        raise
    check_prose(text, path)
    annotations = [
        Annotation(text=line, start=None, end=None, line=line_number)
        for line_number, line in enumerate(text.split("\n"), 1)
        if line.strip()
    ]
    return Document(path, [Tier(annotations)])


def build_lines(transcript: Transcript) -> list[Segment]:
    """Prefix each segment's text with its speaker, if any."""
    return [
        replace(segment, text=f"{segment.speaker}: {segment.text}") if segment.speaker else segment
        for segment in transcript.segments
    ]


def render_plain_text(transcript: Transcript, _media: Path | None, _output_directory: Path | None) -> str:
    return "".join(f"{sanitize_text(line.text)}\n" for line in build_lines(transcript))
