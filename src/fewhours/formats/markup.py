"""Text cleanup that several formats share."""

import re

# The marker of unintelligible speech that text normalization recognizes.
UNINTELLIGIBLE_MARKER = "xxx"

_NOISE_TAG = re.compile(r"\[[^\[\]]*\]|<[^<>\s]*>|!SIL\b")
_WORD_PART = re.compile(r"(?<=[^\W\d])[<\[][a-zà-ž]{1,3}[>\]](?=[^\W\d])")
_UNINTELLIGIBLE_TAG = re.compile(r"inaudib|unintell|inintell|incompr|indistinct|xxx|\?\?", re.IGNORECASE)
_WHITESPACE = re.compile(r"[^\S\u202f]+")
_UNWRITABLE_CHARACTER = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def remove_noise_tags(text: str, pattern: re.Pattern[str] = _NOISE_TAG) -> str:
    """Remove tags such as `[laughs]` and `<noise>`, and collapse whitespace.

    A tag for unintelligible speech is kept, because it excludes its clip from training. So is an infix or
    an elided sound, as in `s<um>ulat`.
    """
    return collapse_whitespace(pattern.sub(_replace_tag, text))


def _replace_tag(tag: re.Match[str]) -> str:
    is_kept = _UNINTELLIGIBLE_TAG.search(tag[0]) or _WORD_PART.match(tag.string, tag.start())
    return tag[0] if is_kept else " "


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace with a space, except U+202F, which attaches a Mongolian suffix."""
    return _WHITESPACE.sub(" ", text).strip() if "\u202f" in text else " ".join(text.split())


def sanitize_text(text: str) -> str:
    """Replace line breaks, and characters that XML or UTF-8 cannot represent, with spaces."""
    return _UNWRITABLE_CHARACTER.sub(" ", text)
