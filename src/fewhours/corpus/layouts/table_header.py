"""Opening a table, and inferring the columns of one that has no header."""

import re
from pathlib import Path

from fewhours.corpus.layouts.context import NoCorpusError, ScanContext
from fewhours.corpus.layouts.media import get_media_stem, is_media
from fewhours.corpus.layouts.table_columns import SAMPLED_ROW_COUNT, get_header_names, is_text_header
from fewhours.errors import UserError
from fewhours.fileio.table_model import Row, Table
from fewhours.fileio.tables import JSON_SUFFIXES, get_table_suffix, read_table

FLEURS_COLUMN_COUNT = 7

_HEADER_REMEDY = "Add a header row such as 'audio,speaker,text', or set `audio_column` and `text_column`."
_PHRASE = re.compile(r"[^\s\d]+( [^\s\d]+)+")
_WORDS = re.compile(r"[^\d_]+|.* .*")


def open_table(path: Path, context: ScanContext) -> Table:
    choices, names = context.choices, get_header_names(context.choices)
    table = read_table(path, names, sheet=choices.sheet, encoding=choices.encoding, strict=False)
    is_explicit = get_table_suffix(path) in JSON_SUFFIXES or choices.text_column or choices.audio_column
    if (
        table.header
        and not is_explicit
        and len(table.find_columns(names)) < 2
        and _is_header_a_data_row(table)
    ):
        return read_table(path, sheet=choices.sheet, encoding=choices.encoding, strict=False)
    return table


def _is_header_a_data_row(table: Table) -> bool:
    """One recognized name can be a transcript, as in the row `u7<TAB>text`."""
    if any(map(is_media, table.header)):
        return True
    if any(len(row.cells) == len(table.header) and all(row.cells) for row in table.title_rows):
        return True
    return bool(re.search(r"\d", table.header[0])) and not (table.rows and is_media(table.rows[0].cells[0]))


def infer_header(table: Table, context: ScanContext) -> tuple[Table, Path]:
    """Return the headerless `table` with a header, and its audio directory relative to the table's."""
    path, rows = table.path, table.rows
    first_cells = rows[0].cells if rows else []
    if len(first_cells) == FLEURS_COLUMN_COUNT and first_cells[0].isdigit() and is_media(first_cells[1]):
        rows = [Row(row.line, [*row.cells, "", ""][1:3]) for row in rows]
        return Table(path, ["audio", "text"], rows, [], table.row_errors), Path("audio", path.stem)
    for column, header in enumerate((["audio", "text"], ["text", "audio"])):
        names = [row.cells[column] for row in rows[:SAMPLED_ROW_COUNT] if len(row.cells) > 1]
        if _are_recording_names(names, context):
            # The first row may be a title, or a header in another language.
            has_title = len(first_cells) <= column or not is_media(first_cells[column])
            title_count = int(has_title and len(names) > 1 and all(map(is_media, names[1:])))
            return _build_two_column_table(table, header, title_count), Path()
    if not context.accepts_text_only:
        raise NoCorpusError(
            f"there is no header with an audio column and a text column. {_HEADER_REMEDY}",
            code="missing_header",
            path=path,
        )
    if all(len(row.cells) == 1 for row in rows):
        has_header = bool(rows) and is_text_header(path, first_cells[0], context.choices)
        return Table(path, ["text"], rows[has_header:], [], table.row_errors), Path()
    sample = rows[:SAMPLED_ROW_COUNT]
    pattern = _PHRASE if context.accepts_word_ids else _WORDS
    if 2 * sum(bool(pattern.fullmatch(row.cells[0])) for row in sample) > len(sample):
        raise UserError(
            "the first column contains words instead of ids. Add a header row that names the "
            "transcript column 'text', or save plain sentences as a .txt file without tabs.",
            code="missing_header",
            path=path,
        )
    return _build_two_column_table(table, ["id", "text"], 0), Path()


def _are_recording_names(names: list[str], context: ScanContext) -> bool:
    if 2 * sum(map(is_media, names)) > len(names):
        return True
    if context.accepts_text_only:
        return False
    return 2 * sum(bool(context.media.list_recordings(get_media_stem(name))) for name in names) > len(names)


def _build_two_column_table(table: Table, header: list[str], title_count: int) -> Table:
    """Drop the empty cells of repeated separators. A row that still is not a pair is an error."""
    result = Table(table.path, header, [], table.rows[:title_count], list(table.row_errors))
    wide_lines = []
    for row in table.rows[title_count:]:
        if len(row.cells) == 2 and row.cells[1]:
            result.rows.append(row)
            continue
        key, values = row.cells[0], list(filter(None, row.cells[1:]))
        if len(values) > 1:
            wide_lines.append(row.line)
            message = "this row has more than two cells. Quote a text that contains the separator."
            result.row_errors.append(
                UserError(message, code="too_many_cells", path=table.path, line=row.line)
            )
        elif (
            not values
            and not is_media(key)
            and (_PHRASE.fullmatch(key) or (len(row.cells) == 1 and " " in key))
        ):
            message = "this row is not two cells. Separate them as in the other rows, or delete it."
            result.row_errors.append(UserError(message, code="too_few_cells", path=table.path, line=row.line))
        else:
            result.rows.append(Row(row.line, [key, "".join(values)]))
    if len(wide_lines) > len(result.rows):
        raise NoCorpusError(
            f"this table has more than two columns and no header. {_HEADER_REMEDY}",
            code="missing_header",
            path=table.path,
            line=wide_lines[0],
        )
    return result
