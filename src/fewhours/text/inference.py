"""Inference of a normalizer from the user's own text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fewhours.text.annotations import (
    AnnotationRules,
    find_spoken_prefixes,
    infer_notes,
    infer_speaker_style,
    remove_possible_prefix,
)
from fewhours.text.characters import APOSTROPHE_VARIANTS, HYPHEN_VARIANTS, ZWSP
from fewhours.text.languages import get_language_rules, parse_language_code
from fewhours.text.lookalikes import infer_lookalikes
from fewhours.text.marks import infer_marks
from fewhours.text.normalizer import Normalizer, find_self_mapped_marks
from fewhours.text.orthography import Orthography, join_distinct
from fewhours.text.rules import CURLY_QUOTES
from fewhours.text.token_counts import MIN_FREQUENT_RATE, MIN_LETTER_RATE, TokenCounts

# A longer text is sampled at regular intervals: this is about 80,000 words.
MAX_SAMPLE_CHARACTERS = 600_000
# The zero-width space, the Tibetan tsheg, the Ethiopic wordspace, and the word dividers of other scripts.
WORD_SEPARATORS = ZWSP + "་፡᛫⸱⸰𐤟𐎟𐏐"
# The minimum ratio of separators to spaces. Web text has a few zero-width spaces in any script.
MIN_SEPARATOR_RATIO = 0.3
# The minimum fraction of ‘ and of ’ that are paired, if they are quotation marks.
MIN_PAIRED_FRACTION = 0.8


def infer_normalizer(
    texts: Iterable[str],
    lang: str = "und",
    *,
    letters: str | None = None,
    keep_case: bool = False,
    replacements: Mapping[str, str] | None = None,
    base: Normalizer | None = None,
) -> Normalizer:
    """Return the normalizer for the orthography of the raw `texts`.

    `letters` lists all marks that are letters, in place of the inferred ones. `base` is the normalizer of a
    model that is being retrained: its letters, replacements and case setting are retained.

    >>> infer_normalizer(["Takò:'a ne?", "“Wenré: ki.”"])("Wenré: takò:'a!")
    "wenré: takò:'a"
    """
    language_code = parse_language_code(lang)
    replacements = {**dict(base.replacements if base else ()), **(replacements or {})}
    # A repeated line is no further evidence.
    lines = list(dict.fromkeys(texts))
    if replacements:
        lines = list(
            map(Normalizer.for_language(lang).with_replacements(replacements).replace_substrings, lines)
        )
    sample = lines[:: 1 + sum(map(len, lines)) // MAX_SAMPLE_CHARACTERS]

    orthography, annotations = _infer_conventions(sample, language_code)
    if letters is not None:
        orthography = Orthography(word_separator=orthography.word_separator).with_letters(letters)
    elif orthography.punctuated_forms and len(sample) < len(lines):
        # The exceptions must cover every word of the text.
        orthography = _infer_orthography(list(map(annotations.remove, lines)), language_code)
    orthography = replace(orthography, keep_case=keep_case or bool(base and base.orthography.keep_case))
    orthography = _normalize_forms(orthography, language_code)
    if base and letters is None:
        orthography = _merge_orthographies(base.orthography, orthography)
    orthography = orthography.with_letters(find_self_mapped_marks(replacements))
    return Normalizer.from_orthography(language_code, orthography, annotations).with_replacements(
        replacements
    )


def _infer_conventions(lines: Sequence[str], language_code: str) -> tuple[Orthography, AnnotationRules]:
    annotations = replace(infer_notes(lines), speaker_style="none")
    lines = list(map(annotations.remove, lines))
    # Whether a colon is a letter is first decided without the line starts, which may be speaker prefixes.
    without_prefixes = list(map(remove_possible_prefix, lines))
    orthography = _infer_orthography(without_prefixes, language_code)
    spoken_prefixes = find_spoken_prefixes(lines)
    speaker_style = infer_speaker_style(lines, spoken_prefixes, is_colon_letter=":" in orthography.marks)
    annotations = replace(annotations, speaker_style=speaker_style, spoken_prefixes=spoken_prefixes)
    spoken_lines = list(map(annotations.remove, lines))
    changed_count = sum(map(str.__ne__, spoken_lines, without_prefixes, strict=True))
    if changed_count and (":" in orthography.marks or changed_count > MIN_FREQUENT_RATE * len(lines)):
        orthography = _infer_orthography(spoken_lines, language_code)
    return orthography, annotations


def _infer_orthography(lines: Sequence[str], language_code: str) -> Orthography:
    text = "\n".join(lines)
    separator = _infer_word_separator(text)
    for pattern, replacement in get_language_rules(language_code).before:
        text = re.sub(pattern, replacement, text)
    text = text.replace(separator, " ")
    if has_curly_quotes := _has_curly_quotes(text):
        for pattern, _ in CURLY_QUOTES:
            text = re.sub(pattern, " “ ", text)
    distinct_apostrophes = _find_distinct_apostrophes(text)
    for variants, preferred in ((APOSTROPHE_VARIANTS, "'"), (HYPHEN_VARIANTS, "-")):
        for variant in set(variants) - distinct_apostrophes:
            text = text.replace(variant, preferred)
    orthography = infer_marks(TokenCounts(text.split("\n"), language_code), language_code)
    is_edge_letter = "'" in orthography.initial_marks + orthography.final_marks
    return replace(
        orthography,
        word_separator=separator,
        has_curly_quotes=has_curly_quotes and is_edge_letter,
        lookalikes=infer_lookalikes(text, orthography.marks, language_code),
    )


def _infer_word_separator(text: str) -> str:
    separator = max(WORD_SEPARATORS, key=text.count)
    count = text.count(separator)
    return separator if count > MIN_SEPARATOR_RATIO * text.count(" ") else " "


def _has_curly_quotes(text: str) -> bool:
    """Return whether ‘ and ’ at word edges occur in pairs."""
    if "‘" not in text:
        return False
    pair_count = len(re.findall(r"‘(?<!\w.)[^‘\n]*?’(?!\w)", text))
    edge_counts = [len(re.findall(pattern, text)) for pattern, _ in CURLY_QUOTES]
    return pair_count > 0 and pair_count >= MIN_PAIRED_FRACTION * max(edge_counts)


def _find_distinct_apostrophes(text: str) -> set[str]:
    """Return the apostrophe variants that contrast with another one, as ‘ does with ’ in Uzbek."""
    if not any(variant in text for variant in "‘`´"):
        return set()
    min_count = MIN_LETTER_RATE * text.count(" ")
    words: dict[str, Counter[str]] = {}
    for variants in ("'’", "‘", "`", "´"):
        # Only after a letter, where an opening quotation mark does not occur.
        contexts = Counter(re.findall(rf"[{variants}](?<=(\w\w).)(\w{{0,3}})", text.lower()))
        if contexts.total() > min_count:
            words[variants] = Counter({" ".join(context): count for context, count in contexts.items()})
    if "`" in words and "´" in words:
        return {"`", "´"}
    # Variants of one letter occur in the same words.
    apostrophe_words = words.pop("'’", Counter())
    return {
        variant
        for variant, contexts in words.items()
        if apostrophe_words and 5 * len(contexts.keys() & apostrophe_words.keys()) < len(contexts)
    }


def _normalize_forms(orthography: Orthography, language_code: str) -> Orthography:
    """Convert `punctuated_forms` to the spelling in which the normalizer will look them up."""
    if not (forms := set(orthography.punctuated_forms)):
        return orthography
    if orthography.keep_case:
        forms |= {spelling for form in forms for spelling in (_capitalize_form(form), form.upper())}
    # `EdgeStripper` looks the forms up before any mark is converted to a letter.
    lookalikes = tuple(entry for entry in orthography.lookalikes if entry.endswith("'"))
    normalizer = Normalizer.from_orthography(
        language_code, replace(orthography, punctuated_forms=(), lookalikes=lookalikes), None
    )
    edge_marks = orthography.marks
    spellings = {
        spelling
        for form, spelling in zip(forms, normalizer.many(forms), strict=True)
        # A form whose mark is not a letter on that edge needs no exception.
        if spelling and _count_edge_marks(spelling, edge_marks) >= max(_count_edge_marks(form, edge_marks), 1)
    }
    return replace(orthography, punctuated_forms=tuple(sorted(spellings)))


def _capitalize_form(form: str) -> str:
    return re.sub(r"\w", lambda match: match[0].upper(), form, count=1)


def _count_edge_marks(form: str, marks: str) -> int:
    return len(form) - len(form.strip(marks))


def _merge_orthographies(base: Orthography, inferred: Orthography) -> Orthography:
    """Add the letters of a new corpus to those of `base`."""
    return replace(
        inferred,
        marks=join_distinct(base.marks, inferred.marks),
        initial_marks=join_distinct(base.initial_marks, inferred.initial_marks),
        final_marks=join_distinct(base.final_marks, inferred.final_marks),
        punctuated_forms=tuple(sorted({*base.punctuated_forms, *inferred.punctuated_forms})),
        digits=join_distinct(base.digits, inferred.digits),
        word_separator=inferred.word_separator if base.word_separator == " " else base.word_separator,
        has_curly_quotes=base.has_curly_quotes or inferred.has_curly_quotes,
        lookalikes=base.lookalikes or inferred.lookalikes,
    )
