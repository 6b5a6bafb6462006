"""The tokens of a corpus with their counts: the evidence from which an orthography is inferred."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from fewhours.text.bulk import find_distinct_characters
from fewhours.text.characters import is_mark
from fewhours.text.languages import has_standard_punctuation
from fewhours.text.orthography import split_edges

# Fractions of all tokens. In ordinary text of eight languages, typos and markup put a mark inside at most
# 0.2% of tokens, and abbreviations put a period inside about 1%.
MIN_LETTER_RATE, MIN_FREQUENT_RATE = 0.003, 0.03
# A rarer mark is a letter if it occurs in at least this many words that each occur three times.
MIN_RECURRING_RATE, MIN_RECURRING_FORMS = 0.0005, 3
# In a text with standard punctuation, such as English, a letter must also occur in this many distinct words.
MIN_NONSTANDARD_FORMS = 4
# In a longer text, one occurrence of a mark that is also punctuation is a typo.
MAX_SINGLE_EVIDENCE_TOKENS = 30

# Never letters: brackets, double quotation marks, long dashes, ellipses, CJK punctuation and emoji.
_DELIMITER = re.compile(
    r"--+|\.\.\.+|[()\[\]{}<>«»“”„‟‚‹›—―…\u3001-\u3004\u3008-\u3020\u30fb\uff01-\uff0f\uff1a-\uff20"
    r"\uff5b-\uff65\ufffd\u2600-\u27bf\U0001f000-\U0001faff]"
)
_QUOTE_DELIMITERS = "«»“”„‟"
# URLs, email addresses, file names and character entities.
_MARKUP = re.compile(
    r"://|www\.|\w@\w[\w-]*\.\w\w|\w\.(?:com|org|net|edu|gov|html?|jpe?g|png|pdf|wav)\b|&#?\w{2,6};"
)
# Stands for a removed double quotation mark, so that the context of a sentence end is preserved.
QUOTE_PLACEHOLDER = "«"


class SplitToken(NamedTuple):
    """A whitespace-delimited token: leading marks, the core as written, and trailing marks."""

    prefix: str
    core: str
    suffix: str


class TokenCounts:
    """Counts of words, and of forms: lowercase words with their marks on one edge, such as `'ato`."""

    def __init__(self, lines: Sequence[str], language_code: str) -> None:
        text = _DELIMITER.sub(_replace_delimiter, "\n".join(lines))
        self._lines = text.split("\n")
        self.marks = "".join(filter(is_mark, find_distinct_characters(text)))
        self.word_counts: Counter[str] = Counter()
        self.marked_tokens: Counter[SplitToken] = Counter()
        """The tokens that contain a mark or a digit, excluding markup."""
        self._form_counts: Counter[str] = Counter()
        self._parse_token = cache(partial(_parse_token, marks=self.marks))
        has_mark = re.compile(rf"[\d²³¹⁰-⁹₀-₉{re.escape(self.marks)}]").search
        for raw_token, count in Counter(text.split()).items():
            if not has_mark(raw_token):
                self.word_counts[raw_token.lower()] += count
            elif (token := self._parse_token(raw_token)) and token.core:
                self.marked_tokens[token] += count
                self.word_counts[word := token.core.lower()] += count
                for index in range(len(token.prefix)):
                    self._form_counts[token.prefix[index:] + word] += count
                for index in range(len(token.suffix)):
                    self._form_counts[word + token.suffix[: index + 1]] += count
        self.token_count = self.word_counts.total()
        self.has_standard_punctuation = has_standard_punctuation(language_code, self.word_counts)
        initials = [line.lstrip(self.marks + " ")[:1] for line in self._lines]
        self.is_uppercase = text.isupper()
        self.has_capitalized_sentences = 2 * sum(map(str.isupper, initials)) > len(initials)

    def iterate_lines(self, mark: str) -> Iterator[list[SplitToken]]:
        """Yield the tokens of each line that contains `mark`."""
        for line in self._lines:
            if mark in line:
                yield list(filter(None, map(self._parse_token, line.split())))

    def count_unmarked(self, form: str) -> int:
        """Return how often the word of `form` occurs without the outermost mark of `form`."""
        stem = form[1:] if form[0] in self.marks else form[:-1]
        return (self._form_counts[stem] or self.word_counts[stem]) - self._form_counts[form]

    def is_usually_unmarked(self, form: str) -> bool:
        """Return whether `form` is too rare, relative to its unmarked word, to be half of a minimal pair."""
        return self.count_unmarked(form) > 5 * self._form_counts[form] - 4

    def is_frequent(self, evidence: Counter[str]) -> bool:
        """Return whether `evidence` is more frequent than abbreviations and compounds can explain."""
        return self._is_varied(evidence) and evidence.total() >= max(2, MIN_FREQUENT_RATE * self.token_count)

    def is_single_typo(self, evidence: Counter[str]) -> bool:
        return evidence.total() == 1 and self.token_count > MAX_SINGLE_EVIDENCE_TOKENS

    def is_significant(self, evidence: Counter[str]) -> bool:
        """Return whether `evidence` is more frequent, or more consistent, than typos can explain."""
        if not self._is_varied(evidence):
            return False
        recurring = [count for count in evidence.values() if count > 2]
        return evidence.total() > MIN_LETTER_RATE * self.token_count or (
            len(recurring) >= MIN_RECURRING_FORMS
            and sum(recurring) >= max(0.7 * evidence.total(), MIN_RECURRING_RATE * self.token_count)
        )

    def _is_varied(self, evidence: Counter[str]) -> bool:
        return len(evidence) >= MIN_NONSTANDARD_FORMS or not self.has_standard_punctuation


def _parse_token(raw_token: str, marks: str) -> SplitToken | None:
    """Return None for markup, which is not evidence."""
    return None if _MARKUP.search(raw_token) else SplitToken(*split_edges(raw_token, marks))


def _replace_delimiter(match: re.Match[str]) -> str:
    return f" {QUOTE_PLACEHOLDER} " if match[0] in _QUOTE_DELIMITERS else " "
