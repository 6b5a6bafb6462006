"""The writing direction of user text."""

from collections import Counter
from typing import Literal

import regex

type Direction = Literal["ltr", "rtl"]

_STRONG_CHARACTER = regex.compile(r"(?P<ltr>\p{bc=L})|[\p{bc=R}\p{bc=AL}]")
_RTL_RUN = regex.compile(r"[\p{bc=R}\p{bc=AL}](?:[\p{M}\p{Cf} ]*[\p{bc=R}\p{bc=AL}])*\p{M}*")


def find_first_direction(text: str) -> Direction | None:
    """Return the direction of the first strong character, or None if `text` has none, as in a number."""
    if match := _STRONG_CHARACTER.search(text):
        return "ltr" if match["ltr"] else "rtl"
    return None


def detect_base_direction(text: str) -> Direction:
    """Return "rtl" if at least a third of the words are right-to-left.

    HTML's dir="auto" uses only the first word, which is often a Latin loanword or name.
    """
    counts = Counter(map(find_first_direction, text.split()))
    return "rtl" if counts["rtl"] and 2 * counts["rtl"] >= counts["ltr"] else "ltr"


def isolate_rtl(message: str) -> str:
    """Wrap each right-to-left run in Unicode isolates, so that it does not reorder an adjacent number."""
    return _RTL_RUN.sub("\u2067\\g<0>\u2069", message)
