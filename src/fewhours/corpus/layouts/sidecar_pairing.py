"""Pairing of transcript files with recordings.

The evidence is, in order: a link that resolves, a recording of the same name in the same directory, and a
unique recording of that name in a directory that corresponds to the transcript's.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import (
    ABSOLUTE_PATH,
    MAX_PARENT_LEVELS,
    MediaFinder,
    count_common_prefix,
    count_common_suffix,
    filter_descendants,
    get_media_stem,
    is_file,
    is_media,
    make_absolute,
    split_path,
)
from fewhours.corpus.layouts.split_names import parse_split_name
from fewhours.fileio.names import fold_file_name
from fewhours.formats import Annotation, FileFormat
from fewhours.formats.document import DraftEntry, MediaLink
from fewhours.formats.media_urls import parse_file_url

# Bounds the comparisons per transcript. More recordings than this with one name are ambiguous.
MAX_CANDIDATES = 64
# A name with fewer letters, such as `7` or `s01`, recurs in unrelated directories.
MIN_DISTINCTIVE_LETTERS = 4

_CONTENT_TYPE_DIRECTORY = re.compile(
    r"audio|wav|sound|media|record|clip|video|mp[34]|flac|annot|transc|elan|eaf|praat|te?xt|subtit",
    re.IGNORECASE,
)


class PairedRecording(NamedTuple):
    path: Path
    offset_seconds: float = 0.0


@dataclass(eq=False)
class Sidecar:
    """The part of a transcript file that belongs to one recording."""

    path: Path
    file_format: FileFormat
    annotations: list[Annotation] = field(default_factory=list)
    links: tuple[MediaLink, ...] = ()
    drafts: list[DraftEntry] | None = None
    has_other_parts: bool = False
    """Whether the file covers several recordings, in which case its name identifies none of them."""
    recordings: list[PairedRecording] = field(default_factory=list)
    """The existing recordings; several if the file links one for each microphone."""
    expected_path: Path | None = None
    """The path of the missing recording, if a file with the same stem links it."""

    @cached_property
    def directory(self) -> Path:
        return make_absolute(self.path.parent)

    @property
    def audio(self) -> Path:
        """The first recording, or its expected path if it is missing."""
        if self.recordings or self.expected_path:
            return self.expected_path or self.recordings[0].path
        name = split_path(parse_file_url(self.links[0].locations[0])[0])[1] if self.links else self.path.stem
        return self.directory / (name if is_media(name) else f"{name}.wav")


class _Match(NamedTuple):
    is_linked: bool
    """Whether the link names the recording's directory."""
    similarity: int
    recording: PairedRecording


def pair_recordings(sidecars: list[Sidecar], context: ScanContext) -> None:
    """Set `recordings` on each sidecar for which there is evidence."""
    adjacent = {sidecar: _find_adjacent_recording(sidecar, context.media) for sidecar in sidecars}
    for sidecar in sidecars:
        sidecar.recordings = _resolve_links(sidecar, context.media) if sidecar.links else adjacent[sidecar]
    # In a directory that has pairs, a transcript or a recording without its partner is incomplete.
    paired_directories = {
        sidecar.directory
        for sidecar in sidecars
        if any(
            recording.path.parent == sidecar.directory
            for recording in sidecar.recordings or adjacent[sidecar]
        )
    }
    paired_trees = paired_directories | {parent for path in paired_directories for parent in path.parents}

    linked = [sidecar for sidecar in sidecars if sidecar.links and not sidecar.recordings]
    if context.requires_audio:
        _pair_across_directories(linked, sidecars, paired_trees, context)
    for sidecar in linked:
        sidecar.recordings = sidecar.recordings or adjacent[sidecar]

    # An export has no link, but the file that it was exported from has one.
    originals = {
        (sidecar.directory, fold_file_name(sidecar.path.stem)): sidecar
        for sidecar in sorted(sidecars, key=lambda sidecar: bool(sidecar.recordings))
        if sidecar.links and not sidecar.has_other_parts
    }
    unpaired = []
    for sidecar in (
        sidecar for sidecar in sidecars if not sidecar.recordings and not sidecar.has_other_parts
    ):
        original = originals.get((sidecar.directory, fold_file_name(sidecar.path.stem)), sidecar)
        if original.recordings:
            sidecar.recordings = [PairedRecording(original.audio)]
        else:
            unpaired.append((sidecar, original))
    if context.requires_audio:
        _pair_across_directories(
            [pair[0] for pair in unpaired], sidecars, paired_trees, context, by_stem=True
        )
    for sidecar, original in unpaired:
        if not sidecar.recordings and original is not sidecar:
            sidecar.expected_path = original.audio


