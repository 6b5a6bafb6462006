"""The `morph` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.corpus_options import add_transcript_options
from fewhours.cli.options import AsJson, KeepCase, Language, Letters, Overwrite, print_json
from fewhours.cli.printing import print_table

if TYPE_CHECKING:
    from fewhours.corpus import Choices

app = typer.Typer(
    description="Segment words into morphs with Morfessor, and join them again.", no_args_is_help=True
)

TextPath = Annotated[Path, typer.Argument(metavar="TEXT", description="A plain or compressed text file.")]
TextOutputPath = Annotated[
    Path | None, typer.Option(description="The text file to write. Default: standard output.")
]


@app.command()
@add_transcript_options
def train(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="TEXT", description="Text files, or corpora without their dev and test splits."
        ),
    ],
    out: Annotated[Path, typer.Option(description="The morph model to write, a .json file.")],
    lang: Language = "und",
    letters: Letters = None,
    keep_case: KeepCase = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Train a morph model, and print the word and morph counts."""
    from fewhours.workflows.morph import train_morphs

    statistics = train_morphs(
        sources, out, lang=lang, letters=letters, keep_case=keep_case, overwrite=overwrite, choices=choices
    )
    counts = asdict(statistics)
    if as_json:
        print_json(counts)
    else:
        print_table([name.replace("_", " ") for name in counts], [list(counts.values())])


@app.command()
def split(
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MORPHS", description="A morph model, or a model directory that contains one."
        ),
    ],
    text: TextPath,
    out: TextOutputPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Mark each morph boundary, as in `wali+ sema`."""
    from fewhours.workflows.morph import split_morph_file

    result = split_morph_file(model, text, out, overwrite=overwrite)
    if out is None:
        print(result, end="")


@app.command()
def join(text: TextPath, out: TextOutputPath = None, overwrite: Overwrite = False) -> None:
    """Restore the input of `split`."""
    from fewhours.workflows.morph import join_morph_file

    result = join_morph_file(text, out, overwrite=overwrite)
    if out is None:
        print(result, end="")
