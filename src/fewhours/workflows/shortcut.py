"""`shortcut`: a file that starts the app when it is double-clicked."""

import os
import re
import shlex
import sys
from os import PathLike
from pathlib import Path

from platformdirs import user_data_path, user_desktop_path

from fewhours.errors import UserError
from fewhours.fileio.writing import write_atomically


def create_shortcut(project: str | PathLike[str] | None = None) -> Path:
    """Create a shortcut that opens `project`, or else the default project, and return its path.

    It is on the desktop or, on Linux, in the application menu. An existing file is never replaced.
    """
    # -P keeps the working directory off the import path.
    command, name = [sys.executable, "-P", "-m", "fewhours", "app"], "fewhours"
    if project is not None:
        directory = Path(project).expanduser().resolve()
        command, name = [*command, str(directory)], f"fewhours {directory.name}"
    if sys.platform == "win32":
        path, content = user_desktop_path() / f"{name}.cmd", _render_batch_file(command)
    elif sys.platform == "darwin":
        path, content = user_desktop_path() / f"{name}.command", _render_shell_script(command)
    else:
        path = user_data_path() / "applications" / f"{name.replace(' ', '-')}.desktop"
        content = _render_desktop_entry(command, name)
    data = os.fsencode(content)
    if not path.exists(follow_symlinks=False):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)
            temporary_path.chmod(0o755)
    elif not path.is_file() or path.read_bytes() != data:
        raise UserError(
            "already exists with other content, and is unchanged. For a new shortcut, rename or delete it.",
            code="output_exists",
            path=path,
        )
    return path


# Each shortcut starts in the home directory, for which the app's default project is Documents/fewhours.


def _render_shell_script(command: list[str]) -> str:
    return f'#!/bin/sh\ncd && exec {shlex.join(command)} "$@"\n'


def _render_batch_file(command: list[str]) -> str:
    """`%*` is a directory that is dropped on the file. `pause` keeps an error message visible."""
    line = " ".join(f'"{_escape_batch_argument(argument)}"' for argument in command)
    # cmd decodes each line in the console's current code page.
    code_page = "" if line.isascii() else "chcp 65001 >nul\r\n"
    return f'@echo off\r\n{code_page}cd /d "%USERPROFILE%"\r\n{line} %*\r\nif errorlevel 1 pause\r\n'


def _escape_batch_argument(argument: str) -> str:
    """A variable replaces the home directory, so that a user name in any script needs no code page."""
    if argument.startswith(prefix := f"{Path.home()}{os.sep}"):
        return f"%USERPROFILE%{os.sep}{argument.removeprefix(prefix).replace('%', '%%')}"
    return argument.replace("%", "%%")


def _render_desktop_entry(command: list[str], name: str) -> str:
    """The Desktop Entry Specification escapes each argument, and then every value."""
    arguments = (re.sub(r'["`$\\]', r"\\\g<0>", argument).replace("%", "%%") for argument in command)
    values = {
        "Type": "Application",
        "Name": name,
        "Comment": "Draft, correct and retrain",
        "Exec": " ".join(f'"{argument}"' for argument in arguments),
        "Path": str(Path.home()),
        "Icon": "audio-input-microphone",
        "Terminal": "true",
        "Categories": "AudioVideo;Audio;",
    }
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n"})
    return "[Desktop Entry]\n" + "".join(
        f"{key}={value.translate(escapes)}\n" for key, value in values.items()
    )
