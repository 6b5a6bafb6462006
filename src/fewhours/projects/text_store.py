"""The project's copies of written text, which training adds to the language model."""

import threading
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fewhours.corpus import read_sentences
from fewhours.corpus.layouts.media import is_media, list_file_names
from fewhours.errors import UserError
from fewhours.fileio.output_manifest import hash_file
from fewhours.projects.file_index import FileIndex


class WrittenText(NamedTuple):
    name: str
    word_count: int = 0
    digest: str = ""
    """A hash of the content, so that moving the project does not count as a change of text."""
    error: str | None = None


class TextStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._index, self._lock = FileIndex(str(directory)), threading.Lock()

    def list_paths(self) -> list[Path]:
        return [self.directory / name for name in list_file_names(self.directory)]

    def list_texts(self) -> list[WrittenText]:
        with self._lock:
            texts = [
                WrittenText(
                    path.name, **self._index.get_value(path.name, [path], partial(_read_fields, path))
                )
                for path in self.list_paths()
            ]
            self._index.save()
        return texts

    def list_digests(self) -> list[str]:
        return sorted(text.digest for text in self.list_texts())

    def remove_text(self, name: str) -> None:
        with self._lock:
            if name not in list_file_names(self.directory):
                raise UserError(f"The project has no written text {name!r:.80}.", code="unknown_text")
            (self.directory / name).unlink()


def count_words(path: Path) -> int:
    """Read `path` as `train` reads its `text`. An error names the file without its directory."""
    if is_media(path.name):
        raise UserError("is a recording, not written text.", code="unsupported_format", path=path.name)
    try:
        word_count = sum(len(sentence.split()) for sentence in read_sentences(path))
    except UserError as error:
        message = error.message.replace(str(path), path.name)
        if error.parameter:
            message += f" The app cannot set `{error.parameter}` for written text: add plain UTF-8 text."
        raise UserError(message, code=error.code, path=path.name, line=error.line) from None
    if not word_count:
        raise UserError("contains no words.", code="empty_text", path=path.name)
    return word_count


def _read_fields(path: Path) -> dict[str, Any]:
    try:
        return {"word_count": count_words(path), "digest": hash_file(path)}
    except UserError as error:
        return {"error": str(error)}
