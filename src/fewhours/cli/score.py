"""The `score` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.corpus_options import add_transcript_options
from fewhours.cli.options import (
    AsJson,
    KeepCase,
    Language,
    Letters,
    Overwrite,
    Replacements,
    Report,
    print_json,
)
from fewhours.cli.printing import print_analysis, print_comparison, print_scores
from fewhours.messages import remove_control_characters

if TYPE_CHECKING:
    from fewhours.corpus import Choices


@add_transcript_options
def score(
    reference: Annotated[
        Path,
        typer.Argument(
            metavar="REF", description="The references: a table, plain lines, a timed file or a corpus."
        ),
    ],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYP", description="A system's hypotheses.")],
    second: Annotated[
        Path | None,
        typer.Argument(metavar="[HYP2]", description="A second system's hypotheses, to compare with HYP."),
    ] = None,
    lang: Language = "und",
    letters: Letters = None,
    keep_case: KeepCase = False,
    known: Annotated[
        Path | None,
        typer.Option(description="Training transcripts: split the WER into in-vocabulary and OOV words."),
    ] = None,
    analyse: Annotated[
        bool, typer.Option("--analyse", description="Print an error analysis; --known implies it.")
    ] = False,
    replacements: Replacements = None,
    report: Report = None,
    csv: Annotated[
        Path | None,
        typer.Option(description="Write each utterance's texts and errors as a .csv or .tsv table."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Score transcripts against references: WER and CER with 95% intervals."""
    from fewhours.workflows.score import score_files

    result = score_files(
        reference,
        hypothesis,
        second,
        lang=lang,
        letters=letters,
        keep_case=keep_case,
        known=known,
        analyse=analyse,
        replacements=replacements,
        report=report,
        csv=csv,
        overwrite=overwrite,
        choices=choices,
    )
    if as_json:
        print_json(result.to_dict())
        return
    print_scores(result.scores)
    if result.comparison:
        print()
        print_comparison(result.comparison, *result.scores)
    for name, analysis in result.analyses.items():
        if second:
            print(f"\n== {remove_control_characters(name)}")
        print_analysis(analysis)
