"""The options of every command that reads transcripts."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from fewhours.cli.options import Channel, Track

type Command = Callable[..., None]


def _declare_option(value_type: Any, flag: str, help_text: str, metavar: str | None = None) -> Any:
    return Annotated[value_type, typer.Option(flag, description=help_text, metavar=metavar)]


# Each key is a field of `fewhours.corpus.Choices`.
_TEXT_OPTIONS = {
    "text_column": _declare_option(str | None, "--text-column", "The table column of the transcripts."),
    "audio_column": _declare_option(str | None, "--audio-column", "The table column of the audio paths."),
    "sheet": _declare_option(str | None, "--sheet", "The workbook sheet to read."),
    "tiers": _declare_option(list[str] | None, "--tier", "A tier that contains transcripts. Repeatable."),
    "encoding": _declare_option(
        str | None, "--encoding", "The encoding of text files, such as windows-1256. Default: UTF-8.", "NAME"
    ),
    "transcript_suffix": _declare_option(
        str | None, "--transcript-suffix", "The suffix of plain-text transcripts, such as .mb.", "SUFFIX"
    ),
    "accept_drafts": _declare_option(bool, "--accept-drafts", "Use unedited machine text as a reference."),
    "audio_dir": _declare_option(
        Path | None, "--audio-dir", "The directory to search for audio whose path does not resolve."
    ),
    "speaker_folders": _declare_option(bool, "--speaker-folders", "Each audio directory is one speaker."),
    "resplit": _declare_option(bool, "--resplit", "Ignore the corpus's train, dev and test splits."),
}
_AUDIO_OPTIONS = {"track": Track, "channel": Channel}


def add_corpus_options(command: Command) -> Command:
    """Replace the command's `choices` parameter with one option per field of `Choices`.

    Declare the parameter as `*, choices: Choices`, importing the class only for type checking.
    """
    return _add_options(command, _TEXT_OPTIONS | _AUDIO_OPTIONS)


def add_transcript_options(command: Command) -> Command:
    """Like `add_corpus_options`, without `track` and `channel`, for a command that decodes no audio."""
    return _add_options(command, _TEXT_OPTIONS)


def _add_options(command: Command, options: dict[str, Any]) -> Command:
    @wraps(command)
    def run_command(**arguments: Any) -> None:
        from fewhours.corpus import Choices

        values = {name: arguments.pop(name) for name in options}
        values["tiers"] = tuple(values["tiers"] or ())
        command(**arguments, choices=Choices(**values))

    # The annotation of `choices` names a class that is not imported at run time.
    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "choices"]
    parameters += [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if annotation.__origin__ is bool else None,
            annotation=annotation,
        )
        for name, annotation in options.items()
    ]
    run_command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
