"""A project: a plain directory of recordings and ELAN files, with one hidden directory of derived state."""

import hashlib
import os
import shutil
import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fewhours.corpus.layouts.media import is_media
from fewhours.errors import UserError
from fewhours.fileio.writing import write_text
from fewhours.projects.catalog import Catalog, CatalogScanner, ProjectRecording
from fewhours.projects.journal import Journal
from fewhours.projects.model_history import ModelHistory, TrainedModel
from fewhours.projects.records import ProjectRecord
from fewhours.projects.settings import ProjectSettings, parse_language, parse_letters
from fewhours.projects.text_store import TextStore
from fewhours.projects.transcript_store import TranscriptStore
from fewhours.projects.word_store import WordStore

# The corpus reader skips hidden directories, so the commands see only the user's files.
STATE_DIRECTORY_NAME = ".fewhours"
MAX_OPEN_TRANSCRIPTS = 8
MAX_INFERRED_CHARACTERS = 60


class DraftModel(NamedTuple):
    id: str
    location: str


class AddedRecordings(ProjectRecord):
    """The files with an unknown suffix that the user added. A link in an ELAN file cannot add one."""

    paths: list[str]
    """Relative for a file in the project directory, so that the project can be moved."""


class Project:
    def __init__(self, directory: str | os.PathLike[str]) -> None:
        """Open `directory`, and create it if it does not exist."""
        self.directory = Path(directory).expanduser().resolve()
        if self.directory.is_file():
            raise UserError(
                "is a file, but a project is a directory.", code="project_not_directory", path=directory
            )
        self.id = _hash_text(str(self.directory))
        self.state_directory = self.directory / STATE_DIRECTORY_NAME
        self.state_directory.mkdir(parents=True, exist_ok=True)
        self.models_path, self._settings_path, self._added_recordings_path = (
            self.state_directory / name for name in ("models.json", "settings.json", "added-recordings.json")
        )
        self.settings = ProjectSettings.read(self._settings_path) or ProjectSettings()
        self.texts = TextStore(self.state_directory / "texts")
        self._scanner = CatalogScanner(self.directory, self.settings.tiers)
        self._recordings: Mapping[str, ProjectRecording] = {}
        self._stores: OrderedDict[str, TranscriptStore] = OrderedDict()
        self._lock = threading.Lock()

    def update_settings(self, values: Mapping[str, Any]) -> None:
        with self._lock:
            settings = ProjectSettings.model_validate(self.settings.model_dump() | dict(values))
            settings.language = parse_language(settings.language) if settings.language else None
            settings.letters = settings.letters and parse_letters(settings.letters)
            settings.write(self._settings_path)
            if settings.tiers != self.settings.tiers:
                self._scanner = CatalogScanner(self.directory, settings.tiers)
                self._stores.clear()
            self.settings = settings

    def scan(self) -> Catalog:
        catalog = self._scanner.scan(self.read_added_paths())
        self._recordings = catalog.recordings
        with suppress(OSError):  # Another process is moving the same files.
            self._move_renamed_state(catalog)
        return catalog

    def read_added_paths(self) -> list[Path]:
        record = AddedRecordings.read(self._added_recordings_path)
        return [self.directory / path for path in (record.paths if record else ())]

    def add_recording(self, path: Path) -> None:
        """Treat the file `path` as a recording, whatever its suffix."""
        if is_media(path.name):
            return
        with self._lock:
            paths = [
                item.relative_to(self.directory) if item.is_relative_to(self.directory) else item
                for item in dict.fromkeys([*self.read_added_paths(), path])
            ]
            AddedRecordings(paths=[item.as_posix() for item in paths]).write(self._added_recordings_path)

    def select_recordings(self, recording_ids: Sequence[str] | None) -> list[ProjectRecording]:
        """Return the named recordings or, if there are no names, all that have no error."""
        recordings = self.scan().recordings.values()
        return [
            item for item in recordings if (item.id in recording_ids if recording_ids else not item.error)
        ]

    def get_recording(self, recording_id: str) -> ProjectRecording:
        recording = self._recordings.get(recording_id)
        # Its ELAN file may have been moved or created since the last scan.
        if not recording or recording.has_elan_file != recording.transcript_path.exists():
            recording = self.scan().recordings.get(recording_id)
        if recording is None:
            raise UserError(f"The project has no recording {recording_id!r:.40}.", code="unknown_recording")
        return recording

    def open_transcript(self, recording_id: str) -> TranscriptStore:
        recording = self.get_recording(recording_id)
        with self._lock:
            store = self._stores.pop(recording_id, None)
            is_same_file = store and _get_location(store.recording) == _get_location(recording)
            if not (store and is_same_file and (store.path.exists() or store.recording == recording)):
                store = TranscriptStore(
                    recording, self._get_recording_directory(recording_id), self.settings.tiers
                )
            self._stores[recording_id] = store
            if len(self._stores) > MAX_OPEN_TRANSCRIPTS:
                self._stores.popitem(last=False)
            return store

    def open_words(self, recording_id: str) -> WordStore:
        return WordStore(self._get_recording_directory(self.get_recording(recording_id).id))

    def needs_speech_detection(self, recording: ProjectRecording) -> bool:
        """Return whether `recording` has no segments, or a long remainder not yet searched for speech."""
        return not recording.summary.segment_count or (
            recording.summary.compute_unsegmented_seconds(recording.duration_seconds) > 0
            and not self._get_detection_marker_path(recording.id).exists()
        )

    def record_speech_detection(self, recording_id: str) -> None:
        write_text(self._get_detection_marker_path(recording_id), "")

    def read_model_history(self) -> ModelHistory:
        return ModelHistory.read(self.models_path) or ModelHistory()

    def get_model_directory(self, model_id: str) -> Path:
        return self.state_directory / "models" / model_id

    def find_current_model(self) -> TrainedModel | None:
        """Return the latest adopted model, unless the user has deleted its directory."""
        model = self.read_model_history().current
        return model if model and self.get_model_directory(model.id).is_dir() else None

    def find_draft_model(self) -> DraftModel | None:
        if model := self.find_current_model():
            return DraftModel(model.id, str(self.get_model_directory(model.id)))
        location = self.settings.draft_model
        return DraftModel(_hash_text(location), location) if location else None

    def list_characters(self) -> list[str]:
        """Return the on-screen keys: those of the settings, then the most frequent non-ASCII graphemes."""
        counts: Counter[str] = Counter()
        # Every page load has just scanned the project, and scanning again would delay the editor.
        for recording in (self._recordings or self.scan().recordings).values():
            counts.update(recording.summary.character_counts)
        inferred = [grapheme for grapheme, _ in counts.most_common(MAX_INFERRED_CHARACTERS)]
        return list(dict.fromkeys([*self.settings.characters, *inferred]))

    def _move_renamed_state(self, catalog: Catalog) -> None:
        """A new name is a new id, but the ELAN file still names a save in the journal of the old id."""
        orphans = [
            path for path in self.state_directory.glob("recordings/*/") if path.name not in catalog.recordings
        ]
        for recording in catalog.recordings.values() if orphans else ():
            directory = self._get_recording_directory(recording.id)
            if not recording.save_id or Journal(directory, recording.audio_path).path.exists():
                continue
            for orphan in orphans:
                if Journal(orphan, recording.audio_path).has_save(recording.save_id):
                    directory.mkdir(exist_ok=True)
                    for path in list(orphan.iterdir()):
                        if not (directory / path.name).exists():
                            path.rename(directory / path.name)
                    shutil.rmtree(orphan)

    def _get_detection_marker_path(self, recording_id: str) -> Path:
        return self._get_recording_directory(recording_id) / "speech-detected"

    def _get_recording_directory(self, recording_id: str) -> Path:
        return self.state_directory / "recordings" / recording_id


def _get_location(recording: ProjectRecording) -> tuple[Path, Path, float]:
    return recording.transcript_path, recording.audio_path, recording.offset_seconds


def _hash_text(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
