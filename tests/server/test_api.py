"""The HTTP API, through OpenAI's client and through raw requests."""

import http.client
import itertools
import json
import mimetypes
import queue
import select
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from urllib.parse import urlsplit

import numpy as np
import openai
import pysubs2
import pytest
from inference.tones import detect_speech_by_level, generate_noise, make_tone_recognizer
from openai.types.audio import TranscriptionVerbose
from tiny import WORDS, save_tiny_ctc_checkpoint, synthesize_tones

import fewhours
from fewhours.audio import encode_audio
from fewhours.server.app import select_request_language
from fewhours.server.middleware import UPLOAD_PATH
from fewhours.server.running import bind_socket, serve
from fewhours.text import Normalizer
from fewhours.vad import silero

FORM_HEADERS = {"Content-Type": "multipart/form-data; boundary=edge"}
JSON_HEADERS = {"Content-Type": "application/json"}
FORM_PREFIX = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'


def make_client(url, api_key="none"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=api_key, max_retries=0)


def post_audio(client, content, name="clip.wav", **options):
    content = encode_audio(synthesize_tones(content)) if isinstance(content, str) else content
    return client.audio.transcriptions.create(model="whisper-1", file=(name, content), **options)


def send_request(url, method, path, body=None, headers=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request(method, path, body, headers or {})
    return connection.getresponse()


def start_partial_upload(url, content_length):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request(
        "POST", UPLOAD_PATH, FORM_PREFIX, FORM_HEADERS | {"Content-Length": str(content_length)}
    )
    return connection


def test_openai_client_receives_every_format(start_server):
    client = make_client(start_server())
    assert post_audio(client, "amma kai", language="sw", temperature=0, prompt="x").text == "amma kai"
    assert post_audio(client, "amma kai", response_format="text") == "amma kai\n"
    for format in ("srt", "vtt"):
        cues = pysubs2.SSAFile.from_string(post_audio(client, "amma kai", response_format=format), format)
        assert [cue.text for cue in cues] == ["amma kai"]
    response = post_audio(client, "amma kai", response_format="verbose_json")
    TranscriptionVerbose.model_validate(response.to_dict())
    assert (response.language, response.duration, response.segments[0].text) == ("sw", 1.16, "amma kai")
    word_times = [(word.word, word.start, word.end) for word in response.words]
    assert word_times == [("amma", 0.04, 0.56), ("kai", 0.74, 1.12)]


@pytest.mark.parametrize("granularities", [["word"], ["segment"], ["word", "segment"]])
def test_timestamp_granularities_select_the_response_fields(start_server, granularities):
    client = make_client(start_server())
    response = post_audio(
        client, "kai", response_format="verbose_json", timestamp_granularities=granularities
    )
    assert {"words", "segments"} & set(response.to_dict()) == {f"{name}s" for name in granularities}


def test_stream_sends_a_delta_for_each_segment(start_server, monkeypatch):
    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)
    content = encode_audio(
        np.concatenate([synthesize_tones("amma"), generate_noise(31), synthesize_tones("kai")])
    )
    assert [event.to_dict() for event in post_audio(make_client(start_server()), content, stream=True)] == [
        {"type": "transcript.text.delta", "delta": "amma"},
        {"type": "transcript.text.delta", "delta": " kai"},
        {"type": "transcript.text.done", "text": "amma kai"},
    ]


def test_model_is_listed_and_retrieved_by_any_name(start_server):
    models = make_client(start_server()).models
    retrieved = [models.retrieve(name) for name in ("tones", "whisper-1", "owner/name")]
    assert [model.id for model in (*models.list(), *retrieved)] == ["tones"] * 4


@pytest.mark.parametrize(
    ("model_code", "language"),
    [("ml", "auto"), ("ml", "ml-IN"), ("ml", ""), ("qu", "qu_EC"), ("pt-br", "pt"), ("und", "AUTO")],
)
def test_auto_and_region_codes_select_the_model_language(model_code, language):
    recognizer = make_tone_recognizer(normalizer=Normalizer.for_language(model_code))
    assert select_request_language(recognizer, language) == (recognizer, model_code)


def test_page_script_type_ignores_the_system_registry(start_server):
    mimetypes.add_type("text/plain", ".js")
    assert (
        send_request(start_server(), "GET", "/static/serve/main.js").headers.get_content_type()
        == "text/javascript"
    )


def test_silence_gives_an_empty_transcript(start_server):
    content = encode_audio(np.zeros(16_000, np.float32))
    response = post_audio(make_client(start_server()), content, response_format="verbose_json")
    assert (response.text, response.words, response.segments, response.duration) == ("", [], [], 1)


