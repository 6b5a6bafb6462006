"""The normal form of text that labels, language models and scores share."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import batched
from typing import Any, Self

from fewhours.errors import UserError
from fewhours.fileio.versions import check_format_version
from fewhours.text.annotations import AnnotationRules, has_unintelligible_speech
from fewhours.text.bulk import translate_text
from fewhours.text.characters import BRACKETS, WORD_LIGATURES, CharacterTable, Rule, is_mark, is_spoken_symbol
from fewhours.text.languages import parse_language_code
from fewhours.text.orthography import EdgeStripper, Orthography
from fewhours.text.replacements import Replacer
from fewhours.text.rules import compile_rules
from fewhours.text.variants import VariantTable

FORMAT_VERSION = 2
TEXTS_PER_BATCH = 1000
_VERSION_1_TABLES = ("characters", "before", "after", "replacements")
_OPTIONAL_FIELDS = {"lookalikes", "spoken_prefixes"}
# Words of a Latin-script phrase keep their spaces inside text of another script.
_SEPARATING_SPACE = re.compile(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])")


@dataclass(frozen=True, repr=False)
class Normalizer:
    """Converts text to lowercase NFC words without punctuation or annotations, separated by single spaces.

    It holds every table that it applies, so a saved normalizer is unaffected by changes to the built-in ones.
    """

    language: str
    characters: tuple[Rule, ...]
    before: tuple[Rule, ...]
    after: tuple[Rule, ...]
    replacements: tuple[Rule, ...] = ()
    variants: tuple[Rule, ...] = ()
    orthography: Orthography = field(default_factory=Orthography)
    annotations: AnnotationRules | None = None
    """None in a normalizer of format version 1, which treats annotations as words."""

    @staticmethod
    @lru_cache(maxsize=64)
    def for_language(lang: str) -> Normalizer:
        """Return the defaults of `lang`, for use without a corpus. With one, call `infer_normalizer`."""
        return Normalizer.from_orthography(lang, None, AnnotationRules())

    @classmethod
    def from_orthography(
        cls, lang: str, orthography: Orthography | None, annotations: AnnotationRules | None
    ) -> Self:
        language_code = parse_language_code(lang)
        return cls(
            language_code,
            **compile_rules(language_code, orthography)._asdict(),
            orthography=orthography or Orthography(),
            annotations=annotations or AnnotationRules(),
        )

    @property
    def letter_marks(self) -> str:
        """The punctuation marks and symbols that are letters in this orthography."""
        return self.orthography.marks

    @property
    def word_separator(self) -> str:
        return self.orthography.word_separator

    def with_replacements(self, replacements: Mapping[str, str]) -> Self:
        """Return a copy with the user's replacements added, such as `{"25": "twenty five"}`.

        `Replacer` defines how they match. A mark that is mapped to itself becomes a letter.
        """
        if not replacements:
            return self
        extended = self
        if marks := find_self_mapped_marks(replacements):
            orthography = self.orthography.with_letters(marks)
            extended = self.from_orthography(self.language, orthography, self.annotations)
        extended = replace(extended, replacements=tuple({**dict(self.replacements), **replacements}.items()))
        sources, targets = zip(*extended.replacements, strict=True)
        for source, once, twice in zip(
            sources, extended._apply_rules(targets), extended.many(targets), strict=True
        ):
            if once != twice:
                raise UserError(
                    f"{source!r} is replaced by {once!r}, which is itself replaced by {twice!r}. "
                    "Map each entry of `replacements` to its final spelling.",
                    code="chained_replacement",
                    parameter="replacements",
                )
        return extended

    def __call__(self, text: str) -> str:
        return self._normalize_batch([text])[0]

    def many(self, texts: Iterable[str]) -> list[str]:
        """Normalize each text. This is several times faster than one call per text."""
        batches = batched(texts, TEXTS_PER_BATCH, strict=False)
        return [text for batch in batches for text in self._normalize_batch(batch)]

    def unspoken(self, text: str) -> list[str]:
        """Return the words with a digit or symbol, whose pronunciation the text does not spell."""
        letters = self.orthography.marks + self.orthography.digits

        def has_logogram(word: str) -> bool:
            # A digit or symbol that is a letter inside words is still a logogram on its own.
            ignored = letters if word.strip(letters) else ""
            return any(_is_logogram(character) and character not in ignored for character in word)

        return list(filter(has_logogram, self(text).split()))

    def is_unintelligible(self, raw_text: str) -> bool:
        """Return whether `raw_text` marks speech that was not transcribed, as `xxx` or `(inaudible)` does."""
        return has_unintelligible_speech(self.replace_substrings(raw_text))

    def replace_substrings(self, raw_text: str) -> str:
        """Apply the replacements that match raw text: tags, marks and `*substrings*`."""
        return self._replacer.replace_substrings(raw_text) if self.replacements else raw_text

    def remove_annotations(self, raw_text: str) -> str:
        """Return `raw_text` without notes and speaker prefixes, and otherwise as written."""
        return self.annotations.remove(raw_text) if self.annotations else raw_text

    def split_words(self, raw_text: str) -> list[str]:
        """Split `raw_text` at whitespace and at the script's word separator."""
        return raw_text.replace(self.word_separator, " ").split()

    def restore_separators(self, text: str) -> str:
        """Replace the spaces of normalized `text` with the script's word separator."""
        return text if self.word_separator == " " else _SEPARATING_SPACE.sub(self.word_separator, text)

    def to_dict(self) -> dict[str, Any]:
        if self.annotations is None:
            tables = {name: getattr(self, name) for name in _VERSION_1_TABLES}
            return {"version": 1, "language": self.language, **tables}
        return {"version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        try:
            check_format_version(saved["version"], FORMAT_VERSION)
            tables: dict[str, Any] = {name: _parse_rules(saved[name]) for name in _VERSION_1_TABLES}
            if saved["version"] > 1:
                tables["variants"] = _parse_rules(saved["variants"])
                tables["orthography"] = _parse_fields(Orthography(), saved["orthography"])
                tables["annotations"] = _parse_fields(AnnotationRules(), saved["annotations"])
            normalizer = cls(_require_string(saved["language"]), **tables)
            normalizer("")  # Compiles every rule.
        except UserError:
            raise
        except (LookupError, TypeError, ValueError, OverflowError, re.error) as error:
            raise UserError(
                f"The saved normalizer is corrupt ({error!r}). Restore the file.", code="corrupt_normalizer"
            ) from None
        return normalizer

    def __repr__(self) -> str:
        return f"<Normalizer for {self.language} with {len(self.replacements)} replacements>"

    def _normalize_batch(self, texts: Iterable[str]) -> list[str]:
        if self.replacements:
            texts = map(self._replacer.replace_substrings, texts)
        if self.annotations:
            texts = map(self.annotations.remove, texts)
        lines = self._apply_rules(texts)
        return list(map(self._replacer.replace_words, lines)) if self.replacements else lines

    def _apply_rules(self, texts: Iterable[str]) -> list[str]:
        # One string with a text per line, so that each rule is one scan in C instead of one call per text.
        text = "".join([text.replace("\n", " ") + "\n" for text in texts])
        for pattern, replacement in self.before:
            text = re.sub(pattern, replacement, text)
        text = translate_text(text, self._character_table, keep_case=self.orthography.keep_case)
        for pattern, replacement in self.after:
            text = re.sub(pattern, replacement, text)
        lines = [line.strip(" ") for line in self._variant_table.unify_lines(re.sub("  +", " ", text))[:-1]]
        if self.letter_marks:
            lines = self._edge_stripper.strip_lines(lines)
        # Last, because a mark is a letter only where it was not removed as punctuation.
        for lookalike, letter in self._lookalike_rules:
            lines = [lookalike.sub(letter, line) for line in lines]
        return lines

    @cached_property
    def _lookalike_rules(self) -> list[tuple[re.Pattern[str], str]]:
        return [
            (re.compile(rf"{re.escape(entry[:-1])}(?!(?<=\d.)\d)"), entry[-1])
            for entry in self.orthography.lookalikes
            if not entry.endswith("'")
        ]

    @cached_property
    def _character_table(self) -> CharacterTable:
        return CharacterTable(self.characters, self.orthography.keep_case)

    @cached_property
    def _variant_table(self) -> VariantTable:
        return VariantTable(self.variants)

    @cached_property
    def _edge_stripper(self) -> EdgeStripper:
        return EdgeStripper(self.orthography)

    @cached_property
    def _replacer(self) -> Replacer:
        return Replacer(self.replacements, self._apply_rules, is_version_1=self.annotations is None)


def find_self_mapped_marks(replacements: Mapping[str, str]) -> str:
    """Return the marks that `replacements` maps to themselves."""
    return "".join(
        source
        for source, target in replacements.items()
        if source == target and all(is_mark(mark) and mark not in BRACKETS for mark in source)
    )


@lru_cache(maxsize=4096)
def _is_logogram(character: str) -> bool:
    is_numeral = unicodedata.category(character)[0] == "N"
    return is_numeral or is_spoken_symbol(character) or character in WORD_LIGATURES


def _require_string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not a string")
    return value


def _parse_rules(rules: Iterable[Any]) -> tuple[Rule, ...]:
    return tuple((_require_string(old), _require_string(new)) for old, new in rules)


def _parse_fields[T: (Orthography, AnnotationRules)](defaults: T, saved: Mapping[str, Any]) -> T:
    """Return `defaults` with every field read from `saved`, checked against the type of its default."""
    values: dict[str, Any] = {}
    for name in vars(defaults).keys() - (_OPTIONAL_FIELDS - set(saved)):
        value, expected_type = saved[name], type(getattr(defaults, name))
        values[name] = tuple(map(_require_string, value)) if expected_type is tuple else value
        if type(values[name]) is not expected_type:
            raise TypeError(f"{name} is not of type {expected_type.__name__}")
    return replace(defaults, **values)


def normalize(text: str, lang: str = "und", *, letters: str | None = None, keep_case: bool = False) -> str:
    """Return `text` in the normal form of labels and scores, by the default rules of `lang`.

    `letters` lists the punctuation marks and symbols that are letters. Any language code is accepted.
    """
    return _get_default_normalizer(lang, letters, keep_case)(text)


@lru_cache(maxsize=64)
def _get_default_normalizer(lang: str, letters: str | None, keep_case: bool) -> Normalizer:
    if letters is None and not keep_case:
        return Normalizer.for_language(lang)
    return Normalizer.from_orthography(
        lang, Orthography(keep_case=keep_case).with_letters(letters or ""), None
    )
