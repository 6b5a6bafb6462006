"""SubRip subtitles (.srt)."""

import re
from pathlib import Path

from fewhours.formats.decoding import decode_file
from fewhours.formats.document import Document
from fewhours.formats.speaker_labels import WORD_JOINER, join_speaker_labels
from fewhours.formats.subtitles import build_cues, format_cues, parse_cues
from fewhours.transcript import Transcript

# SubRip has no escape syntax. An invisible word joiner interrupts a tag, entity or timing arrow.
_MARKUP_START = re.compile(r"<(?=\s*[/\w])|&(?=[#\w])|-(?=>)|\\")
# Players hide any text in braces, so these become their full-width forms.
_BRACE_ESCAPES = {"{": f"｛{WORD_JOINER}", "}": f"｝{WORD_JOINER}"}


def read_subrip(path: Path, encoding: str | None) -> Document:
    return parse_cues(path, decode_file(path, encoding), _extract_body, _unescape_text)


def render_subrip(transcript: Transcript, _media: Path | None, _output_directory: Path | None) -> str:
    cues = build_cues(transcript)
    pairs = [(cue.speaker and _escape_text(cue.speaker), _escape_text(cue.text)) for cue in cues]
    return format_cues(transcript, cues, join_speaker_labels(pairs), ",")


def _extract_body(lines: list[str], is_last: bool) -> list[str]:
    """End a cue at the next cue's number, because hand-edited files have extra or missing blank lines."""
    body = list(filter(str.strip, lines))
    return body[:-1] if not is_last and body and body[-1].strip().isdigit() else body


def _escape_text(text: str) -> str:
    return _MARKUP_START.sub(rf"\g<0>{WORD_JOINER}", text).translate(str.maketrans(_BRACE_ESCAPES))


def _unescape_text(text: str) -> str:
    for brace, escape in _BRACE_ESCAPES.items():
        text = text.replace(escape, brace)
    return text.replace(WORD_JOINER, "")
