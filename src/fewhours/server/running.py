"""`serve`: binding an address, loading the model and running the server."""

import socket
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from fewhours.errors import UserError
from fewhours.execution.progress import Monitor, check_cancelled, get_monitor, logger, use_monitor
from fewhours.server.middleware import RequestLimits, is_loopback
from fewhours.workflows.recognizer_request import (
    HotwordsArgument,
    LmArgument,
    ModelArgument,
    RecognizerRequest,
)

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def serve(
    model: ModelArgument,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    allowed_origins: str | Iterable[str] = (),
    max_megabytes: float = 500,
    max_minutes: float = 60,
    max_queue: int = 16,
    lang: str | None = None,
    lm: LmArgument = None,
    hotwords: HotwordsArgument = None,
    hotword_weight: float | None = None,
    beam: int | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> None:
    """Serve `model` until the process is interrupted or the monitor cancels. `on_ready` receives the URL."""
    origins = [allowed_origins] if isinstance(allowed_origins, str) else allowed_origins
    origins = [_parse_origin(origin) for origin in origins]
    request = RecognizerRequest(model, lm, hotwords, beam, hotword_weight)
    # The socket is bound first, so that an invalid address fails before the model loads.
    with bind_socket(host, port, api_key) as listener:
        from fewhours.server.app import create_app

        limits = RequestLimits(max_megabytes, max_minutes, max_queue)
        server = create_server(create_app(request.load(lang), request.name, limits, api_key, origins))
        logger.info("Serving %s at %s (Ctrl+C stops it)", request.name, get_url(listener))
        if on_ready:
            on_ready(get_url(listener))
        # Requests in progress complete after a cancellation.
        with use_monitor(Monitor()):
            server.run([listener])
    check_cancelled()


def bind_socket(host: str, port: int, api_key: str | None) -> socket.socket:
    if not api_key and not is_loopback(host):
        raise UserError(
            f"Other machines can reach {host!r}, so it requires a key. Set `api_key`.",
            code="api_key_required",
            parameter="api_key",
        )
    if api_key and not all("!" <= character <= "~" for character in api_key):
        raise UserError(
            "`api_key` is sent in an HTTP header, so it must be ASCII with no spaces.",
            code="invalid_api_key",
            parameter="api_key",
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"Cannot bind {host}:{port} ({error.strerror}). Change `port` or `host`.",
            code="address_unavailable",
            parameter="port",
        ) from None


def get_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _CancellableServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, monitor: Monitor) -> None:
        super().__init__(config)
        self._monitor = monitor

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._monitor.is_cancelled()


def create_server(app: ASGIApp) -> uvicorn.Server:
    """Return a server that stops when the current monitor cancels."""
    # Windows' default proactor loop prints a traceback whenever a browser aborts an audio request.
    loop = "asyncio:SelectorEventLoop"
    config = uvicorn.Config(app, loop=loop, lifespan="off", ws="none", log_level="warning")
    return _CancellableServer(config, get_monitor())


def _parse_origin(origin: str) -> str:
    """Return `origin` as browsers send it."""
    normalized = origin.lower().removesuffix("/")
    try:
        scheme, authority, *_ = urlsplit(normalized)
    except ValueError:
        scheme = authority = ""
    if not scheme or not authority or "*" in authority or normalized != f"{scheme}://{authority}":
        raise UserError(
            f"`allowed_origins` includes {origin!r}, which is not of the form https://HOST or https://HOST:PORT.",
            code="invalid_origin",
            parameter="allowed_origins",
        )
    return normalized.removesuffix(_DEFAULT_PORTS.get(scheme, ""))
