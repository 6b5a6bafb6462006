import shutil
from types import SimpleNamespace

import pytest
from tiny import raises_user_error, save_tiny_checkpoint, write_corpus

from fewhours.fileio.cache import get_cache_directory
from fewhours.fileio.disk_space import DiskRequirement, check_disk_space
from fewhours.training.recipe import read_recipe
from fewhours.workflows.train import disk_space
from fewhours.workflows.train.ctc import build_ctc_network
from fewhours.workflows.train.data import list_clips, load_training_data
from fewhours.workflows.train.stages import open_frozen_cache


def set_free_bytes(monkeypatch, free_bytes, total_bytes=10**12):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=total_bytes, free=free_bytes))


def test_requirements_on_one_file_system_are_summed(tmp_path, monkeypatch):
    requirements = [DiskRequirement(tmp_path / name / "absent", 600, name, "move it") for name in "ab"]
    set_free_bytes(monkeypatch, 1200)
    check_disk_space(requirements)
    set_free_bytes(monkeypatch, 1199)
    with raises_user_error("insufficient_disk_space", path=requirements[0].path):
        check_disk_space(requirements)
    set_free_bytes(monkeypatch, 0, total_bytes=0)
    check_disk_space(requirements)


@pytest.mark.parametrize("frozen", [0, "100%"])
def test_estimate_decreases_by_size_of_cached_features(tmp_path, monkeypatch, frozen):
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    model = save_tiny_checkpoint("w2v-bert", tmp_path / "base")
    recipe, estimates = read_recipe("laptop", {"model": model, "encoder.frozen": frozen}), []
    data = load_training_data([write_corpus(tmp_path / "corpus", 24)], ["sw"])
    network, _ = build_ctc_network(recipe)
    monkeypatch.setattr(disk_space, "check_disk_space", lambda items: estimates.append(items[0].byte_count))
    disk_space.check_training_disk_space(network, recipe, data, [], tmp_path / "out")
    with open_frozen_cache(network) as cache:
        cache.fill(network, [*list_clips(data, "train"), *list_clips(data, "dev")])
    disk_space.check_training_disk_space(network, recipe, data, [], tmp_path / "out")
    actual_bytes = sum(path.stat().st_size for path in get_cache_directory().rglob("*.safetensors"))
    assert estimates[0] - estimates[1] == pytest.approx(actual_bytes, rel=0.05)
