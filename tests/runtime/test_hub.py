"""Hub downloads, against an in-process mock of the Hub's HTTP API."""

import hashlib
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import httpx2
import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import _http
from safetensors.torch import load_file
from tiny import raises_user_error, save_tiny_ctc_checkpoint, synthesize_tones
from tiny_models import save_ctc_model

import fewhours
from fewhours.model_store import resolve_model, resumable_download

NAME = "owner/model"
FIRST_COMMIT, SECOND_COMMIT = "1" * 40, "2" * 40
SAMPLES = synthesize_tones("amma kai muk")


class MockHub:
    """Serves one directory per commit, and records every request."""

    def __init__(self):
        self.directories, self.requests, self.error = {}, [], None
        self.offsets, self.supports_ranges = [], True
        self.filter_weights = lambda content: iter([content])

    def list_downloads(self):
        return [
            path.rpartition("/")[2]
            for method, path in self.requests
            if method == "GET" and "/resolve/" in path
        ]

    def handle_request(self, request):
        path = request.url.path
        self.requests.append((request.method, path))
        if self.error and re.search(self.error[0], path):
            return httpx2.Response(self.error[1], headers=self.error[2])
        match = re.search(rf"{NAME}(?:/(revision|tree|resolve)/([^/]+)/?(.*))?$", path)
        action, revision, filename = match.groups()
        commit = list(self.directories)[-1] if revision in (None, "main") else revision
        if commit not in self.directories:
            return httpx2.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        root = self.directories[commit]
        files = {
            file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()
        }
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        if action == "tree":
            entries = [
                {"type": "file", "path": name, "size": len(files[name]), "oid": digests[name]}
                for name in files
            ]
            return httpx2.Response(200, json=entries)
        if action != "resolve":
            return httpx2.Response(200, json={"id": NAME, "sha": commit})
        headers = {
            "X-Repo-Commit": commit,
            "ETag": digests[filename],
            "Content-Length": str(len(files[filename])),
        }
        if "Range" in request.headers:
            offset = int(request.headers["Range"].removeprefix("bytes=").rstrip("-")) * self.supports_ranges
            self.offsets.append(offset)
            status = 206 if self.supports_ranges else 200
            return httpx2.Response(status, content=self.filter_weights(files[filename][offset:]))
        return httpx2.Response(
            200, headers=headers, content=files[filename] if request.method == "GET" else b""
        )


@pytest.fixture
def hub(monkeypatch, tmp_path):
    mock = MockHub()
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)
    monkeypatch.setattr("fewhours.model_store.hub.MIN_RESUMABLE_BYTES", 20_000)
    huggingface_hub.set_client_factory(
        lambda: httpx2.Client(transport=httpx2.MockTransport(mock.handle_request))
    )
    mock.directories[FIRST_COMMIT] = Path(save_tiny_ctc_checkpoint(tmp_path / "first"))
    (tmp_path / "first/README.md").write_text("---\nlicense: cc-by-nc-4.0\nbase_model: other/encoder\n---\n")
    yield mock
    huggingface_hub.set_client_factory(_http.default_client_factory)


def transcribe_samples(model, **options):
    return fewhours.load(model, **options).transcribe(SAMPLES).text


@pytest.mark.parametrize("has_listing", [True, False])
def test_downloaded_model_opens_without_requests(hub, tmp_path, has_listing):
    expected = transcribe_samples(NAME)
    hub.requests.clear()
    if not has_listing:
        shutil.rmtree(tmp_path / "hub/models--owner--model/trees")
    shutil.rmtree(tmp_path / "cache")
    assert transcribe_samples(NAME) == transcribe_samples(NAME, runtime="torch") == expected != ""
    assert transcribe_samples(f"{NAME}@{FIRST_COMMIT}") == expected
    save_ctc_model(tmp_path / "model", NAME)
    assert hub.requests == []


def test_resolving_downloads_no_weights(hub):
    assert resolve_model(NAME).encoder_layer_count == 3
    assert "config.json" in hub.list_downloads() and "model.safetensors" not in hub.list_downloads()


def test_revision_is_pinned_and_recorded(hub, tmp_path):
    expected = transcribe_samples(NAME)
    second = hub.directories[SECOND_COMMIT] = shutil.copytree(tmp_path / "first", tmp_path / "second")
    (second / "vocab.json").write_text((second / "vocab.json").read_text("utf-8").replace('"M"', '"Z"'))
    assert transcribe_samples(f"{NAME}@{SECOND_COMMIT}") == expected.replace("M", "Z") != expected
    assert resolve_model(NAME).content_id == FIRST_COMMIT
    directory = save_ctc_model(tmp_path / "model", f"{NAME}@{SECOND_COMMIT}")
    lineage = [(ancestor.name, ancestor.revision, ancestor.licenses) for ancestor in directory.config.lineage]
    assert lineage == [(NAME, SECOND_COMMIT, ["cc-by-nc-4.0"]), ("other/encoder", None, [])]
    with raises_user_error("model_revision_not_found"):
        resolve_model(f"{NAME}@absent")


