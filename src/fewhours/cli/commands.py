"""The command registry. A command imports its dependencies when it runs, which keeps start-up short."""

from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from fewhours.cli.help import MetavarCommand

# Each command's module in this package.
COMMAND_MODULES = {
    "app": "launch",
    "shortcut": "launch",
    "demo": "train",
    "train": "train",
    "distill": "distill",
    "evaluate": "evaluate",
    "transcribe": "transcribe",
    "align": "align",
    "search": "search",
    "select": "select",
    "serve": "serve",
    "export": "export",
    "score": "score",
    "study": "study",
    "corpus": "corpus",
    "lm": "lm",
    "morph": "morph",
}


def select_commands(arguments: list[str]) -> Iterable[str]:
    """Return the command that `arguments` names, or all commands if it names none."""
    return COMMAND_MODULES.keys() & arguments[:1] or COMMAND_MODULES


def build_app(names: Iterable[str] = COMMAND_MODULES) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        callback=_handle_global_options,
    )
    for name in names:
        module = import_module(f"fewhours.cli.{COMMAND_MODULES[name]}")
        if isinstance(getattr(module, "app", None), typer.Typer):
            for subcommand in module.app.registered_commands:
                subcommand.cls = MetavarCommand
            app.add_typer(module.app, name=name)
        else:
            command = getattr(module, name)
            # The default truncates each line in the list of commands.
            app.command(cls=MetavarCommand, summary=command.__doc__.partition("\n")[0])(command)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"fewhours {version('fewhours')}")
        raise typer.Exit


def _handle_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Show the version.")
    ] = False,
) -> None:
    """Turn a few hours of recordings into a speech recognizer. `fewhours demo` shows the whole job."""
