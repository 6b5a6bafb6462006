"""`fewhours corpus check | stats | split | convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fewhours.cli import corpus_printing
from fewhours.cli.corpus_options import add_corpus_options
from fewhours.cli.options import AsJson, KeepCase, Letters, Overwrite, Replacements, Report, print_json

if TYPE_CHECKING:
    from fewhours.corpus import Choices

app = typer.Typer(description="Check, measure, split and convert corpora.", no_args_is_help=True)

Corpora = Annotated[
    list[Path], typer.Argument(metavar="CORPUS", description="Files or directories, read as one corpus.")
]
CorpusLanguage = Annotated[
    str | None,
    typer.Option("--lang", description="Language code, such as ml. Default: the corpus's, if any."),
]
OutputPath = Annotated[
    Path, typer.Option(description="The output directory, or a .jsonl, .json, .tsv or .csv file.")
]
CorpusFormat = Annotated[
    Literal["manifest", "table", "nemo", "kaldi", "audiofolder"] | None,
    typer.Option(description="The output format. Default: table for .tsv and .csv, otherwise manifest."),
]


@app.command("check")
@add_corpus_options
def run_check(
    corpora: Corpora,
    lang: CorpusLanguage = None,
    letters: Letters = None,
    keep_case: KeepCase = False,
    replacements: Replacements = None,
    draft_replacements: Annotated[
        Path | None,
        typer.Option(
            description="Write the words with digits, symbols or foreign letters to a .tsv or .csv file."
        ),
    ] = None,
    rank: Annotated[
        bool,
        typer.Option(description="Rank the transcripts that may not match their audio. It takes minutes."),
    ] = True,
    model: Annotated[
        str | None,
        typer.Option(description="The recognizer for ranking. Default: small ones trained on the corpus."),
    ] = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """List the alphabet, and each error and warning with its file, line and remedy."""
    from fewhours.workflows.corpus_check import check_corpus

    result = check_corpus(
        corpora,
        lang,
        choices=choices,
        letters=letters,
        keep_case=keep_case,
        replacements=replacements,
        draft_replacements=draft_replacements,
        rank=rank,
        model=model,
        report=report,
        overwrite=overwrite,
        on_findings=None if as_json else corpus_printing.print_check,
    )
    if as_json:
        print_json(corpus_printing.serialize_check(result))
    elif result.mismatches:
        corpus_printing.print_mismatches(result.mismatches)


@app.command("stats")
@add_corpus_options
def run_stats(
    corpora: Annotated[
        list[Path], typer.Argument(metavar="CORPUS", description="Corpora or text files, one column each.")
    ],
    lang: Annotated[
        list[str] | None, typer.Option(description="Language code: once for all inputs, or once for each.")
    ] = None,
    letters: Letters = None,
    keep_case: KeepCase = False,
    replacements: Replacements = None,
    whisper_tokens: Annotated[
        bool, typer.Option(description="Count Whisper's tokens per word. Downloads its tokenizer once.")
    ] = True,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Measure size, word length, vocabulary and out-of-vocabulary rate."""
    from fewhours.workflows.corpus_stats import measure_corpora

    result = measure_corpora(
        corpora,
        lang,
        choices=choices,
        letters=letters,
        keep_case=keep_case,
        replacements=replacements,
        whisper_tokens=whisper_tokens,
        report=report,
        overwrite=overwrite,
    )
    if not as_json:
        corpus_printing.print_stats(result.corpora)
    elif len(result.corpora) == 1:
        print_json(result.total.to_dict())
    else:
        print_json(result.total.to_dict() | {"corpora": [stats.to_dict() for stats in result.corpora]})


@app.command("split")
@add_corpus_options
def run_split(
    corpora: Corpora,
    out: OutputPath,
    lang: CorpusLanguage = None,
    to: CorpusFormat = None,
    seed: Annotated[int, typer.Option(description="The random seed of the split.")] = 0,
    letters: Letters = None,
    keep_case: KeepCase = False,
    replacements: Replacements = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Write the train, dev and test splits that `train` would use."""
    from fewhours.workflows.corpus_conversion import write_split

    split = write_split(
        corpora,
        out,
        lang,
        to,
        choices=choices,
        seed=seed,
        letters=letters,
        keep_case=keep_case,
        replacements=replacements,
        overwrite=overwrite,
    )
    if as_json:
        print_json(corpus_printing.serialize_split(split))
    else:
        corpus_printing.print_split(split)


@app.command("convert")
@add_corpus_options
def run_convert(
    corpora: Corpora,
    out: OutputPath,
    to: CorpusFormat = None,
    overwrite: Overwrite = False,
    *,
    choices: Choices,
) -> None:
    """Write a corpus in another layout, such as Kaldi's."""
    from fewhours.workflows.corpus_conversion import convert_corpus

    convert_corpus(corpora, out, to, choices=choices, overwrite=overwrite)
