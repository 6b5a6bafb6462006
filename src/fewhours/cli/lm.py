"""The `lm` commands."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fewhours.cli.corpus_options import add_transcript_options
from fewhours.cli.options import AsJson, KeepCase, Language, Letters, Overwrite, print_json
from fewhours.cli.printing import print_table
from fewhours.errors import UserError
from fewhours.messages import format_count

if TYPE_CHECKING:
    from fewhours.corpus import Choices
    from fewhours.lm import LanguageModel

app = typer.Typer(description="Build, score and convert n-gram language models.", no_args_is_help=True)

LmPath = Annotated[
    Path,
    typer.Argument(
        metavar="LM", description="A .lm file, a model directory, an ARPA file or a KenLM binary."
    ),
]
LmOutputPath = Annotated[Path, typer.Option(description="The model to write: a .lm file, or an .arpa file.")]


@app.command()
@add_transcript_options
def build(
    texts: Annotated[
        list[Path],
        typer.Argument(
            metavar="TEXT", description="Texts, transcripts, or corpora without their dev and test splits."
        ),
    ],
    out: LmOutputPath,
    lang: Language = "und",
    letters: Letters = None,
    keep_case: KeepCase = False,
    order: Annotated[int, typer.Option(description="The maximum n-gram length, from 1 to 12.")] = 5,
    unit: Annotated[Literal["word", "subword", "char"], typer.Option(description="The token unit.")] = "word",
    arpa: Annotated[Path | None, typer.Option(description="Also write this ARPA file.")] = None,
    dev: Annotated[
        Path | None,
        typer.Option(description="Sentences for fitting the interpolation weights; also excluded."),
    ] = None,
    exclude: Annotated[
        list[Path] | None, typer.Option(description="Sentences to exclude, such as a test set. Repeatable.")
    ] = None,
    alphabet: Annotated[
        Path | None,
        typer.Option(
            description="A text, such as the transcripts. Words with other characters become <unk>."
        ),
    ] = None,
    prune: Annotated[
        str,
        typer.Option(
            metavar="COUNTS",
            description="The highest count to drop per order, from the bigrams up, such as 0,1.",
            show_default=False,
        ),
    ] = "",
    vocabulary: Annotated[
        int | None, typer.Option(description="The maximum number of words, or the number of subwords.")
    ] = None,
    distinct: Annotated[bool, typer.Option("--distinct", description="Remove duplicate sentences.")] = False,
    normalized: Annotated[
        bool, typer.Option("--normalized", description="Use each line verbatim, as one sentence.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Estimate a Kneser-Ney model of one text, or an interpolation of several."""
    from fewhours.workflows.lm import build_lm

    lm = build_lm(
        texts,
        out,
        lang=lang,
        order=order,
        unit=unit,
        arpa=arpa,
        dev=dev,
        exclude=exclude or (),
        alphabet=alphabet,
        prune=_parse_thresholds(prune),
        vocabulary=vocabulary,
        distinct=distinct,
        normalized=normalized,
        letters=letters,
        keep_case=keep_case,
        overwrite=overwrite,
        choices=choices,
    )
    if as_json:
        print_json(_describe_model(lm, out) | {"texts": [asdict(report) for report in lm.texts]})
        return
    rows = [[*statistics, name] for name, *statistics in map(astuple, lm.texts)]
    print_table(["sentences", "words", "held out", "repeats", "unspellable", "weight", "text"], rows)
    _print_summary(lm, out)


@app.command()
@add_transcript_options
def score(
    model: LmPath,
    text: Annotated[
        Path, typer.Argument(metavar="TEXT", description="A text, a transcript file or a corpus.")
    ],
    lang: Annotated[
        str | None,
        typer.Option(description="Normalize the text for this language, if the model stores no normalizer."),
    ] = None,
    as_json: AsJson = False,
    *,
    choices: Choices,
) -> None:
    """Print a text's perplexity and OOV rate."""
    from fewhours.workflows.lm import score_lm

    result = score_lm(model, text, lang=lang, choices=choices)
    if as_json:
        print_json({name: value for name, value in asdict(result).items() if name != "unit"})
        return
    print(f"{format_count(result.words, 'word')} in {format_count(result.sentences, 'sentence')}")
    print(f"unknown words: {result.unknown_rate:.2f}% ({result.unknown_words:,})")
    print(f"perplexity per {result.unit}: {result.perplexity:.2f}")
    print(f"  with unknown ones as <unk>: {result.perplexity_with_unknown:.2f}")


@app.command()
def convert(
    model: LmPath,
    out: LmOutputPath,
    lang: Annotated[
        str | None, typer.Option(description="The language of a multilingual model directory.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Convert between ARPA and the memory-mapped .lm format."""
    from fewhours.workflows.lm import convert_lm

    lm = convert_lm(model, out, lang=lang, overwrite=overwrite)
    if as_json:
        print_json(_describe_model(lm, out))
    else:
        _print_summary(lm, out)


def _parse_thresholds(prune: str) -> list[int]:
    fields = prune.replace(",", " ").split()
    if not all(field.isdecimal() and len(field) < 10 for field in fields):
        raise UserError(
            f"`prune` is {prune!r}, but must be a list of counts such as 0,1.",
            code="invalid_lm_setting",
            parameter="prune",
        )
    return list(map(int, fields))


def _describe_model(lm: LanguageModel, path: Path) -> dict[str, Any]:
    return {"unit": lm.unit, "order": lm.order, "ngrams": lm.ngrams.sizes, "bytes": path.stat().st_size}


def _print_summary(lm: LanguageModel, path: Path) -> None:
    ngram_count, megabytes = sum(lm.ngrams.sizes), path.stat().st_size / 1e6
    print(f"Wrote {ngram_count:,} {lm.unit} n-grams up to order {lm.order} to {path} ({megabytes:.1f} MB).")
