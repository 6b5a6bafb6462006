"""Inference of the punctuation marks, symbols and digits that a corpus uses as letters."""

import re
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise

import regex

from fewhours.text.edges import CLAUSE_MARKS, decide_paired_mark, decide_terminal_mark
from fewhours.text.languages import LANGUAGES, get_language_rules
from fewhours.text.orthography import Orthography, join_distinct
from fewhours.text.token_counts import QUOTE_PLACEHOLDER, TokenCounts

# Marks by their conventional use at a word edge. In any other position, they are evidence of a letter.
_PAIRED_MARKS = "'\"*_/"
_TERMINAL_MARKS = CLAUSE_MARKS + ":!?·|"
_DETACHABLE_MARKS = "-–‘¿¡•©®™"
# These join two free words by design, so such a token is not a missing space.
_JOINING_MARKS = "-='~_·־"
# These occur inside tokens of ordinary text, in abbreviations, ranges and typos.
_COMMON_MEDIAL_MARKS = CLAUSE_MARKS + '"–'
# In a standard orthography, these form compounds that are also written with a space.
_COMPOUNDING_MARKS = "-/&+"
# In these scripts, punctuation is not followed by a space: Thai to Myanmar, Khmer, CJK and Hangul.
# `re` would take 10 ms of start-up to compile these ranges.
_UNSPACED_SCRIPT = regex.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7a3]")
# The names of other scripts' sentence punctuation, which is never a letter.
_SENTENCE_MARK_NAME = re.compile(
    "STOP|COMMA|COLON|DANDA|(?<!INVERTED )(?:QUESTION|EXCLAMATION)|SECTION(?! SIGN)|SHAD|TSHEG|KHAN|WORDSPACE"
)
_DIGIT_RUN = re.compile(r"[\d²³¹⁰-⁹₀-₉]+")
MAX_TONE_DIGITS = 4


def infer_marks(counts: TokenCounts, language_code: str) -> Orthography:
    """Return the marks and digits that are letters. `punctuated_forms` are not yet normalized."""
    is_standardized = language_code in LANGUAGES or counts.has_standard_punctuation
    candidates = [mark for mark in counts.marks if _can_be_letter(mark, language_code)]
    evidence, possible_typos = _collect_evidence(counts)

    def is_letter(mark: str) -> bool:
        if mark == "-" and not is_standardized:
            return bool(evidence[mark])
        if mark in _COMMON_MEDIAL_MARKS or (is_standardized and mark in _COMPOUNDING_MARKS):
            is_enough = counts.is_frequent(evidence[mark])
        elif mark in "?!:/" and counts.is_single_typo(evidence[mark]):
            is_enough = False
        else:
            is_enough = counts.is_significant(evidence[mark])
        # Where most syllables are also words, a letter looks like a missing space, but it recurs.
        recurring = Counter({word: count for word, count in possible_typos[mark].items() if count > 1})
        return is_enough or (recurring.total() > 2 and counts.is_frequent(evidence[mark] + recurring))

    marks = "".join(filter(is_letter, candidates))
    initial_marks = "".join(mark for mark in marks if mark not in _PAIRED_MARKS + _DETACHABLE_MARKS)
    final_marks = "".join(mark for mark in initial_marks if mark not in _TERMINAL_MARKS)
    punctuated_forms: set[str] = set()
    for mark in sorted(candidates, key=lambda mark: mark in _TERMINAL_MARKS):
        if mark in _PAIRED_MARKS:
            decision = decide_paired_mark(counts, mark, marks, is_strict=mark == '"')
        elif mark in _TERMINAL_MARKS and (mark in marks or mark not in ",."):
            decision = decide_terminal_mark(counts, mark, marks, is_standardized=is_standardized)
        else:
            continue
        initial_marks += mark * any(form[0] == mark for form in decision.word_forms)
        final_marks += mark * any(form[-1] == mark for form in decision.word_forms)
        marks = join_distinct(marks, initial_marks, final_marks)
        punctuated_forms |= decision.punctuated_forms
    for mark in set(candidates).intersection(_DETACHABLE_MARKS):
        initial_forms, final_forms = _collect_attached_forms(counts, mark)
        is_dash = mark in "-–" and not counts.has_standard_punctuation
        initial_marks += mark * (is_dash and counts.is_frequent(initial_forms))
        final_marks += mark * (is_dash and counts.is_frequent(final_forms))
        # An opening quotation mark does not end a word.
        final_marks += mark * (mark == "‘" and (mark in marks or counts.is_frequent(final_forms)))
    return Orthography(
        marks=join_distinct(marks, initial_marks, final_marks),
        initial_marks=join_distinct(initial_marks),
        final_marks=join_distinct(final_marks),
        punctuated_forms=tuple(sorted(punctuated_forms)),
        digits=_infer_digits(counts),
    )


