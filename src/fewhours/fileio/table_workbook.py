"""Reading one sheet of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

from fewhours.errors import UserError
from fewhours.fileio.reading import check_decompressed_size
from fewhours.fileio.table_model import (
    MAX_HEADER_SEARCH_ROWS,
    Row,
    Table,
    build_table,
    check_sparsity,
    count_header_matches,
    format_cell,
)
from fewhours.messages import format_list

# Iterating over an empty row takes about as long as iterating over this many cells.
_EMPTY_ROW_COST = 10
# Two column names, such as those of audio and text, distinguish a table from a sheet of notes.
_SUFFICIENT_MATCH_COUNT = 2


def read_workbook(path: Path, keys: set[str], sheet: str | None) -> Table:
    """Read `sheet`, or by default the one sheet whose header has the normalized column names `keys`."""
    sheets = _load_sheets(path)
    if sheet is not None:
        if sheet not in sheets:
            raise UserError(
                f"there is no sheet {sheet!r}. Set `sheet` to one of: {format_list(list(sheets))}.",
                code="unknown_sheet",
                path=path,
                parameter="sheet",
            )
        sheets = {sheet: sheets[sheet]}
    headers = {
        title: max(rows[:MAX_HEADER_SEARCH_ROWS], key=lambda row: count_header_matches(row.cells, keys))
        for title, rows in sheets.items()
        if rows
    }
    match_counts = {
        title: min(count_header_matches(row.cells, keys), _SUFFICIENT_MATCH_COUNT)
        for title, row in headers.items()
    }
    titles = [title for title, count in match_counts.items() if count == max(match_counts.values())]
    if len(titles) > 1:
        raise UserError(
            f"several sheets could contain the table: {format_list(titles)}. Set `sheet`.",
            code="ambiguous_sheet",
            path=path,
            parameter="sheet",
        )
    if not titles:
        return Table(path, [], [])
    rows, header = sheets[titles[0]], headers[titles[0]] if match_counts[titles[0]] else Row(0, [])
    return build_table(
        path,
        header.cells,
        (row for row in rows if row.line > header.line),
        (row for row in rows if row.line < header.line),
        "Name the extra column, or clear it.",
    )


def _load_sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    sheets: dict[str, list[tuple[int, Sequence[object]]]] = {}
    cell_count = stored_cell_count = 0
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            # zipfile never decompresses more than a member's declared size.
            decompressed_bytes = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
            check_decompressed_size(path, path.stat().st_size, decompressed_bytes)
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs store dimensions that omit rows.
                sheets[sheet.title] = []
                for line, values in enumerate(sheet.values, 1):
                    if value_count := len(values) - values.count(None):
                        sheets[sheet.title].append((line, values))
                    cell_count += len(values) or _EMPTY_ROW_COST
                    stored_cell_count += value_count
                    check_sparsity(path, cell_count, stored_cell_count)
    except UserError, MemoryError:
        raise
    except Exception as error:  # openpyxl propagates the exceptions of its zip and XML parsers.
        raise UserError(
            f"invalid workbook ({error}). Save it again as .xlsx.", code="invalid_workbook", path=path
        ) from None
    return {
        title: [row for line, values in rows if any((row := Row(line, list(map(format_cell, values)))).cells)]
        for title, rows in sheets.items()
    }
