"""The exceptions that callers are expected to handle."""

from os import PathLike


class UserError(ValueError):
    """Invalid input that the user can correct.

    `message` states the cause and the remedy, and names a parameter in backticks, as in "Set `tiers`".
    `code` identifies the cause for programs. `path` and `line` locate it in a file, and `parameter` is the
    argument or recipe setting to change.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "invalid_input",
        path: str | PathLike[str] | None = None,
        line: int | None = None,
        parameter: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.path, self.line, self.parameter = message, code, path, line, parameter

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        return f"{location}: {self.message}" if location else self.message


class CancelledError(BaseException):
    """The job's monitor requested cancellation.

    Like `KeyboardInterrupt`, it is not an `Exception`, so a handler for one failed item does not catch it.
    """
