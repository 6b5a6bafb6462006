"""Language-specific normalization rules, as data.

A rule is a regular expression and its replacement. `before` rules match the raw text. `after` rules match
it after the character table. Neither can assume NFC, which is applied last. Patterns start with a literal
where possible, which lets `re` scan a long text quickly.
"""

from collections import Counter
from typing import Literal, NamedTuple

from fewhours.text.characters import ZWJ, ZWNJ, Rule

# In these scripts a joiner only selects the glyph of a conjunct.
_DROP_JOINERS: tuple[Rule, ...] = ((ZWNJ, ""), (ZWJ, ""))
_MODIFIER_APOSTROPHE: tuple[Rule, ...] = (("ʼ", "'"),)
DOTLESS_I: Rule = ("I(?![\u0300-\u036f])", "ı")


class LanguageRules(NamedTuple):
    """The rules of a language with a standard orthography."""

    other_codes: tuple[str, ...] = ()
    before: tuple[Rule, ...] = ()
    after: tuple[Rule, ...] = ()
    apostrophe: Literal["dropped", "medial", "inferred"] = "dropped"
    """`dropped` where a word-internal apostrophe is a closing quotation mark before a suffix."""


LANGUAGES = {
    "ta": LanguageRules(("tam", "tamil"), after=_DROP_JOINERS),
    # In the next three, a digit is often typed for the letter that it resembles.
    "te": LanguageRules(("tel", "telugu"), before=(("౦(?<=[అ-ౌ].)", "ం"),), after=_DROP_JOINERS),
    "kn": LanguageRules(("kan", "kannada"), before=(("೦(?<=[ಅ-ೌ\u0cd5\u0cd6].)", "ಂ"),), after=_DROP_JOINERS),
    "ml": LanguageRules(
        ("mal", "malayalam"),
        before=(("൪(?<=[അ-ൗ].)", "ർ"),),
        after=(
            *_DROP_JOINERS,
            ("\u0d46\u0d46", "ൈ"),
            ("\u0d4c", "\u0d57"),
            ("\u0d46\u0d57", "\u0d57"),
            ("ൻ്റ", "ന്റ"),
            ("ൻറെ", "ന്റെ"),
        ),
    ),
    "hi": LanguageRules(("hin", "hindi"), after=_DROP_JOINERS),
    "mr": LanguageRules(("mar", "marathi"), after=((f"र्{ZWJ}", "र\u093c्"), *_DROP_JOINERS)),
    "gu": LanguageRules(("guj", "gujarati"), after=_DROP_JOINERS),
    # ZWJ distinguishes ra with ya-phala from reph over ya.
    "bn": LanguageRules(("ben", "bengali", "bangla"), after=((ZWNJ, ""), (f"{ZWJ}(?!(?<=র.)্য)", ""))),
    # ZWJ next to the al-lakuna is part of the spelling.
    "si": LanguageRules(("sin", "sinhala"), after=((ZWNJ, ""), (f"{ZWJ}(?<!\u0dca.)(?!\u0dca)", ""))),
    "dv": LanguageRules(("div", "dhivehi", "divehi"), after=(*_DROP_JOINERS, ("الله", "\ufdf2"))),
    # A particle follows a closing quotation mark or bracket without a space, and is part of the word.
    "ko": LanguageRules(
        ("kor", "korean"),
        before=(('[”")\\]>》〉」』](?=[가-힣\u1100-\u1112])', ""), ("[·ㆍ]", " ")),
        after=_DROP_JOINERS,
    ),
    "tr": LanguageRules(("tur", "turkish"), (DOTLESS_I, *_MODIFIER_APOSTROPHE), apostrophe="medial"),
    "az": LanguageRules(("aze", "azj", "azerbaijani"), (DOTLESS_I,), apostrophe="inferred"),
    "sw": LanguageRules(("swa", "swh", "swahili"), _MODIFIER_APOSTROPHE, apostrophe="inferred"),
    "en": LanguageRules(("eng", "english"), _MODIFIER_APOSTROPHE, apostrophe="medial"),
}
# A double quotation mark inside a Hebrew word is typed for the gershayim.
_DEFAULT_RULES = LanguageRules(before=(('"(?<=[א-ת].)(?=[א-ת])', "״"),), apostrophe="inferred")

