"""Reading and durably editing the ELAN file of one recording, which other programs may save at any time."""

import hashlib
import secrets
import shutil
import stat
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fewhours.errors import UserError
from fewhours.fileio.writing import remove_stale_temporaries, write_atomically
from fewhours.formats.elan import build_document, build_elan_tree
from fewhours.formats.elan_transcript import ElanTranscript, InvalidEditError
from fewhours.projects.catalog import ProjectRecording
from fewhours.projects.changes import (
    Change,
    ChangeFields,
    EditConflictError,
    Segments,
    combine_changes,
    compute_changes,
    merge_changes,
)
from fewhours.projects.edited_drafts import find_edited_drafts, record_edited_drafts
from fewhours.projects.history import VersionHistory, VersionReason
from fewhours.projects.journal import SAVE_ID_PROPERTY, Journal
from fewhours.projects.records import ProjectRecord
from fewhours.transcript import Transcript

VERSION_INTERVAL = timedelta(minutes=5)
MAX_SAVE_ATTEMPTS = 3


class TranscriptSnapshot(NamedTuple):
    revision: str
    segments: Segments
    """By id, in time order."""
    speakers: list[str]
    edited_draft_ids: set[str]


class SaveResult(NamedTuple):
    revision: str
    previous_revision: str


class OverwrittenEdits(ProjectRecord):
    """Saved edits that an external save replaced with different values."""

    changes: list[ChangeFields]


@dataclass
class _LoadedFile:
    content: bytes | None
    """None if the file does not exist yet."""
    transcript: ElanTranscript
    is_external: bool = True
    """Whether `content` was read from the file, as opposed to written by this store."""


