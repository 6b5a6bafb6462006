"""The recordings of a project directory, paired with their transcripts as the corpus reader pairs them."""

import hashlib
import os
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import partial
from itertools import count, filterfalse
from pathlib import Path
from typing import Any

from fewhours.audio import probe_audio
from fewhours.corpus import Choices, SplitName
from fewhours.corpus.layouts.media import (
    fold_file_name,
    is_media,
    list_file_names,
    list_files,
)
from fewhours.corpus.layouts.sidecar_pairing import Sidecar, pair_recordings
from fewhours.corpus.reading import create_context
from fewhours.errors import UserError
from fewhours.formats.document import MediaLink
from fewhours.formats.elan import build_document, parse_elan_tree
from fewhours.formats.elan_transcript import ElanTranscript
from fewhours.formats.output_tiers import TRANSCRIPTION_TIER
from fewhours.formats.registry import FORMATS_BY_SUFFIX
from fewhours.projects.file_index import FileIndex, compute_signature
from fewhours.projects.journal import SAVE_ID_PROPERTY
from fewhours.projects.other_formats import ELAN_SUFFIX, build_imported_segments, read_imports
from fewhours.projects.summary import TranscriptSummary
from fewhours.transcript import Segment

# ELAN's own preferences and backups.
_IGNORED_SUFFIXES = (".pfsx", ".pfs", ".001", ".002", ".003", ".004", ".005")


@dataclass(frozen=True)
class ProjectRecording:
    id: str
    name: str
    audio_path: Path
    transcript_path: Path
    """The ELAN file. If the recording has none, the first edit creates it."""
    has_elan_file: bool = False
    is_linked: bool = False
    offset_seconds: float = 0.0
    imported_segments: tuple[Segment, ...] = ()
    """The transcript in a table or another format, for a recording without an ELAN file."""
    other_audio_paths: tuple[Path, ...] = ()
    """The other microphones that the ELAN file links."""
    save_id: str | None = field(default=None, compare=False)
    """The id of the last save of the ELAN file by the app."""
    tier_names: tuple[str, ...] = field(default=(), compare=False)
    """The user's own ELAN tiers that are read as the transcript."""
    split: SplitName | None = field(default=None, compare=False)
    duration_seconds: float | None = field(default=None, compare=False)
    summary: TranscriptSummary = field(default_factory=TranscriptSummary, compare=False)
    error: dict[str, str] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Catalog:
    recordings: dict[str, ProjectRecording]
    warnings: list[str]
    signature: str
    """Changes whenever a file of the project does."""


