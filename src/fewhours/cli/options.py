"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

Language = Annotated[
    str, typer.Option("--lang", description="Language code, such as ml or dv. Any code works.")
]
AsJson = Annotated[bool, typer.Option("--json", description="Print one JSON object and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", description="Replace the output if it exists.")]
Report = Annotated[Path | None, typer.Option(description="Write an HTML report.")]
Replacements = Annotated[
    Path | None, typer.Option(description="A table of your own spellings, with columns `from` and `to`.")
]
Letters = Annotated[
    str | None,
    typer.Option(
        metavar="MARKS",
        description="All punctuation marks and symbols that are letters. Default: inferred from the text.",
    ),
]
KeepCase = Annotated[
    bool, typer.Option("--keep-case", description="Upper and lower case are different letters.")
]
Track = Annotated[
    int | None, typer.Option(ge=1, description="The audio track, from 1. Default: the file's default.")
]
Channel = Annotated[
    int | None, typer.Option(ge=1, description="The audio channel, from 1. Default: a downmix.")
]

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", description="A model directory, or a checkpoint by Hugging Face name or directory."
    ),
]
ModelLanguage = Annotated[
    str | None, typer.Option("--lang", description="Language code. A fewhours model stores its own.")
]
Lm = Annotated[
    Path | None, typer.Option(description="A language model to use instead: fewhours, ARPA or KenLM.")
]
Hotwords = Annotated[
    Path | None, typer.Option(metavar="FILE", description="Words and phrases to favor, one on each line.")
]
HotwordWeight = Annotated[
    float | None,
    typer.Option(
        description="The bonus per hotword character in nats, scaled by rarity. Raise it to find more."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", description="Override a recipe setting. Repeatable."),
]
Beam = Annotated[int | None, typer.Option(ge=1, description="The beam width.")]


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(fields, ensure_ascii=False, allow_nan=False))
