"""`fewhours align`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.corpus_options import add_transcript_options
from fewhours.cli.options import Channel, Model, ModelLanguage, Overwrite, Track
from fewhours.cli.transcript_options import Formats, OutputPath

if TYPE_CHECKING:
    from fewhours.corpus import Choices


@add_transcript_options
def align(
    model: Model,
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", description="An audio or video file.")],
    text: Annotated[
        Path,
        typer.Argument(
            metavar="TEXT", description="Its transcript: plain text, or any transcript file to retime."
        ),
    ],
    formats: Formats = None,
    out: OutputPath = None,
    corpus: Annotated[
        Path | None,
        typer.Option(description="Also write the sentences as a corpus: a .jsonl, .tsv or .csv file."),
    ] = None,
    lang: ModelLanguage = None,
    track: Track = None,
    channel: Channel = None,
    overwrite: Overwrite = False,
    *,
    choices: Choices,
) -> None:
    """Find the start and end time of each sentence and word of a text.

    The default output is SRT on standard output.
    """
    from fewhours.workflows.align import align
    from fewhours.workflows.transcript_files import render_as_utf8, resolve_formats

    aligned = align(
        model,
        audio,
        text,
        out=out,
        formats=formats,
        corpus=corpus,
        lang=lang,
        track=track,
        channel=channel,
        choices=choices,
        overwrite=overwrite,
    )
    if not out and (formats or not corpus):
        print(
            render_as_utf8(aligned, resolve_formats(formats, "srt", None)[0], audio, Path()).decode(), end=""
        )
