"""`fewhours transcribe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.options import (
    Beam,
    Channel,
    Hotwords,
    HotwordWeight,
    Lm,
    Model,
    ModelLanguage,
    Overwrite,
    Track,
)
from fewhours.cli.transcript_options import Formats, OutputPath
from fewhours.errors import UserError
from fewhours.messages import format_count, remove_control_characters

if TYPE_CHECKING:
    from fewhours.transcript import Transcript


def transcribe(
    model: Model,
    audio: Annotated[
        list[Path],
        typer.Argument(
            metavar="AUDIO",
            description="Audio or video files, directories, or ELAN files or TextGrids to fill.",
        ),
    ],
    formats: Formats = None,
    out: OutputPath = None,
    speakers: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto", description="The number of speakers, or auto. Each gets a tier or a label."
        ),
    ] = None,
    template: Annotated[
        Path | None, typer.Option(description="An .eaf, .etf or .TextGrid whose tiers receive the drafts.")
    ] = None,
    tiers: Annotated[
        list[str] | None, typer.Option("--tier", description="The tier that receives the drafts. Repeatable.")
    ] = None,
    normalized: Annotated[
        bool, typer.Option("--normalized", description="Do not restore case and punctuation.")
    ] = False,
    lang: ModelLanguage = None,
    lm: Lm = None,
    hotwords: Hotwords = None,
    hotword_weight: HotwordWeight = None,
    beam: Beam = None,
    track: Track = None,
    channel: Channel = None,
    overwrite: Overwrite = False,
) -> None:
    """Transcribe recordings of any duration, or fill the empty annotations of their ELAN files.

    If --out is a directory, recordings that already have output there are skipped.
    """
    from fewhours.workflows.transcribe import is_single_file, transcribe
    from fewhours.workflows.transcript_files import render_as_utf8, resolve_formats

    printed_format = resolve_formats(formats, "txt", out)[0]
    if not out and not is_single_file(audio) and printed_format not in ("txt", "json"):
        raise UserError(
            f"Each recording needs its own {printed_format} file. Set `out` to a directory.",
            code="output_directory_required",
            parameter="out",
        )

    def print_transcript(path: Path, transcript: Transcript) -> None:
        if printed_format == "txt" and not is_single_file(audio):
            content = f"{remove_control_characters(str(path))}\t{transcript.text}\n".encode(errors="replace")
        else:
            content = render_as_utf8(transcript, printed_format, path, Path())
        print(content.decode() or "\n", end="", flush=True)

    result = transcribe(
        model,
        audio,
        out=out,
        formats=formats,
        speakers=speakers,
        template=template,
        tiers=tiers,
        normalized=normalized,
        lang=lang,
        lm=lm,
        hotwords=hotwords,
        hotword_weight=hotword_weight,
        beam=beam,
        track=track,
        channel=channel,
        overwrite=overwrite,
        on_transcript=None if out else print_transcript,
    )
    if result.errors:
        total = format_count(len(result.transcripts) + len(result.skipped) + len(result.errors), "recording")
        raise UserError(f"{len(result.errors)} of {total} failed; see above.", code="recordings_failed")
