"""Formatting of counts, lists and user text in messages."""

import unicodedata
from collections.abc import Sequence

MAX_LISTED_ITEMS = 12


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 clip` or `1,200 clips`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def remove_control_characters(text: str) -> str:
    """Replace control characters with spaces, so that `text` cannot contain terminal escape sequences."""
    return "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)


def format_list(items: Sequence[object]) -> str:
    """Join the first `MAX_LISTED_ITEMS` items with commas, and append the number omitted."""
    suffix = f" and {len(items) - MAX_LISTED_ITEMS:,} more" if len(items) > MAX_LISTED_ITEMS else ""
    return ", ".join(map(str, items[:MAX_LISTED_ITEMS])) + suffix