@pytest.mark.parametrize(
    ("options", "code", "parameter"),
    [
        ({"language": "ta"}, "unsupported_language", "language"),
        ({"response_format": "docx"}, "invalid_field", "response_format"),
        ({"content": b""}, "audio_undecodable", "file"),
        ({"content": b"RIFF but not audio", "stream": True}, "audio_undecodable", "file"),
    ],
)
def test_invalid_request_returns_code_and_parameter(start_server, options, code, parameter):
    with pytest.raises(openai.BadRequestError) as error:
        post_audio(make_client(start_server()), **{"content": "kai"} | options)
    assert (error.value.code, error.value.param) == (code, parameter)


def test_concurrent_clients_receive_their_own_text_or_429(start_server):
    url = start_server(max_queue=8)
    client = make_client(url)
    texts = [" ".join(words) for words in itertools.permutations(WORDS, 2)][:16]

    def get_text_or_status(content):
        try:
            return post_audio(client, content).text
        except openai.APIStatusError as error:
            return error.status_code

    with ThreadPoolExecutor(18) as pool:
        aborted = pool.submit(lambda: start_partial_upload(url, 9999).close())
        invalid = pool.submit(get_text_or_status, b"not audio")
        results = list(pool.map(get_text_or_status, texts))
    assert all(result in (text, 429) for text, result in zip(texts, results, strict=True))
    assert results.count(429) <= 10 and invalid.result() in (400, 429) and aborted.result() is None
    assert get_text_or_status("kai") == "kai"


def test_full_queue_rejects_immediately_and_recovers(start_server, recognizer):
    url = start_server(max_queue=3)
    client = make_client(url)
    recognizer.model.is_unblocked.clear()
    with ThreadPoolExecutor(5) as pool:
        futures = as_completed([pool.submit(post_audio, client, "kai") for _ in range(5)], timeout=30)
        errors = [next(futures).exception(), next(futures).exception()]
        health = send_request(url, "GET", "/health")
        recognizer.model.is_unblocked.set()
        assert [future.result().text for future in futures] == ["kai"] * 3
    assert {(error.status_code, error.response.headers["Retry-After"]) for error in errors} == {(429, "2")}
    assert json.load(health) == {"status": "ok"}


def test_stalled_upload_times_out_and_frees_its_queue_slot(start_server):
    url = start_server(max_queue=1, timeout_seconds=1)
    assert start_partial_upload(url, 9999).getresponse().status == 408
    assert post_audio(make_client(url), "kai").text == "kai"


def test_upload_below_minimum_rate_times_out(start_server):
    connection = start_partial_upload(start_server(timeout_seconds=0.3), 9999)
    for _ in range(200):
        if select.select([connection.sock], [], [], 0.05)[0]:
            break
        connection.send(b"x")
    else:
        pytest.fail("The upload did not time out.")
    assert connection.getresponse().status == 408


def test_oversized_body_is_rejected_by_header_or_byte_count(start_server):
    url = start_server(max_megabytes=0.01)
    assert start_partial_upload(url, 10**9).getresponse().status == 413
    assert send_request(url, "POST", "/v1/render", None, {"Content-Length": "21000000"}).status == 413
    response = send_request(url, "POST", UPLOAD_PATH, iter([FORM_PREFIX, bytes(20_000)]), FORM_HEADERS)
    assert (response.status, json.load(response)["error"]["code"]) == (413, "request_too_large")
    with pytest.raises(openai.APIStatusError) as error:
        post_audio(make_client(url), bytes(20_000_000))
    assert error.value.code == "request_too_large"


def test_recording_over_duration_limit_is_rejected(start_server):
    with pytest.raises(openai.APIStatusError) as error:
        post_audio(make_client(start_server()), encode_audio(np.zeros(61 * 16_000, np.float32), "flac"))
    assert (error.value.status_code, error.value.code) == (413, "recording_too_long")


def test_playlist_upload_opens_no_other_file(start_server, tmp_path):
    other_file = tmp_path / "other.mp3"
    other_file.write_bytes(encode_audio(synthesize_tones("amma"), "mp3"))
    client = make_client(start_server())
    playlists = {
        "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{other_file}\n#EXT-X-ENDLIST\n",
        "a.ffconcat": f"ffconcat version 1.0\nfile '{other_file}'\n",
    }
    for name, playlist in playlists.items():
        with pytest.raises(openai.BadRequestError) as error:
            post_audio(client, playlist.encode(), name)
        assert error.value.code == "audio_undecodable"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows lists a temporary file until its process exits.")
def test_upload_has_no_named_file_that_could_outlive_the_process(
    start_server, recognizer, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    encode, listings = recognizer.encode, []
    monkeypatch.setattr(recognizer, "encode", lambda x: listings.append([*tmp_path.iterdir()]) or encode(x))
    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)
    # Over 1 MB, so that it is spooled to disk.
    content = encode_audio(np.concatenate([synthesize_tones("kai"), generate_noise(40)]))
    assert post_audio(make_client(start_server()), content, "../kept.wav").text == "kai"
    assert listings == [[]]


