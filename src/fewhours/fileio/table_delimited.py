"""Parsing CSV, TSV and other delimited text, including files with unbalanced quotes."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fewhours.fileio.table_model import (
    MAX_HEADER_SEARCH_ROWS,
    Row,
    Table,
    build_table,
    count_header_matches,
)

SEPARATORS = "\t|;,"
# A spreadsheet evaluates such a cell as a formula unless it starts with an apostrophe.
FORMULA_PREFIX = re.compile(r"'*[=+\-@]")

_ESCAPED_FORMULA = re.compile(r"'[=+\-@]")
_PADDING_AFTER_QUOTE = {separator: re.compile(rf'" +(?=[{separator}]|$)') for separator in SEPARATORS}
_SEPARATOR_AFTER_ID = re.compile(r"\s*(?=[^\s|;,]*[\d.])[^\s|;,]+\s*([|;,])")

# The default of 131,072 characters is less than the transcript of a long recording.
csv.field_size_limit(2**31 - 1)


def parse_delimited(path: Path, text: str, keys: set[str]) -> Table:
    """Parse `text`. Its header is the leading row with the most of the normalized column names `keys`."""
    lines = text.split("\n")
    leading_lines = list(
        islice((item for item in enumerate(lines) if item[1].strip()), MAX_HEADER_SEARCH_ROWS)
    )
    match_count, header_index, separator = max(
        (
            (count_header_matches(split_record(line, separator) or [], keys), index, separator)
            for index, line in leading_lines
            for separator in SEPARATORS
        ),
        key=lambda candidate: candidate[0],
        default=(0, 0, ""),
    )
    if match_count:
        header = split_record(lines[header_index], separator) or []
        return build_table(
            path,
            header,
            _parse_rows(lines, header_index + 1, separator, len(header)),
            _parse_rows(lines[:header_index], 0, separator, len(header)),
            f"Quote a cell that contains {separator!r}, or name the extra column.",
        )
    if separator := _detect_separator(path, [line for _, line in leading_lines]):
        return build_table(path, [], _parse_rows(lines, 0, separator, 2))
    return build_table(path, [], (Row(index + 1, [line.strip()]) for index, line in enumerate(lines)))


def _detect_separator(path: Path, lines: list[str]) -> str:
    """Return the separator of a table without a header, or "" if it has one column."""
    if ".tsv" in path.name.lower() and any("\t" in line for line in lines):
        return "\t"
    candidates = [
        separator for separator in SEPARATORS if 2 * sum(separator in line for line in lines) > len(lines)
    ]
    # Text can contain every separator but a tab; an id or a file name cannot.
    after_ids = [match[1] for line in lines if (match := _SEPARATOR_AFTER_ID.match(line))]
    return max(
        candidates,
        key=lambda separator: (separator == "\t", 2 * after_ids.count(separator) > len(lines)),
        default="",
    )


def _parse_rows(lines: list[str], start_index: int, separator: str, width: int) -> Iterator[Row]:
    """Yield the rows. A malformed quote is literal text: many TSV files contain an unclosed `"`."""
    index = start_index
    while index < len(lines):
        cells, line_count = split_record(lines[index], separator), 1
        if cells is None:
            cells, line_count = _parse_multiline_record(lines, index, separator, width)
        yield Row(index + 1, cells)
        index += line_count


def split_record(record: str, separator: str) -> list[str] | None:
    """Return the cells of `record`, or None if a quoted cell is not closed."""
    cells = _parse_quoted_record(record, separator) if '"' in record else record.split(separator)
    # `csv` allows spaces before an opening quote, but not after a closing one.
    cells = cells or _parse_quoted_record(_PADDING_AFTER_QUOTE[separator].sub('"', record), separator)
    if cells is None:
        return None
    cells = list(map(str.strip, cells))
    if "'" in record and _ESCAPED_FORMULA.search(record):
        return [cell[1:] if cell[:1] == "'" and FORMULA_PREFIX.match(cell) else cell for cell in cells]
    return cells


def _parse_quoted_record(record: str, separator: str) -> list[str] | None:
    try:
        return next(csv.reader([record], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _parse_multiline_record(
    lines: list[str], index: int, separator: str, width: int
) -> tuple[list[str], int]:
    """Return the cells and the line count of the record with an unclosed quote at `lines[index]`."""
    literal_cells = [cell.strip() for cell in lines[index].split(separator)]
    quote_count = lines[index].count('"')
    for last_index in range(index + 1, len(lines)):
        is_complete_row = min(len(literal_cells), lines[last_index].count(separator) + 1) >= width
        if quote_count % 2 == 0 or (separator == "\t" and is_complete_row):
            break
        quote_count += lines[last_index].count('"')
        if quote_count % 2 == 0 and (
            cells := split_record("\n".join(lines[index : last_index + 1]), separator)
        ):
            return cells, last_index + 1 - index
    return literal_cells, 1
