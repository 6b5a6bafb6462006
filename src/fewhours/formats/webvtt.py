"""WebVTT subtitles (.vtt), including the transcripts of Zoom and Teams."""

import html
from itertools import dropwhile, takewhile
from pathlib import Path

from fewhours.formats.decoding import decode_file
from fewhours.formats.document import Document
from fewhours.formats.speaker_labels import WORD_JOINER, join_speaker_labels
from fewhours.formats.subtitles import build_cues, format_cues, parse_cues
from fewhours.transcript import Transcript


def read_webvtt(path: Path, encoding: str | None) -> Document:
    return parse_cues(
        path, decode_file(path, encoding), _extract_body, lambda text: text.replace(WORD_JOINER, "")
    )


def render_webvtt(transcript: Transcript, _media: Path | None, _output_directory: Path | None) -> str:
    cues = build_cues(transcript)
    # Speakers are voice tags, so this only prevents a colon from being read as a label.
    texts = join_speaker_labels([(None, _escape_text(cue.text)) for cue in cues])
    bodies = [
        f"<v {_escape_text(cue.speaker)}>{text}" if cue.speaker else text
        for cue, text in zip(cues, texts, strict=True)
    ]
    return "WEBVTT\n\n" + format_cues(transcript, cues, bodies, ".")


def _escape_text(text: str) -> str:
    # Some readers also apply SubRip's `{\an8}` codes to WebVTT.
    return html.escape(text, quote=False).replace("{\\", f"{{{WORD_JOINER}\\")


def _extract_body(lines: list[str], is_last: bool) -> list[str]:
    """End a cue at an empty line, or at a whitespace line if a NOTE or no empty line follows it."""
    body = list(takewhile(bool, lines))
    if (len(body) == len(lines) and not is_last) or any(line.startswith("NOTE") for line in body):
        return list(takewhile(str.strip, dropwhile(str.isspace, body)))
    return body
