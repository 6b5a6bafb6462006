"""Hugging Face parquet shards. Embedded audio is extracted into the cache."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewhours.corpus.layouts.audio_cache import make_audio_file_name, retain_audio_entry, store_audio
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.table import parse_utterances
from fewhours.corpus.layouts.table_columns import find_text_column, get_only_column
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.fileio.cache import make_cache_key
from fewhours.fileio.reading import check_decompressed_size
from fewhours.fileio.table_model import Row, Table, format_cell

BATCH_ROW_COUNT = 64
# Repeated rows take no space in a shard, but at least this much in memory.
MIN_BYTES_PER_ROW = 100


def read_parquet(path: Path, context: ScanContext) -> list[Utterance]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as stream:
            return _read_shard(path, pyarrow.parquet.ParquetFile(stream), context)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"invalid parquet file ({error}). Download it again.", code="invalid_parquet", path=path
        ) from None


def _read_shard(path: Path, shard: Any, context: ScanContext) -> list[Utterance]:
    from pyarrow import types

    groups = map(shard.metadata.row_group, range(shard.num_row_groups))
    decompressed_bytes = sum(group.total_byte_size + MIN_BYTES_PER_ROW * group.num_rows for group in groups)
    check_decompressed_size(path, path.stat().st_size, decompressed_bytes)
    schema = shard.schema_arrow
    header = [
        field.name for field in schema if not types.is_nested(field.type) and "binary" not in str(field.type)
    ]
    records = enumerate(shard.read(header).to_pylist(), 1)
    table = Table(
        path, header, [Row(line, list(map(format_cell, record.values()))) for line, record in records]
    )
    audio_names = [
        field.name
        for field in schema
        if types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
    ]
    requested_name = context.choices.audio_column
    if not audio_names or requested_name in header:
        return parse_utterances(table, context)

    candidates = Table(path, audio_names, [])
    columns = candidates.find_columns([requested_name] if requested_name else audio_names)
    column_name = audio_names[get_only_column(candidates, columns, "audio")]
    find_text_column(table, context)  # Fails before the extraction, which is slow.
    files = _extract_audio(path, shard, column_name, context)
    rows = [Row(row.line, [*row.cells, file]) for row, file in zip(table.rows, files, strict=True)]
    # The copy shares its exclusion and error lists with `context`.
    context = replace(context, choices=replace(context.choices, audio_column=column_name))
    return parse_utterances(Table(path, [*header, column_name], rows), context)


def _extract_audio(path: Path, shard: Any, column_name: str, context: ScanContext) -> Iterator[str]:
    """Yield each row's audio path: a cache file if the row has embedded audio, else the row's own path."""
    cells = shard.read([f"{column_name}.path"]).to_pylist()
    original_paths = [format_cell(cell.get(column_name)) for cell in cells] or [""] * shard.metadata.num_rows
    names = [make_audio_file_name(name, f"{path.stem}-{line}") for line, name in enumerate(original_paths, 1)]
    if not context.requires_audio:
        yield from names
        return
    # Each entry holds a lock file open, so all shards of a directory share one entry.
    status, resolved_path = path.stat(), path.resolve()
    shard_key = make_cache_key("shard", resolved_path.name, status.st_size, status.st_mtime_ns, column_name)
    directory = retain_audio_entry(str(path.parent.resolve())) / shard_key
    batches = shard.iter_batches(BATCH_ROW_COUNT, columns=[column_name])
    for index, cell in enumerate(cell for batch in batches for cell in batch.column(0).to_pylist()):
        check_cancelled()
        if cell and cell["bytes"]:
            # Rows may have the same file name.
            audio_path = directory / str(index + 1) / names[index]
            store_audio(audio_path, cell["bytes"])
            yield str(audio_path)
        else:
            yield original_paths[index]
