"""The convention that identifies the words that an alternative, which is plain text, replaces."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein


def find_replaced_range(words: Sequence[str], index: int, alternative: str) -> range:
    """Return the indices of the `words` that `alternative`, an alternative of `words[index]`, replaces.

    Those are the word, or the word and one neighbor: whichever differs by the fewest characters, spaces
    excluded. For example, `allpashina` replaces both words of `allpa shina`.
    """
    candidates = range(index, index + 1), range(index - 1, index + 1), range(index, index + 2)
    characters = alternative.replace(" ", "")
    return min(
        (indices for indices in candidates if indices.start >= 0 and indices.stop <= len(words)),
        key=lambda indices: Levenshtein.distance("".join(words[indices.start : indices.stop]), characters),
    )
