"""Adding files to a project, by upload or by link."""

import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from fewhours.audio import probe_audio
from fewhours.corpus.layouts.media import fold_file_name, is_media, is_system_file
from fewhours.errors import UserError
from fewhours.fileio.writing import remove_stale_temporaries, write_atomically, write_text
from fewhours.formats import render
from fewhours.formats.elan import parse_elan_tree
from fewhours.formats.elan_tree import ElanTree
from fewhours.formats.registry import FORMATS_BY_SUFFIX, GENERIC_SUFFIXES
from fewhours.projects.catalog import Catalog, CatalogScanner, ProjectRecording, choose_transcript_path
from fewhours.projects.other_formats import ELAN_SUFFIX
from fewhours.projects.project import Project
from fewhours.projects.text_store import count_words
from fewhours.transcript import Transcript

MAX_NAME_BYTES = 200
TRANSCRIPT_SUFFIXES = (*FORMATS_BY_SUFFIX, *GENERIC_SUFFIXES)
# The names that Windows rejects are rejected everywhere, so that a project can be copied there.
_INVALID_NAME = re.compile(
    r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^(con|prn|aux|nul|com\d|lpt\d)\.', re.IGNORECASE
)


class LinkResult(NamedTuple):
    linked_count: int
    warnings: list[str]
    """One message for each recording, transcript or table row that could not be read."""


@contextmanager
def open_upload(project: Project, name: str) -> Generator[IO[bytes]]:
    """Yield a stream whose content becomes the file `name` if the block succeeds."""
    _validate_name(name)
    path = project.directory / name
    _reject_existing(project, name)
    _reject_unknown_suffixes(filter(Path.exists, project.read_added_paths()), [name])
    remove_stale_temporaries(project.directory)
    with write_atomically(path) as temporary_path:
        with temporary_path.open("wb") as stream:
            yield stream
        if not _is_transcript(name):
            _validate_recording(path, temporary_path)
        _reject_existing(project, name)
    if not _is_transcript(name):
        project.add_recording(path)


@contextmanager
def open_text_upload(project: Project, name: str) -> Generator[IO[bytes]]:
    """Yield a stream whose content becomes the written text `name` if training can read it."""
    _validate_name(name)
    _reject_existing_text(project, name)
    remove_stale_temporaries(project.texts.directory)
    with write_atomically(project.texts.directory / name) as temporary_path:
        with temporary_path.open("wb") as stream:
            yield stream
        count_words(temporary_path)
        _reject_existing_text(project, name)


def link_recordings(project: Project, path: Path) -> LinkResult:
    """Write an ELAN file that links each new recording at `path`, with a copy of its transcript.

    A recording that was linked without a transcript receives one that has become readable since.
    """
    catalog = _scan_linked_path(project, path)
    existing = project.scan().recordings.values()
    known = {
        _resolve_stem(audio_path): item
        for item in existing
        for audio_path in (item.audio_path, *item.other_audio_paths)
    }
    used_names = {fold_file_name(str(item.transcript_path)) for item in existing}
    directory = project.directory / (path.resolve().name if path.is_dir() else "")
    linked_count, warnings = 0, list(catalog.warnings)
    for source in catalog.recordings.values():
        try:
            if not (linked := known.get(_resolve_stem(source.audio_path))):
                stem = directory / Path(source.name).with_suffix("")
                _write_link(source, choose_transcript_path(stem, used_names))
            elif source.summary.segment_count and _is_empty_link(linked):
                _write_link(source, linked.transcript_path)
            else:
                continue
            linked_count += 1
        except UserError as error:
            if error.code == "disk_full":
                raise
            warnings.append(f"{source.name} was not linked. {error}")
    return LinkResult(linked_count, warnings)


def _scan_linked_path(project: Project, path: Path) -> Catalog:
    if not path.is_absolute() or not path.exists():
        raise UserError(
            "there is no such file or directory. Give its absolute path.", code="path_not_found", path=path
        )
    if not path.is_dir():
        _validate_recording(path, path)
        project.add_recording(audio_path := path.parent.resolve() / path.name)
        return CatalogScanner(audio_path.parent, project.settings.tiers).scan_recording(audio_path)
    if not (catalog := CatalogScanner(path.resolve(), project.settings.tiers).scan()).recordings:
        raise UserError("contains no audio or video file.", code="no_recordings", path=path)
    return catalog


def _write_link(source: ProjectRecording, transcript_path: Path) -> None:
    directory = transcript_path.parent
    probe_audio(source.audio_path)
    if source.has_elan_file:
        tree = ElanTree(parse_elan_tree(source.transcript_path, None)[0])
        for audio_path in source.other_audio_paths:
            tree.relink_media(audio_path, directory)
        tree.relink_media(source.audio_path, directory, source.offset_seconds)
        content = tree.serialize()
    else:
        content = render(Transcript(source.imported_segments), "eaf", source.audio_path, directory)
    write_text(transcript_path, content)


def _is_empty_link(recording: ProjectRecording) -> bool:
    if not recording.is_linked or not recording.has_elan_file or recording.save_id:
        return False
    return parse_elan_tree(recording.transcript_path, None)[0].find("TIER/ANNOTATION") is None


def _resolve_stem(path: Path) -> Path:
    return path.resolve().with_suffix("")


def _validate_name(name: str) -> None:
    if _INVALID_NAME.search(name) or is_system_file(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise UserError(f"The file name {name!r:.80} is invalid. Rename the file.", code="invalid_file_name")


def _reject_existing_text(project: Project, name: str) -> None:
    for path in project.texts.list_paths():
        if fold_file_name(path.name) == fold_file_name(name):
            raise UserError(
                f"The project already has the written text {path.name}. Remove it, or rename the new file.",
                code="file_exists",
            )


def _validate_recording(path: Path, content_path: Path) -> None:
    """Reject the recording `path`, whose bytes are in `content_path`, if it cannot be added."""
    try:
        probe_audio(content_path)
    except UserError as error:
        if is_media(path.name):
            raise UserError(error.message, code=error.code, path=path.name) from None
        raise UserError(
            "is not a supported recording or transcript.", code="unsupported_format", path=path.name
        ) from None
    if not is_media(path.name):
        _reject_unknown_suffixes([path], [sibling.name for sibling in path.parent.iterdir()])


def _reject_unknown_suffixes(audio_paths: Iterable[Path], names: Iterable[str]) -> None:
    """Only an ELAN file can be paired with a recording whose suffix is unknown."""
    transcripts = {fold_file_name(Path(name).stem): name for name in names if _is_other_transcript(name)}
    for path in audio_paths:
        if name := transcripts.get(fold_file_name(path.stem)):
            raise UserError(
                f"cannot be paired with {name}. Give it the suffix of its format, such as .wav.",
                code="unknown_media_suffix",
                path=path.name,
            )


def _is_transcript(name: str) -> bool:
    return name.lower().endswith(TRANSCRIPT_SUFFIXES)


def _is_other_transcript(name: str) -> bool:
    return _is_transcript(name) and not name.lower().endswith(ELAN_SUFFIX)


def _reject_existing(project: Project, name: str) -> None:
    """Two media files with one stem would count as one recording, and an ELAN file hides other formats."""
    elan_name = fold_file_name(Path(name).stem + ELAN_SUFFIX) if _is_other_transcript(name) else None
    for path in project.directory.iterdir():
        if fold_file_name(path.name) == elan_name:
            raise UserError(
                f"This recording already has the transcript {path.name}. To use {name} instead, move "
                f"{path.name} out of the project directory, and add {name} again.",
                code="transcript_exists",
            )
        has_same_stem = (
            not _is_transcript(name)
            and is_media(path.name)
            and fold_file_name(path.stem) == fold_file_name(Path(name).stem)
        )
        if has_same_stem or fold_file_name(path.name) == fold_file_name(name):
            raise UserError(f"The project already has {path.name}. Rename the new file.", code="file_exists")
