import pytest
from tiny import save_tiny_checkpoint
from tiny_models import save_ctc_model, save_whisper_model
from tiny_whisper import save_tiny_whisper_checkpoint


@pytest.fixture(autouse=True)
def select_onnx_runtime(monkeypatch):
    """Use the default runtime of a machine without a GPU."""
    monkeypatch.setenv("FEWHOURS_RUNTIME", "onnx")


@pytest.fixture
def make_ctc_model(tmp_path_factory):
    def make_model(family, **options):
        checkpoint = save_tiny_checkpoint(family, tmp_path_factory.mktemp("checkpoint"))
        return save_ctc_model(tmp_path_factory.mktemp("model"), checkpoint, **options)

    return make_model


@pytest.fixture(scope="session")
def whisper_checkpoint(tmp_path_factory):
    return save_tiny_whisper_checkpoint(tmp_path_factory.mktemp("whisper"))


@pytest.fixture
def make_whisper_model(whisper_checkpoint, tmp_path_factory):
    return lambda **options: save_whisper_model(
        tmp_path_factory.mktemp("model"), whisper_checkpoint, **options
    )
