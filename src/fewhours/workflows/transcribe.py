"""`transcribe`: from recordings and directories of them to transcript files."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from fewhours.audio import probe_audio
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled, logger, track_progress
from fewhours.fileio.output_manifest import find_record, is_unmodified_output
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.fileio.reading import read_text
from fewhours.formats import OutputFormat
from fewhours.formats.draft_inference import get_legacy_marker_path
from fewhours.formats.drafts import RECORD_KEY
from fewhours.messages import format_count, format_list
from fewhours.transcript import Transcript
from fewhours.workflows.recognizer_request import (
    HotwordsArgument,
    LmArgument,
    ModelArgument,
    RecognizerRequest,
)
from fewhours.workflows.transcript_files import (
    OutputFiles,
    claim_outputs,
    compute_file_fingerprint,
    find_recordings,
    get_file_format,
    resolve_formats,
    write_outputs,
)
from fewhours.workflows.transcript_targets import InputOptions, TranscriptionInput, get_target_format

OUTPUT_TYPE = "transcript"
# Browsers' recordings state no duration. This approximate rate is used only for progress.
_FALLBACK_BYTES_PER_SECOND = 16_000


@dataclass(frozen=True)
class TranscriptionResult:
    """Each recording is in exactly one of `transcripts`, `skipped` and `errors`."""

    transcripts: dict[Path, Transcript] = field(default_factory=dict)
    skipped: list[Path] = field(default_factory=list)
    """Recordings whose output files all exist and were not replaced."""
    errors: dict[Path, UserError] = field(default_factory=dict)
    written_files: list[Path] = field(default_factory=list)
    protected_files: list[Path] = field(default_factory=list)
    """Output paths that hold the user's own file or an edited draft."""


@dataclass(frozen=True)
class _PendingRecording:
    path: Path
    duration_seconds: float
    files: OutputFiles
    source: list[Any]
    input: TranscriptionInput


def transcribe(
    model: ModelArgument,
    audio: Paths,
    *,
    out: str | PathLike[str] | None = None,
    formats: str | Iterable[str] | None = None,
    speakers: int | str | None = None,
    template: str | PathLike[str] | None = None,
    tiers: str | Iterable[str] | None = None,
    normalized: bool = False,
    lang: str | None = None,
    lm: LmArgument = None,
    hotwords: HotwordsArgument = None,
    hotword_weight: float | None = None,
    beam: int | None = None,
    track: int | None = None,
    channel: int | None = None,
    overwrite: bool = False,
    on_transcript: Callable[[Path, Transcript], None] | None = None,
) -> TranscriptionResult:
    """Transcribe files and directories, and write the transcripts to `out`, a file or a directory.

    An ELAN file or TextGrid in `audio` is copied with its empty annotations filled. `template` is such a file
    whose tier structure receives the drafts. `tiers` selects the tiers of either. With `normalized`, case and
    punctuation are not restored. `speakers` is the number of speakers to label, or "auto".

    If `audio` is one file, its error is raised. Otherwise a recording that fails is logged and listed in the
    result, and the others continue. `on_transcript` is called as each recording completes.
    """
    paths = list_paths(audio)
    output_path = None if out is None else Path(out)
    tier_patterns = (tiers,) if isinstance(tiers, str) else tuple(tiers or ())
    options = InputOptions(
        None if template is None else Path(template), tier_patterns, track, channel, speakers
    )
    target_format = options.resolve_target_format(paths)
    output_formats = resolve_formats(formats, target_format or "txt", output_path)
    if target_format:
        _validate_target_output(target_format, output_formats, output_path)
    request, recordings = RecognizerRequest(model, lm, hotwords, beam, hotword_weight), find_recordings(paths)
    result, is_directory = TranscriptionResult(), output_path and not get_file_format(output_path)

    @contextmanager
    def record_errors(path: Path) -> Generator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            if is_single_file(paths):
                raise
            if isinstance(error, OSError):
                error = UserError(str(error), code="io_error", path=path)
            result.errors[path] = error
            logger.error("error: %s", error)

    with OutputGuard(OUTPUT_TYPE, [*recordings, template, *request.input_paths], overwrite) as guard:
        outputs = claim_outputs(guard, recordings, output_path, output_formats) if output_path else {}
        pending = []
        # Each file is probed first, so that one that is not audio is reported before the model loads.
        for path in recordings:
            check_cancelled()
            with record_errors(path):
                files = outputs.get(path, {})
                item_input = options.read_input(path, next(iter(files.values()), path).parent)
                guard.add_inputs(dict(item_input.list_recordings()))
                duration = sum(
                    _estimate_duration(audio_path, track) for audio_path, _ in item_input.list_recordings()
                )
                source = [compute_file_fingerprint(path), track, channel] if files else []
                if is_directory and not (files := _select_writable(guard, path, files, source, result)):
                    result.skipped.append(path)
                    continue
                pending.append(_PendingRecording(path, duration, files, source, item_input))
        _log_existing_outputs(result, outputs)
        if not pending:
            return result

        recognizer = request.load(lang)
        inputs = (recording for item in pending for _, recording in item.input.list_recordings())
        with track_progress("Transcribing", sum(item.duration_seconds for item in pending)) as advance:
            hypotheses = recognizer.transcribe_each(inputs, advance, postprocess=False)
            for item in pending:
                parts = list(islice(hypotheses, len(item.input.recordings)))
                filling = item.input.filling
                filling_parts = list(islice(hypotheses, len(filling.recordings) if filling else 0))
                with record_errors(item.path):
                    transcript = options.assign_speakers(item.input, item.input.merge_transcripts(parts))
                    transcript = recognizer.postprocess_transcript(
                        transcript,
                        keep_segments=get_target_format(item.path) is not None,
                        normalized=normalized,
                    )
                    if filling:
                        filled = filling.merge_transcripts(filling_parts)
                        filling.render_target(
                            recognizer.postprocess_transcript(
                                filled, keep_segments=True, normalized=normalized
                            )
                        )
                    _write_transcript(guard, item, transcript, target_format)
                    result.written_files.extend(item.files.values())
                    result.transcripts[item.path] = transcript
                if on_transcript and item.path in result.transcripts:
                    on_transcript(item.path, result.transcripts[item.path])
    if output_path:
        logger.info(
            "Transcribed %s into %s.", format_count(len(result.transcripts), "recording"), output_path
        )
    return result