def _can_be_letter(mark: str, language_code: str) -> bool:
    if mark == "'":
        return get_language_rules(language_code).apostrophe == "inferred"
    is_sentence_mark = _SENTENCE_MARK_NAME.search(unicodedata.name(mark, ""))
    return mark.isascii() or not (mark in QUOTE_PLACEHOLDER + "՛՜՞״٫٬" or is_sentence_mark)


def _collect_evidence(counts: TokenCounts) -> tuple[dict[str, Counter[str]], dict[str, Counter[str]]]:
    """Count, per mark, the words that have it where punctuation does not occur, and the possible typos."""
    evidence: dict[str, Counter[str]] = defaultdict(Counter)
    possible_typos: dict[str, Counter[str]] = defaultdict(Counter)
    mark_run = re.compile(f"([{re.escape(counts.marks or ' ')}]+)")
    for (prefix, core, suffix), count in counts.marked_tokens.items():
        if core.isdigit() or (core[0].isdigit() and core[1:2].isdigit()):
            continue
        word, parts = core.lower(), mark_run.split(core)
        is_unspaced = _UNSPACED_SCRIPT.search(core) is not None
        for left, run, right in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
            for mark in set(run):
                is_punctuation = is_unspaced and mark in _PAIRED_MARKS + _TERMINAL_MARKS
                if not (is_punctuation or _is_conventional(counts, left, mark, right)):
                    is_typo = mark not in _JOINING_MARKS and all(
                        len(part) > 1 and part.lower() in counts.word_counts for part in (left, right)
                    )
                    (possible_typos if is_typo else evidence)[mark][word] += count
        if core[0].isdigit():
            continue
        # Only marks that are not separated from the word by punctuation.
        for edge, conventional, is_initial in (
            (prefix[::-1], _PAIRED_MARKS + _DETACHABLE_MARKS, True),
            (suffix, _PAIRED_MARKS + _DETACHABLE_MARKS + _TERMINAL_MARKS, False),
        ):
            form = word
            for mark in edge[:3]:
                if mark in conventional and mark not in "':":
                    break
                form = mark + form if is_initial else form + mark
                if mark not in conventional:
                    is_typo = mark in _TERMINAL_MARKS and counts.is_usually_unmarked(form)
                    (possible_typos if is_typo else evidence)[mark][form] += count
    return evidence, possible_typos


def _is_conventional(counts: TokenCounts, left: str, mark: str, right: str) -> bool:
    """Return whether the medial `mark` belongs to a number or an initialism, or ends a sentence."""
    if (right[0].isdigit() and (left[-1].isdigit() or right.isdigit())) or left.isdigit():
        return True
    if mark in _JOINING_MARKS:
        return False
    is_initialism = mark == "." and len(left) == 1 and len(right) == 1
    return is_initialism or (
        right[0].isupper() and not counts.is_uppercase and mark in _TERMINAL_MARKS + "&/"
    )


def _collect_attached_forms(counts: TokenCounts, mark: str) -> tuple[Counter[str], Counter[str]]:
    """Count the words that start or end with a dash, excluding dialog dashes and false starts."""
    initial_forms: Counter[str] = Counter()
    final_forms: Counter[str] = Counter()
    for tokens in counts.iterate_lines(mark):
        for token, next_token in pairwise(tokens):
            word, next_word = token.core.lower(), next_token.core.lower()
            if token.suffix.startswith(mark) and not next_word.startswith(word[:2]):
                final_forms[word + mark] += 1
            if next_token.prefix.endswith(mark) and next_token.core[:1].islower():
                initial_forms[mark + next_word] += 1
    for forms in (initial_forms, final_forms):
        for form in list(filter(counts.is_usually_unmarked, forms)):
            del forms[form]
    return initial_forms, final_forms


def _infer_digits(counts: TokenCounts) -> str:
    """Return the digits that mostly follow a letter, as in `ma55` or `ka7a`, rather than write numbers."""
    in_words: dict[str, Counter[str]] = defaultdict(Counter)
    number_counts: Counter[str] = Counter()
    for token, count in counts.marked_tokens.items():
        for match in _DIGIT_RUN.finditer(token.core):
            previous = token.core[match.start() - 1] if match.start() else " "
            follows_letter = unicodedata.category(previous)[0] in "LM" and len(match[0]) <= MAX_TONE_DIGITS
            for digit in set(match[0]):
                if follows_letter and not token.core[0].isdigit():
                    in_words[digit][token.core.lower()] += count
                elif match.start() or len(match[0]) > 1 or token.core.isdigit():
                    number_counts[digit] += count
    return join_distinct(
        *(
            digit
            for digit, words in in_words.items()
            if words.total() > number_counts[digit] and counts.is_significant(words)
        )
    )
