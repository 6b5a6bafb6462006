"""Earlier versions of one ELAN file, as plain copies that ELAN can open."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from fewhours.errors import UserError
from fewhours.fileio.writing import write_atomically

type VersionReason = Literal["edit", "external", "draft", "restore"]

# Beyond these, the first version of each day is kept.
MAX_RECENT_VERSIONS = 50
_TIME_FORMAT = "%Y%m%dT%H%M%S%fZ"
_VERSION_ID = re.compile(r"(\d{8}T\d{12}Z)-(edit|external|draft|restore)")


class Version(NamedTuple):
    """The file as it was before the event `reason`."""

    id: str
    time: datetime
    reason: str


class VersionHistory:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_versions(self) -> list[Version]:
        """Return the versions, newest first."""
        return [
            Version(match[0], datetime.strptime(match[1], _TIME_FORMAT).replace(tzinfo=UTC), match[2])
            for path in sorted(self.directory.glob("*.eaf"), reverse=True)
            if (match := _VERSION_ID.fullmatch(path.stem))
        ]

    def get_path(self, version_id: str) -> Path:
        if (
            not _VERSION_ID.fullmatch(version_id)
            or not (path := self.directory / f"{version_id}.eaf").exists()
        ):
            raise UserError(f"There is no version {version_id!r:.60}.", code="unknown_version")
        return path

    def add_version(self, content: bytes, reason: VersionReason) -> None:
        versions = self.list_versions()
        if versions and self.get_path(versions[0].id).read_bytes() == content:
            return
        path = self.directory / f"{datetime.now(UTC).strftime(_TIME_FORMAT)}-{reason}.eaf"
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
        first_of_day = {version.time.date(): version for version in versions}
        for version in set(versions[MAX_RECENT_VERSIONS - 1 :]) - set(first_of_day.values()):
            self.get_path(version.id).unlink()
