"""Loading the search indexes of recordings from the cache, and building those that it lacks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fewhours.decoding.labels import Labels
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled, track_progress
from fewhours.fileio.cache import (
    hash_source,
    make_cache_key,
    open_cache_entry,
    read_cached_bytes,
    write_cached_bytes,
)
from fewhours.keyword_search.index import RecordingIndex
from fewhours.model_store import resolve_model
from fewhours.text import Normalizer
from fewhours.workflows.recognizer_request import RecognizerRequest
from fewhours.workflows.transcript_files import compute_file_fingerprint

if TYPE_CHECKING:
    from fewhours.inference.recognizer import Recognizer

_ALPHABET_FILENAME, _SURPRISAL_MODEL_FILENAME = "alphabet", "surprisal-model"
_INDEXING_MODULES = ("keyword_search.index", "keyword_search.indexing", "decoding", "vad")


class IndexStore:
    """The indexes of one model. It loads the model only if the cache lacks something.

    A model that is already loaded is not cached, because its LM and weights may differ from its directory's.
    """

    def __init__(self, request: RecognizerRequest, lang: str | None) -> None:
        self._request, self._lang = request, lang
        self._directory: Path | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if isinstance(self._request.model, str | PathLike):
            model_id = resolve_model(self._request.location).content_id
            key = make_cache_key("search", model_id, self._lang, hash_source(*_INDEXING_MODULES))
            self._directory = self._stack.enter_context(open_cache_entry(key, shared=True))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def load_alphabet(self) -> tuple[Labels, Normalizer]:
        if data := self._read(_ALPHABET_FILENAME):
            spellings, blank, normalizer = json.loads(data)
            return Labels(tuple(spellings), blank), Normalizer.from_dict(normalizer)
        recognizer = self._recognizer
        if not "".join(recognizer.labels).strip():
            raise UserError(
                "`model` has no CTC head, which keyword search needs. Use a model from `fewhours train`.",
                code="no_ctc_head",
                parameter="model",
            )
        labels = Labels.from_vocabulary(recognizer.labels, recognizer.blank)
        fields = labels.spellings, labels.blank, recognizer.normalizer.to_dict()
        self._write(_ALPHABET_FILENAME, json.dumps(fields).encode())
        return labels, recognizer.normalizer

    def load_surprisal_model(self) -> SurprisalModel:
        if data := self._read(_SURPRISAL_MODEL_FILENAME):
            return SurprisalModel.from_bytes(data)
        from fewhours.keyword_search.indexing import create_surprisal_model

        surprisal_model = create_surprisal_model(self._recognizer)
        self._write(_SURPRISAL_MODEL_FILENAME, surprisal_model.to_bytes())
        return surprisal_model

    def load_indexes(
        self, paths: Sequence[Path], track: int | None, channel: int | None
    ) -> Iterator[tuple[Path, RecordingIndex | UserError]]:
        """Yield each recording's index or error, those in the cache first."""
        uncached: dict[Path, str] = {}
        for path in paths:
            check_cancelled()
            try:
                # The fingerprint covers only both ends of the file, so the time detects other edits.
                key = make_cache_key(
                    "index", compute_file_fingerprint(path), path.stat().st_mtime_ns, track, channel
                )
            except OSError as error:
                message = f"cannot be read ({error.strerror}). Check the path and the file."
                yield path, UserError(message, code="unreadable_file", path=path)
                continue
            if data := self._read(key):
                yield path, RecordingIndex.from_bytes(data)
            else:
                uncached[path] = key
        if uncached:
            for path, index in self._build_indexes(list(uncached), track, channel):
                if isinstance(index, RecordingIndex):
                    self._write(uncached[path], index.to_bytes())
                yield path, index

    def _build_indexes(
        self, paths: Sequence[Path], track: int | None, channel: int | None
    ) -> Iterator[tuple[Path, RecordingIndex | UserError]]:
        from fewhours.audio import probe_audio
        from fewhours.inference.recording import Recording
        from fewhours.keyword_search.indexing import index_recordings

        durations = {}
        for path in paths:
            try:
                durations[path] = probe_audio(path, track=track).duration_seconds or 0.0
            except UserError as error:
                yield path, error
        if durations:
            recognizer = self._recognizer
            recordings = (Recording(path, track=track, channel=channel) for path in durations)
            with track_progress("Indexing", sum(durations.values())) as advance:
                yield from zip(durations, index_recordings(recognizer, recordings, advance), strict=True)

    @cached_property
    def _recognizer(self) -> Recognizer[Any]:
        return self._request.load(self._lang)

    def _read(self, filename: str) -> bytes | None:
        return read_cached_bytes(self._directory / filename) if self._directory else None

    def _write(self, filename: str, data: bytes) -> None:
        if self._directory:
            write_cached_bytes(self._directory / filename, data)
