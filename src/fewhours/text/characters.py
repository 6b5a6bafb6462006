"""The context-free mapping of each character: by its Unicode category, with a table of exceptions."""

import unicodedata
from collections.abc import Iterable

type Rule = tuple[str, str]

ZWNJ, ZWJ, ZWSP = "\u200c", "\u200d", "\u200b"
APOSTROPHE_VARIANTS = "’‘`´′׳"
HYPHEN_VARIANTS = "‐‑"
BRACKETS = "()[]{}<>"
NUMBER_SEPARATORS = ".,:"
# A regular expression for a lowercase Latin, Greek or Cyrillic letter.
CASED_LETTER = "[a-z\xdf-\u052f\u1d00-\u1fff]"
# Kept between two letters in every orthography, unless the language's rules drop them.
MEDIAL_MARKS = "'·" + ZWNJ + ZWJ
SPOKEN_SYMBOLS = "%‰٪°&@+±×÷℃℉№§㎏㎜㎝㎞㎡"
WORD_LIGATURES = "".join(map(chr, range(0xFDF0, 0xFDFE)))

# Unicode classes these as punctuation or symbols, but they spell words. In order: Sindhi, Burmese, Shan,
# Aiton, New Tai Lue, Tai Viet, Limbu, Ahom, Indic abbreviations, the Tironian et and Arabic honorifics.
_WORD_SIGNS = "۽۾၌၍၎၏႞႟꩷꩸꩹᧞᧟꫞꫟᥀𑜿৺୰௳௴௵௶௷௸௺౿൏൹⁊" + "".join(map(chr, [*range(0xFD40, 0xFD50), 0xFDFE, 0xFDFF]))
# Spacing tone, length and phonation marks that Unicode classes as modifier symbols.
_MODIFIER_SYMBOLS = "".join(
    character
    for character in map(chr, [*range(0x02C2, 0x0300), *range(0xA700, 0xA722), 0xA789, 0xA78A, 0xAB5B])
    if unicodedata.category(character) == "Sk"
)
# Format characters that are spelling: the Mongolian vowel separator.
_SPELLING_CONTROLS = "\u180e"
# Case folding differs from lowercasing for these. It would also change the spelling of ß and final sigma.
_CASE_FOLDED = "µſẛ" + "".join(map(chr, [*range(0xAB70, 0xABC0), *range(0x13F8, 0x13FE)]))
CASE_FOLDING = {character: character.casefold() for character in _CASE_FOLDED}

CHARACTER_EXCEPTIONS = {
    **{
        character: character
        for character in MEDIAL_MARKS
        + NUMBER_SEPARATORS
        + WORD_LIGATURES
        + _WORD_SIGNS
        + _MODIFIER_SYMBOLS
        + _SPELLING_CONTROLS
    },
    **{symbol: f" {symbol} " for symbol in SPOKEN_SYMBOLS},
    **dict.fromkeys(APOSTROPHE_VARIANTS, "'"),
    # Word-internal but silent: Armenian intonation marks, gershayim, tatweel, variation selectors.
    **dict.fromkeys("՛՜՞״ـ\u034f\ufe0e\ufe0f", ""),
    "٪": " % ",
    "٫": ".",
    "٬": ",",
    # Deprecated or discouraged letters that contain a mark.
    "ŀ": "l·",
    "ŉ": "'n",
}

# Glyph variants of ordinary letters. Other compatibility forms are contrastive: kʰa is not kha.
_PRESENTATION_TAGS = ("<wide>", "<narrow>", "<font>", "<isolated>", "<initial>", "<medial>", "<final>")
_LIGATURES = "ﬀﬁﬂﬃﬄﬅﬆĳ"


class CharacterTable(dict[int, str]):
    """A table for `str.translate` that computes each character's entry on first use."""

    def __init__(self, exceptions: Iterable[Rule], keep_case: bool) -> None:
        super().__init__({ord(old): new for old, new in exceptions})
        self[ord("\n")] = "\n"
        self._keep_case = keep_case

    def __missing__(self, code_point: int) -> str:
        self[code_point] = mapped = self._map_character(chr(code_point))
        return mapped

    def _map_character(self, character: str) -> str:
        if character in _LIGATURES or unicodedata.decomposition(character).startswith(_PRESENTATION_TAGS):
            plain = unicodedata.normalize("NFKC", character)
            return (plain if self._keep_case else plain.lower()).translate(self)
        category = unicodedata.category(character)
        if category == "Nd":
            return str(unicodedata.digit(character))
        if category == "Sc":
            return f" {character} "
        if category in ("Cf", "Cs"):
            return ""
        # Private-use and unassigned code points are letters: some scripts are newer than Python's tables.
        return character if category[0] in "LMN" or category in ("Co", "Cn") else " "


def is_mark(character: str) -> bool:
    """Return whether `character` is punctuation or a symbol that only some orthographies use as a letter."""
    return (
        unicodedata.category(character)[0] in "PS"
        and character not in _WORD_SIGNS + _MODIFIER_SYMBOLS + WORD_LIGATURES
    )


def is_spoken_symbol(character: str) -> bool:
    """Return whether `character` is a symbol that is read aloud as a word, such as `%` or `$`."""
    return character in SPOKEN_SYMBOLS or unicodedata.category(character) == "Sc"