def _list_recording_names(sidecar: Sidecar) -> list[str]:
    """Return the names that the file name implies: `talk.ml.srt` and `talk.wav.txt` belong to `talk.wav`."""
    if sidecar.has_other_parts:
        return []
    stem = sidecar.path.stem
    base, _, qualifier = stem.rpartition(".")
    has_qualifier = base and sidecar.file_format.is_timed and qualifier[:1].isalpha()
    return [stem, base] if has_qualifier else [stem]


def _find_adjacent_recording(sidecar: Sidecar, media: MediaFinder) -> list[PairedRecording]:
    for name in _list_recording_names(sidecar):
        if path := media.find_in_directory(name, sidecar.directory):
            return [PairedRecording(path, sidecar.links[0].offset_seconds if sidecar.links else 0.0)]
    return []


def _resolve_links(sidecar: Sidecar, media: MediaFinder) -> list[PairedRecording]:
    """Return all linked audio files that exist; if there are none, the first linked video that does."""
    recordings: list[PairedRecording] = []
    for link in sidecar.links:
        if recordings and not link.is_audio:
            break
        if path := _resolve_link(link, sidecar.directory, media):
            recordings.append(PairedRecording(path, link.offset_seconds))
    return list(dict.fromkeys(recordings))


def _resolve_link(link: MediaLink, directory: Path, media: MediaFinder) -> Path | None:
    targets = _list_targets(link)
    for target in targets:
        # A script can write a link that is relative to the corpus root.
        is_nested = "/" in target and not target.startswith(".") and not ABSOLUTE_PATH.match(target)
        for base in [directory, *(directory.parents[:MAX_PARENT_LEVELS] if is_nested else ())]:
            # A bare name, as in a CHAT file, omits the suffix.
            if ("." in target or "/" in target) and is_file(base / target):
                return make_absolute(base / target)
    paths = (media.find_in_directory(split_path(target)[1], directory) for target in targets)
    return next(filter(None, paths), None)


def _list_targets(link: MediaLink) -> list[str]:
    return [target for location in link.locations for target in parse_file_url(location)]


def _pair_across_directories(
    unpaired: list[Sidecar],
    sidecars: list[Sidecar],
    paired_trees: set[Path],
    context: ScanContext,
    by_stem: bool = False,
) -> None:
    """Search by the linked names or, if `by_stem`, by the file's name. Reject ambiguous matches."""
    matches = {sidecar: _find_matches(sidecar, paired_trees, context, by_stem) for sidecar in unpaired}
    claims: dict[Path, list[tuple[Sidecar, tuple[bool, float]]]] = defaultdict(list)
    for sidecar in sidecars if any(matches.values()) else ():
        for recording in sidecar.recordings:
            claims[recording.path].append((sidecar, (True, float("inf"))))
        for match in matches.get(sidecar, ()):
            claims[match.recording.path].append((sidecar, match[:2]))

    def is_contested(sidecar: Sidecar, match: _Match) -> bool:
        is_generic = not _is_distinctive(match.recording.path.stem)
        return not match.is_linked and any(
            other.directory != sidecar.directory
            and score >= match[:2]
            and (is_generic or other.file_format is sidecar.file_format)
            for other, score in claims[match.recording.path]
        )

    for sidecar, sidecar_matches in matches.items():
        sidecar.recordings = [
            match.recording for match in sidecar_matches if not is_contested(sidecar, match)
        ]


