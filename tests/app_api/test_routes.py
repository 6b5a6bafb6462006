"""The HTTP API of the app, without jobs."""

import errno
import io
import wave
from pathlib import Path

import numpy as np
import pytest
from audio.media_files import write_media
from tiny import synthesize_tones

from fewhours.audio import encode_audio, load_audio
from fewhours.corpus import read_corpus

FIELDS = {"start": 0.5, "end": 1.5, "text": "ñuka <b>", "speaker": None, "is_draft": False}


def post_change(client, url, before, after):
    return client.post(f"{url}/edits", json={"changes": [{"id": "fh1", "before": before, "after": after}]})


def get_error(response):
    return response.status_code, response.json()["error"]["code"]


def test_edit_is_saved_listed_and_exported(client, project, recording_url):
    assert client.get("/api/project").json()["next_step"]["action"] == "segment"
    initial_revision = client.get(recording_url).json()["revision"]
    result = post_change(client, recording_url, None, FIELDS).json()
    recording = client.get(recording_url).json()
    assert result == {"revision": recording["revision"], "previous_revision": initial_revision}
    assert recording["segments"] == [{"id": "fh1", **FIELDS, "words": []}]
    assert [item.text for item in read_corpus(project.directory)] == [FIELDS["text"]]
    [row] = client.get("/api/project").json()["recordings"]
    assert (row["name"], row["verified_count"], row["verified_fraction"]) == ("talk.wav", 1, 1.0)
    assert client.get(f"{recording_url}/export/txt").text.strip() == FIELDS["text"]
    client.patch("/api/project", json={"characters": ["ŋ"]})
    assert client.get("/api/characters").json() == {"characters": ["ŋ", "ñ"]}


def test_conflict_reports_the_current_value(client, recording_url):
    post_change(client, recording_url, None, FIELDS)
    post_change(client, recording_url, FIELDS, FIELDS | {"text": "first"})
    response = post_change(client, recording_url, FIELDS, FIELDS | {"text": "second"})
    assert get_error(response) == (409, "edit_conflict")
    assert response.json()["conflicts"] == [{"id": "fh1", "current": FIELDS | {"text": "first"}}]


def test_edit_of_a_partially_written_file_is_retryable_and_a_version_repairs_it(
    client, project, recording_url
):
    post_change(client, recording_url, None, FIELDS)
    post_change(client, recording_url, FIELDS, FIELDS | {"text": "b"})
    (project.directory / "talk.eaf").write_text("<ANNOTATION_DOCUMENT>")
    assert get_error(post_change(client, recording_url, FIELDS, None)) == (503, "file_access")
    [version] = client.get(f"{recording_url}/versions").json()["versions"]
    assert client.post(f"{recording_url}/versions/{version['id']}/restore").status_code == 200
    assert client.get(recording_url).json()["segments"][0]["text"] == FIELDS["text"]


def test_full_disk_keeps_the_file_and_a_retry_succeeds(client, project, recording_url, monkeypatch):
    post_change(client, recording_url, None, FIELDS)
    post_change(client, recording_url, FIELDS, edited := FIELDS | {"text": "b"})
    expected = (project.directory / "talk.eaf").read_bytes()

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", raise_disk_full)
        assert get_error(post_change(client, recording_url, edited, FIELDS)) == (507, "disk_full")
        assert client.get(recording_url).json()["segments"][0]["text"] == "b"
    assert (project.directory / "talk.eaf").read_bytes() == expected
    assert post_change(client, recording_url, edited, FIELDS).status_code == 200


@pytest.mark.parametrize(
    ("fields", "code"), [({"end": 0.1}, "invalid_segment_times"), ({"start": -1}, "invalid_field")]
)
def test_invalid_edit_is_rejected(client, recording_url, fields, code):
    assert get_error(post_change(client, recording_url, None, FIELDS | fields)) == (400, code)


def test_uploaded_audio_is_seekable_and_has_peaks(client, project):
    samples = np.concatenate([np.zeros(16_000, np.float32), synthesize_tones("amma")])
    assert client.put("/api/uploads/a%20ñ.flac", content=encode_audio(samples, "flac")).status_code == 200
    url = f"/api/recordings/{client.get('/api/project').json()['recordings'][0]['id']}"
    peaks = client.get(f"{url}/peaks")
    assert float(peaks.headers["X-Duration-Seconds"]) == len(samples) / 16_000
    assert (len(peaks.content), max(peaks.content[:100]), max(peaks.content)) == (160, 0, 255)
    content = client.get(f"{url}/audio").content
    assert wave.open(io.BytesIO(content)).getnframes() == len(samples)  # noqa: SIM115
    np.testing.assert_allclose(load_audio(content), samples, atol=1e-4)
    assert client.get(f"{url}/audio", headers={"Range": "bytes=100-199"}).content == content[100:200]


