"""The in-memory table that every table reader returns."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fewhours.errors import UserError

# Rows are padded to the table's width, so a few distant cells could fill the memory with empty ones.
MAX_SPARSE_CELLS = 30_000_000
MAX_CELLS_PER_STORED_CELL = 20
MAX_HEADER_SEARCH_ROWS = 20

_IGNORED_IN_COLUMN_NAME = re.compile(r"[\s_\-.:()\[\]#*\ufeff]")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Stripped cells, without empty rows. If there is a header, every row has its width."""

    path: Path
    header: list[str]
    """The column names as written; empty if the table has none."""
    rows: list[Row]
    title_rows: list[Row] = field(default_factory=list)
    """The rows above the header."""
    row_errors: list[UserError] = field(default_factory=list)
    """One error per malformed row; those rows are not in `rows`."""

    def find_columns(self, names: Collection[str]) -> list[int]:
        """Return the indices of the columns whose normalized name is among `names`."""
        keys = set(map(normalize_column_name, names))
        return [index for index, name in enumerate(self.header) if normalize_column_name(name) in keys]


def normalize_column_name(name: str) -> str:
    """Return the same key for `File Name`, `file_name` and `filename`."""
    return _IGNORED_IN_COLUMN_NAME.sub("", name.casefold())


def count_header_matches(cells: list[str], keys: set[str]) -> int:
    """Return how many of the normalized column names `keys` occur in a row of two or more cells."""
    return len(keys.intersection(map(normalize_column_name, cells))) if len(cells) > 1 else 0


def format_cell(value: object) -> str:
    """Convert a typed value to a cell. An object, such as Hugging Face's audio, becomes its `path`."""
    if isinstance(value, dict):
        value = value.get("path")
    if isinstance(value, float):
        # pandas represents an empty cell as NaN.
        value = int(value) if value.is_integer() else None if value != value else value
    return "" if value is None or isinstance(value, list) else str(value).strip()


def check_sparsity(path: Path, cell_count: int, stored_cell_count: int) -> None:
    if cell_count > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_STORED_CELL * stored_cell_count):
        raise UserError(
            f"this table spans more than {MAX_SPARSE_CELLS:,} cells, nearly all of them empty. "
            "Delete the unused rows and columns.",
            code="sparse_table",
            path=path,
        )


def build_table(
    path: Path, header: list[str], rows: Iterable[Row], title_rows: Iterable[Row] = (), remedy: str = ""
) -> Table:
    """Pad `rows` to the width of `header`. A wider row becomes an error that ends with `remedy`."""
    while header and not header[-1]:
        header.pop()
    rows = [row for row in rows if any(row.cells)]
    width = len(header)
    check_sparsity(path, width * len(rows), sum(len(row.cells) for row in rows))
    table = Table(path, header, [], [row for row in title_rows if any(row.cells)])
    message = f"this row has more cells than the header ({', '.join(header)[:200]}). {remedy}"
    for row in rows:
        if header and len(row.cells) != width:
            if any(row.cells[width:]):
                table.row_errors.append(UserError(message, code="too_many_cells", path=path, line=row.line))
                continue
            row = Row(row.line, (row.cells + [""] * width)[:width])
        # Concatenated tables repeat their header.
        if row.cells != header:
            table.rows.append(row)
    return table
