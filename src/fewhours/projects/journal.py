"""The write-ahead log of the edits to one ELAN file.

ELAN saves its in-memory copy without checking the file, which discards every edit made since it was opened.
Each save by the app stores its entry's id in a header property, which ELAN preserves, so the entries after
the id that a file has are exactly those that it lacks.
"""

import json
import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_atomically
from fewhours.projects.changes import Change, ChangeFields
from fewhours.workflows.transcript_files import compute_file_fingerprint

FORMAT_VERSION = 1
SAVE_ID_PROPERTY = "fewhours.save"
MAX_JOURNAL_BYTES = 16_000_000


class Journal:
    """The journal in the state directory of the recording `audio_path`."""

    def __init__(self, directory: Path, audio_path: Path) -> None:
        self.path, self._audio_path = directory / "journal.jsonl", audio_path

    def has_save(self, save_id: str) -> bool:
        return any(entry["id"] == save_id for entry in self._read_newest_first())

    def list_missing_changes(self, save_id: str | None) -> list[Change]:
        """Return the changes made after the save `save_id`; none if this journal does not know that save."""
        entries: list[dict[str, Any]] = []
        missing_count = 0
        for entry in self._read_newest_first():
            if entry["id"] == save_id:
                missing_count = len(entries)
                break
            entries.append(entry)
            if entry["parent_id"] == save_id and self._is_same_recording(entry):
                missing_count = len(entries)
        return [
            ChangeFields.model_validate(fields).to_change()
            for entry in reversed(entries[:missing_count])
            for fields in entry["changes"]
        ]

    @contextmanager
    def append(self, save_id: str, parent_id: str | None, changes: Sequence[Change]) -> Generator[None]:
        """Write an entry durably, and remove it again if the block, which writes the ELAN file, fails."""
        entry = {"version": FORMAT_VERSION, "id": save_id, "parent_id": parent_id}
        if parent_id is None:
            entry["fingerprint"] = self._compute_fingerprint()
        line = json.dumps(entry | {"changes": [change.to_dict() for change in changes]})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        size = self._trim()
        try:
            with self.path.open("ab") as stream:
                # The leading newline ends a line that a crash truncated.
                stream.write(f"\n{line}".encode())
                stream.flush()
                os.fsync(stream.fileno())
            yield
        except Exception:
            os.truncate(self.path, size)
            raise

    def _is_same_recording(self, entry: dict[str, Any]) -> bool:
        """A file without a save id can be the transcript of another recording that has reused the name."""
        return not entry.get("fingerprint") or self._compute_fingerprint() in (entry["fingerprint"], None)

    def _compute_fingerprint(self) -> str | None:
        with suppress(OSError):
            return compute_file_fingerprint(self._audio_path)
        return None

    def _read_newest_first(self) -> Generator[dict[str, Any]]:
        for line in reversed(self.path.read_bytes().splitlines() if self.path.exists() else []):
            entry = None
            with suppress(ValueError):
                entry = json.loads(line)
            if isinstance(entry, dict):
                check_format_version(entry.get("version"), FORMAT_VERSION, self.path)
                yield entry

    def _trim(self) -> int:
        """Drop the older half of a journal that exceeds its limit, and return its size in bytes."""
        if self.path.stat().st_size > MAX_JOURNAL_BYTES:
            tail = self.path.read_bytes()[-MAX_JOURNAL_BYTES // 2 :]
            with write_atomically(self.path) as temporary_path:
                temporary_path.write_bytes(tail.partition(b"\n")[2])
        return self.path.stat().st_size
