import pytest
from tiny_whisper import save_tiny_whisper_checkpoint

from fewhours.errors import UserError
from fewhours.model_store import resolve_model
from fewhours.models.whisper.pretrained import load_pretrained_whisper

PRETRAINED_MODEL = "openai/whisper-tiny"


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return save_tiny_whisper_checkpoint(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def pretrained_tokenizer():
    try:
        return load_pretrained_whisper(resolve_model(PRETRAINED_MODEL).download_weights()).tokenizer
    except UserError:
        pytest.skip(f"{PRETRAINED_MODEL} cannot be downloaded")
