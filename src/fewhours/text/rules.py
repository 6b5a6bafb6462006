"""Compilation of a language and an orthography into the tables that a normalizer applies."""

import re
from typing import NamedTuple

from fewhours.text.characters import (
    CASE_FOLDING,
    CASED_LETTER,
    CHARACTER_EXCEPTIONS,
    HYPHEN_VARIANTS,
    MEDIAL_MARKS,
    NUMBER_SEPARATORS,
    ZWJ,
    Rule,
)
from fewhours.text.languages import DOTLESS_I, LANGUAGES, get_keyboard_variants, get_language_rules
from fewhours.text.orthography import Orthography
from fewhours.text.variants import ENCODING_VARIANTS

# Legacy encodings with a joiner. They precede the rules that drop joiners.
_CHILLUS = {"ണ": "ൺ", "ന": "ൻ", "ര": "ർ", "ല": "ൽ", "ള": "ൾ", "ക": "ൿ"}
_JOINER_VARIANTS: tuple[Rule, ...] = (
    *((f"{consonant}്{ZWJ}", chillu) for consonant, chillu in _CHILLUS.items()),
    (f"ত্{ZWJ}", "ৎ"),
)
_DOTTED_I: Rule = ("i\u0307+", "i")  # `str.lower` turns İ into two code points.
CURLY_QUOTES: tuple[Rule, ...] = ((r"‘(?<!\w.)", " "), (r"’(?!\w)", " "))
# A dash and an ellipsis are punctuation even where the single mark is a letter.
_MARK_RUNS = {"-": ("--+", " "), ".": (r"\.\.\.+", " ")}

_MEDIAL = f"[{MEDIAL_MARKS}]"
_AT_WORD_EDGE = rf"(?:(?<!\S.){_MEDIAL}*|{_MEDIAL}*(?!\S))"

# Without a corpus or a listed language, an apostrophe or colon next to a Latin, Greek or Cyrillic letter is
# presumed to be a letter unless it looks like punctuation.
_QUOTATION: Rule = (r"'(?<!\S')((?:[^'\n]|(?<=\S)'(?=\S))*+)'(?!\S)", r"\1")
_FALLBACK_RULES: tuple[Rule, ...] = (
    (rf"[.,:](?!(?<=\d.)\d|(?<={CASED_LETTER}:){CASED_LETTER})", " "),
    _QUOTATION,
    _QUOTATION,  # For a nested quotation.
    (rf"{_MEDIAL}(?!(?<=(?<!\S)'){CASED_LETTER}|(?<={CASED_LETTER}')(?!\S)){_AT_WORD_EDGE}", ""),
)


class RuleTables(NamedTuple):
    characters: tuple[Rule, ...]
    before: tuple[Rule, ...]
    after: tuple[Rule, ...]
    variants: tuple[Rule, ...]


def compile_rules(language_code: str, orthography: Orthography | None) -> RuleTables:
    """Return the tables for `orthography`, or the language's defaults if it is None."""
    uses_fallback = orthography is None and language_code not in LANGUAGES
    orthography = orthography or Orthography()
    language, marks = get_language_rules(language_code), orthography.marks

    characters = CHARACTER_EXCEPTIONS | ({} if orthography.keep_case else CASE_FOLDING)
    if orthography.word_separator != " ":
        characters[orthography.word_separator] = " "
    if "-" in marks:
        characters |= dict.fromkeys(HYPHEN_VARIANTS, "-")
    characters |= {mark: mark for mark in marks}
    characters |= {entry[:-1]: "'" for entry in orthography.lookalikes if entry.endswith("'")}

    before = [rule for rule in language.before if not (orthography.keep_case and rule == DOTLESS_I)]
    if "≠" in marks:
        before.append(("=\u0338", "≠"))
    if orthography.has_curly_quotes:
        before += CURLY_QUOTES

    after = list(_JOINER_VARIANTS)
    if language.apostrophe == "dropped" and "'" not in marks:
        after.append(("'", ""))
    after += [*language.after, _DOTTED_I, *(_FALLBACK_RULES if uses_fallback else _compile_mark_rules(marks))]

    variants = ENCODING_VARIANTS + get_keyboard_variants(language_code)
    return RuleTables(tuple(characters.items()), tuple(before), tuple(after), variants)


def _compile_mark_rules(marks: str) -> list[Rule]:
    rules = [rule for mark, rule in _MARK_RUNS.items() if mark in marks]
    # One rule per character, since `re` finds a literal several times faster than a character class.
    rules += [(rf"{re.escape(mark)}(?!(?<=\d.)\d)", " ") for mark in NUMBER_SEPARATORS if mark not in marks]
    # With any marks, `EdgeStripper` handles word edges.
    return rules if marks else rules + [(mark + _AT_WORD_EDGE, "") for mark in MEDIAL_MARKS]
