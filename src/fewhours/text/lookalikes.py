"""Inference of the marks and letters that a corpus uses interchangeably, such as `'` and `ʼ`."""

import re

APOSTROPHE_LETTERS = "ʼꞌ"
OKINA = "ʻ"
# In these Polynesian languages, any apostrophe inside a word is the ʻokina.
_OKINA_CODES = ("haw", "sm", "smo", "to", "ton", "ty", "tah", "rar", "rap", "wls", "fud", "mrq")
# Each keyboard mark, with the Unicode letters that it substitutes for. A longer mark precedes its prefix.
_LETTERS_BY_MARK = {"||": "ǁ", "|": "ǀ", "!": "ǃ", "≠": "ǂ", ":": "ː꞉", "=": "꞊"}
# A rarer letter is converted to the apostrophe, so that it does not respell the rest of the corpus.
MIN_LETTER_FRACTION = 0.2
# The minimum fraction of words in common, if two characters are variants of one letter.
MIN_SHARED_FRACTION = 0.1


def infer_lookalikes(text: str, marks: str, language_code: str) -> tuple[str, ...]:
    """Return `Orthography.lookalikes`. In `text`, apostrophe variants are already `'`."""
    lookalikes = _infer_apostrophe_lookalikes(text, language_code, is_apostrophe_letter="'" in marks)
    for mark, letters in _LETTERS_BY_MARK.items():
        if mark[0] in marks and (present := [letter for letter in letters if letter in text]):
            letter = max(present, key=text.count)
            # A few IPA transcriptions in a text do not change its spelling.
            if text.count(letter) >= MIN_LETTER_FRACTION * text.count(mark):
                lookalikes.append(mark + letter)
    return tuple(lookalikes)


def _infer_apostrophe_lookalikes(text: str, language_code: str, *, is_apostrophe_letter: bool) -> list[str]:
    letters = [letter for letter in APOSTROPHE_LETTERS if letter in text]
    if OKINA in text and (
        language_code in _OKINA_CODES
        or (not letters and ("'" not in text or _has_shared_words(text.lower())))
    ):
        letters.append(OKINA)
    preferred = max(letters, key=text.count, default="'")
    if is_apostrophe_letter and text.count(preferred) < MIN_LETTER_FRACTION * text.count("'"):
        preferred = "'"
    if not (letters or is_apostrophe_letter):
        return []
    return [variant + preferred for variant in sorted({"'", *APOSTROPHE_LETTERS, *letters} - {preferred})]


def _has_shared_words(text: str) -> bool:
    """Return whether words occur with both `ʻ` and `'`, which are distinct letters in Uzbek."""
    words = set(re.findall(r"[\w']+", text))
    with_okina = {word.replace(OKINA, "'") for word in words if OKINA in word}
    with_apostrophe = {word.replace(OKINA, "'") for word in words if "'" in word and OKINA not in word}
    return len(with_okina & with_apostrophe) > MIN_SHARED_FRACTION * min(
        len(with_okina), len(with_apostrophe)
    )