def _find_matches(
    sidecar: Sidecar, paired_trees: set[Path], context: ScanContext, by_stem: bool
) -> list[_Match]:
    links = sidecar.links
    if by_stem:
        offset_seconds = links[0].offset_seconds if links else 0.0
        links = tuple(
            MediaLink((name,), offset_seconds, is_audio=False) for name in _list_recording_names(sidecar)
        )
    matches: list[_Match] = []
    for link in links:
        if matches and not link.is_audio:
            break
        candidates = {
            _Match(*score, PairedRecording(path, link.offset_seconds)): None
            for target in (link.locations if by_stem else _list_targets(link))
            for path in _list_candidates(target, sidecar, context.media)
            if (score := _score_candidate(path, target, sidecar, paired_trees, context))
        }
        best_score = max((match[:2] for match in candidates), default=None)
        best = [match for match in candidates if match[:2] == best_score]
        if len({match.recording.path.parent for match in best}) == 1:
            names = {fold_file_name(split_path(target)[1]) for target in _list_targets(link)}
            matches.append(
                next((match for match in best if fold_file_name(match.recording.path.name) in names), best[0])
            )
    return matches


def _list_candidates(target: str, sidecar: Sidecar, media: MediaFinder) -> list[Path]:
    directories, name = split_path(target)
    paths = media.list_recordings(get_media_stem(name))
    if len(paths) <= MAX_CANDIDATES:
        return paths
    nearby = (filter_descendants(parent, paths) for parent in (sidecar.directory, *sidecar.directory.parents))
    groups = [
        next(filter(None, nearby), []),
        media.match_directories(directories, get_media_stem(name))[0],
        media.match_directories(sidecar.directory.parts, get_media_stem(name))[0],
    ]
    return [path for group in groups if len(group) <= MAX_CANDIDATES for path in group]


def _score_candidate(
    path: Path, target: str, sidecar: Sidecar, paired_trees: set[Path], context: ScanContext
) -> tuple[bool, int] | None:
    """Return the first two fields of `_Match`, or None if `path` is probably another recording."""
    text_parts, audio_parts = sidecar.directory.parts, path.parts[:-1]
    depth = count_common_prefix(text_parts, audio_parts)
    text_branch, audio_branch = text_parts[depth:], audio_parts[depth:]
    link_parts = split_path(target)[0] or list(text_parts)
    link_similarity = count_common_suffix(link_parts, audio_parts)
    names_text_directory = 0 < len(text_branch) <= count_common_suffix(link_parts, text_parts)
    if 0 < len(audio_branch) <= link_similarity and not (
        names_text_directory and len(text_branch) >= len(audio_branch)
    ):
        return True, link_similarity
    score = False, link_similarity + len(set(text_parts) & set(audio_parts))
    if context.choices.audio_dir:
        return score

    branch_names = text_branch[:1] + audio_branch[:1]
    if any(
        parse_split_name(name) or Path(*text_parts[:depth], name) in paired_trees for name in branch_names
    ):
        return None
    # `txt/anu` corresponds to `wav/anu`, but not to `wav/biju`.
    is_parallel = text_branch[1:] == audio_branch[1:]
    if not sidecar.links:
        return score if is_parallel else None
    if not is_parallel and min(len(text_branch), len(audio_branch)) > 1 and not _is_distinctive(path.stem):
        return None
    # The link places the recording in `a/7`, so `b/7` has it only if the names show that it was moved.
    if names_text_directory and audio_branch and not _is_distinctive(path.stem):
        return score if any(map(_CONTENT_TYPE_DIRECTORY.search, branch_names)) else None
    return score


def _is_distinctive(stem: str) -> bool:
    """Return False for counters, including those of recorders and cameras, such as `ZOOM0001`."""
    return sum(map(str.isalpha, stem)) >= MIN_DISTINCTIVE_LETTERS and not re.fullmatch(
        r"[^\W\d_]+[ _-]?\d+", stem
    )
