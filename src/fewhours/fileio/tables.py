"""Reading and writing tables: delimited text, Excel workbooks and JSON Lines. Every cell is a string."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from fewhours.fileio.reading import read_text
from fewhours.fileio.table_delimited import FORMULA_PREFIX, parse_delimited
from fewhours.fileio.table_json import parse_json_table
from fewhours.fileio.table_model import Table, normalize_column_name
from fewhours.fileio.table_workbook import read_workbook
from fewhours.fileio.writing import write_text

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def get_table_suffix(path: Path) -> str:
    """Return `.tsv` for `a.TSV` and for `a.tsv.gz`."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name).suffix.lower()


def read_table(
    path: Path,
    names: Collection[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    strict: bool = True,
) -> Table:
    """Read a table whose header, if it has one, contains some of the column `names`.

    The header is the leading row with the most of those names, and determines which separator is in
    use. Without a header, the separator is one that most lines contain; if there is none, each line is one
    cell. A malformed row raises `UserError` if `strict`, and is otherwise listed in `Table.row_errors`.
    """
    keys, suffix = set(map(normalize_column_name, names)), get_table_suffix(path)
    if suffix in WORKBOOK_SUFFIXES:
        table = read_workbook(path, keys, sheet)
    elif suffix in JSON_SUFFIXES:
        table = parse_json_table(path, read_text(path, encoding))
    else:
        table = parse_delimited(path, read_text(path, encoding), keys)
    if strict and table.row_errors:
        raise table.row_errors[0]
    return table


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV, or TSV for any other suffix. Formulas are escaped, and tabs in a cell become spaces."""
    is_csv = get_table_suffix(path) == ".csv"
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter="," if is_csv else "\t", lineterminator="\n")
    writer.writerows(map(_escape_cell, row) for row in (header, *rows))
    # Excel decodes a CSV file as UTF-8 only if it starts with a BOM.
    write_text(path, "\ufeff" * is_csv + escape_surrogates(buffer.getvalue()))


def escape_surrogates(text: str) -> str:
    """Return valid Unicode: each undecodable byte of a file name becomes an escape such as `\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _escape_cell(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\t", " ")
    return f"'{text}" if FORMULA_PREFIX.match(text) else text