class TranscriptStore:
    """Threads and processes may use stores of one recording concurrently."""

    def __init__(self, recording: ProjectRecording, directory: Path, tiers: Sequence[str]) -> None:
        self.recording, self.tiers, self.path = recording, tiers, recording.transcript_path
        self.history, self._journal = VersionHistory(directory), Journal(directory, recording.audio_path)
        self._overwritten_path, self._lock_path = directory / "overwritten.json", directory / "lock"
        self._thread_lock = threading.Lock()
        self._loaded: _LoadedFile | None = None

    def read(self) -> TranscriptSnapshot:
        with self._acquire_lock():
            loaded = self._synchronize()
            transcript = loaded.transcript
            segments = sorted(transcript.segments.items(), key=lambda item: (item[1].start, item[0]))
            return TranscriptSnapshot(
                _hash_content(loaded.content),
                dict(segments),
                transcript.speakers,
                find_edited_drafts(transcript),
            )

    def read_revision(self) -> str:
        with self._acquire_lock():
            return _hash_content(self._synchronize().content)

    def read_elan_file(self) -> bytes:
        with self._acquire_lock():
            loaded = self._synchronize()
            return loaded.content or loaded.transcript.serialize().encode(errors="replace")

    def apply_changes(self, changes: Sequence[Change]) -> SaveResult:
        """Apply a user's `changes` atomically, or raise `EditConflictError` and apply none."""

        def rebase(transcript: ElanTranscript) -> list[Change]:
            rebased, conflicts = merge_changes(changes, transcript.segments, find_edited_drafts(transcript))
            if conflicts:
                raise EditConflictError({item.id: transcript.segments.get(item.id) for item in conflicts})
            return rebased

        return self._update(rebase, "edit")

    def apply_drafts(self, changes: Sequence[Change]) -> SaveResult:
        """Apply the machine's `changes` to the segments that still equal `before`, and skip the others."""

        def select(transcript: ElanTranscript) -> list[Change]:
            segments, edited_ids = transcript.segments, find_edited_drafts(transcript)
            unedited = [
                replace(item, is_automatic=True)
                for item in changes
                if segments.get(item.id) == item.before
                and (item.id not in edited_ids or (item.after and item.after.text == segments[item.id].text))
            ]
            return _partition_overlaps(combine_changes(unedited), transcript)[0]

        return self._update(select, "draft")

    def restore_version(self, version_id: str) -> str:
        """Replace the file with an earlier version, even if it is corrupt, and return the new revision."""
        with self._acquire_lock():
            restored = self._parse(self.history.get_path(version_id))
            changes = []
            with suppress(UserError):
                changes = compute_changes(self._synchronize().transcript.segments, restored.segments)
            if (content := self._read_content()) is not None:
                self.history.add_version(content, "restore")
            if not self._write(content, restored, changes):
                raise self._make_busy_error()
            return _hash_content(self._read_content())

    def list_overwritten(self) -> list[Change]:
        """Return the unresolved conflicts with external saves: `before` is the current value."""
        segments = self.read().segments
        if not (record := OverwrittenEdits.read(self._overwritten_path)):
            return []
        changes = (fields.to_change() for fields in record.changes)
        return combine_changes(replace(item, before=segments.get(item.id)) for item in changes)

    def dismiss_overwritten(self) -> None:
        """Keep the current values. The journal records that, so that ELAN's next save is no conflict."""
        rejected = [Change(item.id, item.after, item.before) for item in self.list_overwritten()]
        with self._acquire_lock():
            loaded = self._synchronize()
            if rejected and not self._write(loaded.content, loaded.transcript, rejected):
                raise self._make_busy_error()
            self._overwritten_path.unlink(missing_ok=True)

    @contextmanager
    def _acquire_lock(self) -> Generator[None]:
        with self._thread_lock, FileLock(self._lock_path):
            yield

    def _update(self, select: Callable[[ElanTranscript], list[Change]], reason: VersionReason) -> SaveResult:
        with self._acquire_lock():
            for _ in range(MAX_SAVE_ATTEMPTS):
                loaded = self._synchronize()
                changes = select(loaded.transcript)
                if not changes or self._commit(loaded, changes, reason):
                    return SaveResult(
                        _hash_content((self._loaded or loaded).content), _hash_content(loaded.content)
                    )
            raise self._make_busy_error()

    def _synchronize(self) -> _LoadedFile:
        """Return the current file, after reapplying the edits that an external save has discarded."""
        for _ in range(MAX_SAVE_ATTEMPTS):
            content = self._read_content()
            if self._loaded and self._loaded.content == content:
                return self._loaded
            loaded = _LoadedFile(
                content, self._build_initial() if content is None else self._parse(self.path)
            )
            if self._loaded:
                loaded.transcript.deleted_segments = self._loaded.transcript.deleted_segments
            if self._read_content() == content and (content is None or not self._replay_journal(loaded)):
                self._loaded = loaded
                return loaded
        raise self._make_busy_error()

    def _replay_journal(self, loaded: _LoadedFile) -> bool:
        """Return whether the file lacked any journal entry."""
        transcript = loaded.transcript
        if not (
            missing := self._journal.list_missing_changes(transcript.tree.get_property(SAVE_ID_PROPERTY))
        ):
            return False
        changes, conflicts = merge_changes(missing, transcript.segments, find_edited_drafts(transcript))
        changes, overlapping = _partition_overlaps(changes, transcript)
        try:
            transcript.validate_edits({change.id: change.after for change in changes})
        except InvalidEditError:
            changes, conflicts = [], conflicts + changes
        if conflicts := [item for item in conflicts + overlapping if not item.is_automatic]:
            record = OverwrittenEdits.read(self._overwritten_path) or OverwrittenEdits(changes=[])
            record.changes += [ChangeFields.model_validate(item.to_dict()) for item in conflicts]
            record.write(self._overwritten_path)
        self._commit(loaded, changes, "external")
        return True

    def _commit(self, loaded: _LoadedFile, changes: list[Change], reason: VersionReason) -> bool:
        edits = {change.id: change.after for change in changes}
        loaded.transcript.validate_edits(edits)
        if loaded.content is None:
            self._journal.path.unlink(missing_ok=True)
        elif self._is_version_due(loaded, changes, reason):
            self.history.add_version(loaded.content, reason)
        self._loaded = None  # The parsed document differs from the file until it is written.
        record_edited_drafts(loaded.transcript, changes)
        loaded.transcript.apply_edits(
            edits, {item.id: item.merged_into for item in changes if item.merged_into}
        )
        # Replayed changes are already in the journal.
        return self._write(loaded.content, loaded.transcript, [] if reason == "external" else changes)

    def _is_version_due(self, loaded: _LoadedFile, changes: list[Change], reason: VersionReason) -> bool:
        is_bulk_edit = reason == "edit" and (len(changes) > 2 or not all(item.after for item in changes))
        if is_bulk_edit or loaded.is_external or not (versions := self.history.list_versions()):
            return True
        return datetime.now(UTC) - versions[0].time > VERSION_INTERVAL

    def _write(self, expected: bytes | None, transcript: ElanTranscript, changes: list[Change]) -> bool:
        """Return False, and write nothing, if the file's content is no longer `expected`."""
        self._loaded, save_id = None, secrets.token_hex(8)
        # A rename would replace even a read-only file.
        if expected is not None and not self.path.stat().st_mode & stat.S_IWUSR:
            raise UserError("is read-only. Allow writing to it.", code="file_access", path=self.path)
        parent_id = transcript.tree.get_property(SAVE_ID_PROPERTY)
        transcript.tree.set_property(SAVE_ID_PROPERTY, save_id)
        content = transcript.serialize().encode(errors="replace")
        remove_stale_temporaries(self.path.parent)
        with (
            suppress(_ConcurrentSaveError),
            self._journal.append(save_id, parent_id, changes),
            write_atomically(self.path) as temporary_path,
        ):
            temporary_path.write_bytes(content)
            if self._read_content() != expected:
                raise _ConcurrentSaveError
            with suppress(OSError):  # The file is new, or its file system has no permissions.
                shutil.copymode(self.path, temporary_path)
        if is_written := self._read_content() == content:
            self._loaded = _LoadedFile(content, transcript, is_external=False)
        return is_written

    def _read_content(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None

    def _parse(self, path: Path) -> ElanTranscript:
        return ElanTranscript.read(path, self.tiers, self.recording.offset_seconds)

    def _build_initial(self) -> ElanTranscript:
        """Return the document of a recording that has no ELAN file; its first edit writes one."""
        transcript = Transcript(self.recording.imported_segments)
        root = build_elan_tree(transcript, self.recording.audio_path, self.path.parent)
        return ElanTranscript(root, build_document(root, {}, self.path))

    def _make_busy_error(self) -> UserError:
        return UserError(
            "another program keeps changing this file. Retry.", code="file_access", path=self.path
        )


class _ConcurrentSaveError(Exception):
    """The file changed while its replacement was being written."""


def _partition_overlaps(
    changes: list[Change], transcript: ElanTranscript
) -> tuple[list[Change], list[Change]]:
    """Return the changes that can be applied together, and those that would overlap another segment."""
    applicable = {change.id: change for change in changes}
    rejected = []
    while overlapping_ids := transcript.find_overlaps({key: item.after for key, item in applicable.items()}):
        rejected += [applicable.pop(key) for key in sorted(overlapping_ids)]
    return list(applicable.values()), rejected


def _hash_content(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()[:16]
