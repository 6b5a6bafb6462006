"""Normalization steps that skip the parts of a long text that cannot change.

Outside ASCII, `str.translate` and NFC each cost about 40 ns per character, and a histogram about 3 ns.
"""

import unicodedata
from collections.abc import Container, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

MIN_BULK_LENGTH = 10_000
MAX_REPLACE_CALLS = 100
MAX_DISTINCT_CHARACTERS = 1000


def find_distinct_characters(text: str) -> str:
    """Return each character of `text` once, in code point order."""
    if len(text) < MIN_BULK_LENGTH:
        return "".join(sorted(set(text)))
    return "".join(map(chr, np.flatnonzero(np.bincount(_to_code_points(text))).tolist()))


def translate_text(text: str, table: Mapping[int, str], *, keep_case: bool) -> str:
    """Lowercase `text` unless `keep_case`, then translate it. `table` must be idempotent."""
    if len(text) >= MIN_BULK_LENGTH and not text.isascii():
        characters = find_distinct_characters(text)
        recased = characters if keep_case else characters.lower()
        substitutions = {old: table[ord(old)] for old in recased if table[ord(old)] != old}
        if len(substitutions) <= MAX_REPLACE_CALLS:
            text = text if recased == characters else text.lower()
            for old, new in substitutions.items():
                text = text.replace(old, new)
            return text
    return (text if keep_case else text.lower()).translate(table)


def find_unstable_lines(text: str, variant_suffixes: Container[str]) -> set[int] | None:
    """Return the indices of the lines that NFC could change, or that contain one of `variant_suffixes`.

    Each suffix has one or two characters. The result is None if it is faster to process every line.
    """
    if len(text) < MIN_BULK_LENGTH:
        return None
    code_points = _to_code_points(text)
    is_present = np.bincount(code_points) > 0
    characters = [chr(code_point) for code_point in np.flatnonzero(is_present).tolist()]
    if (size := len(characters)) > MAX_DISTINCT_CHARACTERS:
        return None
    ranks = (np.cumsum(is_present) - 1).take(code_points)
    bigrams = ranks[:-1] * size + ranks[1:]
    is_unstable = np.bincount(bigrams) > 0
    distinct_bigrams = np.flatnonzero(is_unstable)
    is_unstable[distinct_bigrams] = [
        bigram in variant_suffixes or bigram[0] in variant_suffixes or _is_unstable(bigram)
        for bigram in (
            characters[index // size] + characters[index % size] for index in distinct_bigrams.tolist()
        )
    ]
    line_ends = np.flatnonzero(code_points == ord("\n"))
    # A character that changes in isolation flags both of its bigrams, one of which starts in its line.
    line_indices = np.searchsorted(line_ends, np.flatnonzero(is_unstable.take(bigrams)))
    return set(line_indices.tolist()) | {len(line_ends)}


@lru_cache(maxsize=1 << 16)
def _is_unstable(bigram: str) -> bool:
    """Two combining marks count as unstable, since the second can compose with the base before the first."""
    return all(map(unicodedata.combining, bigram)) or not unicodedata.is_normalized("NFC", bigram)


def _to_code_points(text: str) -> NDArray[np.intp]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.intp)
