import json
from dataclasses import asdict

from tiny import save_tiny_checkpoint, write_corpus

from fewhours.workflows.study.plan import plan_study
from fewhours.workflows.study.provenance import collect_provenance

STUDY_TEXT = """
seeds = [3]
settings.model = "./encoder"
corpora.target = { path = "target", lang = "xx", text = ["extra.txt"] }
arms.direct = { train = ["target"] }
"""


def test_provenance_records_inputs_and_hash_follows_data(tmp_path):
    save_tiny_checkpoint("whisper", tmp_path / "encoder")
    write_corpus(tmp_path / "target", 24)
    (tmp_path / "study.toml").write_text(STUDY_TEXT)

    def collect_with_text(text):
        (tmp_path / "extra.txt").write_text(text)
        return collect_provenance(plan_study(tmp_path / "study.toml", {"training.epochs": 7}))

    first, repeated, edited = map(collect_with_text, ["ami ku", "ami ku", "kuma ki"])
    assert first == repeated and first.corpora["target"].sha256 != edited.corpora["target"].sha256
    content = json.loads(json.dumps(asdict(first)))
    assert (content["study_file"], content["overrides"]) == (STUDY_TEXT, {"training.epochs": 7})
    assert content["settings"]["direct"].items() >= {"training.epochs": 7, "training.seed": 3}.items()
    assert content["versions"].keys() >= {"python", "fewhours", "torch"}
    assert content["corpora"]["target"]["clip_counts"].keys() == {"train", "dev", "test"}
