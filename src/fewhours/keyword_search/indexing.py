"""Running a recognizer over recordings to build their search indexes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fewhours.audio import amplify_quiet
from fewhours.decoding.labels import Labels
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.errors import UserError
from fewhours.inference.ctc import CtcRecognizer
from fewhours.inference.pipeline import map_chunks
from fewhours.inference.recognizer import Recognizer
from fewhours.inference.recording import Recording
from fewhours.keyword_search.index import IndexedChunk, RecordingIndex
from fewhours.vad.chunking import AudioChunk


def create_surprisal_model(recognizer: Recognizer[Any]) -> SurprisalModel:
    lm = recognizer.search.decoder.lm if isinstance(recognizer, CtcRecognizer) else None
    return SurprisalModel(lm.character_model if lm else None)


def index_recordings(
    recognizer: Recognizer[Any], recordings: Iterable[Recording], advance: Callable[[float], None]
) -> Iterator[RecordingIndex | UserError]:
    """Yield each recording's index or error, in order. `advance` receives seconds of completed audio."""
    labels = Labels.from_vocabulary(recognizer.labels, recognizer.blank)

    def index_chunk(chunk: AudioChunk) -> IndexedChunk:
        chunk = chunk._replace(samples=amplify_quiet(chunk.samples))
        encoder_output = recognizer.encode_speech(chunk.samples)
        log_probs = recognizer.extract_log_probs(encoder_output)
        return IndexedChunk.from_log_probs(recognizer.decode(encoder_output, chunk, True), log_probs, labels)

    for result in map_chunks(index_chunk, recordings, advance):
        chunks = [chunk for _, segment_chunks in result.segments for chunk in segment_chunks]
        yield result.error or RecordingIndex.from_chunks(chunks, create_surprisal_model(recognizer))
