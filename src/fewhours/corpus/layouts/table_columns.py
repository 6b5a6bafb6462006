"""The recognized column names, and selecting the audio and text columns of a table."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from fewhours.corpus.choices import Choices
from fewhours.corpus.layouts.context import NoCorpusError, ScanContext
from fewhours.corpus.layouts.media import get_media_stem, is_media
from fewhours.errors import UserError
from fewhours.fileio.table_model import Row, Table, normalize_column_name
from fewhours.fileio.tables import get_table_suffix
from fewhours.messages import format_list

AUDIO_NAMES = (
    *("audio", "audio_filepath", "audio_path", "audio_file", "audio_filename", "file_name", "file"),
    *("file_path", "path", "wav", "wav_file", "wav_filename", "wav_path", "clip", "recording", "sound"),
    *("sound_file", "media"),
)
TEXT_NAMES = ("text", "transcript", "transcripts", "transcription", "transcriptions", "sentence", "sentences")
FALLBACK_TEXT_NAMES = (
    *("raw_text", "normalized_text", "text_normalized", "raw_transcription", "normalized_transcription"),
    *("transcript_text", "target_text", "utterance", "orthography", "words", "wrd", "txt", "label"),
)
REFERENCE_NAMES = ("reference", "references", "ref", "ground_truth")
HYPOTHESIS_NAMES = (
    *("hypothesis", "hypotheses", "hyp", "prediction", "predictions"),
    *("pred", "pred_text", "pred_str", "predicted", "predicted_text"),
)
ID_NAMES = ("id", "utterance_id", "utt_id", "clip_id", "audio_id", "file_id", "segment_id")
FALLBACK_ID_NAMES = ("utt", "key")
SPEAKER_NAMES = ("speaker_id", "client_id", "spk_id", "speaker", "speaker_name", "spk", "participant")
LANGUAGE_NAMES = ("lang", "locale", "language_code", "language")
SPLIT_COLUMN_NAMES = ("split", "subset", "partition")
DURATION_NAMES = ("seconds", "duration")
ALL_TEXT_NAMES = TEXT_NAMES + FALLBACK_TEXT_NAMES + REFERENCE_NAMES + HYPOTHESIS_NAMES
ALL_NAMES = (
    *(*AUDIO_NAMES, *ALL_TEXT_NAMES, *ID_NAMES, *FALLBACK_ID_NAMES),
    *(*SPEAKER_NAMES, *LANGUAGE_NAMES, *SPLIT_COLUMN_NAMES, *DURATION_NAMES),
)
SAMPLED_ROW_COUNT = 50

_IDENTIFIER = re.compile(r"(?=.*\d)\S+")


def get_header_names(choices: Choices) -> tuple[str, ...]:
    """Return the column names that identify a row as the header."""
    return (*ALL_NAMES, *filter(None, (choices.text_column, choices.audio_column)))


def is_text_header(path: Path, line: str, choices: Choices) -> bool:
    """Return whether `line` is the header of a table whose only column is the text."""
    keys = map(normalize_column_name, (*ALL_TEXT_NAMES, choices.text_column or "text"))
    is_table = get_table_suffix(path) in (".tsv", ".csv", ".xlsx", ".xlsm")
    return is_table and normalize_column_name(line.strip('"')) in keys


def find_audio_column(table: Table, context: ScanContext) -> int | None:
    """Return the index of the audio column; None only if `context.accepts_text_only`."""
    if name := context.choices.audio_column:
        columns = table.find_columns([name])
        if columns or not context.accepts_text_only:
            return get_only_column(table, columns, "audio", name)
    sample = table.rows[:SAMPLED_ROW_COUNT]
    named_columns = table.find_columns(AUDIO_NAMES)
    media_columns = [
        column for column in range(len(table.header)) if any(is_media(row.cells[column]) for row in sample)
    ]
    columns = (
        [column for column in named_columns if column in media_columns] or media_columns or named_columns
    )
    if context.accepts_text_only:
        return next(iter(columns), None)
    # An id column counts only if recordings have those names: a numbered list of prompts has ids too.
    columns = columns or [
        column
        for column in table.find_columns(ID_NAMES)
        if any(context.media.list_recordings(row.cells[column]) for row in sample)
    ]
    if len({tuple(get_media_stem(row.cells[column]) for row in sample) for column in columns}) == 1:
        # `path` and `file_name` refer to the same files; the longer value is more specific.
        return max(columns, key=lambda column: sum(len(row.cells[column]) for row in sample))
    return get_only_column(table, columns, "audio")


def find_text_column(table: Table, context: ScanContext) -> int:
    """Return the index of the transcript column."""
    hypothesis_columns = table.find_columns(HYPOTHESIS_NAMES)
    if name := context.choices.text_column:
        # One `text_column` applies to the references and the hypotheses, whose headers may differ.
        columns = table.find_columns([name])
        if not context.is_hypothesis or (columns and not hypothesis_columns):
            return get_only_column(table, columns, "text", name)
    text_columns = table.find_columns(TEXT_NAMES) or table.find_columns(FALLBACK_TEXT_NAMES)
    reference_columns = table.find_columns(REFERENCE_NAMES)
    if context.is_hypothesis:
        columns = hypothesis_columns or text_columns or reference_columns
    elif context.accepts_text_only:
        # In Toolbox and ELAN exports, `ref` contains record ids.
        columns = [column for column in reference_columns if not _has_identifiers(table, column)]
        columns = columns or text_columns or reference_columns or hypothesis_columns
    else:
        # In a directory, a table with only references and hypotheses is the result of an evaluation.
        columns = text_columns or (reference_columns if context.is_single_file else [])
    if not columns and context.accepts_text_only and len(table.header) == 2:
        is_id_and_unknown = (
            table.find_columns(ALL_NAMES) == table.find_columns(ID_NAMES + FALLBACK_ID_NAMES) == [0]
        )
        columns = [1] if is_id_and_unknown else []
    if len(columns) > 1:
        by_content = {tuple(row.cells[column] for row in table.rows): column for column in reversed(columns)}
        columns = sorted(column for cells, column in by_content.items() if any(cells)) or columns[:1]
    return get_only_column(table, columns, "text")


def _has_identifiers(table: Table, column: int) -> bool:
    return all(_IDENTIFIER.fullmatch(row.cells[column]) for row in table.rows[:SAMPLED_ROW_COUNT])


def get_only_column(
    table: Table, columns: list[int], role: Literal["audio", "text"], requested_name: str | None = None
) -> int:
    """Return the one index in `columns`, or raise an error that lists the candidates."""
    parameter = f"{role}_column"
    if not columns:
        description = f"column {requested_name!r}" if requested_name else f"{role} column"
        raise NoCorpusError(
            f"there is no {description} among: {format_list(table.header)}. Set `{parameter}`.",
            code=f"missing_{parameter}",
            path=table.path,
            parameter=parameter,
        )
    if len(columns) > 1:
        names = [table.header[column] for column in columns]
        remedy = f"Set `{parameter}`" if len(set(map(normalize_column_name, names))) > 1 else "Rename one"
        raise UserError(
            f"several columns could contain the {role}: {format_list(names)}. {remedy}.",
            code=f"ambiguous_{parameter}",
            path=table.path,
            parameter=parameter,
        )
    return columns[0]


def make_cell_getter(table: Table, names: tuple[str, ...]) -> Callable[[Row], str | None]:
    """Return a function that gets a row's value in the first of the columns `names` that exists."""
    columns = [column for name in names for column in table.find_columns([name])]
    return (lambda row: row.cells[columns[0]] or None) if columns else (lambda row: None)
