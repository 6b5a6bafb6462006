"""Headerless lists of id and text, detected by file name: OpenSLR, LibriSpeech, Zeroth and Kathbath."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import get_media_stem, is_file, make_absolute
from fewhours.corpus.layouts.sniffing import sniff_lines
from fewhours.corpus.layouts.split_names import parse_split_name
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.fileio.reading import read_text
from fewhours.fileio.table_model import Row
from fewhours.fileio.tables import read_table

KATHBATH_LANGUAGES = {
    **{"bengali": "bn", "gujarati": "gu", "hindi": "hi", "kannada": "kn", "malayalam": "ml", "marathi": "mr"},
    **{"odia": "or", "punjabi": "pa", "sanskrit": "sa", "tamil": "ta", "telugu": "te", "urdu": "ur"},
}

_REMEDY = "Correct the file, or rename it and add a header such as 'audio,text'."
_RECORDING_ID = re.compile(r"[0-9a-f]{8,}|(?=.*\d)[\w./\\-]+")
_KATHBATH_ID = re.compile(r"\w+-(\w+)-[mf]")
_LIBRISPEECH_SUBSET = re.compile(r"[a-z]+[-_](clean|other|data)[-_\d]*")


def match_names(pattern: str) -> Callable[[Path, list[str], ScanContext], list[Path]]:
    """Return a detection function for the files whose lower-case name matches the glob `pattern`."""
    suffix = Path(pattern).suffix

    def detect_files(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
        candidates = (name for name in names if name.lower().endswith(suffix))
        return [directory / name for name in candidates if fnmatchcase(name.lower(), pattern)]

    return detect_files


def detect_kathbath(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    """Prefer the list in which numbers are spelled out. The other has a generic name, so check its ids."""
    return match_names("transcription_n2w.txt")(directory, names, context) or [
        path
        for path in match_names("transcription.txt")(directory, names, context)
        if any(map(_KATHBATH_ID.match, sniff_lines(path, context.choices.encoding)[:1]))
    ]


def read_fields(path: Path, field_count: int, context: ScanContext) -> list[Row]:
    """Split each non-empty line at whitespace. The last of the `field_count` fields is the remainder."""
    lines = enumerate(read_text(path, context.choices.encoding).split("\n"), 1)
    return [Row(number, _split_fields(line, field_count)) for number, line in lines if line.strip()]


def _split_fields(line: str, field_count: int) -> list[str]:
    return [*line.strip().split(maxsplit=field_count - 1), *[""] * field_count][:field_count]


def _read_entries(
    paths: list[Path], field_count: int, context: ScanContext
) -> Iterator[tuple[Path, str, list[str]]]:
    """Yield the absolute directory, the origin and the fields of each line that starts with a valid id."""
    for path in paths:
        directory, rows = make_absolute(path.parent), []
        with context.isolate_errors(path):
            is_tsv = path.suffix.lower() == ".tsv"
            rows = (_read_tsv_fields if is_tsv else read_fields)(path, field_count, context)
        for line, fields in rows:
            if _RECORDING_ID.fullmatch(fields[0]) or context.media.list_recordings(get_media_stem(fields[0])):
                yield directory, f"{path}:{line}", fields
            else:
                error = UserError(f"{fields[0]!r} is not a recording id. {_REMEDY}", code="invalid_id")
                context.report_error(error, path, line)


def _read_tsv_fields(path: Path, field_count: int, context: ScanContext) -> list[Row]:
    """Like `read_fields`, for a list that a spreadsheet may have saved with quotes or other separators."""
    table = read_table(path, encoding=context.choices.encoding)
    rows = [Row(row.line, list(filter(None, row.cells))) for row in table.rows]
    if 2 * sum(len(row.cells) > field_count for row in rows) > len(rows):
        raise UserError(
            f"this layout has {field_count} columns. {_REMEDY}",
            code="too_many_cells",
            path=path,
            line=rows[0].line,
        )
    return [Row(line, _split_fields(" ".join(cells), field_count)) for line, cells in rows]


def _find_audio(expected_path: Path, directory: Path, origin: str, context: ScanContext) -> Path:
    if not context.requires_audio or is_file(expected_path):
        return expected_path
    return context.media.find_recording(expected_path.name, directory, origin) or expected_path


def read_utt_spk_text(paths: list[Path], context: ScanContext) -> list[Utterance]:
    """Read OpenSLR 35, 36 or 52 to 54. Each archive has the complete list and a sixteenth of the audio."""
    utterances = [
        Utterance(
            id=clip_id,
            audio=_find_audio(
                directory / "data" / clip_id[:2] / f"{clip_id}.flac", directory, origin, context
            ),
            text=text,
            speaker=speaker,
            origin=origin,
        )
        for directory, origin, (clip_id, speaker, text) in _read_entries(paths, 3, context)
    ]
    extracted_prefixes = {
        item.id[:2] for item in utterances if context.requires_audio and is_file(item.audio)
    }
    if not extracted_prefixes:
        return utterances
    for utterance in utterances:
        if utterance.id[:2] not in extracted_prefixes:
            context.exclude_utterance(utterance, "archive_not_extracted", "its archive is not extracted.")
    return [utterance for utterance in utterances if utterance.id[:2] in extracted_prefixes]


def read_line_index(paths: list[Path], context: ScanContext) -> list[Utterance]:
    """Read OpenSLR 63 to 66, 78 or 79."""
    utterances = []
    for directory, origin, (name, text) in _read_entries(paths, 2, context):
        clip_id = get_media_stem(name)
        speaker = "_".join(clip_id.split("_")[:2]) if clip_id.count("_") > 1 else None
        audio = _find_audio(directory / f"{clip_id}.wav", directory, origin, context)
        utterances.append(Utterance(id=clip_id, audio=audio, text=text, speaker=speaker, origin=origin))
    return utterances


def read_librispeech(paths: list[Path], context: ScanContext) -> list[Utterance]:
    """Read one chapter of LibriSpeech, or one speaker of Zeroth: `<subset>/<a>/<b>/*.trans.txt`."""
    subset = make_absolute(paths[0]).parent.parent.parent.name
    return [
        Utterance(
            id=clip_id,
            audio=_find_audio(directory / f"{clip_id}.flac", directory, origin, context),
            text=text,
            speaker=re.split("[-_]", clip_id)[0],
            split=parse_split_name(subset) if _LIBRISPEECH_SUBSET.fullmatch(subset) else None,
            origin=origin,
        )
        for directory, origin, (clip_id, text) in _read_entries(paths, 2, context)
    ]


def read_kathbath(paths: list[Path], context: ScanContext) -> list[Utterance]:
    """Read `<language>/<split>/transcription*.txt`, with the audio in `audio/` or beside it."""
    utterances = []
    for directory, origin, (name, text) in _read_entries(paths, 2, context):
        clip_id, language = get_media_stem(name), KATHBATH_LANGUAGES.get(directory.parent.name.lower())
        utterances.append(
            Utterance(
                id=clip_id,
                audio=_find_audio(directory / "audio" / f"{clip_id}.m4a", directory, origin, context),
                text=text,
                speaker=match[1] if (match := _KATHBATH_ID.fullmatch(clip_id)) else None,
                language=language,
                split=parse_split_name(directory.name) if language else None,
                origin=origin,
            )
        )
    return utterances


def is_superseded_test_split(directory: Path) -> bool:
    """Return whether this is Kathbath's `test_known`, beside the `test` that has unseen speakers."""
    return (
        directory.name == "test_known"
        and make_absolute(directory).parent.name.lower() in KATHBATH_LANGUAGES
        and directory.with_name("test").is_dir()
    )
