"""Transcripts in the response formats of OpenAI's API."""

import json
import math
import zlib
from collections.abc import Collection, Generator, Iterable
from statistics import fmean
from typing import Any, Literal

from starlette.responses import JSONResponse, PlainTextResponse, Response

from fewhours.errors import UserError
from fewhours.formats import render
from fewhours.server.error_responses import describe_error
from fewhours.transcript import Segment, Transcript, Word

TranscriptFormat = Literal["json", "text", "srt", "vtt", "verbose_json"]
ResponseFormat = Literal[TranscriptFormat, "diarized_json"]
Granularity = Literal["word", "segment"]


def make_response(
    transcript: Transcript,
    format: TranscriptFormat,
    language_code: str,
    granularities: Collection[Granularity],
) -> Response:
    match format:
        case "json":
            return JSONResponse({"text": transcript.text})
        case "verbose_json":
            return JSONResponse(_serialize_transcript(transcript, language_code, granularities))
        case "text":
            return PlainTextResponse(transcript.text + "\n")
    return PlainTextResponse(render(transcript, format))


def generate_events(segments: Iterable[Segment]) -> Generator[str]:
    """Yield server-sent events: a delta for each segment, and then the complete text or an error."""
    deltas: list[str] = []
    try:
        for segment in segments:
            deltas.append(f" {segment.text}" if deltas else segment.text)
            yield _format_event(type="transcript.text.delta", delta=deltas[-1])
        yield _format_event(type="transcript.text.done", text="".join(deltas))
    except UserError as error:
        yield _format_event(type="error", error=describe_error(error))


def _format_event(**fields: Any) -> str:
    return f"data: {json.dumps(fields)}\n\n"


def _serialize_transcript(
    transcript: Transcript, language_code: str, granularities: Collection[Granularity]
) -> dict[str, Any]:
    body: dict[str, Any] = {
        "task": "transcribe",
        "language": language_code,
        "duration": transcript.seconds,
        "text": transcript.text,
    }
    if not granularities or "word" in granularities:
        body["words"] = list(map(_serialize_word, transcript.words))
    # Without word times, the segments are the only timestamps.
    lacks_word_times = not all(segment.words for segment in transcript.segments)
    if not granularities or "segment" in granularities or lacks_word_times:
        body["segments"] = [_serialize_segment(*item) for item in enumerate(transcript.segments)]
    return body


def _serialize_word(word: Word) -> dict[str, Any]:
    fields = {
        "word": word.text,
        "start": word.start,
        "end": word.end,
        "probability": round(word.confidence, 4),
    }
    return fields | {"alternatives": word.alternatives} if word.alternatives else fields


def _serialize_segment(index: int, segment: Segment) -> dict[str, Any]:
    encoded_text = segment.text.encode()
    log_probs = [math.log(max(word.confidence, 1e-9)) for word in segment.words]
    return {
        "id": index,
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "words": list(map(_serialize_word, segment.words)),
        "avg_logprob": round(fmean(log_probs or [0]), 4),
        "compression_ratio": round(len(encoded_text) / len(zlib.compress(encoded_text)), 4),
        # Typed clients require these fields, which describe the internals of OpenAI's decoder.
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }
