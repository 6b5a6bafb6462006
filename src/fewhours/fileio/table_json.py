"""Parsing JSON Lines, or one JSON array of objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.table_model import Row, Table, check_sparsity, format_cell

type NumberedRecord = tuple[int, dict[str, Any]]

# Python represents the bytes of a file name that is not UTF-8 as lone surrogates.
_PATH_KEYS = ("audio", "audio_filepath")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_RECORD_DELIMITER = re.compile(r"[\s,\[\]\ufeff]*")
# Numbers remain strings, because ids that look like numbers must not be reformatted.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)


def parse_json_table(path: Path, text: str) -> Table:
    records, errors = parse_json_records(path, text)
    header = list({name: None for _, record in records for name in record})
    check_sparsity(path, len(header) * len(records), sum(len(record) for _, record in records))
    rows = [Row(line, [format_cell(record.get(name)) for name in header]) for line, record in records]
    return Table(path, header, rows, row_errors=errors)


def parse_json_records(path: Path, text: str) -> tuple[list[NumberedRecord], list[UserError]]:
    """Return each object with its line number, and an error for each malformed line of JSON Lines.

    A malformed array raises `UserError`, because the start of its next record is unknown.
    """
    if text.lstrip().startswith("["):
        return list(_parse_block(path, text, 1)), []
    records: list[NumberedRecord] = []
    errors, line = [], 1
    for block in re.split(r"\n(?=[ \t]?\{)", text):
        try:
            for record in _parse_block(path, block, line):
                records.append(record)  # The records before an error are retained.
        except UserError as error:
            errors.append(error.with_traceback(None))
        line += block.count("\n") + 1
    return records, errors


def _parse_block(path: Path, text: str, line: int) -> Iterator[NumberedRecord]:
    previous_start = end = 0
    while (delimiter := _RECORD_DELIMITER.match(text, end)) and (start := delimiter.end()) < len(text):
        line, previous_start = line + text.count("\n", previous_start, start), start
        cause = None
        try:
            record, end = _DECODER.raw_decode(text, start)
            if not isinstance(record, dict):
                cause = "expected an object"
            elif _SURROGATE_ESCAPE.search(text, start, end):
                _check_surrogates(record)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "nesting too deep")
        except UnicodeEncodeError:
            cause = "a \\u escape is an unpaired surrogate"
        if cause:
            raise UserError(
                f"invalid JSON ({cause}). Correct this record.", code="invalid_json", path=path, line=line
            )
        yield line, record


def _check_surrogates(record: dict[str, Any]) -> None:
    for name, value in record.items():
        error_handler = "surrogateescape" if name in _PATH_KEYS else "strict"
        json.dumps([name, value], ensure_ascii=False).encode(errors=error_handler)
