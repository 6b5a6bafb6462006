"""The checks that precede every request, and the security headers of every response."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewhours.errors import UserError
from fewhours.server.app_api.errors import make_error_response

UPLOAD_PREFIX = "/api/uploads/"
MAX_JSON_BYTES = 50_000_000
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "media-src 'self' blob:; connect-src 'self'; font-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")


class GuardMiddleware:
    def __init__(self, app: ASGIApp, token: str, project_id: str) -> None:
        self.app, self._token, self._project_id = app, token, project_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = self.app
        if scope["type"] == "http":
            try:
                handler = self._select_handler(Request(scope))
            except UserError as error:
                handler = make_error_response(error)
        await handler(scope, receive, send_with_headers)

    def _select_handler(self, request: Request) -> ASGIApp:
        host, path, headers = request.headers.get("host", ""), request.scope["path"], request.headers
        hostname, _, port = host.partition(":")
        # This prevents DNS rebinding.
        if hostname not in _LOOPBACK_NAMES or not (port.isdecimal() or not port):
            raise UserError("The Host header must be a loopback address.", code="invalid_host")
        # Browsers share cookies between ports, so each app needs its own name.
        cookie_name = f"fewhours-{port}"
        if path == "/" and self._is_valid_token(request.query_params.get("token")):
            response = RedirectResponse("/", 303)
            response.set_cookie(cookie_name, self._token, httponly=True, samesite="strict")
            return response
        # A page on another local port is the same site, so the browser would attach the cookie.
        is_foreign = path != "/" and headers.get("sec-fetch-site") in ("same-site", "cross-site")
        if is_foreign or headers.get("origin") not in (None, f"http://{host}"):
            raise UserError("Requests from other origins are rejected.", code="cross_origin")
        bearer_token = headers.get("authorization", "").partition("Bearer ")[2]
        if not any(map(self._is_valid_token, (request.cookies.get(cookie_name), bearer_token))):
            raise UserError(
                "Open the fewhours shortcut again, or the URL that `fewhours app` printed.",
                code="invalid_token",
            )
        # A tab that is left open would otherwise save its edits into the next project on this port.
        if headers.get("x-project-id", self._project_id) != self._project_id:
            raise UserError("The app now serves another project than this page.", code="wrong_project")
        has_unknown_size = "transfer-encoding" in headers
        if not path.startswith(UPLOAD_PREFIX) and (
            has_unknown_size or int(headers.get("content-length", 0)) > MAX_JSON_BYTES
        ):
            message = f"The body needs a Content-Length of at most {MAX_JSON_BYTES:,} bytes."
            raise UserError(message, code="request_too_large")
        return self.app

    def _is_valid_token(self, token: str | None) -> bool:
        return bool(token) and secrets.compare_digest(
            (token or "").encode(errors="replace"), self._token.encode()
        )
