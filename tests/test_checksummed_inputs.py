"""The commands that read one file of a model directory verify its checksum."""

import shutil
from pathlib import Path

import pytest

from fewhours import UserError
from fewhours.workflows.lm import convert_lm, score_lm
from fewhours.workflows.morph import split_morph_file


@pytest.mark.parametrize(
    ("filename", "run_job"),
    [
        ("xx.lm", lambda: score_lm("model", "text.txt")),
        ("xx.lm", lambda: convert_lm("model", "converted.arpa", overwrite=True)),
        ("morphs.json", lambda: split_morph_file("model", "text.txt")),
    ],
)
def test_changed_file_is_rejected(tmp_path, monkeypatch, filename, run_job):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(__file__).parent / "stored/v2/whisper", "model")
    Path("text.txt").write_text("amma kai\n")
    run_job()
    path = Path("model", filename)
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(UserError) as raised:
        run_job()
    assert (raised.value.code, Path(raised.value.path)) == ("checksum_mismatch", path)
