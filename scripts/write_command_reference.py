"""Generate docs/commands.md from the CLI definitions. A test fails if the page is out of date."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from fewhours.cli.commands import build_app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
# An option that is identical in this many commands is described once.
MIN_SHARED_COMMAND_COUNT = 3

PAGE_HEADER = """\
<!-- Written by scripts/write_command_reference.py. Change the commands' help, and run it again. -->
# Commands

`fewhours COMMAND --help` prints the same, and `fewhours --version` the version. Results go to standard
output, and progress to standard error. A mistake in the input exits with status 2, and names the file, the
cause and the remedy."""
TOPICS = {
    "app": "app.md",
    "shortcut": "app.md#starting-without-a-terminal",
    "search": "search.md",
    "select": "selection.md",
    "demo": "guide.md",
    "train": "training.md",
    "distill": "distillation.md",
    "evaluate": "training.md#evaluating",
    "transcribe": "transcribing.md#transcribe",
    "align": "transcribing.md#align",
    "serve": "server.md",
    "export": "export.md",
    "score": "scoring.md",
    "study": "studies.md",
    "corpus": "corpora.md",
    "corpus check": "corpus-checks.md",
    "corpus stats": "corpus-checks.md",
    "lm": "language-models.md",
    "morph": "whisper.md",
}


def iterate_commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from iterate_commands(command, f"{name} ")
        else:
            yield prefix + name, command


def _format_usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name.upper()).removesuffix("...") + "..." * (
            parameter.nargs < 0
        )
    if parameter.is_flag:
        return ", ".join(parameter.opts + parameter.secondary_opts)
    return f"{', '.join(parameter.opts)} {parameter.metavar}".replace("|", "\\|")


def _format_help(parameter: Any) -> str:
    text = (parameter.help or "").replace("<unk>", "`<unk>`")
    if parameter.default is True:
        return f"{text} On by default."
    if parameter.default is not None and parameter.default is not False and parameter.default != "":
        text += f" Default: `{parameter.default}`."
    return text + (f" Or set `{parameter.envvar}`." if parameter.envvar else "")


def _format_table(rows: list[tuple[str, str]]) -> str:
    return "\n".join(["| name | meaning |", "|---|---|", *(f"| `{name}` | {text} |" for name, text in rows)])


def render_reference() -> str:
    commands = dict(iterate_commands())
    rows = {
        name: [(_format_usage(parameter), _format_help(parameter)) for parameter in item.params]
        for name, item in commands.items()
    }
    row_counts = Counter(
        row for command_rows in rows.values() for row in command_rows if row[0].startswith("--")
    )
    # What `--lang` means depends on the command.
    shared_rows = [
        row
        for row, count in row_counts.items()
        if count >= MIN_SHARED_COMMAND_COUNT and not row[0].startswith("--lang")
    ]

    sections = [PAGE_HEADER]
    for name, command in commands.items():
        parameter_rows = zip(command.params, rows[name], strict=True)
        usage = [
            usage_text
            for parameter, (usage_text, _) in parameter_rows
            if parameter.required or parameter.param_type_name == "argument"
        ]
        topic = TOPICS.get(name) or TOPICS[name.split()[0]]
        line = " ".join(["fewhours", name, *usage]).replace("\\", "")
        sections += [f"## {name}", f"`{line}`", f"{' '.join(command.help.split())} [More]({topic})"]
        sections.append(_format_table([row for row in rows[name] if row not in shared_rows]))
        if shared_names := [f"`{row[0].split()[0]}`" for row in rows[name] if row in shared_rows]:
            sections.append(f"[Shared](#shared-options): {', '.join(shared_names)}.")
    return "\n\n".join([*sections, "## Shared options", _format_table(shared_rows)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_reference(), encoding="utf-8")
