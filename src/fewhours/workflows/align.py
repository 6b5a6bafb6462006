"""`align`: timing a text against its recording, and writing it as transcript files or a corpus."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from fewhours.audio import probe_audio
from fewhours.corpus import Choices, Transcripts, Utterance, read_transcripts
from fewhours.corpus.layouts.context import parse_origin
from fewhours.corpus.writing import claim_corpus_output, write_corpus
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.fileio.output_manifest import is_unmodified_output
from fewhours.fileio.overwrite import OutputGuard
from fewhours.inference.recording import Recording
from fewhours.messages import format_count, remove_control_characters
from fewhours.transcript import Transcript
from fewhours.workflows.aligned_clips import make_utterances
from fewhours.workflows.recognizer_request import ModelArgument, RecognizerRequest
from fewhours.workflows.transcript_files import claim_outputs, get_file_format, resolve_formats, write_outputs

_FLAG_DESCRIPTIONS = {"unspoken": "text with no matching speech", "omitted": "speech with no matching text"}


def align(
    model: ModelArgument,
    audio: str | PathLike[str],
    text: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    formats: str | Iterable[str] | None = None,
    corpus: str | PathLike[str] | None = None,
    lang: str | None = None,
    track: int | None = None,
    channel: int | None = None,
    choices: Choices | None = None,
    overwrite: bool = False,
) -> Transcript:
    """Align the transcript file `text` with `audio`, and write the result to `out`, a file or a directory.

    `corpus` receives the segments that are reliable enough to train on.
    """
    audio_path, text_path = Path(audio), Path(text)
    output_path, corpus_path = (None if path is None else Path(path) for path in (out, corpus))
    output_formats, request = resolve_formats(formats, "srt", output_path), RecognizerRequest(model)
    duration_seconds = probe_audio(audio_path, track=track).duration_seconds
    transcripts = read_transcripts(text_path, choices)
    reference = "\n".join(sentence.replace("\n", " ") for sentence in transcripts.sentences)
    if not any(character.isalnum() for character in reference):
        remedy = " It has only unedited drafts; set `accept_drafts` to align them."
        raise UserError(
            f"has no words to align.{remedy if transcripts.excluded_drafts else ''}",
            code="empty_text",
            path=text_path,
            parameter="text",
        )
    parent = Utterance(
        id=audio_path.stem,
        audio=audio_path.absolute(),
        text=reference,
        track=track,
        channel=channel,
        origin=f"{text_path}:1",
    )
    inputs = [audio_path, text_path, *transcripts.used_files, *request.input_paths]
    with OutputGuard("alignment", inputs, overwrite) as guard:
        files = {}
        if output_path:
            files = claim_outputs(guard, {audio_path: Path(audio_path.name)}, output_path, output_formats)[
                audio_path
            ]
            if not get_file_format(output_path):
                for path in files.values():
                    _require_writable(guard, path)
        if corpus_path:
            claim_corpus_output(guard, corpus_path, parameter="corpus")

        from fewhours.alignment.text_alignment import align_text

        recognizer = request.load(lang)
        with track_progress("Transcribing", duration_seconds or 0) as advance:
            [hypothesis] = recognizer.transcribe_each(
                [Recording(audio_path, None, track, channel)], advance, postprocess=False
            )
        if isinstance(hypothesis, UserError):
            raise hypothesis
        aligned = _map_line_numbers(align_text(reference, hypothesis, recognizer.normalizer), transcripts)
        if not aligned.segments:
            raise UserError(
                f"none of it matches the speech in {audio_path}. Check that both correspond to the model.",
                code="text_not_found",
                path=text_path,
            )
        aligned = replace(
            aligned, segments=tuple(replace(item, channel=channel) for item in aligned.segments)
        )
        _log_flags(aligned, text_path)
        write_outputs(guard, aligned, audio_path, files)
        if corpus_path:
            if not (utterances := make_utterances(aligned, parent, hypothesis)):
                raise UserError(
                    "was not written, because no segment matches its speech well enough to train on.",
                    code="no_reliable_segments",
                    path=corpus_path,
                    parameter="corpus",
                )
            write_corpus(utterances, corpus_path, guard=guard)
            logger.info("Wrote %s to %s.", format_count(len(utterances), "reliable segment"), corpus_path)
    return aligned


def _require_writable(guard: OutputGuard, path: Path) -> None:
    if guard.can_write(path):
        return
    is_replaceable = not guard.overwrite and is_unmodified_output(path, guard.output_type)
    remedy = ", or set `overwrite`" if is_replaceable else ": it is not an unedited alignment"
    raise UserError(
        f"already exists. Change `out`{remedy}.",
        code="output_exists" if is_replaceable else "output_has_user_file",
        path=path,
        parameter="out",
    )


def _map_line_numbers(aligned: Transcript, transcripts: Transcripts) -> Transcript:
    """Replace each flag's sentence number with that sentence's line number in the transcript file."""
    flags = []
    for flag in aligned.flags:
        line_number = parse_origin(transcripts.utterances[flag.line - 1].origin)[1]
        flags.append(flag if line_number is None else replace(flag, line=line_number))
    return replace(aligned, flags=tuple(flags))


def _log_flags(aligned: Transcript, text_path: Path) -> None:
    for flag in aligned.flags:
        text = remove_control_characters(flag.text)
        description = _FLAG_DESCRIPTIONS[flag.kind]
        logger.warning(
            "%s:%d: %s, %.1f to %.1f s: %s", text_path, flag.line, description, flag.start, flag.end, text
        )
    segment_count, flag_count = len(aligned.segments), len(aligned.flags)
    logger.info(
        "Aligned %s, with %s.", format_count(segment_count, "segment"), format_count(flag_count, "flag")
    )