class CatalogScanner:
    def __init__(self, directory: Path, tiers: Sequence[str]) -> None:
        self.directory, self.tiers = directory, tuple(tiers)
        self._index, self._lock = FileIndex(str(directory), self.tiers), threading.Lock()

    def scan(self, added_paths: Collection[Path] = ()) -> Catalog:
        """`added_paths` are recordings although their suffix is unknown."""
        return self._scan_files(list_files(self.directory), self.directory, added_paths)

    def scan_recording(self, audio_path: Path) -> Catalog:
        """Scan one recording, with any suffix, and the files beside it that can be its transcript."""
        stem, is_known = _get_stem_key(audio_path), is_media(audio_path.name)
        siblings = (self.directory / name for name in list_file_names(self.directory))
        # The corpus reader pairs other formats only with the recordings that it knows by their suffix.
        files = [
            path for path in siblings if _is_elan_file(path) or (is_known and _get_stem_key(path) == stem)
        ]
        catalog = self._scan_files(list(dict.fromkeys([audio_path, *files])), audio_path, [audio_path])
        recordings = {
            key: item
            for key, item in catalog.recordings.items()
            if stem in map(_get_stem_key, (item.audio_path, item.transcript_path, *item.other_audio_paths))
        }
        return replace(catalog, recordings=recordings)

    def _scan_files(self, files: list[Path], source: Path, added_paths: Collection[Path]) -> Catalog:
        """`source` is the directory or the recording that `files` belong to."""
        added_names, resolved_paths = (
            {path.name for path in added_paths},
            {path.resolve() for path in added_paths},
        )

        def is_recording(path: Path) -> bool:
            return is_media(path.name) or (path.name in added_names and path.resolve() in resolved_paths)

        files = [path for path in files if not path.name.lower().endswith(_IGNORED_SUFFIXES)]
        elan_paths, media_paths = list(filter(_is_elan_file, files)), list(filter(is_recording, files))
        other_paths = sorted(set(files).difference(elan_paths))
        with self._lock:
            recordings, claimed = self._list_elan_recordings(elan_paths, is_recording)
            imports: dict[str, Any] = {"recordings": {}, "warnings": []}
            if set(other_paths).difference(media_paths):
                imports = self._index.get_value(
                    f"imports {source}", other_paths, partial(read_imports, source, self.tiers)
                )
            recordings = [
                replace(item, split=imports["recordings"].get(str(item.audio_path), {}).get("split"))
                for item in recordings
            ]
            used_names = {fold_file_name(str(path)) for path in elan_paths}
            for path in [*map(Path, imports["recordings"]), *media_paths]:
                # Files that differ only in their suffix are formats of one recording.
                if (stem := _get_stem_key(path)) not in claimed:
                    claimed.add(stem)
                    recordings.append(self._describe_media(path, imports["recordings"], used_names))
            self._index.save()
        recordings.sort(key=lambda item: fold_file_name(item.name))
        return Catalog({item.id: item for item in recordings}, imports["warnings"], compute_signature(files))

    def _list_elan_recordings(
        self, paths: list[Path], is_recording: Callable[[Path], bool]
    ) -> tuple[list[ProjectRecording], set[str]]:
        """Return a recording for each ELAN file, and the stem keys of all media that those files link."""
        entries = {
            path: self._index.get_value(str(path), [path], partial(self._read_elan, path)) for path in paths
        }
        sidecars = [
            Sidecar(
                path,
                FORMATS_BY_SUFFIX[ELAN_SUFFIX],
                links=tuple(MediaLink(tuple(locations), *rest) for locations, *rest in entry["links"]),
            )
            for path, entry in entries.items()
        ]
        pair_recordings(sidecars, create_context(self.directory, Choices()))
        recordings: dict[str, ProjectRecording] = {}
        claimed: set[str] = set()
        for sidecar in sorted(
            sidecars, key=lambda item: fold_file_name(item.path.stem) != fold_file_name(item.audio.stem)
        ):
            # A link gives access only to audio and video files.
            sidecar.recordings = [item for item in sidecar.recordings if is_recording(item.path)]
            entry, recording = entries[sidecar.path], self._create_recording(sidecar.audio, sidecar.path)
            if recording.id in recordings:
                name = self._format_name(sidecar.path)
                recording = replace(recording, id=_make_id(name), name=name)
            recordings[recording.id] = replace(
                recording,
                has_elan_file=True,
                offset_seconds=sidecar.recordings[0].offset_seconds if sidecar.recordings else 0.0,
                other_audio_paths=tuple(item.path for item in sidecar.recordings[1:]),
                save_id=entry["save_id"],
                tier_names=tuple(entry["tiers"]),
                summary=TranscriptSummary(**entry["summary"]),
                error=entry["error"] or recording.error,
            )
            claimed.update(_get_stem_key(item.path) for item in sidecar.recordings)
        return list(recordings.values()), claimed

    def _read_elan(self, path: Path) -> dict[str, Any]:
        entry: dict[str, Any] = {"links": [], "save_id": None, "tiers": [], "summary": {}, "error": None}
        try:
            root, line_numbers = parse_elan_tree(path, None)
            document = build_document(root, line_numbers, path)
            entry["links"] = [astuple(link) for link in document.media_links]
            transcript = ElanTranscript(root, document, self.tiers)
            entry["save_id"] = transcript.tree.get_property(SAVE_ID_PROPERTY)
            entry["tiers"] = list(filterfalse(TRANSCRIPTION_TIER.fullmatch, transcript.tier_names))
            entry["summary"] = asdict(TranscriptSummary.from_segments(transcript.segments.values()))
        except UserError as error:
            entry["error"] = _describe_error(error)
        return entry

    def _describe_media(self, path: Path, imports: dict[str, Any], used_names: set[str]) -> ProjectRecording:
        stem = (path if path.is_relative_to(self.directory) else self.directory / path.name).with_suffix("")
        transcript_path = choose_transcript_path(stem, used_names)
        recording = self._create_recording(path, transcript_path)
        entry = imports.get(str(path), {"segments": [], "split": None})
        segments = build_imported_segments(entry, recording.duration_seconds)
        summary = TranscriptSummary.from_segments(segments)
        return replace(recording, imported_segments=segments, split=entry["split"], summary=summary)

    def _create_recording(self, audio_path: Path, transcript_path: Path) -> ProjectRecording:
        duration_seconds, error = self._index.get_value(
            str(audio_path), [audio_path], lambda: _probe_recording(audio_path)
        )
        is_linked = not audio_path.is_relative_to(self.directory)
        name = self._format_name(transcript_path.with_suffix(audio_path.suffix) if is_linked else audio_path)
        return ProjectRecording(
            _make_id(name),
            name,
            audio_path,
            transcript_path,
            is_linked=is_linked,
            duration_seconds=duration_seconds,
            error=error,
        )

    def _format_name(self, path: Path) -> str:
        return os.fsencode(path.relative_to(self.directory).as_posix()).decode(errors="replace")


def choose_transcript_path(stem: Path, used_names: set[str]) -> Path:
    """Return `stem`.eaf, with a number if that is in `used_names`, and add the result to `used_names`."""
    paths = (Path(f"{stem}{f'-{number}' if number > 1 else ''}{ELAN_SUFFIX}") for number in count(1))
    path = next(path for path in paths if fold_file_name(str(path)) not in used_names)
    used_names.add(fold_file_name(str(path)))
    return path


def _probe_recording(path: Path) -> tuple[float | None, dict[str, str] | None]:
    try:
        return probe_audio(path).duration_seconds, None
    except UserError as error:
        return None, _describe_error(error)


def _describe_error(error: UserError) -> dict[str, str]:
    return {"code": error.code, "message": str(error)}


def _is_elan_file(path: Path) -> bool:
    return path.suffix.lower() == ELAN_SUFFIX


def _get_stem_key(path: Path) -> str:
    return fold_file_name(str(path.with_suffix("")))


def _make_id(name: str) -> str:
    return hashlib.sha256(fold_file_name(name).encode()).hexdigest()[:16]
