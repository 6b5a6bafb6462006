"""Quoting the arguments of a command that the user is told to run."""

import re
import shlex
import sys


def format_arguments(*arguments: object) -> str:
    """Join `arguments` so that they can be pasted into this platform's shell."""
    if sys.platform != "win32":
        return shlex.join(map(str, arguments))
    # cmd.exe and PowerShell share only double quotes, which a Windows path cannot contain.
    return " ".join(
        text if re.fullmatch(r"[\w.:\\/-]+", text) else f'"{text}"' for text in map(str, arguments)
    )