def test_api_key_is_required_except_for_page_and_health(start_server):
    url = start_server(api_key="secret")
    assert post_audio(make_client(url, "secret"), "kai").text == "kai"
    with pytest.raises(openai.AuthenticationError):
        post_audio(make_client(url, "wrong"), "kai")
    paths = ("/", "/health", "/v1/models", "/v1/models/tones", "/v1/render")
    assert [send_request(url, "GET", path).status for path in paths] == [200, 200, 401, 401, 401]


def test_foreign_origin_and_host_are_rejected_without_api_key(start_server):
    url = start_server()
    header_sets = [
        {"Origin": url},
        {"Host": "localhost:1"},
        {"Origin": "http://a.example"},
        {"Host": "a.example"},
    ]
    statuses = [send_request(url, "GET", "/v1/models", headers=headers).status for headers in header_sets]
    assert statuses == [200, 200, 403, 403]


@pytest.mark.parametrize("api_key", [None, "secret"])
def test_only_allowed_origins_receive_cors_headers(start_server, api_key):
    url = start_server(api_key=api_key, allowed_origins=["https://a.example"])
    preflight = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
    for method, headers in (("OPTIONS", preflight), ("GET", {"Authorization": "Bearer secret"})):
        allowed, other = (
            send_request(url, method, "/v1/models", headers=headers | {"Origin": origin})
            for origin in ("https://a.example", "https://b.example")
        )
        assert (allowed.status, allowed.headers["Access-Control-Allow-Origin"]) == (200, "https://a.example")
        assert "Access-Control-Allow-Origin" not in other.headers


def test_render_splits_and_deletes_corrected_words(start_server):
    corrections = [("a bcd", 1, 2), (" ", 2, 3), ("e", 3, 4)]
    words = [{"word": word, "start": start, "end": end, "probability": 1} for word, start, end in corrections]
    segments = [{"start": 0, "end": 4, "words": words}, {"start": 5, "end": 6, "words": [], "text": "f\ng"}]
    body = json.dumps({"format": "json", "media": "a.wav", "duration": 6, "segments": segments})
    first, second = json.load(send_request(start_server(), "POST", "/v1/render", body, JSON_HEADERS))[
        "segments"
    ]
    word_times = [(word["text"], word["start"], word["end"]) for word in first["words"]]
    assert word_times == [("a", 1, 1.25), ("bcd", 1.25, 2), ("e", 3, 4)]
    assert (second["text"], second["words"]) == ("f g", [])


@pytest.mark.parametrize(
    "overrides",
    [
        {"format": "docx"},
        {"duration": float("nan")},
        {"media": "\ud800"},
        {"segments": [{"start": 0, "end": 1, "words": [], "text": "\ud800"}]},
    ],
)
def test_invalid_render_request_is_rejected(start_server, overrides):
    body = json.dumps({"format": "eaf", "media": "a.wav", "duration": 1, "segments": []} | overrides)
    assert send_request(start_server(), "POST", "/v1/render", body, JSON_HEADERS).status == 400


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"host": "0.0.0.0"}, "api_key_required"),
        ({"api_key": "two words"}, "invalid_api_key"),
        ({"allowed_origins": ["*"]}, "invalid_origin"),
        ({"allowed_origins": ["https://a.example/page"]}, "invalid_origin"),
        ({}, "address_unavailable"),
    ],
)
def test_serve_rejects_invalid_options_before_the_model_loads(options, code):
    with bind_socket("127.0.0.1", 0, None) as listener, pytest.raises(fewhours.UserError) as error:
        serve("absent-model", port=listener.getsockname()[1], **options)
    assert error.value.code == code


def test_serve_stops_on_cancellation(recognizer):
    urls, monitor, is_cancelled = queue.Queue(), fewhours.Monitor(), threading.Event()
    monitor.is_cancelled = is_cancelled.is_set

    def run_job():
        with fewhours.use_monitor(monitor):
            serve(recognizer, port=0, on_ready=urls.put)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_job)
        try:
            assert post_audio(make_client(urls.get(timeout=30)), "kai").text == "kai"
        finally:
            is_cancelled.set()
    assert isinstance(future.exception(), fewhours.CancelledError)


def test_serve_command_returns_the_text_of_transcribe(tmp_path):
    checkpoint, content = save_tiny_ctc_checkpoint(tmp_path), encode_audio(synthesize_tones("amma kai"))
    expected = fewhours.load(checkpoint).transcribe(content).text
    command = [sys.executable, "-m", "fewhours", "serve", checkpoint, "--port", "0", "--api-key", "k"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for line in server.stderr for word in line.split() if word.startswith("http://"))
            assert post_audio(make_client(url, "k"), content).text == expected != ""
        finally:
            server.send_signal(signal.SIGTERM)
        assert url.startswith("http://127.0.0.1:") and "Traceback" not in server.stderr.read()
