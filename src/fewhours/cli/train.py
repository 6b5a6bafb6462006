"""`fewhours train` and `fewhours demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.corpus_options import add_corpus_options
from fewhours.cli.options import AsJson, KeepCase, Letters, Overrides, Overwrite, Replacements, print_json
from fewhours.cli.printing import print_scores
from fewhours.cli.quoting import format_arguments
from fewhours.errors import UserError
from fewhours.messages import remove_control_characters

if TYPE_CHECKING:
    from fewhours.corpus import Choices
    from fewhours.workflows.train.record import TrainingResult

OutputDirectory = Annotated[Path, typer.Option(description="The model directory to write.")]

DEMO_EXAMPLE_COUNT = 5


@add_corpus_options
def train(
    corpora: Annotated[list[Path], typer.Argument(metavar="CORPUS", description="Files or directories.")],
    out: OutputDirectory,
    lang: Annotated[
        list[str] | None,
        typer.Option(description="Language code, such as ml: one for all corpora, or one for each."),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", description="Extra text for the language model. Repeatable."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(description="The starting model: a pretrained checkpoint, or a model directory."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            description="laptop, ctc, whisper, paper-ctc, paper-whisper or a TOML file. Default: laptop."
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(description="A time budget, such as 20m or 2h, that selects the recipe."),
    ] = None,
    settings: Overrides = None,
    untranscribed: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", description="Audio without transcripts, for self-training."),
    ] = None,
    hours: Annotated[
        list[str] | None,
        typer.Option(metavar="LANG=HOURS", description="Limit a language's training audio."),
    ] = None,
    replacements: Replacements = None,
    letters: Letters = None,
    keep_case: KeepCase = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Train a recognizer, and score it on the test split."""
    from fewhours.training.distributed import is_main_process
    from fewhours.training.recipe import parse_overrides
    from fewhours.workflows.train.job import train

    result = train(
        corpora,
        lang or (),
        out=out,
        text=text or (),
        untranscribed=untranscribed or (),
        hours=_parse_hours(hours or []),
        model=model,
        recipe=recipe,
        time=time,
        settings=parse_overrides(settings or ()),
        replacements=replacements,
        letters=letters,
        keep_case=keep_case,
        choices=choices,
        overwrite=overwrite,
    )
    if not is_main_process():
        return None
    if as_json:
        return print_json(result.to_dict())
    _print_evaluations(result)
    print(f"\nNext: fewhours transcribe {format_arguments(out)} RECORDING")


def demo(
    out: OutputDirectory = Path("fewhours-demo"), overwrite: Overwrite = False, as_json: AsJson = False
) -> None:
    """Train and score a model on a small corpus of synthetic Tamil speech."""
    from fewhours.workflows.train.demo import run_demo

    result = run_demo(out, overwrite=overwrite)
    if as_json:
        return print_json(result.to_dict())
    _print_evaluations(result)
    evaluation = result.evaluation
    print("\nExamples from the test split, in synthetic speech:")
    for clip, hypothesis in zip(evaluation.clips[:DEMO_EXAMPLE_COUNT], evaluation.texts, strict=False):
        print(
            f"\n  reference   {remove_control_characters(clip.text)}"
            f"\n  hypothesis  {remove_control_characters(hypothesis)}"
        )
    print(f"\nNext: fewhours transcribe {format_arguments(out, evaluation.clips[0].utterance.audio)}")
    print("Then: fewhours train YOUR_CORPUS --lang CODE --out my-model")


def _parse_hours(entries: list[str]) -> dict[str, float]:
    try:
        return {lang: float(hours) for lang, hours in (entry.split("=") for entry in entries)}
    except ValueError:
        raise UserError(
            "--hours must have the form LANG=HOURS, such as --hours si=30.",
            code="invalid_hours",
            parameter="hours",
        ) from None


def _print_evaluations(result: TrainingResult) -> None:
    from fewhours.cli.parameter_names import replace_parameter_names
    from fewhours.workflows.train.record import REPORT_FILE

    for note in result.summary.format_notes():
        print(note)
    for language_code, evaluation in result.evaluations.items():
        print(f"\nTest clips ({language_code})")
        print_scores(evaluation.scores)
        for note in evaluation.notes:
            print(remove_control_characters(replace_parameter_names(note)))
        if forecast := result.forecasts.get(language_code):
            print(forecast)
    print(f"\nReport: {result.path / REPORT_FILE}")
