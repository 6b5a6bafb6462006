"""`fewhours select`."""

from pathlib import Path
from typing import Annotated

import typer

from fewhours.cli.options import Channel, Model, ModelLanguage, Overwrite, Track
from fewhours.errors import UserError
from fewhours.messages import format_count


def select(
    model: Model,
    audio: Annotated[
        list[Path], typer.Argument(metavar="RECORDINGS", description="Audio or video files, or directories.")
    ],
    out: Annotated[Path, typer.Option(description="The directory for the ELAN files.")],
    minutes: Annotated[float, typer.Option(description="The duration of speech to select.")] = 10,
    seed: Annotated[int, typer.Option(description="Another seed gives another sample.")] = 0,
    tiers: Annotated[
        list[str] | None, typer.Option("--tier", description="A tier that contains transcripts. Repeatable.")
    ] = None,
    lang: ModelLanguage = None,
    track: Track = None,
    channel: Channel = None,
    overwrite: Overwrite = False,
) -> None:
    """Select speech to transcribe next, and write it as ELAN drafts.

    The sample is random, with an equal duration from each recording, spread over its length.
    """
    from fewhours.workflows.selection import select

    result = select(
        model,
        audio,
        out=out,
        minutes=minutes,
        seed=seed,
        tiers=tiers,
        lang=lang,
        track=track,
        channel=channel,
        overwrite=overwrite,
    )
    if result.errors:
        failed_count = format_count(len(result.errors), "recording")
        raise UserError(f"{failed_count} could not be read; see above.", code="recordings_failed")
