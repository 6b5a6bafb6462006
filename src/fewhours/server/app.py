"""The HTTP routes."""

import asyncio
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, closing
from tempfile import TemporaryFile
from typing import Annotated, Any, BinaryIO

from fastapi import FastAPI, Form, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
    StreamingResponse,
)

from fewhours.audio import SAMPLE_RATE, Samples, stream_audio
from fewhours.errors import UserError
from fewhours.inference.recognizer import Recognizer
from fewhours.projects.playback import write_wav
from fewhours.server.corrections import RenderRequest, parse_transcript
from fewhours.server.diarized import make_diarized_response, validate_diarization_fields
from fewhours.server.error_responses import RequestError, make_error_response
from fewhours.server.middleware import PLAYBACK_PATH, UPLOAD_PATH, AccessMiddleware, RequestLimits
from fewhours.server.responses import Granularity, ResponseFormat, generate_events, make_response
from fewhours.server.static_files import STATIC_DIRECTORY, mount_static_files
from fewhours.text import parse_language_code

# Each transcription uses every core. With two, a short clip does not wait for a long recording.
MAX_CONCURRENT_TRANSCRIPTIONS = 2
CONTENT_SECURITY_POLICY = "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'"
CLIENT_CLOSED_REQUEST = 499
RESPONSE_CHUNK_BYTES = 2**20


class TranscriptionRequest(BaseModel):
    """OpenAI's other fields, such as `model` and `temperature`, are accepted and ignored."""

    # A temporary file that has no name, so even a killed server leaves no upload on disk.
    file: UploadFile
    language: str = Field("", max_length=50)
    response_format: ResponseFormat = "json"
    stream: bool = False
    speakers: str | None = None
    known_speaker_names: list[str] = Field([], alias="known_speaker_names[]")
    timestamp_granularities: list[Granularity] = []
    bracketed_granularities: list[Granularity] = Field([], alias="timestamp_granularities[]")


def create_app(
    recognizer: Recognizer[Any],
    name: str,
    limits: RequestLimits,
    api_key: str | None = None,
    allowed_origins: Sequence[str] = (),
) -> FastAPI:
    # FastAPI's documentation pages load scripts from a CDN.
    app = FastAPI(openapi_url=None)
    app.add_middleware(AccessMiddleware, limits=limits, api_key=api_key, allowed_origins=allowed_origins)
    if allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
        )
    for error_class in (HTTPException, RequestValidationError, UserError):
        app.add_exception_handler(error_class, _handle_error)
    _add_page_routes(app)
    model: dict[str, Any] = {
        "id": name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "fewhours",
    }
    model |= {"language": recognizer.normalizer.language}
    model |= {"max_megabytes": limits.max_megabytes, "max_minutes": limits.max_minutes}
    semaphore = asyncio.Semaphore(MAX_CONCURRENT_TRANSCRIPTIONS)

    @app.get("/health")
    async def get_health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/v1/models")
    async def list_models() -> Response:
        return JSONResponse({"object": "list", "data": [model]})

    # Every name selects the one model, as it does in a transcription request.
    @app.get("/v1/models/{_name:path}")
    async def get_model(_name: str) -> Response:
        return JSONResponse(model)

    async def stream_events(selected: Recognizer[Any], file: BinaryIO) -> AsyncIterator[str]:
        async with semaphore:
            with closing(generate_events(selected.stream_segments(file))) as events:
                async for event in iterate_in_threadpool(events):
                    yield event

    @app.post(UPLOAD_PATH)
    async def transcribe(form: Annotated[TranscriptionRequest, Form()], request: Request) -> Response:
        validate_diarization_fields(form.response_format, form.speakers, form.known_speaker_names)
        selected, language_code = select_request_language(recognizer, form.language)
        await run_in_threadpool(_validate_upload, form.file.file, limits.max_minutes)
        # As in OpenAI's API, the formats with timestamps ignore `stream`.
        if form.stream and form.response_format in ("json", "text"):
            return StreamingResponse(stream_events(selected, form.file.file), media_type="text/event-stream")
        async with semaphore:
            if await request.is_disconnected():
                return Response(status_code=CLIENT_CLOSED_REQUEST)
            if form.response_format == "diarized_json":
                arguments = selected, form.file.file, form.speakers or "auto", form.stream
                return await run_in_threadpool(make_diarized_response, *arguments)
            transcript = await run_in_threadpool(selected.transcribe, form.file.file)
        granularities = form.timestamp_granularities + form.bracketed_granularities
        return make_response(transcript, form.response_format, language_code, granularities)

    @app.post(PLAYBACK_PATH)
    def convert_for_playback(file: UploadFile) -> Response:
        return _make_playback_response(file.file, limits.max_minutes)

    @app.post("/v1/render")
    def render_corrections(body: RenderRequest) -> Response:
        return PlainTextResponse(body.render(recognizer.postprocessor, recognizer.normalizer))

    @app.post("/v1/parse")
    def parse_corrections(file: UploadFile) -> dict[str, Any]:
        return {"segments": parse_transcript(file.file.read(), file.filename or "")}

    return app


def select_request_language(recognizer: Recognizer[Any], language: str) -> tuple[Recognizer[Any], str]:
    """Return the recognizer for a request's `language`, and its language code. A region is ignored."""
    model_code = recognizer.normalizer.language
    requested_code = parse_language_code(language).partition("-")[0]
    if requested_code in ("und", "auto", model_code.partition("-")[0]):
        return recognizer, model_code
    try:
        return recognizer.select_language(requested_code), requested_code
    except UserError as error:
        raise UserError(f"{error.message} Omit `language`.", code=error.code, parameter="language") from None


def _add_page_routes(app: FastAPI) -> None:
    # The page of `app` differs only in its entry point.
    page = (STATIC_DIRECTORY / "index.html").read_text(encoding="utf-8")
    page = page.replace("project/main.js", "serve/main.js")

    @app.get("/")
    async def get_page() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY})

    mount_static_files(app)


def _decode_upload(file: BinaryIO, max_minutes: float) -> Iterator[Samples]:
    """Enforce `max_minutes` on the decoded samples, because the duration in a header is unreliable."""
    sample_count = 0
    try:
        for block in stream_audio(file):
            sample_count += len(block)
            if sample_count > max_minutes * 60 * SAMPLE_RATE:
                message = f"The recording exceeds the server's limit of {max_minutes:g} minutes. Split it."
                raise RequestError(413, message, "recording_too_long")
            yield block
    except UserError as error:
        raise UserError(f"The upload: {error.message}", code=error.code, parameter="file") from None


def _validate_upload(file: BinaryIO, max_minutes: float) -> None:
    """Decode the upload before it is queued."""
    deque(_decode_upload(file, max_minutes), maxlen=0)
    file.seek(0)


def _make_playback_response(file: BinaryIO, max_minutes: float) -> Response:
    """Return the upload as a WAV file of `X-Audio-Bytes` bytes, followed by its waveform peaks."""
    with ExitStack() as stack:
        stream = stack.enter_context(TemporaryFile())
        peaks = write_wav(stream, _decode_upload(file, max_minutes))
        headers = {"X-Audio-Bytes": str(stream.seek(0, os.SEEK_END))}
        stream.write(peaks)
        stream.seek(0)
        chunks = iter(lambda: stream.read(RESPONSE_CHUNK_BYTES), b"")
        close_task = BackgroundTask(stack.pop_all().close)
    return StreamingResponse(chunks, 200, headers, "application/octet-stream", close_task)


async def _handle_error(_: Request, error: Exception) -> Response:
    return make_error_response(error)
