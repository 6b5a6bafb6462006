"""Inference for a mark at a word edge where it could be either a letter or punctuation.

Each form, such as `'ato` or `ka?`, gets one decision for the whole corpus. A form is a word if it occurs
where punctuation cannot. It is punctuated if it occurs only where punctuation can and its word also occurs
without the mark. Any other form follows the majority of the decided ones.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

from fewhours.text.characters import CASED_LETTER
from fewhours.text.token_counts import SplitToken, TokenCounts

LENGTH_MARKS = ":·"
# Marks that are common before a lowercase word.
CLAUSE_MARKS = ",.;"
_INVERTED_MARKS = {"?": "¿", "!": "¡"}
_VOWELS = "aeiouyæøœɑɐɒɔəɛɜɨɪɯɵʉʊʌɤаеиоуыэюяәөү"
_ALPHABETIC_SCRIPT = re.compile(f"^{CASED_LETTER}", re.IGNORECASE)
# A word found in one pass leaves another mark of its line unpaired in the next.
PAIRING_PASSES = 3


class EdgeDecision(NamedTuple):
    word_forms: frozenset[str] = frozenset()
    punctuated_forms: frozenset[str] = frozenset()


class _Quote(NamedTuple):
    """A possible quotation mark. `form` is empty if it is not attached to a word, as in `end.'`."""

    token_index: int
    form: str
    is_opening: bool


def decide_paired_mark(counts: TokenCounts, mark: str, letters: str, *, is_strict: bool) -> EdgeDecision:
    """Decide the edges of a mark that can also enclose a quotation. `letters` are the known letter marks."""
    lines = [list(_find_quotes(tokens, mark, letters + mark)) for tokens in counts.iterate_lines(mark)]
    word_forms: set[str] = set()
    unpaired: Counter[str] = Counter()
    for _ in range(PAIRING_PASSES):
        previous_count = len(word_forms)
        unpaired = Counter(form for line in lines for form in _find_unpaired(line, word_forms))
        word_forms = {form for form in unpaired if form and not counts.is_usually_unmarked(form)}
        if len(word_forms) == previous_count:
            break
    evidence = Counter({form: unpaired[form] for form in word_forms})

    occurrences = Counter(quote.form for line in lines for quote in line)
    punctuated = {
        form
        for form in occurrences.keys() - unpaired.keys() - {""}
        if mark * 2 in (form[:2], form[-2:]) or counts.count_unmarked(form) >= (occurrences[form] + 1) // 2
    }
    quote_count = occurrences[""] + sum(occurrences[form] for form in punctuated)
    # A quotation that spans lines leaves unpaired marks: next to common words, or after punctuation.
    spanning_count = unpaired.total() - evidence.total()
    is_recurring = 2 * sum(count for count in evidence.values() if count > 1) >= evidence.total()
    is_enough = counts.is_frequent(evidence) if is_strict else counts.is_significant(evidence)
    is_enough = (is_enough and not counts.is_single_typo(evidence)) or (
        mark in letters and not counts.has_standard_punctuation
    )
    if not is_enough or evidence.total() <= spanning_count * (not is_recurring):
        return EdgeDecision()
    if not is_recurring and 4 * evidence.total() < quote_count:
        return EdgeDecision()

    # Without real quotations, a rare marked form of a common word is half of a minimal pair.
    rare_forms = unpaired.keys() - word_forms - {""}
    (punctuated if quote_count > spanning_count else word_forms).update(rare_forms)
    undecided = occurrences.keys() - word_forms - punctuated - {""}
    for line in lines:
        candidates = [quote for quote in line if quote.form not in word_forms]
        if len(candidates) == 2 and sum(quote.form in undecided for quote in candidates) == 1:
            punctuated.update(quote.form for quote in candidates if quote.form)
    undecided -= punctuated
    is_mostly_letter = sum(occurrences[form] for form in word_forms) >= quote_count
    for form in undecided:
        (word_forms if is_mostly_letter or occurrences[form] > 2 else punctuated).add(form)
    return EdgeDecision(frozenset(word_forms), frozenset(punctuated))


def _find_quotes(tokens: list[SplitToken], mark: str, letters: str) -> Iterator[_Quote]:
    has_opening = False
    for token_index, (prefix, core, suffix) in enumerate(tokens):
        if mark not in prefix + core + suffix:
            continue
        has_opening |= mark in prefix
        if not core:
            if mark in prefix:
                yield _Quote(token_index, "", is_opening=prefix == mark and token_index < len(tokens) - 1)
            continue
        is_word = not core.isdigit()
        for index in _find_indices(prefix, mark):
            is_attached = is_word and not prefix[index:].strip(letters)
            yield _Quote(token_index, prefix[index:] + core.lower() if is_attached else "", is_opening=True)
        # In Indic scripts and Hangul, a suffix follows a closing quotation mark without a space.
        if mark in core and not _ALPHABETIC_SCRIPT.search(core) and has_opening:
            yield _Quote(token_index, "", is_opening=False)
        for index in _find_indices(suffix, mark):
            is_attached = is_word and not suffix[:index].strip(letters)
            form = core.lower() + suffix[: index + 1] if is_attached else ""
            yield _Quote(token_index, form, is_opening=False)


def _find_unpaired(line: list[_Quote], word_forms: set[str]) -> Iterator[str]:
    """Yield the forms of `line` that have no possible partner outside `word_forms`."""
    first_opening, last_closing = math.inf, -1
    for token_index, form, is_opening in line:
        if form not in word_forms and is_opening:
            first_opening = min(first_opening, token_index)
        elif form not in word_forms:
            last_closing = token_index
    for quote in line:
        if quote.token_index > last_closing if quote.is_opening else quote.token_index < first_opening:
            yield quote.form


def decide_terminal_mark(
    counts: TokenCounts, mark: str, letters: str, *, is_standardized: bool
) -> EdgeDecision:
    """Decide the word-final occurrences of a mark that can also end a sentence or a clause."""
    contexts: dict[str, Counter[str]] = {"letter": Counter(), "either": Counter(), "boundary": Counter()}
    for tokens in counts.iterate_lines(mark):
        for token, next_token in zip_longest(tokens, tokens[1:]):
            for index in _find_indices(token.suffix, mark):
                if not token.core.isdigit() and not token.suffix[:index].strip(letters + mark):
                    context = _classify_context(counts, token.suffix, index, next_token, letters)
                    contexts[context][token.core.lower() + token.suffix[: index + 1]] += 1
    occurrences = sum(contexts.values(), Counter())
    word_forms = contexts["letter"].keys() | {
        form for form in contexts["either"] if not counts.is_usually_unmarked(form)
    }
    consistent = {form for form in occurrences if occurrences[form] > 1 and not counts.count_unmarked(form)}
    if mark in CLAUSE_MARKS:
        word_forms |= {form for form in consistent if occurrences[form] > 2 and not form.endswith(mark * 2)}
    has_inverted_mark = mark in _INVERTED_MARKS and _INVERTED_MARKS[mark] in counts.marks
    if mark not in letters and (has_inverted_mark or counts.has_standard_punctuation):
        return EdgeDecision()
    if mark not in letters:
        evidence = Counter({form: occurrences[form] for form in word_forms})
        is_lexical = len(word_forms & (consistent | contexts["letter"].keys())) > 1
        is_length = mark in LENGTH_MARKS and not is_standardized and all(map(_follows_vowel, word_forms))
        is_enough = counts.is_frequent(evidence) and 2 * evidence.total() > occurrences.total()
        if not (is_enough and (is_lexical or is_length)):
            return EdgeDecision()

    undecided = occurrences.keys() - word_forms
    punctuated = {form for form in undecided if counts.count_unmarked(form) or form.endswith(mark * 2)}
    letter_count = sum(contexts["boundary"][form] for form in word_forms)
    punctuation_count = sum(occurrences[form] for form in punctuated)
    is_mostly_letter = letter_count + (mark in LENGTH_MARKS) > punctuation_count
    (word_forms if is_mostly_letter else punctuated).update(undecided - punctuated)
    return EdgeDecision(frozenset(word_forms), frozenset(punctuated))


def _classify_context(
    counts: TokenCounts, suffix: str, index: int, next_token: SplitToken | None, letters: str
) -> Literal["letter", "either", "boundary"]:
    """Return whether the mark at `suffix[index]` is where only a letter, or typically punctuation, occurs."""
    mark, following = suffix[index], suffix[index + 1 : index + 2]
    if following and following != mark:
        if mark != "." and following in CLAUSE_MARKS + ("?!" if mark in LENGTH_MARKS else ""):
            return "letter"
        return "either" if following in letters + "?!" and mark not in CLAUSE_MARKS else "boundary"
    if following:
        return "either"
    if mark in CLAUSE_MARKS or (suffix[:index].endswith(mark) and mark not in LENGTH_MARKS):
        return "boundary"
    if next_token is None:
        return "either" if mark in LENGTH_MARKS else "boundary"
    starts_sentence = next_token.core[:1].isupper() and not counts.is_uppercase
    if starts_sentence or not next_token.core or next_token.prefix.strip(letters):
        return "boundary"
    is_mid_sentence = counts.has_capitalized_sentences and next_token.core[0].islower()
    return "letter" if is_mid_sentence and mark not in LENGTH_MARKS else "either"


def _follows_vowel(form: str) -> bool:
    letters = [character for character in unicodedata.normalize("NFD", form) if character.isalpha()]
    return bool(letters) and letters[-1] in _VOWELS


def _find_indices(marks: str, mark: str) -> list[int]:
    # The limit keeps the time linear on a rule line of repeated marks.
    return [index for index, character in enumerate(marks) if character == mark] if len(marks) <= 8 else []
