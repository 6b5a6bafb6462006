"""A report of what a normalizer keeps and drops in a text."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from fewhours.messages import format_count, format_list
from fewhours.text.alphabet import format_for_display
from fewhours.text.characters import is_mark
from fewhours.text.normalizer import Normalizer

# Of all words. Names such as McKay stay below this in ordinary text.
MIN_INNER_CAPITAL_RATE = 0.01


@dataclass(frozen=True)
class OrthographySummary:
    """Occurrence counts, most frequent first. `notes` and `speaker_prefixes` can contain personal names."""

    alphabet: dict[str, int]
    dropped_characters: dict[str, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)
    speaker_prefixes: dict[str, int] = field(default_factory=dict)
    unintelligible_count: int = 0
    """The number of texts that mark speech as unintelligible."""
    letter_marks: str = ""
    word_separator: str = " "
    is_case_contrastive: bool = False
    """Whether capitals occur inside words although the normalizer lowercases them."""

    def format_lines(self, suggests_letters: bool = True) -> list[str]:
        """Return the summary as log lines. Only the lists of notes and prefixes are truncated."""
        lines = [f"Alphabet of {len(self.alphabet)}: {', '.join(_format_counts(self.alphabet))}"]
        if self.letter_marks:
            lines.append(f"Marks that are letters: {' '.join(map(format_for_display, self.letter_marks))}")
        if self.word_separator != " ":
            lines.append(f"Word separator: {format_for_display(self.word_separator)}")
        if self.dropped_characters:
            hint = " If one is a letter, list all such marks in `letters`." if suggests_letters else ""
            lines.append(f"Dropped characters: {', '.join(_format_counts(self.dropped_characters))}.{hint}")
        if self.notes:
            lines.append(f"Notes, not words: {format_list(_format_counts(self.notes))}")
        if self.speaker_prefixes:
            lines.append(f"Speaker prefixes, not words: {format_list(_format_counts(self.speaker_prefixes))}")
        if self.unintelligible_count:
            lines.append(
                f"Unintelligible speech is marked in {format_count(self.unintelligible_count, 'text')}."
            )
        if self.is_case_contrastive:
            lines.append("Capitals occur inside words. If they are distinct letters, set `keep_case`.")
        return lines


def summarize_orthography(texts: Iterable[str], normalizer: Normalizer) -> OrthographySummary:
    """Count what `normalizer` keeps and drops in the raw `texts`."""
    texts = list(texts)
    notes: list[str] = []
    prefixes: list[str] = []
    spoken_texts = list(map(normalizer.replace_substrings, texts))
    if normalizer.annotations:
        spoken_texts = [normalizer.annotations.remove(text, notes, prefixes) for text in spoken_texts]
    spoken_text = " ".join(spoken_texts)
    alphabet = Counter("".join(normalizer.many(texts)).replace(" ", ""))
    orthography = normalizer.orthography
    return OrthographySummary(
        alphabet=dict(alphabet.most_common()),
        dropped_characters=_count_dropped_characters(Counter(spoken_text), alphabet, normalizer),
        notes=dict(Counter(notes).most_common()),
        speaker_prefixes=dict(Counter(prefixes).most_common()),
        unintelligible_count=sum(map(normalizer.is_unintelligible, texts)),
        letter_marks=orthography.marks + orthography.digits,
        word_separator=orthography.word_separator,
        is_case_contrastive=not orthography.keep_case and _has_inner_capitals(spoken_text.split()),
    )


def _count_dropped_characters(
    raw_counts: Counter[str], alphabet: Counter[str], normalizer: Normalizer
) -> dict[str, int]:
    """Count the non-letters that are removed, including those that are kept in other positions."""
    exceptions = dict(normalizer.characters)
    lookalikes = {entry[:-1]: entry[-1] for entry in normalizer.orthography.lookalikes}
    unmatched = alphabet.copy()
    dropped: Counter[str] = Counter()
    for character, count in raw_counts.most_common():
        is_removable = is_mark(character) or unicodedata.category(character) in ("Cc", "Cf")
        if character.isspace() or character == normalizer.word_separator:
            continue
        if is_removable or exceptions.get(character) == "":
            output = exceptions.get(character, unicodedata.normalize("NFKC", character)).strip()
            output = lookalikes.get(output, output)
            kept_count = min(count, unmatched[output])
            unmatched[output] -= kept_count
            dropped[character] = count - kept_count
    return dict((+dropped).most_common())


def _has_inner_capitals(words: list[str]) -> bool:
    inner_capital_count = sum(
        any(left.islower() and right.isupper() for left, right in pairwise(word))
        for word in words
        if not word.islower()
    )
    return inner_capital_count > MIN_INNER_CAPITAL_RATE * len(words)


def _format_counts(counts: Mapping[str, int]) -> list[str]:
    return [f"{format_for_display(text)} ({count:,})" for text, count in counts.items()]
