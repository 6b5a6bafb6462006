"""`fewhours serve`."""

from typing import Annotated

import typer

from fewhours.cli.options import Beam, Hotwords, HotwordWeight, Lm, Model, ModelLanguage


def serve(
    model: Model,
    host: Annotated[
        str, typer.Option(description="Any address except loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(ge=0, le=65535, description="0 selects any free port.")] = 8000,
    api_key: Annotated[
        str | None, typer.Option(envvar="FEWHOURS_API_KEY", description="The key that clients must send.")
    ] = None,
    allowed_origins: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-origin",
            metavar="ORIGIN",
            description="A web origin whose pages may call the API, such as https://example.org. Repeatable.",
        ),
    ] = None,
    max_megabytes: Annotated[int, typer.Option(ge=1, description="The maximum size of an upload.")] = 500,
    max_minutes: Annotated[int, typer.Option(ge=1, description="The maximum duration of a recording.")] = 60,
    max_queue: Annotated[
        int, typer.Option(ge=1, description="The maximum number of concurrent uploads.")
    ] = 16,
    lang: ModelLanguage = None,
    lm: Lm = None,
    hotwords: Hotwords = None,
    hotword_weight: HotwordWeight = None,
    beam: Beam = None,
) -> None:
    """Serve a model: a page for transcribing and correcting, and OpenAI's transcription API."""
    from fewhours.server.running import serve

    serve(
        model,
        host=host,
        port=port,
        api_key=api_key,
        allowed_origins=allowed_origins or (),
        max_megabytes=max_megabytes,
        max_minutes=max_minutes,
        max_queue=max_queue,
        lang=lang,
        lm=lm,
        hotwords=hotwords,
        hotword_weight=hotword_weight,
        beam=beam,
    )
