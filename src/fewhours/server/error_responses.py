"""Error responses in the schema of OpenAI's API."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from fewhours.errors import UserError

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


class RequestError(HTTPException):
    def __init__(
        self, status_code: int, message: str, code: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(status_code, message, headers)
        self.code = code


def describe_error(error: Exception) -> dict[str, str | None]:
    message, code, parameter = str(error), getattr(error, "code", None), None
    if isinstance(error, RequestValidationError):
        detail = error.errors()[0]
        code, parameter = "invalid_field", ".".join(map(str, detail["loc"][1:])) or None
        message = f"{parameter or 'The body'}: {detail['msg']}."
    elif isinstance(error, HTTPException):
        message = error.detail
    elif isinstance(error, UserError):
        message, parameter = error.message, error.parameter
    error_type = _ERROR_TYPES.get(getattr(error, "status_code", 400), "invalid_request_error")
    return {"message": message, "type": error_type, "param": parameter, "code": code}


def make_error_response(error: Exception) -> JSONResponse:
    status_code, headers = getattr(error, "status_code", 400), getattr(error, "headers", None)
    return JSONResponse({"error": describe_error(error)}, status_code, headers)
