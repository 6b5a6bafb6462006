"""Finding the recordings to transcribe, and planning and writing their transcript files."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fewhours.corpus.layouts.media import list_media_files
from fewhours.errors import UserError
from fewhours.fileio.names import fold_file_name
from fewhours.fileio.output_manifest import find_record
from fewhours.fileio.overwrite import OutputGuard
from fewhours.formats import OUTPUT_SUFFIXES, OutputFormat, describe_drafts, render
from fewhours.transcript import Transcript

FINGERPRINT_BYTES = 1 << 20

type OutputFiles = dict[OutputFormat, Path]


def find_recordings(paths: Sequence[Path]) -> dict[Path, Path]:
    """Map each recording to its path relative to the directory in `paths` that contains it."""
    recordings: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            recordings.setdefault(path, Path(path.name))
            continue
        if not (files := list_media_files(path)):
            raise UserError("contains no audio or video file.", code="no_recordings", path=path)
        for file in files:
            recordings.setdefault(file, file.relative_to(path))
    return recordings


def get_file_format(out: Path | None) -> OutputFormat | None:
    """Return the format that the suffix of `out` names, or None if `out` is a directory."""
    if out is None or out.is_dir():
        return None
    return next(
        (name for name, suffix in OUTPUT_SUFFIXES.items() if suffix.lower() == out.suffix.lower()), None
    )


def resolve_formats(
    names: str | Iterable[str] | None, default: OutputFormat, out: Path | None
) -> list[OutputFormat]:
    requested = [name.lower() for name in ([names] if isinstance(names, str) else names or ())]
    if unsupported := sorted(set(requested) - set(OUTPUT_SUFFIXES)):
        raise UserError(
            f"`formats` includes {unsupported[0]!r}. Choose from: {', '.join(OUTPUT_SUFFIXES)}.",
            code="unsupported_format",
            parameter="formats",
        )
    file_format = get_file_format(out)
    formats = [name for name in OUTPUT_SUFFIXES if name in requested] or [file_format or default]
    if len(formats) > 1 and out is None:
        raise UserError(
            "Several `formats` need a directory. Set `out`.",
            code="output_directory_required",
            parameter="out",
        )
    if file_format and formats != [file_format]:
        raise UserError(
            f"names one {file_format} file. Omit `formats`, or set `out` to a directory.",
            code="conflicting_formats",
            path=out,
            parameter="formats",
        )
    return formats


def claim_outputs(
    guard: OutputGuard, recordings: Mapping[Path, Path], out: Path, formats: Sequence[OutputFormat]
) -> dict[Path, OutputFiles]:
    """Reserve `out`, and return the output files of each recording."""
    if get_file_format(out):
        if len(recordings) > 1:
            raise UserError(
                f"names one file, but there are {len(recordings)} recordings. Set `out` to a directory.",
                code="output_directory_required",
                path=out,
                parameter="out",
            )
        _claim_transcript_file(guard, out)
        return {recording: {formats[0]: out} for recording in recordings}
    try:
        guard.claim_shared_directory(out)
    except UserError as error:
        if error.code != "output_not_directory":
            raise
        raise UserError(
            f"unsupported file type. `out` must be a directory, or end in one of: "
            f"{', '.join(OUTPUT_SUFFIXES.values())}.",
            code="unsupported_output_suffix",
            path=out,
            parameter="out",
        ) from None
    return {
        recording: {format: out / f"{stem}{OUTPUT_SUFFIXES[format]}" for format in formats}
        for recording, stem in _choose_output_stems(recordings).items()
    }


def _claim_transcript_file(guard: OutputGuard, out: Path) -> None:
    """Claim `out`, without suggesting `overwrite` for a file that may be a person's transcript."""
    try:
        guard.claim_file(out)
    except UserError as error:
        if error.code == "output_exists" and not find_record(out):
            error.message = "already exists, and may be your own transcript. Change `out` to keep it."
            if get_file_format(out) in ("eaf", "textgrid"):
                error.message += " To fill its empty annotations, transcribe it instead of the recording."
        raise


def _choose_output_stems(recordings: Mapping[Path, Path]) -> dict[Path, Path]:
    """`a/x.wav` has the stem `a/x`, or `a/x.wav` if there is also an `a/x.mp3`."""
    stem_counts = Counter(fold_file_name(str(name.with_suffix(""))) for name in recordings.values())
    recordings_by_stem: dict[str, Path] = {}
    stems = {}
    for recording, name in recordings.items():
        stem = name.with_suffix("") if stem_counts[fold_file_name(str(name.with_suffix("")))] == 1 else name
        if (other := recordings_by_stem.setdefault(fold_file_name(str(stem)), recording)) != recording:
            raise UserError(
                f"would have the same output file as {other}. Pass the directory that contains both, or "
                "transcribe each with its own `out`.",
                code="duplicate_output",
                path=recording,
                parameter="out",
            )
        stems[recording] = stem
    return stems


def render_as_utf8(transcript: Transcript, format: OutputFormat, recording: Path, directory: Path) -> bytes:
    # The name of a recording may contain bytes that are not UTF-8.
    return render(transcript, format, recording, directory).encode(errors="replace")


def write_outputs(
    guard: OutputGuard,
    transcript: Transcript,
    recording: Path,
    files: OutputFiles,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    for format, path in files.items():
        with guard.write(path, {**describe_drafts(transcript, format), **(metadata or {})}) as temporary_path:
            temporary_path.write_bytes(render_as_utf8(transcript, format, recording, path.parent))


def compute_file_fingerprint(recording: Path) -> str:
    """Hash the size and both ends of the file: fast for a long video, and unchanged by a move or a copy."""
    size = recording.stat().st_size
    with recording.open("rb") as stream:
        head = stream.read(FINGERPRINT_BYTES)
        stream.seek(max(size - FINGERPRINT_BYTES, 0))
        return hashlib.sha256(b"%d %b%b" % (size, head, stream.read())).hexdigest()
