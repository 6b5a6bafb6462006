"""The files of the front end, which `app` and `serve` share."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

STATIC_DIRECTORY = Path(__file__).parent / "static"
PALETTE_PATH = Path(__file__).parents[1] / "palette.css"


def mount_static_files(application: FastAPI) -> None:
    # The Windows registry can override these types, and browsers then reject the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")

    @application.get("/static/palette.css")
    async def get_palette() -> Response:
        return FileResponse(PALETTE_PATH)

    application.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
