"""Writing a corpus as a manifest, a table, or in the NeMo, Kaldi or Hugging Face audiofolder layout."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import regex

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus.layouts.context import parse_origin
from fewhours.corpus.layouts.table import MANIFEST_VERSION, VERSION_KEY
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.processes import map_in_processes
from fewhours.execution.progress import logger
from fewhours.fileio.cache import get_cache_directory
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.tables import escape_surrogates, write_table
from fewhours.fileio.writing import write_text

type CorpusFormat = Literal["manifest", "table", "nemo", "kaldi", "audiofolder"]

# The formats that can be a single file. An output path with any other suffix is a directory.
FILE_SUFFIXES: dict[CorpusFormat, tuple[str, ...]] = {
    "manifest": (".jsonl", ".json"),
    "table": (".tsv", ".csv"),
    "nemo": (".json", ".jsonl"),
}
EXCLUSIONS_FILE_NAME = "left-out.tsv"
UNLABELED_SPLIT_NAME = "clips"
MAX_FILE_STEM_LENGTH = 60
# Unlike `str.split`, this keeps the no-break spaces that some orthographies write inside words.
_BREAKING_WHITESPACE = regex.compile(r"[ \t-\r\x1c-\x1f\x85\u2028\u2029]+")


class ExcludedRow(NamedTuple):
    """An excluded clip, or a file or row of the corpus, which has an empty `id`."""

    id: str
    origin: str
    reason: str


def claim_corpus_output(
    guard: OutputGuard, out: Path, format: CorpusFormat | None = None, parameter: str = "out"
) -> None:
    """Validate and reserve `out` for `write_corpus`."""
    suffixes = FILE_SUFFIXES.get(format, ()) if format else (".jsonl", ".json", ".tsv", ".csv")
    if _is_file_output(out) and suffixes:
        guard.claim_file(out, parameter, suffixes)
        return
    try:
        guard.claim_directory(out, parameter)
    except UserError as error:
        if error.code != "output_not_directory" or not suffixes:
            raise
        raise UserError(
            f"unsupported file type. `{parameter}` must be a directory or end in {', '.join(suffixes)}.",
            code="unsupported_output_suffix",
            path=out,
            parameter=parameter,
        ) from None


def write_corpus(
    utterances: Sequence[Utterance],
    out: Path,
    format: CorpusFormat | None = None,
    *,
    guard: OutputGuard,
    excluded: Iterable[ExcludedRow] = (),
) -> list[ExcludedRow]:
    """Write one file, or a directory with one entry per split; return the utterances that failed to decode.

    A directory lists those in `left-out.tsv`, after `excluded`. The formats `manifest` and `table` decode no
    audio. `format` defaults to `table` for a .tsv or .csv file, and otherwise to `manifest`. `guard` has
    reserved `out` through `claim_corpus_output`.
    """
    guard.add_inputs(path for u in utterances for path in (u.audio, parse_origin(u.origin)[0]))
    format = format or ("table" if out.suffix.lower() in FILE_SUFFIXES["table"] else "manifest")
    with guard.write(out) as temporary_path:
        if _is_file_output(out):
            _reject_cached_audio(utterances, out)
            failures = _write_index_file(utterances, temporary_path, out.parent.resolve(), format)
        else:
            temporary_path.mkdir()
            failures = _write_directory(utterances, temporary_path, out.resolve(), format)
            if rows := [*excluded, *failures]:
                write_table(temporary_path / EXCLUSIONS_FILE_NAME, ["id", "where", "reason"], rows)
    for failure in failures:
        logger.warning("%s: excluded: %s", failure.origin, failure.reason)
    return failures


def _is_file_output(out: Path) -> bool:
    return any(out.suffix.lower() in suffixes for suffixes in FILE_SUFFIXES.values())


def _reject_cached_audio(utterances: Sequence[Utterance], out: Path) -> None:
    cache = get_cache_directory() / "entries"
    if any(utterance.audio.is_relative_to(cache) for utterance in utterances):
        raise UserError(
            "this corpus has embedded audio, which a single file cannot reference. Set `out` to a directory.",
            code="embedded_audio_needs_directory",
            path=out,
            parameter="out",
        )


def _write_directory(
    utterances: Sequence[Utterance], temporary_path: Path, final_path: Path, format: CorpusFormat
) -> list[ExcludedRow]:
    splits: dict[str, list[Utterance]] = defaultdict(list)
    # One file with a split column preserves a partially labeled split.
    is_single_file = format in FILE_SUFFIXES and any(u.split is None for u in utterances)
    for utterance in utterances:
        splits[UNLABELED_SPLIT_NAME if is_single_file else utterance.split or UNLABELED_SPLIT_NAME].append(
            utterance
        )
    failures = []
    for name, members in splits.items():
        if format == "kaldi":
            failures += _write_kaldi(members, temporary_path / name, final_path / name)
        elif format == "audiofolder":
            failures += _write_audiofolder(members, temporary_path / {"dev": "validation"}.get(name, name))
        else:
            index_path = temporary_path / f"{name}{FILE_SUFFIXES[format][0]}"
            failures += _write_index_file(members, index_path, final_path, format)
    return failures


def _write_index_file(
    utterances: Sequence[Utterance], path: Path, final_directory: Path, format: CorpusFormat
) -> list[ExcludedRow]:
    cache = get_cache_directory() / "entries"

    def get_permanent_path(audio: Path) -> Path:
        """Copy audio that is in the cache, which can be cleared at any time."""
        if not audio.is_relative_to(cache):
            return audio.absolute()
        relative_path = "audio" / audio.relative_to(cache)
        (path.parent / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(audio, path.parent / relative_path)
        return final_directory / relative_path

    audio_paths = {audio: get_permanent_path(audio) for audio in {u.audio for u in utterances}}
    if format == "nemo":
        durations, failures = _decode_utterances(utterances, [None] * len(utterances))
        nemo_rows = (
            {
                "audio_filepath": str(audio_paths[u.audio]),
                "duration": duration,
                "offset": u.start or (u.end and 0),
            }
            | {"text": u.text, "id": u.id, "speaker": u.speaker, "lang": u.language, "split": u.split}
            | {"audio_channel": u.channel, "audio_track": u.track}
            for u, duration in zip(utterances, durations, strict=True)
            if duration
        )
        _write_json_lines(path, nemo_rows)
        return failures
    # Users' tables have unrelated columns named `channel` and `track`.
    prefix = "audio_" if format == "table" else ""
    rows: list[dict[str, object]] = [
        {"id": u.id, "audio": _make_relative_path(audio_paths[u.audio], final_directory), "text": u.text}
        | {"speaker": u.speaker, "language": u.language, "start": u.start, "end": u.end, "split": u.split}
        | {f"{prefix}channel": u.channel, f"{prefix}track": u.track}
        for u in utterances
    ]
    if format == "table":
        _write_table_rows(path, rows)
    else:
        # Release 0.1.0 reads only version 1, and would ignore a channel or track.
        versions = (MANIFEST_VERSION if u.channel or u.track else 1 for u in utterances)
        _write_json_lines(path, (row | {VERSION_KEY: v} for row, v in zip(rows, versions, strict=True)))
    return []


def _make_relative_path(path: Path, directory: Path) -> str:
    # Windows has no relative path to another drive.
    return Path(os.path.relpath(path, directory) if path.drive == directory.drive else path).as_posix()


def _write_table_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    for audio in (str(row["audio"]) for row in rows):
        if escape_surrogates(audio) != audio:
            raise UserError(
                "a table cannot store this file name, which is not UTF-8. Rename it, or write a manifest.",
                code="invalid_file_name",
                path=escape_surrogates(audio),
            )
    names = rows[0] if rows else ("id", "audio", "text")
    header = [name for name in names if not rows or any(row[name] is not None for row in rows)]
    write_table(path, header, ([row[name] for name in header] for row in rows))


def _write_kaldi(
    utterances: Sequence[Utterance], directory: Path, final_directory: Path
) -> list[ExcludedRow]:
    """Kaldi requires WAV files of one sample rate, and every table sorted by utterance id."""
    utterances = sorted(_assign_kaldi_ids(utterances), key=lambda utterance: utterance.id)
    names = _make_file_names(utterances, ".wav")
    durations, failures = _decode_utterances(utterances, [directory / "audio" / name for name in names])
    tables: dict[str, list[str]] = {"wav.scp": [], "text": [], "utt2spk": [], "utt2lang": []}
    ids_by_speaker = defaultdict(list)
    for utterance, name, duration in zip(utterances, names, durations, strict=True):
        if duration:
            values = (
                final_directory / "audio" / name,
                _BREAKING_WHITESPACE.sub(" ", utterance.text).strip(" "),
                utterance.speaker or utterance.id,
                utterance.language,
            )
            for lines, value in zip(tables.values(), values, strict=True):
                if value is not None:
                    lines.append(f"{utterance.id} {value}")
            ids_by_speaker[utterance.speaker or utterance.id].append(utterance.id)
    tables["spk2utt"] = [" ".join([speaker, *ids]) for speaker, ids in sorted(ids_by_speaker.items())]
    for name, lines in tables.items():
        if lines:
            write_text(directory / name, "".join(f"{line}\n" for line in lines))
    return failures


def _assign_kaldi_ids(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Replace whitespace in ids and speakers, and prefix each id so that ids sort in speaker order."""
    used_labels: set[str] = set()
    speakers = sorted({utterance.speaker for utterance in utterances if utterance.speaker})
    labels = {speaker: _make_token(speaker, used_labels) for speaker in speakers}
    # A character that sorts before the separator would break the order, so ranks are the prefixes then.
    use_ranks = any(min(label) <= "-" for label in used_labels)
    prefixes = {
        label: f"{rank:06d}-" if use_ranks else f"{label}-" for rank, label in enumerate(sorted(used_labels))
    }
    used_ids: set[str] = set()
    renamed = []
    for utterance in utterances:
        speaker_label = labels.get(utterance.speaker or "")
        prefix = prefixes.get(speaker_label or "", "")
        utterance_id = _make_token(prefix + utterance.id.removeprefix(prefix), used_ids)
        renamed.append(replace(utterance, id=utterance_id, speaker=speaker_label))
    return renamed


