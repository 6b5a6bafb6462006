"""The error for a likely mistake names the argument that caused it, and suggests nothing destructive."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from fewhours import UserError, evaluate, transcribe
from fewhours.audio import encode_audio, load_audio

MODEL = Path(__file__).parent / "stored/v2/ctc"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus").mkdir()
    Path("talk.wav").write_bytes(encode_audio(np.zeros(8000, np.float32)))
    shutil.copy("talk.wav", "corpus")


@pytest.mark.parametrize(("job", "other_input"), [(transcribe, "talk.wav"), (evaluate, "corpus")])
def test_swapped_arguments_give_model_error(job, other_input):
    with pytest.raises(UserError) as raised:
        job(other_input, MODEL)
    assert (raised.value.parameter, str(raised.value.path)) == ("model", other_input)


@pytest.mark.parametrize("name", ["talk.eaf", "talk.TextGrid", "talk.txt"])
def test_overwrite_is_not_suggested_for_user_transcript(name):
    Path(name).write_text("typed by a person")
    with pytest.raises(UserError) as raised:
        transcribe(MODEL, "talk.wav", out=name)
    assert raised.value.code == "output_exists"
    assert "overwrite" not in str(raised.value)


@pytest.mark.parametrize(("content", "expected_cause"), [(b"", "empty"), (b"amma kai\n", "not audio")])
def test_undecodable_file_has_its_cause(content, expected_cause):
    Path("story.docx").write_bytes(content)
    with pytest.raises(UserError, match=expected_cause):
        load_audio("story.docx")


@pytest.mark.parametrize("command", [["transcribe"], ["corpus", "check"]])
def test_help_shows_placeholders_for_option_values(cli, command):
    options = cli(*command, "--help").out.partition("Options:")[2]
    assert "--tier TIER" in options and "<" not in options
