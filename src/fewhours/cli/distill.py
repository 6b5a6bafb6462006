"""`fewhours distill`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.corpus_options import add_corpus_options
from fewhours.cli.options import AsJson, Overrides, Overwrite, print_json
from fewhours.cli.printing import print_table
from fewhours.cli.quoting import format_arguments
from fewhours.cli.train import OutputDirectory

if TYPE_CHECKING:
    from fewhours.corpus import Choices


@add_corpus_options
def distill(
    model: Annotated[str, typer.Argument(description="The teacher: a CTC model directory.")],
    corpora: Annotated[
        list[Path], typer.Argument(metavar="CORPUS", description="What the teacher was trained on.")
    ],
    out: OutputDirectory,
    lang: Annotated[
        list[str] | None,
        typer.Option(description="For a multilingual teacher: one code for all corpora, or one for each."),
    ] = None,
    untranscribed: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", description="Audio without transcripts, which the teacher labels."),
    ] = None,
    settings: Overrides = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Train a small, fast model on the outputs of a large one."""
    from fewhours.training.distributed import is_main_process
    from fewhours.training.recipe import parse_overrides
    from fewhours.workflows.distill.job import distill

    result = distill(
        model,
        corpora,
        lang or (),
        out=out,
        untranscribed=untranscribed or (),
        settings=parse_overrides(settings or ()),
        choices=choices,
        overwrite=overwrite,
    )
    if not is_main_process():
        return None
    if as_json:
        return print_json(result.to_dict())
    print("\nTest clips")
    print_table(
        ("", "language", "WER", "CER", "CER without LM", "times real time", "network MB", "LM MB"),
        result.comparison,
    )
    for warning in result.history.list_warnings():
        print(warning)
    print(f"\nNext: fewhours export {format_arguments(out)} --to sherpa-onnx --out DIRECTORY")
