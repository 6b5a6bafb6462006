"""The settings of a project."""

from fewhours.corpus.reading_metadata import LANGUAGE_CODE
from fewhours.errors import UserError
from fewhours.projects.records import ProjectRecord
from fewhours.text import parse_language_code
from fewhours.text.orthography import Orthography


class ProjectSettings(ProjectRecord, extra="forbid"):
    language: str | None = None
    letters: str | None = None
    """All marks and digits that are letters; None to infer them."""
    characters: list[str] = []  # noqa: RUF012
    """On-screen keys, in addition to the characters of the verified text."""
    tiers: list[str] = []  # noqa: RUF012
    """The transcript tiers, if they cannot be inferred."""
    base_model: str | None = None
    recipe: str | None = None
    self_training: bool = False
    """Whether training also uses pseudo-labels of the speech that is not verified."""
    draft_model: str | None = None
    """An existing recognizer, which writes the drafts until the project has trained its own."""


def parse_language(language: str) -> str:
    """Reject an unknown name, with which the language's text rules would silently not apply."""
    if not LANGUAGE_CODE.fullmatch(language_code := parse_language_code(language)):
        raise UserError(
            f"{language!r:.40} is not an ISO 639 code. Enter the language's code of two or three letters, or "
            "qaa if it has none.",
            code="unknown_language",
            parameter="language",
        )
    return language_code


def parse_letters(letters: str) -> str:
    """Return the marks of `letters` in code point order, so that reordering them is not a change."""
    # `with_letters` ignores these, so a list of ordinary letters would mean that no mark is a letter.
    if ordinary_letters := list(filter(str.isalpha, dict.fromkeys(letters))):
        raise UserError(
            f"These are always letters: {' '.join(ordinary_letters)}. List only marks and digits.",
            code="not_a_mark",
            parameter="letters",
        )
    orthography = Orthography().with_letters(letters)
    return "".join(sorted(orthography.marks + orthography.digits))
