import os
import subprocess
import sys

import pytest
import typer.main

from fewhours.cli.commands import COMMAND_MODULES, build_app
from fewhours.cli.quoting import format_arguments
from fewhours.cli.wildcards import expand_wildcards

HEAVY_MODULES = {"av", "numba", "numpy", "onnxruntime", "torch", "transformers"}


def list_commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        yield from (
            (f"{name} {child}" for child in command.commands) if hasattr(command, "commands") else [name]
        )


def test_help_lists_commands_without_importing_heavy_modules():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    script += "; import fewhours.__main__"
    result = subprocess.run(
        [sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True
    )
    assert set(COMMAND_MODULES) <= set(result.stdout.split())
    assert "typer" in result.stderr.split()
    assert HEAVY_MODULES.isdisjoint(result.stderr.split())


@pytest.mark.parametrize("command", list(list_commands()))
def test_command_help_prints_usage(cli, command):
    result = cli(*command.split(), "--help")
    assert result.status == 0
    assert result.out.startswith(f"Usage: fewhours {command} ")


def test_error_message_names_option_in_place_of_parameter(cli, tmp_path):
    (tmp_path / "text.txt").write_text("one two")
    (tmp_path / "model.lm").write_text("existing")
    result = cli("lm", "build", tmp_path / "text.txt", "--lang", "en", "--out", tmp_path / "model.lm")
    assert result.status == 2
    assert "--overwrite" in result.err
    assert "`" not in result.err


@pytest.mark.parametrize(
    ("platform", "expected"), [("win32", r'C:\model "a&b.wav"'), ("linux", r"'C:\model' 'a&b.wav'")]
)
def test_format_arguments_quotes_for_platform_shell(monkeypatch, platform, expected):
    monkeypatch.setattr(sys, "platform", platform)
    assert format_arguments(r"C:\model", "a&b.wav") == expected


def test_output_is_utf8_whatever_the_locale(tmp_path):
    (tmp_path / "text.txt").write_text("അമ്മ", encoding="utf-8")
    command = [sys.executable, "-m", "fewhours", "morph", "join", tmp_path / "text.txt"]
    result = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert result.stdout.decode().strip() == "അമ്മ"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("score --letters * *.txt", "score --letters * a.txt b[1].txt"),
        ("lm build --overwrite ?.txt --letters ?.txt", "lm build --overwrite a.txt --letters ?.txt"),
        ("score b[1].* *.csv", "score b[1].txt *.csv"),
    ],
)
def test_windows_wildcards_expand_only_in_positional_arguments(tmp_path, monkeypatch, arguments, expected):
    for name in ("a.txt", "b[1].txt"):
        (tmp_path / name).touch()
    app = build_app(["score", "lm"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "platform", "win32")
    assert expand_wildcards(app, arguments.split()) == expected.split()
