"""The inferred orthography: which marks are letters, in which positions, and what separates words."""

import re
from dataclasses import dataclass, replace
from typing import Self

from fewhours.errors import UserError
from fewhours.text.characters import (
    APOSTROPHE_VARIANTS,
    BRACKETS,
    MEDIAL_MARKS,
    NUMBER_SEPARATORS,
    is_spoken_symbol,
)

MAX_CACHED_TOKENS = 200_000


@dataclass(frozen=True)
class Orthography:
    """What a corpus shows about its spelling. A mark is a punctuation character or a symbol."""

    marks: str = ""
    """The marks that are letters between two other letters."""
    initial_marks: str = ""
    """The subset of `marks` that can start a word."""
    final_marks: str = ""
    """The subset of `marks` that can end a word."""
    punctuated_forms: tuple[str, ...] = ()
    """Exceptions, such as `'hello` or `why?`, whose outermost mark is punctuation and not a letter."""
    digits: str = ""
    """The digits that write a tone or a consonant inside words."""
    word_separator: str = " "
    has_curly_quotes: bool = False
    """Whether ‘ and ’ at word edges are quotation marks, while another apostrophe is a letter."""
    keep_case: bool = False
    lookalikes: tuple[str, ...] = ()
    """Spellings of one letter. Each entry is a variant followed by the preferred character, as in `'ʼ`."""

    def with_letters(self, letters: str) -> Self:
        """Return a copy in which every mark or digit of `letters` is a letter in every position."""
        if brackets := set(letters).intersection(BRACKETS):
            raise UserError(
                f"`letters` contains {' '.join(sorted(brackets))}, but brackets delimit annotators' notes. "
                "Map each to another character in `replacements`.",
                code="bracket_as_letter",
                parameter="letters",
            )
        digits = "".join(filter(str.isdigit, letters))
        marks = "".join(mark for mark in letters if not (mark.isalnum() or mark.isspace()))
        # A single apostrophe stands for all of its variants. Several are distinct letters.
        if len(apostrophes := set(marks).intersection("'" + APOSTROPHE_VARIANTS)) == 1:
            marks = marks.replace(apostrophes.pop(), "'")
        return replace(
            self,
            marks=join_distinct(self.marks, marks),
            initial_marks=join_distinct(self.initial_marks, marks),
            final_marks=join_distinct(self.final_marks, marks),
            punctuated_forms=tuple(
                form for form in self.punctuated_forms if form[0] not in marks and form[-1] not in marks
            ),
            digits=join_distinct(self.digits, digits),
            word_separator=" " if self.word_separator in marks else self.word_separator,
        )


def join_distinct(*strings: str) -> str:
    """Return each character of `strings` once, in code point order."""
    return "".join(sorted(set().union(*strings)))


def split_edges(token: str, marks: str) -> tuple[str, str, str]:
    """Split `token` into its leading marks, its core and its trailing marks."""
    without_prefix = token.lstrip(marks)
    core = without_prefix.rstrip(marks)
    return token[: len(token) - len(without_prefix)], core, without_prefix[len(core) :]


class EdgeStripper(dict[str, str]):
    """Removes the marks at word edges that are punctuation. The result depends on the token alone."""

    def __init__(self, orthography: Orthography) -> None:
        self._orthography = orthography
        self._marks = join_distinct(orthography.marks, MEDIAL_MARKS)
        self._punctuated_forms = frozenset(orthography.punctuated_forms)
        self._mark_run = re.compile(f"[{re.escape(self._marks)}]+")

    def strip_lines(self, lines: list[str]) -> list[str]:
        if len(self) > MAX_CACHED_TOKENS:
            self.clear()
        has_mark, strip_token = self._mark_run.search, self.__getitem__
        return [
            " ".join(filter(None, map(strip_token, line.split()))) if has_mark(line) else line
            for line in lines
        ]

    def __missing__(self, token: str) -> str:
        self[token] = word = self._strip_token(token)
        return word

    def _strip_token(self, token: str) -> str:
        if not token.strip(self._marks + NUMBER_SEPARATORS + "0123456789"):
            return " ".join(self._mark_run.sub(_replace_in_number, token).split())
        prefix, core, suffix = split_edges(token, self._marks)
        start = end = core
        for mark in reversed(prefix):
            if mark not in self._orthography.initial_marks or mark + start in self._punctuated_forms:
                break
            start = mark + start
        for mark in suffix:
            if mark not in self._orthography.final_marks or end + mark in self._punctuated_forms:
                break
            end += mark
        return start + end[len(core) :]


def _replace_in_number(match: re.Match[str]) -> str:
    """Treat a run of marks in a token without letters as in any orthography: `10:30` and `5 %`."""
    is_between_digits = match.start() > 0 and match.end() < len(match.string)
    if is_between_digits and len(match[0]) == 1 and match[0] in NUMBER_SEPARATORS + "'":
        return match[0]
    return f" {' '.join(filter(is_spoken_symbol, match[0]))} "