@pytest.mark.parametrize("expected", ["pytorch_model.bin", "model.safetensors"])
def test_one_weight_format_is_downloaded_once(hub, tmp_path, expected):
    torch.save(load_file(tmp_path / "first/model.safetensors"), tmp_path / "first/pytorch_model.bin")
    if expected == "pytorch_model.bin":
        (tmp_path / "first/model.safetensors").unlink()
    assert transcribe_samples(NAME) == transcribe_samples(NAME, runtime="torch") != ""
    assert [name for name in hub.list_downloads() if name.endswith((".bin", ".safetensors"))] == [expected]
    assert all(method in ("GET", "HEAD") and "discussions" not in path for method, path in hub.requests)


def test_model_directory_loads_by_hub_name(hub, tmp_path):
    directory = hub.directories[SECOND_COMMIT] = save_ctc_model(
        tmp_path / "model", tmp_path / "first", True
    ).path
    assert fewhours.load(NAME).has_lm and resolve_model(NAME).directory
    hub.requests.clear()
    assert transcribe_samples(NAME) == transcribe_samples(directory) != ""
    assert hub.requests == []


@pytest.mark.parametrize(
    ("pattern", "status", "headers", "code"),
    [
        ("", 429, {}, "hub_rate_limited"),
        ("safetensors", 429, {}, "hub_rate_limited"),
        ("/resolve/", 401, {"X-Error-Code": "GatedRepo"}, "model_gated"),
        ("safetensors", 403, {"X-Error-Code": "GatedRepo"}, "model_gated"),
        ("", 401, {"X-Error-Code": "RepoNotFound"}, "model_not_found"),
        ("", 503, {}, "hub_unreachable"),
    ],
)
def test_http_error_reports_its_cause_and_retry_succeeds(hub, pattern, status, headers, code):
    hub.error = pattern, status, headers
    with raises_user_error(code, path=NAME):
        fewhours.load(NAME, runtime="torch")
    hub.error = None
    assert transcribe_samples(NAME, runtime="torch")


def test_download_reports_progress(hub):
    reports = []

    class RecordingMonitor(fewhours.Monitor):
        def report_progress(self, stage, completed, total):
            reports.append((completed, total))

    with fewhours.use_monitor(RecordingMonitor()):
        weights_path = resolve_model(NAME).download_weights() / "model.safetensors"
    assert reports[-1] == (weights_path.stat().st_size,) * 2


def drop_connection_after(byte_counts):
    """Return a filter whose responses fail after each of `byte_counts`, and then succeed."""

    def filter_weights(content):
        if not byte_counts:
            yield content
            return
        yield content[: byte_counts.pop(0)]
        raise httpx2.ReadError("connection reset")

    return filter_weights


def download_weight_bytes():
    return (resolve_model(NAME).download_weights() / "model.safetensors").read_bytes()


def test_download_continues_after_a_long_outage(hub, tmp_path):
    hub.filter_weights = drop_connection_after([1000, *[0] * 10, 500])
    assert download_weight_bytes() == (tmp_path / "first/model.safetensors").read_bytes()
    assert hub.offsets == [0, *[1000] * 11, 1500]


@pytest.mark.parametrize(("supports_ranges", "expected_offset"), [(True, 1000), (False, 0)])
def test_next_run_resumes_a_failed_download(hub, tmp_path, monkeypatch, supports_ranges, expected_offset):
    monkeypatch.setattr(resumable_download, "MAX_STALLED_ATTEMPTS", 1)
    hub.filter_weights = drop_connection_after([1000, 0])
    with raises_user_error("hub_unreachable", path=NAME):
        download_weight_bytes()
    hub.supports_ranges = supports_ranges
    free_bytes = (tmp_path / "first/model.safetensors").stat().st_size - 1000
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=free_bytes))
    assert download_weight_bytes() == (tmp_path / "first/model.safetensors").read_bytes()
    assert hub.offsets == [0, 1000, expected_offset]


def test_corrupt_download_is_discarded(hub, tmp_path):
    hub.filter_weights = lambda content: iter([bytes(len(content))])
    with raises_user_error("hub_unreachable", path=NAME):
        download_weight_bytes()
    hub.filter_weights = drop_connection_after([])
    assert download_weight_bytes() == (tmp_path / "first/model.safetensors").read_bytes()
