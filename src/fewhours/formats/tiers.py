"""Selection of the ELAN or Praat tiers that contain the transcript."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.output_tiers import NATIVE_TIER, TRANSCRIPTION_TIER
from fewhours.messages import format_list

# Words in the tier names of ELAN templates, Toolbox, FLEx and SayMore.
_TRANSCRIPT_NAME = re.compile(
    r"trans[ck]ri\w*|tx|txt|texte?|texto|orth\w*|orto\w*|utterances?|sentences?|speech|spch"
)
_AUXILIARY_NAME = re.compile(
    r"translat\w*|tradu\w*|übersetzung|terjemahan|перевод|ft[a-z]?|free|lit|glos\w*|gls|ge|notes?|notas?|nt"
    r"|comm?ent\w*|ref|id|segnum|title|pos|ps|morph\w*|mb"
)
_SUBDIVISION_NAME = re.compile(r"words?|wd|phones?|phonemes?|syllables?")
_TRANSLATION_LANGUAGE = re.compile(
    r"english|eng?|french|français|spanish|español|portuguese|português|russian|german|indonesian|chinese"
)
_IDENTIFIER = re.compile(r"\S*\d\d[a-z]?|\d+|\S*[._-]\d+")


def select_tiers(document: Document, patterns: Sequence[str] = ()) -> list[Tier]:
    """Return the tiers that match `patterns`; without patterns, infer the transcript tiers."""
    if not document.has_named_tiers:
        return document.tiers
    if patterns:
        return _select_matching_tiers(document, patterns)
    tiers = _infer_transcript_tiers(document)
    speakers = {None, *map(get_speaker, tiers)}
    omitted = [
        tier.name
        for tier in document.tiers
        if tier.annotations
        and not tier.parent
        and get_speaker(tier) not in speakers
        and not _is_auxiliary(tier)
    ]
    if omitted:
        logger.warning(
            "%s: another speaker's tier is not read: %s. To read it, set `tiers` once for each speaker.",
            *(document.path, format_list(omitted)),
        )
    return tiers


def list_tier_patterns(document: Document, tiers: Iterable[Tier]) -> list[str]:
    """Return the patterns that select exactly `tiers`, whose names need not be unique."""
    return [f"#{document.tiers.index(tier) + 1}" for tier in tiers]


def fill_empty_tier(tier: Tier) -> Tier:
    """Return a copy of `tier` with at least one annotation, since selection ignores a tier without text."""
    return replace(tier, annotations=tier.annotations or [Annotation(text="", start=None, end=None, line=1)])


def merge_tiers(tiers: list[Tier]) -> list[Annotation]:
    """Return the annotations of `tiers` with their speakers, in time order if all have times."""
    names_are_speakers = len({tier.name for tier in tiers}) > 1
    annotations = []
    for tier in tiers:
        speaker = get_speaker(tier)
        if speaker is None and names_are_speakers and not TRANSCRIPTION_TIER.fullmatch(tier.name):
            speaker = tier.name
        annotations += [
            replace(item, text=" ".join(item.text.split()), speaker=item.speaker or speaker)
            for item in tier.annotations
        ]
    if tiers and not tiers[0].name and any(item.start is None or item.recording for item in annotations):
        return annotations
    return sorted(annotations, key=lambda item: (item.start is None, item.start or 0, item.line))


def match_tiers(document: Document, pattern: str) -> list[Tier]:
    """Return the tiers with this name, name without the speaker, `#number` or glob pattern."""
    pattern = pattern.casefold()
    return [
        tier
        for number, tier in enumerate(document.tiers, 1)
        if pattern in (tier.name.casefold(), get_role(tier), f"#{number}")
        or fnmatchcase(tier.name.casefold(), pattern)
    ]


def find_unmatched_patterns(documents: Sequence[Document], patterns: Sequence[str]) -> list[str]:
    """Return the `patterns` that match no tier of `documents`.

    One list of patterns serves all corpora of a command, so such a pattern is an error only if it could be
    a misspelling: some tier that could be a transcript is not selected.
    """
    documents = [document for document in documents if document.has_named_tiers and not _is_native(document)]
    unmatched = [
        pattern for pattern in patterns if not any(match_tiers(document, pattern) for document in documents)
    ]
    for document in documents if unmatched else ():
        selected = {tier for pattern in patterns for tier in match_tiers(document, pattern)}
        if any(
            tier.annotations and tier not in selected and not _is_auxiliary(tier) for tier in document.tiers
        ):
            raise _make_unknown_tier_error(document, unmatched)
    return unmatched if documents else []


def _select_matching_tiers(document: Document, patterns: Sequence[str]) -> list[Tier]:
    matched = {tier for pattern in patterns for tier in match_tiers(document, pattern)}
    tiers = [tier for tier in document.tiers if tier in matched]
    if _is_native(document) and (not tiers or "transcription" in patterns):
        # Corrected drafts can be among the corpora that the patterns were written for.
        tiers = [tier for tier in document.tiers if TRANSCRIPTION_TIER.fullmatch(tier.name)]
    if not tiers:
        raise _make_unknown_tier_error(document, patterns)
    has_numbers = any(pattern.startswith("#") for pattern in patterns)
    if _has_duplicate_names([tier for tier in tiers if tier.annotations]) and not has_numbers:
        raise UserError(
            f"several tiers have the same name: {_format_tier_names(document)}. Set `tiers` to a number, "
            "such as '#1'.",
            code="ambiguous_tier",
            path=document.path,
            parameter="tiers",
        )
    return tiers


def _infer_transcript_tiers(document: Document) -> list[Tier]:
    nonempty_tiers = [tier for tier in document.tiers if tier.annotations]
    if not nonempty_tiers:
        return []
    eligible = [tier for tier in document.tiers if not _is_auxiliary(tier)]
    sentence_tiers = [tier for tier in eligible if not _has_name(tier, _SUBDIVISION_NAME)]
    named = [tier for tier in sentence_tiers if _has_name(tier, _TRANSCRIPT_NAME)]
    candidates = [tier for tier in named or sentence_tiers if tier.annotations]
    top_level = [tier for tier in nonempty_tiers if tier.parent is None]
    has_single_root = len(top_level) == 1 and top_level[0] in sentence_tiers
    if not candidates and has_single_root and all(tier.parent for tier in named):
        return top_level
    # A segmented tier without text is a transcript that has not been typed yet.
    blank = named or [tier for tier in sentence_tiers if tier.blank_count and not tier.annotations]
    if blank and all(not named and _has_name(tier, _TRANSLATION_LANGUAGE) for tier in candidates):
        raise UserError(
            f"the transcript tier {format_list([tier.name for tier in blank])} has no text. To use another "
            f"tier, set `tiers` to one of: {format_list([tier.name for tier in nonempty_tiers])}.",
            code="empty_transcript_tier",
            path=document.path,
            parameter="tiers",
        )
    candidates = candidates or [tier for tier in eligible if tier.annotations]
    if is_one_transcript(candidates):
        return candidates
    # Dependent tiers analyze or translate their parent.
    roots = [
        tier for tier in top_level if tier in sentence_tiers and not _has_name(tier, _TRANSLATION_LANGUAGE)
    ]
    if len(roots) == len(top_level) and is_one_transcript(roots):
        return roots
    # A long list is truncated, so the likely tiers come first.
    names = [tier.name for tier in sorted(nonempty_tiers, key=lambda tier: tier not in candidates)]
    raise UserError(
        f"cannot determine the transcript tier among: {format_list(names)}. "
        "Set `tiers`, once for each speaker's tier.",
        code="ambiguous_tier",
        path=document.path,
        parameter="tiers",
    )


def is_one_transcript(tiers: list[Tier]) -> bool:
    """Return whether `tiers` are a single tier, or equivalent tiers of different speakers."""
    if len(tiers) <= 1:
        return bool(tiers)
    if all(TRANSCRIPTION_TIER.fullmatch(tier.name) for tier in tiers) and not _has_duplicate_names(tiers):
        return True
    speakers = set(map(get_speaker, tiers))
    has_one_role = len(set(map(get_role, tiers))) == 1
    has_one_type = len({tier.linguistic_type for tier in tiers}) == 1 and all(
        tier.participant for tier in tiers
    )
    return len(speakers) == len(tiers) and (has_one_role or has_one_type)


def _is_auxiliary(tier: Tier) -> bool:
    """Return whether a tier contains translations, glosses, notes or identifiers."""
    if _has_name(tier, _AUXILIARY_NAME):
        return True
    if _has_name(tier, _TRANSCRIPT_NAME):
        return False
    # One linguistic type often serves all tiers, so the name takes precedence over it.
    texts = {item.text for item in tier.annotations}
    has_identifiers = len(texts) == len(tier.annotations) > 1 and all(map(_IDENTIFIER.fullmatch, texts))
    return has_identifiers or _contains_word(tier.linguistic_type.casefold(), _AUXILIARY_NAME)


def is_named_after_speaker(tier: Tier) -> bool:
    """Return whether the whole name of `tier` can be a speaker's, because it states no role or language."""
    patterns = _TRANSCRIPT_NAME, _SUBDIVISION_NAME, _TRANSLATION_LANGUAGE
    return not (get_speaker(tier) or _is_auxiliary(tier) or any(_has_name(tier, item) for item in patterns))


