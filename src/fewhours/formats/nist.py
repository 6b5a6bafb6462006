"""NIST's scoring formats: STM (a segment per line) and CTM (a word per line)."""

import re
from collections.abc import Iterator
from pathlib import Path

from fewhours.errors import UserError
from fewhours.formats.decoding import decode_file
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.markup import remove_noise_tags
from fewhours.formats.times import parse_seconds

IGNORE_MARKER = "ignore_time_segment_in_scoring"
MIN_FIELD_COUNT = 5

_CHANNELS = {"1": 1, "A": 1, "2": 2, "B": 2}
_LABEL_FIELD = re.compile(r"^<[^<>\s]*>")
# In `{ colour / color }` the first alternative is used; `@` is the empty one.
_ALTERNATIVES = re.compile(r"\{([^{}/]*)/[^{}]*\}")


def read_stm(path: Path, encoding: str | None) -> Document:
    """Segments without text are included, because words recognized in them are insertions."""
    annotations = []
    for line, fields in _read_rows(path, encoding, "recording, channel, speaker, start, end and text"):
        recording, channel, speaker, start, end, *words = fields
        text = _LABEL_FIELD.sub("", " ".join(words))
        text = remove_noise_tags(_ALTERNATIVES.sub(lambda match: match[1].replace("@", ""), text))
        is_ignored = text.lower() == IGNORE_MARKER
        annotations.append(
            Annotation(
                text="" if is_ignored else text,
                start=parse_seconds(start, path, line),
                end=parse_seconds(end, path, line),
                speaker=speaker,
                channel=_CHANNELS.get(channel.upper()),
                line=line,
                recording=recording,
                is_ignored=is_ignored,
            )
        )
    return Document(path, [Tier(annotations)])


def read_ctm(path: Path, encoding: str | None) -> Document:
    annotations = []
    for line, fields in _read_rows(path, encoding, "recording, channel, start, duration and word"):
        recording, channel, start_field, duration_field, word, *_ = fields
        if text := remove_noise_tags(word):
            start = parse_seconds(start_field, path, line)
            annotations.append(
                Annotation(
                    text=text,
                    start=start,
                    end=round(start + parse_seconds(duration_field, path, line), 6),
                    channel=_CHANNELS.get(channel.upper()),
                    line=line,
                    recording=recording,
                )
            )
    return Document(path, [Tier(annotations)])


def _read_rows(path: Path, encoding: str | None, field_names: str) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(decode_file(path, encoding).split("\n"), 1):
        fields = line.split()
        if not fields or fields[0].startswith(";;"):
            continue
        if len(fields) < MIN_FIELD_COUNT:
            raise UserError(
                f"expected the fields {field_names}, separated by spaces.",
                code="missing_nist_field",
                path=path,
                line=line_number,
            )
        yield line_number, fields
