"""`fewhours app` and `fewhours shortcut`."""

from pathlib import Path
from typing import Annotated

import typer


def app(
    project: Annotated[
        Path | None,
        typer.Argument(
            description="A directory of recordings and ELAN files; created if absent. The default is the "
            "working directory, or Documents/fewhours if that is your home directory."
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(ge=0, le=65535, description="The default is 8760; 0 selects any free port.")
    ] = None,
    browser: Annotated[bool, typer.Option(description="Open the URL in the default browser.")] = True,
) -> None:
    """Draft, correct and retrain in the browser. Ctrl+C stops the app."""
    from fewhours.server.app_api.launching import launch_app

    launch_app(project, port=port, browser=browser, on_ready=lambda url: print(url, flush=True))


def shortcut(
    project: Annotated[
        Path | None, typer.Argument(description="The project to open. The default is Documents/fewhours.")
    ] = None,
) -> None:
    """Create a shortcut that starts the app.

    It is on the desktop or, on Linux, in the application menu. Its path is printed.
    """
    from fewhours.workflows.shortcut import create_shortcut

    print(create_shortcut(project))
