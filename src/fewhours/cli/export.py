"""`fewhours export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from fewhours.cli.options import AsJson, Model, ModelLanguage, Overwrite, print_json
from fewhours.messages import remove_control_characters


def export(
    model: Model,
    to: Annotated[
        Literal["onnx", "sherpa-onnx", "transformers", "ctranslate2"],
        typer.Option(description="The target runtime."),
    ],
    out: Annotated[Path, typer.Option(description="The output directory.")],
    lang: ModelLanguage = None,
    check: Annotated[
        list[Path] | None,
        typer.Option(metavar="AUDIO", description="Audio for the parity check. Default: the dev clips."),
    ] = None,
    without_lm: Annotated[
        bool, typer.Option("--without-lm", description="Exclude the language model.")
    ] = False,
    licence: Annotated[
        str | None, typer.Option("--licence", "--license", description="The license, such as cc-by-sa-4.0.")
    ] = None,
    credit: Annotated[
        str | None, typer.Option(description="The training data's authors and license.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a model for ONNX Runtime, sherpa-onnx, transformers or CTranslate2, with a model card."""
    from fewhours.export.exporting import export

    result = export(
        model,
        to,
        out,
        lang,
        check=check or (),
        with_lm=not without_lm,
        licence=licence,
        credit=credit,
        overwrite=overwrite,
    )
    if as_json:
        return print_json(asdict(result))
    print(
        f"Wrote {remove_control_characters(str(out))}. On {result.seconds} s of {result.checked_on}, "
        f"its output differs from the original's by {result.difference:.1%}."
    )
