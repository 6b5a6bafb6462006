"""The word times, confidences and alternatives of a recording's drafts: one transcript JSON per model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fewhours.errors import UserError
from fewhours.fileio.writing import write_text
from fewhours.formats import read_document, render
from fewhours.projects.changes import Segments
from fewhours.transcript import Segment, Transcript, Word

# The previous model's words still apply to the segments that the user accepted unchanged.
MAX_RETAINED_MODELS = 2


class WordStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def find_words(self, segments: Segments, model_id: str | None = None) -> dict[str, tuple[Word, ...]]:
        """Return the words of each segment whose text is a hypothesis of `model_id`, or of any model."""
        hypotheses: dict[str, list[Segment]] = defaultdict(list)
        for path in [self._get_path(model_id)] if model_id else self._list_paths():
            for hypothesis in _read_hypotheses(path):
                hypotheses[hypothesis.text].append(hypothesis)
        words: dict[str, tuple[Word, ...]] = {}
        for key, segment in segments.items():
            for hypothesis in hypotheses.get(segment.text, ()):
                if hypothesis.start < segment.end and segment.start < hypothesis.end:
                    words.setdefault(key, hypothesis.words)
        return words

    def find_draft_words(self, segments: Segments) -> dict[str, tuple[Word, ...]]:
        """Extend `find_words` to drafts that were edited, split or merged: the words within their times."""
        words = self.find_words(segments)
        drafts = {key: item for key, item in segments.items() if item.is_draft and key not in words}
        for path in self._list_paths() if drafts else ():
            all_words = sorted(
                {word for item in _read_hypotheses(path) for word in item.words}, key=_get_midpoint
            )
            for key, draft in drafts.items():
                first, last = (
                    bisect_left(all_words, time, key=_get_midpoint) for time in (draft.start, draft.end)
                )
                words[key] = words.get(key) or tuple(all_words[first:last])
        return words

    def add_hypotheses(self, model_id: str, segments: Iterable[Segment]) -> None:
        path = self._get_path(model_id)
        write_text(path, render(Transcript((*segments, *_read_hypotheses(path))), "json"))
        for old_path in self._list_paths()[MAX_RETAINED_MODELS:]:
            old_path.unlink()

    def _get_path(self, model_id: str) -> Path:
        return self.directory / f"words-{model_id}.json"

    def _list_paths(self) -> list[Path]:
        return sorted(self.directory.glob("words-*.json"), key=lambda path: -path.stat().st_mtime_ns)


def _get_midpoint(word: Word) -> float:
    return (word.start + word.end) / 2


def _read_hypotheses(path: Path) -> list[Segment]:
    """A missing or corrupt file only disables word highlighting."""
    with suppress(UserError):
        return [
            Segment(text=item.text, start=item.start or 0.0, end=item.end or 0.0, words=item.words)
            for item in (read_document(path).tiers[0].annotations if path.exists() else ())
        ]
    return []
