"""The user's replacements: numbers in words, preferred spellings and tags."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from fewhours.errors import UserError
from fewhours.fileio.tables import read_table
from fewhours.text.characters import Rule

SOURCE_COLUMNS = ("from", "old", "written")
TARGET_COLUMNS = ("to", "new", "spoken", "replacement")
DELETION_TARGET = "-"


def read_replacements(path: str | Path) -> dict[str, str]:
    """Read a table with the columns `from` and `to`. Rows with an empty `to` are skipped."""
    table = read_table(Path(path), SOURCE_COLUMNS + TARGET_COLUMNS)
    source_columns, target_columns = table.find_columns(SOURCE_COLUMNS), table.find_columns(TARGET_COLUMNS)
    if len(source_columns) != 1 or len(target_columns) != 1:
        raise UserError(
            "a replacement table needs a header with one column named from and one named to.",
            code="missing_replacement_header",
            path=path,
            line=1,
        )
    replacements: dict[str, str] = {}
    for line_number, cells in table.rows:
        source, target = cells[source_columns[0]], cells[target_columns[0]]
        if target and not source:
            raise UserError(
                f"the from cell for {target!r} is empty. Fill it in or delete the row.",
                code="empty_replacement_source",
                path=path,
                line=line_number,
            )
        if target and replacements.setdefault(source, target) != target:
            raise UserError(
                f"{source!r} is mapped to both {replacements[source]!r} and {target!r}. Delete one row.",
                code="conflicting_replacements",
                path=path,
                line=line_number,
            )
    return replacements


class Replacer:
    """Applies pairs of source and target text, the longest match first.

    A source matches whole normalized words, so `5` does not match in `25`. Three kinds of source match any
    substring of the raw text, ignoring case: `*ş*` between asterisks, a bracketed `[tag]`, and punctuation.
    """

    def __init__(
        self, pairs: Sequence[Rule], normalize_texts: Callable[[list[str]], list[str]], *, is_version_1: bool
    ) -> None:
        self._phrases: dict[tuple[str, ...], str] = {}
        substrings: dict[str, str] = {}
        phrases = normalize_texts([source for source, _ in pairs])
        spellings = normalize_texts([target for _, target in pairs])
        for (source, target), phrase, spelling in zip(pairs, phrases, spellings, strict=True):
            if not source:
                raise UserError(
                    f"`replacements` maps an empty string to {target!r}. Remove that entry.",
                    code="empty_replacement_source",
                    parameter="replacements",
                )
            # In format version 1, any target without letters is a deletion.
            is_deletion = not spelling if is_version_1 else target == DELETION_TARGET != source
            substitute = "" if is_deletion else target
            if len(source) > 2 and source[0] == source[-1] == "*":
                substrings[_normalize_nfc(source[1:-1])] = substitute
            elif source[0] in "[<({":
                substrings[_normalize_nfc(source)] = f" {target} "
            elif not phrase:
                substrings[_normalize_nfc(source)] = substitute
            elif self._phrases.setdefault(tuple(phrase.split()), spelling) != spelling:
                raise UserError(
                    f"`replacements` maps {phrase!r} to two different texts. Remove one entry.",
                    code="conflicting_replacements",
                    parameter="replacements",
                )
        self._first_words = {phrase[0] for phrase in self._phrases}
        self._max_phrase_length = max(map(len, self._phrases), default=0)
        sources = sorted(substrings, key=len, reverse=True)
        self._substitutes = [substrings[source] for source in sources]
        # `re.IGNORECASE` equates all four of these letters, but their case pairs depend on the language.
        lowercase = dict(zip("iıIİ", normalize_texts(list("iıIİ")), strict=True))
        case_classes = {
            ord(letter): f"(?-i:[{''.join(other for other in lowercase if lowercase[other] == folded)}])"
            for letter, folded in lowercase.items()
        }
        patterns = (f"({re.escape(source).translate(case_classes)})" for source in sources)
        keeps_case = normalize_texts(["A"]) == ["A"]
        self._substring_pattern = re.compile("|".join(patterns), re.NOFLAG if keeps_case else re.IGNORECASE)

    def replace_substrings(self, raw_text: str) -> str:
        if not self._substitutes:
            return raw_text
        return self._substring_pattern.sub(
            lambda match: self._substitutes[(match.lastindex or 0) - 1], _normalize_nfc(raw_text)
        )

    def replace_words(self, normalized_text: str) -> str:
        words = tuple(normalized_text.split())
        if self._first_words.isdisjoint(words):
            return normalized_text
        result = []
        start = 0
        while start < len(words):
            ends = range(min(start + self._max_phrase_length, len(words)), start, -1)
            end = next((end for end in ends if words[start:end] in self._phrases), start + 1)
            result.append(self._phrases.get(words[start:end], words[start]))
            start = end
        return " ".join(filter(None, result))


def _normalize_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
