import pytest
from starlette.testclient import TestClient
from tiny import synthesize_tones

from fewhours.audio import encode_audio
from fewhours.projects.project import Project
from fewhours.server.app_api.application import create_application


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    (project.directory / "talk.wav").write_bytes(encode_audio(synthesize_tones("amma kai muk ika umi")))
    return project


@pytest.fixture
def client(project):
    """An in-process client that has opened the launch URL."""
    client = TestClient(create_application(project, "secret"), base_url="http://127.0.0.1:8760")
    assert client.get("/?token=secret", follow_redirects=False).status_code == 303
    return client


@pytest.fixture
def recording_url(client):
    return f"/api/recordings/{client.get('/api/project').json()['recordings'][0]['id']}"
