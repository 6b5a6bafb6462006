"""The output labels of a CTC model."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

from fewhours.errors import UserError

_HANGUL_SYLLABLES = re.compile("[가-힣]+")
_JAMO = re.compile("[\u1100-\u11ff]+")


def decompose_hangul(text: str) -> str:
    """Decompose Hangul into its 67 jamo, since a small corpus cannot cover 11,172 syllables."""
    return _HANGUL_SYLLABLES.sub(lambda match: unicodedata.normalize("NFD", match[0]), text)


def compose_hangul(text: str) -> str:
    """Compose jamo into Hangul syllables."""
    return _JAMO.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)


def format_for_display(text: str) -> str:
    """Format `text` for display: a combining mark on ◌, and an unprintable character as its code point."""
    if not text:
        return "∅"
    if len(text) == 1 and not text.isprintable():
        return f"U+{ord(text):04X}"
    return f"◌{text}" if unicodedata.category(text[0])[0] == "M" else text


def count_required_frames(ids: Sequence[int]) -> int:
    """Return the minimum number of frames in which CTC can emit `ids`: a repeated label needs a blank."""
    return len(ids) + sum(first == second for first, second in pairwise(ids))


@dataclass(frozen=True)
class Alphabet:
    """A model's output labels: the blank, the space, then the characters."""

    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))
        if self.labels[:2] != ("", " ") or len(set(self.labels)) != len(self.labels):
            raise UserError(
                "`labels` must start with the blank '' and the space, and contain no duplicates.",
                code="invalid_alphabet",
                parameter="labels",
            )

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Self:
        """Return the alphabet of normalized `texts`, in code point order."""
        characters = "".join(set().union(*texts))
        return cls(("", " ", *sorted(set(decompose_hangul(characters)) - {" "})))

    def __len__(self) -> int:
        return len(self.labels)

    def encode(self, text: str) -> list[int]:
        try:
            return [self._ids[character] for character in decompose_hangul(text)]
        except KeyError as error:
            raise UserError(
                f"The character {error.args[0]!r} of {text!r} is not in the alphabet.",
                code="character_not_in_alphabet",
            ) from None

    def find_missing_characters(self, text: str) -> set[str]:
        """Return the characters of `text` that have no label."""
        return set(decompose_hangul(text)).difference(self._ids)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}