def _make_token(text: str, used_tokens: set[str]) -> str:
    """Return `text` without whitespace and distinct from `used_tokens`, to which it is added."""
    token = regex.sub(r"\s", "_", text)
    if token in used_tokens:
        token = next(new for n in count(len(used_tokens)) if (new := f"{token}_{n}") not in used_tokens)
    used_tokens.add(token)
    return token


def _write_audiofolder(utterances: Sequence[Utterance], directory: Path) -> list[ExcludedRow]:
    names = _make_file_names(utterances, ".flac")
    durations, failures = _decode_utterances(utterances, [directory / name for name in names])
    rows = (
        {"file_name": name, "text": u.text, "id": u.id, "speaker": u.speaker, "language": u.language}
        for u, name, duration in zip(utterances, names, durations, strict=True)
        if duration
    )
    _write_json_lines(directory / "metadata.jsonl", rows)
    return failures


def _make_file_names(utterances: Sequence[Utterance], suffix: str) -> list[str]:
    """Return numbered names that every file system accepts, since an id is arbitrary text."""
    stems = (regex.sub(r"[^\w-]", "_", u.id)[-MAX_FILE_STEM_LENGTH:] for u in utterances)
    return [f"{number:06d}-{stem}{suffix}" for number, stem in enumerate(stems, 1)]


