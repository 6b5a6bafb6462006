"""Text without recordings, one utterance per line: sclite `.trn`, Kaldi `text`, and plain text."""

import re
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.records import TextRecord
from fewhours.corpus.layouts.sidecars import is_sidecar
from fewhours.corpus.layouts.sniffing import MAX_SNIFFED_LINES, sniff_lines
from fewhours.corpus.layouts.table_columns import is_text_header
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.fileio.output_manifest import find_record
from fewhours.fileio.reading import read_text
from fewhours.fileio.table_delimited import split_record
from fewhours.fileio.tables import get_table_suffix
from fewhours.formats import check_prose, read_segments
from fewhours.formats.markup import remove_noise_tags

# Below 1, so that a repeated or missing id is an error instead of turning all other ids into words.
MIN_ID_FRACTION = 0.75

NUMBERED_LINE = re.compile(r"\s*(?=\S*\d)(?P<id>\S+)(?P<text>\s.*|)")
# An id contains a digit, and is not a number or an ordinal that could start a sentence.
_KALDI_LINE = re.compile(r"\s*(?=\S*\d)(?=[A-Za-z]|\S*_|[^\s-]*-\S*-)(?P<id>[!-~]+)(?P<text>\s.*|)")
_TRN_LINE = re.compile(r"(?P<text>.*)\((?P<id>[^\s()]+)\)\s*")
_TRN_ALTERNATIVES = re.compile(r"\{[^{}/]*/[^{}]*\}")


def has_line_ids(pattern: re.Pattern[str], lines: list[str], min_count: int = 2) -> bool:
    """Return whether most of the non-empty `lines` match `pattern`, each with a distinct id."""
    ids = {match["id"] for line in lines if (match := pattern.fullmatch(line))}
    return len(ids) >= max(min_count, MIN_ID_FRACTION * len(lines))


def detect_plain_text(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    if not context.accepts_text_only:
        return []
    return [directory / name for name in names if not is_sidecar(directory / name, context)]


def detect_trn(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    return [
        path
        for path in detect_plain_text(directory, names, context)
        if get_table_suffix(path) == ".trn"
        or has_line_ids(_TRN_LINE, sniff_lines(path, context.choices.encoding))
    ]


def detect_kaldi_text(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    return [
        path
        for path in detect_plain_text(directory, names, context)
        if has_line_ids(
            _get_kaldi_pattern(path),
            sniff_lines(path, context.choices.encoding),
            min_count=1 if path.name == "text" else 2,
        )
    ]


def _get_kaldi_pattern(path: Path) -> re.Pattern[str]:
    """Kaldi's file name is evidence that even a bare number is an id."""
    return NUMBERED_LINE if path.name == "text" else _KALDI_LINE


def read_lines(path: Path, context: ScanContext) -> tuple[list[str], int]:
    """Return the lines of plain text, empty ones included, and the line number of the first."""
    text = read_text(path, context.choices.encoding)
    check_prose(text, path)
    lines = text.removesuffix("\n").split("\n") if text else []
    if lines and is_text_header(path, lines[0], context.choices):
        return [(split_record(line, "\t") or [line])[0] if line[:1] == '"' else line for line in lines[1:]], 2
    return lines, 1


def read_plain_text(paths: list[Path], context: ScanContext) -> list[Utterance]:
    [path] = paths
    lines, first_line = read_lines(path, context)
    segments = read_segments(path, encoding=context.choices.encoding) if find_record(path) else []
    draft_lines = {segment.line for segment in segments if segment.is_draft}
    return [
        TextRecord(id="", text=text, is_draft=line in draft_lines, origin=f"{path}:{line}")
        for line, text in enumerate(lines, first_line)
    ]


def read_trn(paths: list[Path], context: ScanContext) -> list[Utterance]:
    [path] = paths
    lines = read_text(path, context.choices.encoding).split("\n")
    for index, line in enumerate(lines):
        if line.startswith(";;"):
            lines[index] = ""
        elif _TRN_ALTERNATIVES.search(line):
            message = "sclite's { a / b } alternatives are not supported. Keep one alternative."
            context.report_error(UserError(message, code="trn_alternatives"), path, index + 1)
            lines[index] = ""
    return _parse_id_lines(path, lines, _TRN_LINE, "some words (id)", context)


def read_kaldi_text(paths: list[Path], context: ScanContext) -> list[Utterance]:
    [path] = paths
    lines = read_text(path, context.choices.encoding).split("\n")
    utterances = _parse_id_lines(path, lines, _get_kaldi_pattern(path), "id1 some words", context)
    check_prose("\n".join(utterance.text for utterance in utterances[:MAX_SNIFFED_LINES]), path)
    return utterances


def _parse_id_lines(
    path: Path, lines: list[str], pattern: re.Pattern[str], example: str, context: ScanContext
) -> list[Utterance]:
    utterances: list[Utterance] = []
    for line_number, line in enumerate(lines, 1):
        if match := pattern.fullmatch(line):
            text = remove_noise_tags(match["text"])
            utterances.append(TextRecord(id=match["id"], text=text, origin=f"{path}:{line_number}"))
        elif line.strip():
            error = UserError(f"this line has no id. Write it as {example!r}.", code="missing_id")
            context.report_error(error, path, line_number)
    return utterances
