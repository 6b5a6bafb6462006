"""The output options of `transcribe` and `align`."""

from pathlib import Path
from typing import Annotated

import typer

from fewhours.fileio.output_formats import OutputFormat

Formats = Annotated[
    list[OutputFormat] | None,
    typer.Option(
        "--format", case_sensitive=False, description="The output format. Repeatable if --out is a directory."
    ),
]
OutputPath = Annotated[
    Path | None,
    typer.Option(description="An output directory, or one file such as talk.srt. Default: print."),
]
