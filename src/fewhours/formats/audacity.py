"""Audacity label tracks: start, end and text, separated by tabs."""

import re
from pathlib import Path

from fewhours.errors import UserError
from fewhours.formats.decoding import decode_file
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.times import parse_seconds

# Audacity always writes decimals. Integers can be another program's milliseconds or sample indices.
SIGNATURE = re.compile(r"\s*\d+[.,]\d+\t\d+[.,]\d+(?:\t[^\t\n]*)?\t*(?:\n|$)")


def read_audacity_labels(path: Path, encoding: str | None) -> Document:
    annotations = []
    for line_number, line in enumerate(decode_file(path, encoding).split("\n"), 1):
        # A line that starts with a backslash has the frequency range of the previous label.
        if not line.strip() or line.startswith("\\"):
            continue
        fields = line.strip().split("\t")
        if len(fields) not in (2, 3):
            raise UserError(
                "expected an Audacity label: start, end and text, separated by tabs.",
                code="invalid_audacity_label",
                path=path,
                line=line_number,
            )
        start, end = (parse_seconds(field, path, line_number) for field in fields[:2])
        if len(fields) == 3:
            annotations.append(Annotation(text=fields[2], start=start, end=end, line=line_number))
    return Document(path, [Tier(annotations)])
