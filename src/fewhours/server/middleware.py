"""Authorization and request limits. Both are checked before the request body is read."""

import asyncio
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewhours.server.error_responses import RequestError, make_error_response

UPLOAD_PATH = "/v1/audio/transcriptions"
PLAYBACK_PATH = "/v1/audio/playback"
# The bodies of other requests are held in memory. The largest is a transcript, at about 1 MB per hour.
MAX_BODY_MEGABYTES = 20
MIN_BYTES_PER_SECOND = 5_000


@dataclass(frozen=True)
class RequestLimits:
    max_megabytes: float
    max_minutes: float
    max_queue: int
    """Counts the recordings that are uploading, waiting or being transcribed."""
    timeout_seconds: float = 30
    """For an upload that stalls, or that lags behind `MIN_BYTES_PER_SECOND`."""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class AccessMiddleware:
    def __init__(
        self, app: ASGIApp, limits: RequestLimits, api_key: str | None, allowed_origins: Collection[str]
    ) -> None:
        self.app, self.limits, self.api_key, self.allowed_origins = app, limits, api_key, allowed_origins
        self.upload_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        is_upload = scope["path"] in (UPLOAD_PATH, PLAYBACK_PATH)
        try:
            self._authorize(request)
            self._check_size(int(request.headers.get("content-length", 0)), is_upload)
            if is_upload and self.upload_count >= self.limits.max_queue:
                message = f"The server is busy with {self.upload_count} recordings. Retry later."
                raise RequestError(429, message, "queue_full", {"Retry-After": "2"})
        except RequestError as error:
            return await make_error_response(error)(scope, receive, send)
        self.upload_count += is_upload
        try:
            await self.app(scope, self._limit_body(receive, is_upload), send)
        finally:
            self.upload_count -= is_upload

    def _authorize(self, request: Request) -> None:
        if self.api_key:
            scheme, _, token = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
            has_key = scheme.lower() == b"bearer" and secrets.compare_digest(token, self.api_key.encode())
            if request.scope["path"].startswith("/v1/") and not has_key:
                message = "This server requires its API key in the header `Authorization: Bearer KEY`."
                raise RequestError(401, message, "invalid_api_key", {"WWW-Authenticate": "Bearer"})
            return
        # These checks prevent DNS rebinding and cross-site request forgery.
        host = request.headers.get("host", "")
        if not is_loopback(_parse_hostname(host)):
            message = "Without an API key, this server accepts only a loopback address as the Host header."
            raise RequestError(403, message, "host_not_allowed")
        if request.headers.get("origin") not in (None, f"http://{host}", *self.allowed_origins):
            message = "The request's origin is not among this server's allowed origins."
            raise RequestError(403, message, "origin_not_allowed")

    def _check_size(self, byte_count: int, is_upload: bool) -> None:
        max_megabytes = self.limits.max_megabytes if is_upload else MAX_BODY_MEGABYTES
        if byte_count > max_megabytes * 1e6:
            message = f"The request exceeds the server's limit of {max_megabytes:g} MB. Compress or split it."
            raise RequestError(413, message, "request_too_large")

    def _limit_body(self, receive: Receive, is_upload: bool) -> Receive:
        """Enforce the timeout, and count the bytes, because a chunked body has no Content-Length."""
        byte_count, is_complete, get_time = 0, False, asyncio.get_running_loop().time
        start_time = get_time()

        async def receive_with_limits() -> Message:
            nonlocal byte_count, is_complete
            if is_complete:
                return await receive()
            expected_time = min(get_time(), start_time + byte_count / MIN_BYTES_PER_SECOND)
            try:
                async with asyncio.timeout_at(expected_time + self.limits.timeout_seconds):
                    message = await receive()
            except TimeoutError:
                raise RequestError(408, "The upload timed out. Send it again.", "upload_timeout") from None
            byte_count += len(message.get("body", b""))
            is_complete = not message.get("more_body")
            self._check_size(byte_count, is_upload)
            return message

        return receive_with_limits


def _parse_hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
