"""The placeholders of option values, in `--help` and in the command reference."""

from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from typer.core import TyperCommand

METAVARS = {Path: "PATH", int: "N", float: "NUMBER"}


class MetavarCommand(TyperCommand):
    """Shows `--tier TIER` where Typer would show the Python type, as in `--tier <list[str]>`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        parameters: list[Any] = self.params
        for parameter in parameters:
            if parameter.param_type_name == "option" and not (parameter.is_flag or parameter.metavar):
                last_word = parameter.opts[0].rpartition("-")[2].upper()
                parameter.metavar = _find_metavar(parameter.type_descriptor.annotation) or last_word


def _find_metavar(annotation: Any) -> str | None:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    return _find_metavar(get_args(annotation)[0]) if get_args(annotation) else METAVARS.get(annotation)
