"""Corpora in memory: rows with a text and an audio path, encoded bytes or an array of samples."""

import hashlib
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewhours.audio import SAMPLE_RATE, Samples, convert_samples
from fewhours.corpus.layouts.audio_cache import make_audio_file_name, retain_audio_entry, store_audio
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.split_names import parse_split_name
from fewhours.corpus.layouts.table import parse_utterances
from fewhours.corpus.layouts.table_columns import AUDIO_NAMES
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.fileio.table_model import Row, Table, format_cell, normalize_column_name

type Rows = Iterable[Mapping[str, Any] | Utterance]

# The file name in origins and errors, whose line number is then the row number.
ROWS_PATH = Path("<rows>")

_AUDIO_KEYS = tuple(map(normalize_column_name, ("array", "bytes", *AUDIO_NAMES)))
_AUDIO_COLUMN = "fewhours_audio"


def read_rows(rows: Rows | Mapping[str, Rows], context: ScanContext) -> list[Utterance]:
    """Read `rows`, or a mapping from split name to rows such as a Hugging Face `DatasetDict`."""
    utterances, records = [], []
    store = _AudioStore(context.choices.channel)
    for line, (row, split_name) in enumerate(_iterate_rows(rows), 1):
        check_cancelled()
        if isinstance(row, Utterance):
            utterances.append(replace(row, split=parse_split_name(split_name)) if split_name else row)
            continue
        with context.isolate_errors(ROWS_PATH, line):
            key = _find_audio_key(row, context.choices.audio_column)
            record = {
                name: format_cell(value) for name, value in row.items() if name != key and _is_scalar(value)
            }
            record |= store.save_audio(row[key], row, line)
            records.append((line, record | ({"split": split_name} if split_name else {})))
    if records:
        header = list({name: None for _, record in records for name in record})
        cells = [Row(line, [record.get(name, "") for name in header]) for line, record in records]
        context = replace(context, choices=replace(context.choices, audio_column=_AUDIO_COLUMN))
        utterances += parse_utterances(Table(ROWS_PATH, list(map(str, header)), cells), context)
    return utterances


def _iterate_rows(rows: Any) -> Iterator[tuple[Mapping[str, Any] | Utterance, str | None]]:
    has_splits = isinstance(rows, Mapping) and all(parse_split_name(str(name)) for name in rows)
    for split_name, split_rows in rows.items() if has_splits else [(None, rows)]:
        for row in split_rows if isinstance(split_rows, Iterable) else [split_rows]:
            if not isinstance(row, Mapping | Utterance):
                raise UserError(
                    "a corpus is a path, or an iterable of mappings with 'audio' and 'text'; this one has a "
                    f"row of type {type(row).__name__}. For a DataFrame, pass to_dict('records').",
                    code="invalid_corpus_type",
                )
            yield row, split_name


def _is_scalar(value: object) -> bool:
    # NumPy scalars have no dimensions.
    return isinstance(value, str | int | float) or getattr(value, "ndim", None) == 0


def _find_audio_key(row: Mapping[str, Any], requested_name: str | None) -> str:
    keys = {normalize_column_name(str(key)): key for key, value in row.items() if value is not None}
    names = [normalize_column_name(requested_name)] if requested_name else _AUDIO_KEYS
    candidates = [keys[name] for name in names if name in keys]
    if not candidates:
        raise UserError(
            f"this row has no audio among its keys {list(row)}. Name the key 'audio', or set `audio_column`.",
            code="missing_audio_column",
            parameter="audio_column",
        )
    # A Hugging Face row has both the audio and a path that is valid only on its author's machine.
    return next((key for key in candidates if not isinstance(row[key], str)), candidates[0])


class _AudioStore:
    """Writes in-memory audio to one cache entry, because worker processes decode from files."""

    def __init__(self, channel: int | None) -> None:
        self.channel = channel
        self.directory: Path | None = None

    def save_audio(self, audio: Any, row: Mapping[str, Any], line: int) -> dict[str, str]:
        """Return the cells that refer to `audio`."""
        # A `datasets` AudioDecoder supports only indexing.
        if hasattr(audio, "get_all_samples"):
            audio = {"array": audio["array"], "sampling_rate": audio["sampling_rate"]}
        if isinstance(audio, Mapping):
            row = audio
            audio = next((row[key] for key in ("array", "bytes", "path") if row.get(key) is not None), "")
        if isinstance(audio, str | os.PathLike):
            return {_AUDIO_COLUMN: os.fsdecode(audio)}
        cells = {}
        if hasattr(audio, "read"):
            audio = audio.read()
        if not isinstance(audio, bytes | bytearray | memoryview):
            if row.get("sampling_rate") is None:
                raise UserError(
                    "an array of samples needs a 'sampling_rate' key beside it.", code="missing_sampling_rate"
                )
            channel = self.channel
            audio = _encode_float_wav(convert_samples(audio, row["sampling_rate"], channel=channel))
            cells = {"audio_channel": "1"} if channel else {}
        digest = hashlib.sha256(audio).hexdigest()[:24]
        self.directory = self.directory or retain_audio_entry(digest)
        path = self.directory / digest / make_audio_file_name(format_cell(row.get("path")), f"row-{line}")
        store_audio(path, bytes(audio))
        return cells | {_AUDIO_COLUMN: str(path)}


def _encode_float_wav(samples: Samples) -> bytes:
    """Encode without loss; `encode_audio` would quantize to 16 bits."""
    data = samples.astype("<f4").tobytes()
    format_chunk = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, 1, SAMPLE_RATE, 4 * SAMPLE_RATE, 4, 32)
    body = b"WAVE" + format_chunk + struct.pack("<4sI", b"data", len(data)) + data
    return struct.pack("<4sI", b"RIFF", len(body)) + body
