"""The state that all layouts share during one scan: the options, and the outcome for each file."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fewhours.corpus.choices import Choices
from fewhours.corpus.layouts.media import MediaFinder
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError


class NoCorpusError(UserError):
    """The input is readable but has no transcripts in a supported layout."""


@dataclass(frozen=True)
class Exclusion:
    """A file, or one line of it, that contributes no utterance."""

    path: Path
    code: str
    reason: str
    line: int | None = None
    """None if the whole file is excluded."""
    is_error: bool = False
    """Whether the input is invalid, as opposed to redundant or irrelevant."""

    def __str__(self) -> str:
        return str(UserError(self.reason, path=self.path, line=self.line))


@dataclass
class ScanContext:
    """The argument of every layout's detection and read functions."""

    choices: Choices
    media: MediaFinder
    requires_audio: bool = True
    """False if only text is read: a layout then neither searches for recordings nor rejects their absence."""
    is_hypothesis: bool = False
    """Whether the text is a recognizer's output, as opposed to a reference."""
    keeps_drafts: bool = False
    """Whether unedited machine text is returned, with `is_draft` set, although the text is a reference."""
    accepts_word_ids: bool = True
    """Whether plain words can be ids. Only pairing with a second file can confirm that they are."""
    is_single_file: bool = False
    """Whether the user named one file, as opposed to a directory that may contain unrelated files."""
    used_files: set[Path] = field(default_factory=set)
    exclusions: list[Exclusion] = field(default_factory=list)
    errors: list[UserError] = field(default_factory=list)

    @property
    def accepts_text_only(self) -> bool:
        """Whether a file that refers to no recording is a valid input."""
        return self.is_single_file and not self.requires_audio

    def locate_audio(self, name: str, directory: Path, origin: str) -> Path:
        """Return the recording that `name` refers to in a listing in `directory`, or its expected path."""
        return (
            directory / name
            if self.accepts_text_only
            else self.media.locate_recording(name, directory, origin)
        )

    def mark_used(self, *paths: Path) -> None:
        """Record files that were read. The scan itself records each utterance's source file and audio."""
        self.used_files.update(paths)

    def exclude(self, path: Path, code: str, reason: str, line: int | None = None) -> None:
        """Record a valid file or line that is not used."""
        self.exclusions.append(Exclusion(path, code, reason, line))

    def exclude_utterance(self, utterance: Utterance, code: str, reason: str) -> None:
        path, line = parse_origin(utterance.origin)
        self.exclude(Path(path), code, reason, line)

    def report_error(self, error: UserError, path: Path, line: int | None = None) -> None:
        """Record an invalid file or line. `path` and `line` apply if `error` has no location."""
        if error.path is None:
            error.path, error.line = path, line
        self.errors.append(error.with_traceback(None))
        is_error = not isinstance(error, NoCorpusError)
        self.exclusions.append(Exclusion(Path(error.path), error.code, error.message, error.line, is_error))

    @contextmanager
    def isolate_errors(self, path: Path, line: int | None = None) -> Generator[None]:
        """Report a `UserError` raised in the block, and continue after the block."""
        try:
            yield
        except UserError as error:
            self.report_error(error, path, line)


def parse_origin(origin: str) -> tuple[str, int | None]:
    """Split `Utterance.origin` into its file and its line number."""
    path, _, line = origin.rpartition(":")
    return (path, int(line)) if path and line.isdecimal() else (origin, None)
