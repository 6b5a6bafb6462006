"""Locating the recordings that a corpus names, after it has been moved, renamed or converted."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fewhours.execution.progress import logger
from fewhours.fileio.names import fold_file_name
from fewhours.messages import format_list

# In order of preference, for a recording that exists in several formats.
MEDIA_SUFFIXES = (
    *(".wav", ".flac", ".aiff", ".aif", ".aifc", ".w64", ".rf64", ".caf", ".wv", ".ape", ".sph", ".au"),
    *(".opus", ".ogg", ".oga", ".m4a", ".m4b", ".aac", ".mp3", ".mp2", ".wma", ".weba", ".mka", ".ac3"),
    *(".spx", ".amr", ".gsm", ".3ga", ".webm", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".mpg", ".mpeg"),
    *(".mts", ".m2ts", ".ogv", ".wmv", ".flv", ".3gp", ".3gpp"),
    *(".bwf", ".wave", ".nist", ".voc", ".tta", ".eac3", ".mpa", ".oma", ".dss", ".ra", ".rm", ".asf"),
    *(".3g2", ".qt", ".mxf", ".dv", ".vob", ".m2t", ".ts"),
)
# Kaldi and NeMo manifests are a few levels below the directory that their paths are relative to.
MAX_PARENT_LEVELS = 3
# Only the last components of a path from another machine can still be valid.
MAX_PATH_COMPONENTS = 16
MAX_AMBIGUITY_WARNINGS = 5

ABSOLUTE_PATH = re.compile(r"/|~/|[A-Za-z]:/")


def is_media(name: str) -> bool:
    return name.lower().endswith(MEDIA_SUFFIXES)


def get_media_stem(name: str) -> str:
    """Return the last path component, without its suffix if that is a media suffix."""
    name = name.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if is_media(name) else name


def is_system_file(name: str) -> bool:
    """Return whether `name` is a hidden file, macOS metadata or an Office lock file."""
    return name.startswith((".", "~$", "__MACOSX"))


def walk_directory(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk`, but sorted, without system files, and following each symbolic link once."""
    visited = {os.path.realpath(root)}
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        unvisited = []
        for name in sorted(subdirectories):
            if (
                not is_system_file(name)
                and (target := os.path.realpath(Path(directory, name))) not in visited
            ):
                visited.add(target)
                unvisited.append(name)
        subdirectories[:] = unvisited
        yield Path(directory), subdirectories, sorted(name for name in names if not is_system_file(name))


def list_file_names(directory: Path) -> list[str]:
    """Return the names that `walk_directory` yields for `directory` itself."""
    return next(walk_directory(directory), (None, [], []))[2]


def list_files(root: Path) -> list[Path]:
    """Return the files that `walk_directory` finds in and below `root`."""
    return [directory / name for directory, _, names in walk_directory(root) for name in names]


def list_media_files(root: Path) -> list[Path]:
    return [
        directory / name for directory, _, names in walk_directory(root) for name in names if is_media(name)
    ]


def make_absolute(path: Path) -> Path:
    return path.resolve() if ".." in path.parts else path.absolute()


def is_file(path: Path) -> bool:
    """Return False, instead of raising an error, for any invalid or inaccessible path."""
    return os.path.isfile(path)  # noqa: PTH113


def split_path(path: str) -> tuple[list[str], str]:
    """Return the directory names and the file name of a path with forward slashes."""
    *directories, name = [part for part in path.split("/") if part not in ("", ".", "..")] or [""]
    return directories, name


def count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    """Return the number of equal components at the start of two paths."""
    for index, (left, right) in enumerate(zip(first, second, strict=False)):
        if left != right and fold_file_name(left) != fold_file_name(right):
            return index
    return min(len(first), len(second))


def count_common_suffix(first: Sequence[str], second: Sequence[str]) -> int:
    return count_common_prefix(first[::-1], second[::-1])


def filter_descendants(directory: Path, files: list[Path]) -> list[Path]:
    """Return the `files` in or below `directory`, given in the order of `MediaFinder.list_recordings`."""

    def get_prefix(file: Path) -> tuple[str, ...]:
        return file.parts[:-1][: len(directory.parts)]

    start = bisect_left(files, directory.parts, key=get_prefix)
    return files[start : bisect_right(files, directory.parts, start, key=get_prefix)]


class _Claim(NamedTuple):
    """A row whose path does not exist, and for which a search returned a recording."""

    origin: str
    directories: tuple[str, ...]
    expected_path: Path


