"""`fewhours evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fewhours.cli.corpus_options import add_corpus_options
from fewhours.cli.options import (
    AsJson,
    Beam,
    Hotwords,
    HotwordWeight,
    KeepCase,
    Letters,
    Lm,
    Model,
    ModelLanguage,
    Overwrite,
    print_json,
)
from fewhours.cli.printing import print_analysis, print_scores, print_table
from fewhours.messages import remove_control_characters

if TYPE_CHECKING:
    from fewhours.corpus import Choices


@add_corpus_options
def evaluate(
    model: Model,
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", description="A file or directory.")],
    split: Annotated[
        Literal["train", "dev", "test", "all"] | None,
        typer.Option(description="Default: test, or all of a corpus that has no split."),
    ] = None,
    lang: ModelLanguage = None,
    lm: Lm = None,
    hotwords: Hotwords = None,
    hotword_weight: HotwordWeight = None,
    beam: Beam = None,
    letters: Letters = None,
    keep_case: KeepCase = False,
    show_analysis: Annotated[bool, typer.Option("--analyse", description="Print an error analysis.")] = False,
    gates: Annotated[
        bool, typer.Option("--gates", description="Print a gated Whisper's gates by layer.")
    ] = False,
    report: Annotated[Path | None, typer.Option(description="Write an HTML report, with audio.")] = None,
    csv: Annotated[
        Path | None, typer.Option(description="Write each clip's texts and errors as a table.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Score a model on a corpus, with and without its language model."""
    from fewhours.workflows.evaluate import evaluate

    result = evaluate(
        model,
        corpus,
        split,
        lang,
        lm=lm,
        hotwords=hotwords,
        hotword_weight=hotword_weight,
        beam=beam,
        letters=letters,
        keep_case=keep_case,
        gates=gates,
        choices=choices,
        report=report,
        csv=csv,
        overwrite=overwrite,
    )
    analysis = next(iter(result.get_analyses().values())) if show_analysis else None
    if as_json:
        return print_json(result.to_dict() | ({"analysis": analysis.to_dict()} if analysis else {}))
    print_scores(result.scores)
    for note in result.notes:
        print(remove_control_characters(note))
    if result.gates:
        print("\nMean gate values, from 0 (closed) to 1 (open)")
        rows = [
            (row.layer, f"{row.self_attention:.3f}", f"{row.cross_attention:.3f}") for row in result.gates
        ]
        print_table(("layer", "self-attention", "cross-attention"), rows)
    if analysis:
        print_analysis(analysis)