@pytest.mark.parametrize(
    ("name", "codec", "has_video"),
    [("a.tta", "tta", False), ("a.asf", "mp2", True), ("a.ts", "mp2", True)],
)
def test_formats_that_browsers_cannot_play_are_served_as_wav(client, tmp_path, name, codec, has_video):
    write_media(path := tmp_path / name, synthesize_tones("amma kai"), 16_000, codec, video=has_video)
    assert client.put(f"/api/uploads/{name}", content=path.read_bytes()).status_code == 200
    recording = client.get("/api/project").json()["recordings"][0]
    content = client.get(f"/api/recordings/{recording['id']}/audio").content
    assert (recording["name"], content[8:12]) == (name, b"WAVE")
    np.testing.assert_allclose(load_audio(content), load_audio(path), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("TALK.mp3", "file_exists"),
        ("..%5Ca.wav", "invalid_file_name"),
        (".hidden.wav", "invalid_file_name"),
        ("notes.exe", "unsupported_format"),
    ],
)
def test_invalid_upload_writes_nothing(client, project, name, code):
    assert get_error(client.put(f"/api/uploads/{name}", content=b"data")) == (400, code)
    assert client.put("/api/uploads/broken.wav", content=b"data").status_code == 400
    assert sorted(path.name for path in project.directory.iterdir()) == [".fewhours", "talk.wav"]


def test_linked_directory_is_neither_copied_nor_modified(client, project, tmp_path):
    (tmp_path / "field").mkdir()
    (audio_path := tmp_path / "field" / "a b.wav").write_bytes(encode_audio(synthesize_tones("amma kai muk")))
    counts = [client.post("/api/links", json={"path": f'"{audio_path.parent}"'}).json() for _ in range(2)]
    assert counts == [{"linked_count": count, "warnings": []} for count in (1, 0)]
    row = client.get("/api/project").json()["recordings"][0]
    assert (row["name"], row["is_linked"], row["error"]) == ("field/a b.wav", True, None)
    post_change(client, f"/api/recordings/{row['id']}", None, FIELDS)
    assert [item.audio for item in read_corpus(project.directory)] == [audio_path]
    assert list(audio_path.parent.iterdir()) == [audio_path]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Cookie": ""}, (401, "invalid_token")),
        ({"Cookie": "fewhours-8760=other", "Authorization": "Bearer other"}, (401, "invalid_token")),
        ({"Host": "example.test:8760"}, (403, "invalid_host")),
        ({"Origin": "http://127.0.0.1:9999"}, (403, "cross_origin")),
        ({"X-Project-Id": "other"}, (409, "wrong_project")),
        ({"Origin": "null"}, (403, "cross_origin")),
        ({"Sec-Fetch-Site": "same-site"}, (403, "cross_origin")),
    ],
)
def test_guard_rejects_reads_and_writes(client, project, recording_url, headers, expected):
    assert get_error(client.get(f"{recording_url}/audio", headers=headers)) == expected
    response = client.patch("/api/project", json={"language": "qu"}, headers=headers)
    assert (get_error(response), project.settings.language) == (expected, None)
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_no_route_serves_a_file_outside_the_project(client, project, recording_url, tmp_path):
    (tmp_path / "private.dat").write_bytes((project.directory / "talk.wav").read_bytes())
    post_change(client, recording_url, None, FIELDS)
    content = (project.directory / "talk.eaf").read_text("utf-8").replace("./talk.wav", "../private.dat")
    (project.directory / "other.eaf").write_text(content)
    [row] = [item for item in client.get("/api/project").json()["recordings"] if item["error"]]
    for url in (
        f"/api/recordings/{row['id']}/audio",
        "/api/recordings/..%2Fprivate.dat/audio",
        "/api/models/%2e%2e/report",
    ):
        assert client.get(url).status_code in (400, 404)
    assert get_error(client.post(f"{recording_url}/versions/%2e%2e/restore")) == (404, "unknown_version")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"type": "other"}, (400, "invalid_field")),
        ({"type": "draft", "recording_ids": ["other"]}, (404, "unknown_recording")),
    ],
)
def test_invalid_job_is_not_started(client, body, expected):
    assert get_error(client.post("/api/jobs", json=body)) == expected
    assert client.get("/api/job").json() == {"job": None}