def _is_native(document: Document) -> bool:
    return all(NATIVE_TIER.fullmatch(tier.name) for tier in document.tiers)


def get_role(tier: Tier) -> str:
    """Return the name without its speaker: `tx` for `tx@Anu`, `Anu - tx` and `Anu_tx`."""
    role = tier.name.partition("@")[0].rpartition(" - ")[2]
    if tier.participant and not NATIVE_TIER.fullmatch(tier.name):
        role = re.sub(rf"(?<![^\W_]){re.escape(tier.participant)}(?![^\W_])", "", role)
    return role.strip("_- ").casefold()


def get_speaker(tier: Tier) -> str | None:
    return tier.participant or tier.name.partition("@")[2] or tier.name.rpartition(" - ")[0] or None


def _has_name(tier: Tier, pattern: re.Pattern[str]) -> bool:
    return _contains_word(get_role(tier), pattern)


def _contains_word(name: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, re.findall(r"[^\W\d_]+", name)))


def _has_duplicate_names(tiers: list[Tier]) -> bool:
    return len({tier.name for tier in tiers}) < len(tiers)


def _format_tier_names(document: Document) -> str:
    names = [tier.name for tier in document.tiers]
    if _has_duplicate_names(document.tiers):
        names = [f"#{number} {name}" for number, name in enumerate(names, 1)]
    return format_list(names)


def _make_unknown_tier_error(document: Document, patterns: Sequence[str]) -> UserError:
    return UserError(
        f"has no tier {format_list(patterns)}. Set `tiers` to one of: {_format_tier_names(document)}.",
        code="unknown_tier",
        path=document.path,
        parameter="tiers",
    )