def _decode_utterances(
    utterances: Sequence[Utterance], output_paths: Sequence[Path | None]
) -> tuple[list[float], list[ExcludedRow]]:
    """Decode and save each utterance; return the durations in seconds (0 on failure) and the failures."""
    # Worker processes can have another working directory.
    jobs = [
        (replace(utterance, audio=utterance.audio.absolute()), path and path.absolute())
        for utterance, path in zip(utterances, output_paths, strict=True)
    ]
    results = map_in_processes(_convert_audio, jobs, "Converting audio")
    failures = [result for result in results if isinstance(result, ExcludedRow)]
    return [0.0 if isinstance(result, ExcludedRow) else result for result in results], failures


def _convert_audio(job: tuple[Utterance, Path | None]) -> float | ExcludedRow:
    utterance, output_path = job
    try:
        samples = utterance.load()
    except UserError as error:
        return ExcludedRow(utterance.id, utterance.origin, str(error))
    if not len(samples):
        return ExcludedRow(utterance.id, utterance.origin, "the segment has no samples")
    if output_path:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.write_bytes(encode_audio(samples, "wav" if output_path.suffix == ".wav" else "flac"))
    return len(samples) / SAMPLE_RATE


def _write_json_lines(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    objects = ({name: value for name, value in row.items() if value is not None} for row in rows)
    # The surrogates of a file name that is not UTF-8 become JSON escapes, which decode to the same name.
    text = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in objects)
    write_text(path, text.encode(errors="backslashreplace").decode())
