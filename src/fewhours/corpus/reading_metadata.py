"""The steps that follow every layout: drafts, options, languages, speakers and unique ids."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext, parse_origin
from fewhours.corpus.layouts.records import TextRecord
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.fileio.cache import get_cache_directory
from fewhours.fileio.tables import escape_surrogates
from fewhours.messages import format_count, format_list
from fewhours.text import parse_language_code

LANGUAGE_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]+)*", re.IGNORECASE)
_SURROGATE = re.compile("[\udc80-\udcff]")
_DRAFT_REMEDY = "Correct it, or if you have checked it and it is right, set `accept_drafts`."


def select_references(
    utterances: list[Utterance], path: Path, context: ScanContext
) -> tuple[list[Utterance], list[Utterance]]:
    """Return the utterances to use, and the unedited drafts that are excluded."""
    drafts = [utterance for utterance in utterances if utterance.is_draft]
    if context.is_hypothesis or context.keeps_drafts or not drafts:
        return utterances, []
    if context.choices.accept_drafts:
        return [replace(utterance, is_draft=False) for utterance in utterances], []
    if len(drafts) == len(utterances):
        raise UserError(
            f"all text ({format_count(len(drafts), 'segment')}) is unedited machine output, which is not a "
            f"reference. {_DRAFT_REMEDY}",
            code="unedited_draft",
            path=path,
            parameter="accept_drafts",
        )
    reason = (
        f"{len(drafts):,} of {len(utterances):,} segments have unedited machine text, which is not a "
        f"reference. {_DRAFT_REMEDY}"
    )
    for draft in drafts:
        context.exclude_utterance(draft, "unedited_draft", reason)
    return [utterance for utterance in utterances if not utterance.is_draft], drafts


def normalize_metadata(utterances: list[Utterance], context: ScanContext) -> list[Utterance]:
    """Apply `context.choices`, and make ids, speakers and languages consistent."""
    choices = context.choices
    if choices.resplit:
        utterances = [replace(item, split=None) if item.split else item for item in utterances]
    if choices.speaker_folders:
        utterances = [
            replace(item, speaker=item.speaker or item.audio.parent.name or None) for item in utterances
        ]
    if choices.track or choices.channel:
        utterances = [
            replace(item, track=item.track or choices.track, channel=item.channel or choices.channel)
            for item in utterances
        ]
    utterances = _merge_speaker_spellings(utterances)
    if context.requires_audio:
        utterances = _normalize_languages(utterances)
    # A repeated id in a file that is scored is an error, so it must remain visible.
    if not (utterances and isinstance(utterances[0], TextRecord)):
        utterances = assign_unique_ids(utterances)
    return _escape_file_names(utterances)


def check_single_language(sources: list[tuple[Path, list[Utterance]]], root: Path) -> None:
    """Reject a directory whose subdirectories are corpora in different languages."""
    directories = {
        frozenset(map(parse_language_code, filter(None, {item.language for item in utterances}))): directory
        for directory, utterances in sources
    }
    directories.pop(frozenset(), None)
    if len(directories) > 1:
        raise UserError(
            f"there are several languages. Pass one directory: {format_list([*directories.values()])}.",
            code="multiple_languages",
            path=root,
        )


def _normalize_languages(utterances: list[Utterance]) -> list[Utterance]:
    """Replace language names with codes. Remove an unknown name, unless that would merge two languages."""
    languages = {utterance.language for utterance in utterances if utterance.language}
    codes = {name: parse_language_code(name) for name in languages if not LANGUAGE_CODE.fullmatch(name)}
    unknown_names = {name for name, code in codes.items() if not LANGUAGE_CODE.fullmatch(code)}
    if unknown_names and len(set(map(parse_language_code, languages))) > 1:
        utterance = next(utterance for utterance in utterances if utterance.language in unknown_names)
        path, line = parse_origin(utterance.origin)
        raise UserError(
            f"this corpus has several languages, and {utterance.language!r} is not a language code. "
            "Write a code such as ml or yo for each.",
            code="unknown_language",
            path=path,
            line=line,
        )
    return [
        replace(
            utterance, language=None if utterance.language in unknown_names else codes[utterance.language]
        )
        if utterance.language in codes
        else utterance
        for utterance in utterances
    ]


def _merge_speaker_spellings(utterances: list[Utterance]) -> list[Utterance]:
    """`Anu` and `anu` are one speaker, who must not be assigned to two splits."""
    names = sorted({utterance.speaker for utterance in utterances if utterance.speaker})
    keys = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names}
    canonical_names = {key: name for name, key in reversed(keys.items())}
    if len(canonical_names) == len(names):
        return utterances
    return [
        replace(utterance, speaker=canonical_names[keys[utterance.speaker]])
        if utterance.speaker
        else utterance
        for utterance in utterances
    ]


def _escape_file_names(utterances: list[Utterance]) -> list[Utterance]:
    """Escape non-UTF-8 bytes in the fields that derive from file names."""
    fields = "".join([f"{item.id}{item.speaker}{item.origin}" for item in utterances])
    if fields.isascii() or not _SURROGATE.search(fields):
        return utterances
    return [
        replace(
            utterance,
            id=escape_surrogates(utterance.id),
            speaker=utterance.speaker and escape_surrogates(utterance.speaker),
            origin=escape_surrogates(utterance.origin),
        )
        for utterance in utterances
    ]


def assign_unique_ids(utterances: list[Utterance]) -> list[Utterance]:
    """Disambiguate repeated ids by the directory of their audio, and then by a numeric suffix."""
    id_counts = Counter(utterance.id for utterance in utterances)
    if len(id_counts) == len(utterances):
        return utterances
    # Cache directories are meaningless, and differ between machines.
    cache_directory = get_cache_directory()
    directories = {utterance.audio.parent for utterance in utterances if id_counts[utterance.id] > 1}
    directories = {directory for directory in directories if not directory.is_relative_to(cache_directory)}
    levels = zip(*(directory.parts for directory in directories), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    used_ids = {clip_id for clip_id, count in id_counts.items() if count == 1}
    duplicate_counts: Counter[str] = Counter()
    result = []
    for utterance in utterances:
        if id_counts[utterance.id] > 1:
            directory = utterance.audio.parent
            prefix = directory.parts[common_depth:] if directory in directories else ()
            clip_id = base_id = "/".join([*prefix, utterance.id])
            while clip_id in used_ids:
                duplicate_counts[base_id] += 1
                clip_id = f"{base_id}-{duplicate_counts[base_id] + 1}"
            used_ids.add(clip_id)
            utterance = replace(utterance, id=clip_id)
        result.append(utterance)
    return result