def is_single_file(paths: list[Path]) -> bool:
    return len(paths) == 1 and not paths[0].is_dir()


def _validate_target_output(
    target_format: OutputFormat, output_formats: list[OutputFormat], output_path: Path | None
) -> None:
    if output_path is None:
        raise UserError(
            "An ELAN file or TextGrid is never changed in place. Set `out` to a new file or a directory.",
            code="output_required",
            parameter="out",
        )
    if target_format not in output_formats:
        raise UserError(
            f"The drafts go into a copy of the {target_format} file, but `out` or `formats` requests "
            f"{format_list(output_formats)}.",
            code="conflicting_formats",
            parameter="formats",
        )


def _estimate_duration(path: Path, track: int | None) -> float:
    return probe_audio(path, track=track).duration_seconds or path.stat().st_size / _FALLBACK_BYTES_PER_SECOND


def _write_transcript(
    guard: OutputGuard, item: _PendingRecording, transcript: Transcript, target_format: OutputFormat | None
) -> None:
    if not transcript.text:
        _warn_no_text(item.path)
    metadata, files = {"source": item.source, "is_empty": not transcript.text}, dict(item.files)
    if target_format in files and (draft_file := item.input.render_target(transcript)):
        target_metadata = metadata | {RECORD_KEY: draft_file.draft_record}
        with guard.write(files.pop(target_format), target_metadata) as temporary_path:
            temporary_path.write_bytes(draft_file.content.encode(errors="replace"))
    write_outputs(guard, transcript, next(iter(item.input.recordings)), files, metadata)


def _select_writable(
    guard: OutputGuard, recording: Path, files: OutputFiles, source: list[Any], result: TranscriptionResult
) -> OutputFiles:
    """Return the files that are absent or replaceable, and add the user's files to `result`."""
    writable = {format: path for format, path in files.items() if guard.can_write(path)}
    was_empty = False
    for path in (path for format, path in files.items() if format not in writable):
        metadata = _read_output_metadata(path)
        # Recorders reuse file names, so an existing output does not prove that this recording is complete.
        if metadata.get("source", source) != source:
            raise UserError(
                f"{path} is the transcript of another recording with this name, or of another track or "
                "channel. Change `out`, or move that file.",
                code="output_has_other_source",
                path=recording,
                parameter="out",
            )
        if is_unmodified_output(path, OUTPUT_TYPE):
            was_empty |= bool(metadata.get("is_empty"))
        else:
            result.protected_files.append(path)
    if was_empty and not writable:
        _warn_no_text(recording)
    return writable


def _read_output_metadata(path: Path) -> Mapping[str, Any]:
    if record := find_record(path):
        return record.metadata
    marker_path = get_legacy_marker_path(path)
    # Release 0.1.0 could not select a track or a channel.
    return {"source": [read_text(marker_path), None, None]} if marker_path.is_file() else {}


def _log_existing_outputs(result: TranscriptionResult, outputs: dict[Path, OutputFiles]) -> None:
    protected_files = set(result.protected_files)
    if replaceable_count := sum(
        not protected_files.issuperset(outputs[path].values()) for path in result.skipped
    ):
        logger.info(
            "Skipping %s with existing output. `overwrite` replaces drafts that are unedited.",
            format_count(replaceable_count, "recording"),
        )
    if protected_files:
        logger.warning(
            "Keeping %s edited or not written by this command: %s. For new drafts, change `out`.",
            format_count(len(protected_files), "file"),
            format_list(result.protected_files),
        )


def _warn_no_text(recording: Path) -> None:
    logger.warning("%s: no speech was recognized. If it has speech, try `track` or `channel`.", recording)
