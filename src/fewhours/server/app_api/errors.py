"""The JSON error responses of the app."""

import errno
import json
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from fewhours.errors import UserError
from fewhours.projects.changes import EditConflictError, serialize_segment

# Every other `UserError` is 400, after which the page reverts its edit instead of retrying it.
_STATUS_CODES = {
    "invalid_token": 401,
    "invalid_host": 403,
    "cross_origin": 403,
    **dict.fromkeys(("unknown_recording", "unknown_version", "unknown_report", "unknown_text"), 404),
    "edit_conflict": 409,
    "job_running": 409,
    "wrong_project": 409,
    "request_too_large": 413,
    "file_access": 503,
    "disk_full": 507,
}
HANDLED_ERRORS = (UserError, OSError, HTTPException, RequestValidationError, ValidationError)


class AsciiJsonResponse(JSONResponse):
    """Escapes the surrogates in file names that are not valid UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


def make_error_response(exception: Exception) -> JSONResponse:
    error = _convert_error(exception)
    path = None if error.path is None else str(error.path)
    fields = {
        "code": error.code,
        "message": str(error),
        "path": path,
        "line": error.line,
        "parameter": error.parameter,
    }
    content: dict[str, Any] = {"error": fields}
    if isinstance(error, EditConflictError):
        content["conflicts"] = [
            {"id": key, "current": serialize_segment(item)} for key, item in error.conflicts.items()
        ]
    return AsciiJsonResponse(content, getattr(exception, "status_code", _STATUS_CODES.get(error.code, 400)))


def _convert_error(error: Exception) -> UserError:
    if isinstance(error, UserError):
        return error
    if isinstance(error, RequestValidationError | ValidationError):
        detail = error.errors()[0]
        parameter = ".".join(str(part) for part in detail["loc"] if part not in ("body", "path")) or None
        return UserError(
            f"{parameter or 'The body'}: {detail['msg']}.", code="invalid_field", parameter=parameter
        )
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return UserError("The disk is full. Free some space.", code="disk_full")
        message = f"cannot be accessed ({error.strerror}). It may be read-only or open in another program."
        return UserError(message, code="file_access", path=error.filename)
    return UserError(str(getattr(error, "detail", error)), code="invalid_request")
