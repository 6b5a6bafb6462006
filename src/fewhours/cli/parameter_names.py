"""Translating the parameter names in library messages into the running command's options."""

import re
import sys
from typing import Any

_PARAMETER = re.compile(r"`([a-z_]+)`")


def replace_parameter_names(message: str) -> str:
    """Replace each backticked parameter name that the running command has with its option.

    For example, "Set `tiers`" becomes "Set --tier". The command function's parameter must have the same
    name as the library's.
    """
    if not _PARAMETER.search(message):
        return message
    options = _find_options(sys.argv[1:])
    return _PARAMETER.sub(lambda match: options.get(match[1], match[0]), message)


def _find_options(arguments: list[str]) -> dict[str, str]:
    from typer.main import get_command

    from fewhours.cli.commands import build_app, select_commands

    command: Any = get_command(build_app(select_commands(arguments)))
    for argument in arguments:
        if argument not in getattr(command, "commands", ()):
            break
        command = command.commands[argument]
    return {
        parameter.name: parameter.opts[0]
        for parameter in command.params
        if parameter.opts[0].startswith("--")
    }
