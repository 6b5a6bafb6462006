"""OpenAI's `diarized_json` response format."""

import json
from string import ascii_uppercase
from typing import Any, BinaryIO

from starlette.responses import JSONResponse, Response

from fewhours.diarization import diarize, parse_speaker_count
from fewhours.errors import UserError
from fewhours.inference.recognizer import Recognizer


def validate_diarization_fields(
    response_format: str, speakers: str | None, known_speaker_names: list[str]
) -> None:
    """Reject the request before it is queued."""
    parse_speaker_count(speakers or "auto")
    if speakers and response_format != "diarized_json":
        raise UserError(
            f"`speakers` has no effect if `response_format` is {response_format}. Request diarized_json.",
            code="speakers_without_diarization",
            parameter="speakers",
        )
    if known_speaker_names:
        raise UserError(
            "Speakers cannot be named from other recordings. Omit `known_speaker_names`.",
            code="unsupported_parameter",
            parameter="known_speaker_names",
        )


def make_diarized_response(
    recognizer: Recognizer[Any], file: BinaryIO, speakers: str, stream: bool
) -> Response:
    """Transcribe and diarize `file`; return JSON or, with `stream`, server-sent events."""
    audio = file.read()
    [hypothesis] = recognizer.transcribe_each([audio], postprocess=False)
    if isinstance(hypothesis, UserError):
        raise hypothesis
    # A change of speaker ends a sentence, so case and punctuation are restored after diarization.
    transcript = recognizer.postprocess_transcript(diarize(audio, hypothesis, speakers=speakers))
    segments = transcript.segments
    names = list(dict.fromkeys(segment.speaker for segment in segments))
    letters = dict(zip(names, ascii_uppercase, strict=False))
    items: list[dict[str, Any]] = [
        {
            "type": "transcript.text.segment",
            "id": f"seg_{index}",
            "start": segment.start,
            "end": segment.end,
            "speaker": letters.get(segment.speaker, segment.speaker),
            "text": segment.text,
        }
        for index, segment in enumerate(segments)
    ]
    if stream:
        # Clustering needs the whole recording, so no event can be sent earlier.
        events = [*items, {"type": "transcript.text.done", "text": transcript.text}]
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Response(body, media_type="text/event-stream")
    return JSONResponse(
        {"task": "transcribe", "duration": transcript.seconds, "text": transcript.text, "segments": items}
    )