class MediaFinder:
    """Searches for recordings under `root`. It returns no file rather than a possibly wrong one."""

    def __init__(self, root: Path) -> None:
        self.root = make_absolute(root)
        self._claims: dict[Path, list[_Claim]] = {}
        self._exact_matches: set[Path] = set()
        self._suffix_index: dict[tuple[str, ...], dict[str, list[Path]]] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._warning_count = 0

    @cached_property
    def _files_by_stem(self) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = {}
        for path in list_media_files(self.root):
            index.setdefault(fold_file_name(get_media_stem(path.name)), []).append(path)
        return {
            stem: sorted(files, key=lambda file: (file.parts[:-1], _rank_format(file.name)))
            for stem, files in index.items()
        }

    def list_recordings(self, stem: str) -> list[Path]:
        """Return every recording with this stem, sorted by directory and then by format preference."""
        return self._files_by_stem.get(fold_file_name(stem), [])

    def find_in_directory(self, name: str, directory: Path) -> Path | None:
        """Return the recording in `directory` with this name, or else with its stem."""
        if (listing := self._listings.get(directory)) is None:
            listing = self._listings[directory] = {}
            for file_name in sorted(filter(is_media, list_file_names(directory)), key=_rank_format):
                listing.setdefault(fold_file_name(get_media_stem(file_name)), []).append(file_name)
        names = listing.get(fold_file_name(get_media_stem(name)), [])
        names = [
            file_name for file_name in names if fold_file_name(file_name) == fold_file_name(name)
        ] or names
        return directory / names[0] if names else None

    def locate_recording(self, name: str, directory: Path, origin: str) -> Path:
        """Like `find_recording`, but return the expected path if the recording is missing."""
        return self.find_recording(name, directory, origin) or directory / name.replace("\\", "/")

    def find_recording(self, name: str, directory: Path, origin: str) -> Path | None:
        """Resolve the path `name`, from the row at `origin` of a table in the absolute `directory`."""
        name = name.replace("\\", "/")
        if is_file(expected_path := directory / name):
            self._exact_matches.add(expected_path)
            return make_absolute(expected_path) if ".." in name else expected_path
        directories, file_name = split_path(name)
        parents = directory.parents[:MAX_PARENT_LEVELS]
        for parent in parents if directories else ():
            if is_file(path := parent.joinpath(*directories, file_name)):
                return path
        is_foreign = bool(ABSOLUTE_PATH.match(name))
        recording = self._search_by_stem(directories, file_name, directory, is_foreign, origin)
        if recording is None and is_foreign:
            suffixes = (directories[start:] for start in range(len(directories))[-MAX_PATH_COMPONENTS:])
            paths = (parent.joinpath(*suffix, file_name) for suffix in suffixes for parent in parents)
            recording = next(filter(is_file, paths), None)
        if recording and directories:
            claim = _Claim(origin, tuple(map(fold_file_name, directories)), expected_path)
            self._claims.setdefault(recording, []).append(claim)
        return recording

    def find_conflicts(self) -> dict[tuple[str, Path], Path]:
        """Return the results of `find_recording` that later rows disproved, with the expected paths.

        If different paths resolve to one recording, only a path that matches it better than all others is
        correct. The recordings of the other rows are missing.
        """
        conflicts = {}
        for recording, claims in self._claims.items():
            paths = {claim.directories for claim in claims}
            if len(paths) == 1 and recording not in self._exact_matches:
                continue
            scores = {path: count_common_suffix(path, recording.parts[:-1]) for path in paths}
            best_score = max(scores.values())
            best_paths = [path for path, score in scores.items() if score == best_score]
            is_decided = len(best_paths) == 1 and (best_score or recording not in self._exact_matches)
            for claim in claims:
                if not (is_decided and claim.directories == best_paths[0]):
                    conflicts[claim.origin, recording] = claim.expected_path
        return conflicts

    def match_directories(self, directories: Sequence[str], stem: str) -> tuple[list[Path], int]:
        """Return the recordings with `stem` whose paths end in the most `directories`, and that count.

        The lookup is indexed, because every speaker's directory can have a `1.wav`.
        """
        files, suffix = self.list_recordings(stem), [fold_file_name(stem)]
        for name in map(fold_file_name, reversed(directories)):
            if (groups := self._suffix_index.get(tuple(suffix))) is None:
                groups = {}
                for file in files:
                    if len(file.parts) > len(suffix):
                        groups.setdefault(fold_file_name(file.parts[-1 - len(suffix)]), []).append(file)
                if len(files) > 1:
                    self._suffix_index[tuple(suffix)] = groups
            if name not in groups:
                break
            files, suffix = groups[name], [*suffix, name]
        return files, len(suffix) - 1

    def _search_by_stem(
        self, directories: list[str], name: str, base_directory: Path, is_foreign: bool, origin: str
    ) -> Path | None:
        files, match_count = self.match_directories(directories, get_media_stem(name))
        if match_count < len(directories):
            # `b/1.wav` never substitutes for a missing `a/1.wav`, but another machine's parents can differ.
            if not is_foreign:
                has_directory = os.path.isdir(base_directory / directories[0])  # noqa: PTH112
                max_depth = 0 if has_directory else len(self.root.parts) + match_count + 1
                files = [file for file in files if len(file.parts) <= max_depth]
            elif files and self._has_expected_sibling(files[0], directories[-1 - match_count], match_count):
                return None
        files = filter_descendants(base_directory, files) or files
        files = [file for file in files if file.parent == base_directory] or files
        files = [file for file in files if fold_file_name(file.name) == fold_file_name(name)] or files
        if len({file.parent for file in files}) > 1:
            self._warning_count += 1
            if self._warning_count <= MAX_AMBIGUITY_WARNINGS:
                logger.warning(
                    "%s: %s matches several recordings (%s), so none is used. Add its directory to the path.",
                    *(origin, name, format_list(files)),
                )
            return None
        return files[0] if files else None

    def _has_expected_sibling(self, file: Path, expected_name: str, match_count: int) -> bool:
        """Return whether the first directory of `file` that differs has a sibling named `expected_name`."""
        if len(file.parts) <= len(self.root.parts) + match_count + 1:
            return False
        return os.path.isdir(file.parents[match_count + 1] / expected_name)  # noqa: PTH112


def _rank_format(name: str) -> int:
    return MEDIA_SUFFIXES.index(name[name.rindex(".") :].lower())