# These languages use no sentence punctuation or quotation mark as a letter.
_STANDARD_PUNCTUATION_CODES = "en es spa spanish"
# Frequent words that identify such a text without a language code.
_FUNCTION_WORDS = """
the and of that was were you your it it's is are with for from this they she have had has said what why not
but would will there their when which i'm don't his him been yes okay maybe how where hello please thanks
ready really know think just about
el los las del que qué por con una para pero está están es dijo cómo dónde muy más usted él ella luego fue
"""
# In running English or Spanish text, these words are 20% to 30% of all tokens.
MIN_FUNCTION_WORD_RATE, MIN_FUNCTION_WORD_TYPES = 0.1, 2

# Keyboard variants of one letter in these languages. They are distinct letters in others: Pashto contrasts
# both forms of yeh, and Uyghur contrasts yeh with alef maksura.
_PERSIAN_KAF: tuple[Rule, ...] = (("\u0643", "\u06a9"),)
_PERSIAN_YEH: tuple[Rule, ...] = (("\u06cc\u0654", "\u0626"), ("\u064a", "\u06cc"), ("\u0649", "\u06cc"))
_KEYBOARD_VARIANTS: dict[str, tuple[Rule, ...]] = {
    "fa fas per pes prs persian farsi dari": (*_PERSIAN_KAF, *_PERSIAN_YEH, ("\u06c0", "\u0647\u0654")),
    "ur urd urdu ckb sdh az azb glk mzn lrc luz bqi haz pa pan pnb skr hno hnd bal bcc bgn bgp brh": (
        *_PERSIAN_KAF,
        *_PERSIAN_YEH,
    ),
    "ps pus pbt pbu pst pashto": _PERSIAN_KAF,
    "ar ara arb arz ary arq aeb apc acm afb ars arabic": (("\u06a9", "\u0643"), ("\u06cc", "\u064a")),
    "ug uig uyghur": (("\u06a9", "\u0643"), ("\u06cc", "\u0649")),
    "ro ron rum romanian": (("ş", "ș"), ("ţ", "ț"), ("Ş", "Ș"), ("Ţ", "Ț")),
    "tr az": (("ș", "ş"), ("Ș", "Ş")),
    "uz uzb uzn uzbek": tuple((letter + mark, letter + "ʻ") for letter in "ogOG" for mark in "'‘ʼ"),
    "cv chv chuvash": (("ă", "ӑ"), ("ĕ", "ӗ"), ("ç", "ҫ"), ("ÿ", "ӳ")),
    "os oss ossetian": (("æ", "ӕ"),),
}

_CANONICAL_CODES = {alias: code for code, rules in LANGUAGES.items() for alias in (code, *rules.other_codes)}


def parse_language_code(lang: str) -> str:
    """Return `ml` for ML, ml-IN, mal_Mlym or Malayalam. An unlisted code is only lowercased."""
    language_code = lang.strip().lower().replace("_", "-")
    return _CANONICAL_CODES.get(language_code.partition("-")[0], language_code or "und")


def get_language_rules(language_code: str) -> LanguageRules:
    return LANGUAGES.get(language_code, _DEFAULT_RULES)


def has_standard_punctuation(language_code: str, word_counts: Counter[str]) -> bool:
    """Return whether the code, or else the text, is of a language whose marks are only punctuation."""
    if language_code != "und":
        return language_code.partition("-")[0] in _STANDARD_PUNCTUATION_CODES.split()
    counts = [word_counts[word] for word in _FUNCTION_WORDS.split() if word in word_counts]
    return (
        len(counts) >= MIN_FUNCTION_WORD_TYPES and sum(counts) >= MIN_FUNCTION_WORD_RATE * word_counts.total()
    )


def get_keyboard_variants(language_code: str) -> tuple[Rule, ...]:
    primary_subtag = language_code.partition("-")[0]
    return tuple(
        variant
        for language_codes, variants in _KEYBOARD_VARIANTS.items()
        if primary_subtag in language_codes.split()
        for variant in variants
    )
