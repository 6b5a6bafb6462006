"""Classifier features of normalized words. Affixes cover the unseen words of agglutinative languages.

Stored weights are keyed by these strings, so a change here needs a new format version.
"""

from collections.abc import Sequence

MAX_AFFIX_LENGTH = 6
MAX_DISTANCE = 4


def list_word_features(role: str, word: str) -> list[str]:
    lengths = range(2, min(len(word), MAX_AFFIX_LENGTH) + 1)
    return [
        f"{role}={word}",
        *(f"{role}<{word[:length]}" for length in lengths[1:]),
        *(f"{role}>{word[-length:]}" for length in lengths),
    ]


def list_boundary_features(words: Sequence[str], index: int) -> list[str]:
    """Return the features of the position between `words[index]` and the next word."""
    previous, following = words[index], words[index + 1]
    second_previous = words[index - 1] if index else ""
    second_following = words[index + 2] if index + 2 < len(words) else ""
    return [
        *list_word_features("p", previous),
        *list_word_features("f", following),
        f"pair={previous} {following}",
        f"suffixes={previous[-2:]} {following[-2:]}",
        f"repeated={previous == following}",
        f"p>{previous[-1]}",
        f"pp={second_previous}",
        f"ff={second_following}",
        *(f"pp>{second_previous[-length:]}" for length in (2, 3)),
        *(f"ff>{second_following[-length:]}" for length in (2, 3)),
        f"p suffixes={second_previous[-2:]} {previous[-2:]}",
        f"f suffixes={following[-2:]} {second_following[-2:]}",
    ]


def list_medial_features(words: Sequence[str], index: int) -> list[str]:
    """Return the features of the position after `words[index]`, which is not the sentence's last word."""
    start_distance, end_distance = min(index, MAX_DISTANCE), min(len(words) - index - 2, MAX_DISTANCE)
    return [
        *list_boundary_features(words, index),
        f"start={start_distance}",
        f"end={end_distance}",
        f"start={start_distance} {words[index]}",
        f"end={end_distance} {words[index + 1]}",
    ]


def list_sentence_features(words: Sequence[str]) -> list[str]:
    suffixes = dict.fromkeys(f"w>{word[-length:]}" for word in words for length in (3, 4))
    return [
        *list_word_features("first", words[0]),
        *list_word_features("last", words[-1]),
        *suffixes,
        f"length={min(len(words), MAX_DISTANCE)}",
    ]


def list_case_features(words: Sequence[str], index: int) -> list[str]:
    """Return the features of `words[index]`, which is not the sentence's first word."""
    following = words[index + 1] if index + 1 < len(words) else ""
    return [*list_word_features("w", words[index]), f"p={words[index - 1]}", f"f={following}"]
