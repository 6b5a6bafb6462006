"""Wildcards in arguments, which the shells of Windows leave to the program.

Typer's own expansion also covers the values of options, so `--letters *` would become a list of files.
"""

import glob
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import typer.main


def expand_wildcards(app: typer.Typer, arguments: Sequence[str]) -> list[str]:
    """On Windows, expand `*` and `?` in positional arguments, and the home directory in `~/path`."""
    if sys.platform != "win32":
        return list(arguments)
    command: Any = typer.main.get_command(app)
    expanded: list[str] = []
    is_option_value = False
    for argument in arguments:
        if re.match(r"~[/\\]", argument):
            argument = os.path.expanduser(argument)  # noqa: PTH111
        command = getattr(command, "commands", {}).get(argument, command)
        is_pattern = not is_option_value and re.search(r"[*?]", argument)
        # Brackets are common in file names, and are no wildcard on Windows.
        matches = glob.glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [argument]
        is_option_value = not is_option_value and any(
            argument in parameter.opts and not getattr(parameter, "is_flag", True)
            for parameter in command.params
        )
    return expanded
