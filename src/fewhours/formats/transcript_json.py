"""The transcript JSON of fewhours. Version 2 adds speakers, channels, alternatives and the draft record."""

import json
import re
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.formats.document import Annotation, Document, MediaLink, Tier
from fewhours.formats.drafts import RECORD_KEY, parse_record, serialize_record
from fewhours.formats.times import parse_seconds
from fewhours.transcript import Segment, Transcript, Word

FORMAT_VERSION = 2
# The second alternative is the same file after a JSON editor has sorted its keys.
SIGNATURE = re.compile(
    r'\s*\{\s*(?:"version":\s*\d+,\s*"audio":\s*(?:null|"(?:[^"\\]|\\.)*"),\s*"text":'
    r'|"audio":\s*(?:null|"(?:[^"\\]|\\.)*"),\s*"(?:drafts|flags)":)'
)


def read_transcript_json(path: Path, _encoding: str | None) -> Document:
    content = read_json(path)
    try:
        check_format_version(content["version"], FORMAT_VERSION, path)
        annotations = [_parse_segment(fields, path) for fields in content["segments"]]
        links = (MediaLink((str(content["audio"]),)),) if content.get("audio") else ()
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"a transcript field is missing or invalid ({error}). Restore the file.",
            code="invalid_transcript_json",
            path=path,
        ) from None
    drafts = parse_record(content[RECORD_KEY], path) if RECORD_KEY in content else None
    return Document(
        path, [Tier([item for item in annotations if item.text])], media_links=links, drafts=drafts
    )


def _parse_segment(fields: dict[str, Any], path: Path) -> Annotation:
    speaker, channel = fields.get("speaker"), fields.get("channel")
    return Annotation(
        text=fields["text"].strip(),
        start=parse_seconds(str(fields["start"]), path),
        end=parse_seconds(str(fields["end"]), path),
        words=tuple(map(_parse_word, fields.get("words", ()))),
        speaker=None if speaker is None else str(speaker),
        channel=None if channel is None else int(channel),
        line=1,
    )


def _parse_word(fields: dict[str, Any]) -> Word:
    start, end, confidence = (float(fields[key]) for key in ("start", "end", "confidence"))
    return Word(str(fields["text"]), start, end, confidence, tuple(map(str, fields.get("alternatives", ()))))


def render_transcript_json(transcript: Transcript, media: Path | None, _output_directory: Path | None) -> str:
    content = {
        "version": FORMAT_VERSION,
        "audio": media and str(media),
        "text": transcript.text,
        "segments": [_serialize_segment(segment) for segment in transcript.segments],
        "seconds": transcript.seconds,
        "flags": [
            {"kind": flag.kind, "text": flag.text, "start": flag.start, "end": flag.end, "line": flag.line}
            for flag in transcript.flags
        ],
        RECORD_KEY: serialize_record(transcript.segments),
    }
    text = json.dumps(content, ensure_ascii=False, allow_nan=False)
    # A file name that is not UTF-8 contains surrogates, which become JSON escapes.
    return text.encode(errors="backslashreplace").decode() + "\n"


def _serialize_segment(segment: Segment) -> dict[str, Any]:
    return {
        "text": segment.text,
        "start": segment.start,
        "end": segment.end,
        "words": [
            {
                "text": word.text,
                "start": word.start,
                "end": word.end,
                "confidence": word.confidence,
                "alternatives": list(word.alternatives),
            }
            for word in segment.words
        ],
        "speaker": segment.speaker,
        "channel": segment.channel,
    }
