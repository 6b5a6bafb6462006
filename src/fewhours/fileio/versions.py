"""The version check of every stored format."""

from os import PathLike

from fewhours.errors import UserError


def check_format_version(version: object, max_version: int, path: str | PathLike[str] | None = None) -> None:
    """Reject `version` unless it is an integer from 1 to `max_version`."""
    if type(version) is not int or version < 1:
        raise UserError(
            f"the format version {version!r:.40} is invalid. Restore the file.",
            code="invalid_format_version",
            path=path,
        )
    if version > max_version:
        raise UserError(
            f"format version {version} was written by a newer fewhours; this release reads up to version "
            f"{max_version}. Upgrade fewhours.",
            code="newer_format_version",
            path=path,
        )
