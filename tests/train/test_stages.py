import errno
import shutil

import pytest
import torch
from tiny import FAST_CTC_SETTINGS, save_tiny_checkpoint, write_corpus

import fewhours
from fewhours.training import frozen_cache
from fewhours.training.recipe import read_recipe
from fewhours.training.trainer import Trainer
from fewhours.workflows.train import stages
from fewhours.workflows.train.ctc import build_ctc_network

ONE_EPOCH = FAST_CTC_SETTINGS | {"training.epochs": 1}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    return write_corpus(directory / "corpus", 14), save_tiny_checkpoint("whisper", directory / "encoder")


@pytest.fixture
def train_model(inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    corpus, encoder = inputs
    options = {"out": tmp_path / "output/model", "model": encoder, "recipe": "laptop", "overwrite": True}
    return lambda settings=ONE_EPOCH: fewhours.train(corpus, "xx", settings=settings, **options)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


class CancellingMonitor(fewhours.Monitor):
    def __init__(self, final_stage):
        self.final_stage, self.stages = final_stage, []

    def report_progress(self, stage, completed, total):
        self.stages.append(stage)

    def is_cancelled(self):
        return self.final_stage in self.stages


def test_cancelled_run_writes_nothing_and_reuses_stages(train_model, tmp_path, monkeypatch):
    with (
        fewhours.use_monitor(monitor := CancellingMonitor("Transcribing")),
        pytest.raises(fewhours.CancelledError),
    ):
        train_model()
    assert {"Running the frozen layers", "Training"} < set(monitor.stages)
    assert not list(tmp_path.glob("output/*"))
    monkeypatch.delattr(frozen_cache, "save")
    monkeypatch.delattr(Trainer, "run_steps")
    monkeypatch.delattr(fewhours.LanguageModel, "build")
    assert fewhours.load(train_model().path).has_lm


def test_corrupt_features_checkpoint_and_lm_are_recomputed(train_model, tmp_path):
    expected_files = read_files(train_model().path)
    entries = tmp_path / "cache/entries"
    feature_paths = sorted(entries.glob("frozen-*/*.safetensors"))
    expected_features = [path.read_bytes() for path in feature_paths]
    [checkpoint_path], [lm_path] = entries.glob("ctc-*/checkpoint.pt"), entries.glob("lm-*/model.lm")
    for index, path in enumerate([checkpoint_path, lm_path, *feature_paths]):
        content = path.read_bytes()
        half = content[: len(content) // 2]
        path.write_bytes(half if index < 3 else half.ljust(len(content), b"\0"))
    actual_files = read_files(train_model().path)
    assert feature_paths and [path.read_bytes() for path in feature_paths] == expected_features
    assert all(actual_files[name] == expected_files[name] for name in ("model.safetensors", "xx.lm"))


@pytest.mark.parametrize(
    ("changed_module", "invalidates_features"),
    [
        ("training.loop", False),
        ("models.head", False),
        ("workflows.train.lora", False),
        ("models.whisper.encoder", True),
        ("models.int8", True),
        ("vad.chunking", True),
    ],
)
def test_source_change_invalidates_only_dependent_stages(
    inputs, monkeypatch, changed_module, invalidates_features
):
    network, _ = build_ctc_network(read_recipe("laptop", {"model": inputs[1]}))
    frozen_key, training_key = stages.make_frozen_key(network), stages.make_training_key("ctc", network, {})
    hash_source = stages.hash_source

    def hash_changed_source(*names):
        return hash_source(*names) + "changed" * any(
            f"{changed_module}.".startswith(f"{name}.") for name in names
        )

    monkeypatch.setattr(stages, "hash_source", hash_changed_source)
    assert stages.make_training_key("ctc", network, {}) != training_key
    assert (stages.make_frozen_key(network) != frozen_key) == invalidates_features


def test_library_version_and_weights_are_in_frozen_key(inputs, monkeypatch):
    network, _ = build_ctc_network(read_recipe("laptop", {"model": inputs[1]}))
    keys = {stages.make_frozen_key(network)}
    network.get_frozen_weights()[0].data.add_(1)
    keys.add(stages.make_frozen_key(network))
    monkeypatch.setattr(stages, "version", lambda package: "0")
    assert len(keys | {stages.make_frozen_key(network)}) == 3


def test_resource_errors_are_translated_and_preserve_model(train_model, tmp_path, monkeypatch):
    model = train_model().path
    expected_files = read_files(model)
    for entry in tmp_path.glob("cache/entries/ctc-*/"):
        shutil.rmtree(entry)
    for failure, code in [
        (OSError(errno.ENOSPC, "No space left on device"), "disk_full"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "out_of_memory"),
        (torch.OutOfMemoryError("CUDA out of memory."), "out_of_memory"),
    ]:

        def raise_failure(*_, failure=failure):
            raise failure

        monkeypatch.setattr(torch, "save", raise_failure)
        with pytest.raises(fewhours.UserError) as error:
            train_model()
        assert error.value.code == code
        assert code != "disk_full" or error.value.path.name == "checkpoint.pt"
        assert read_files(model) == expected_files and list(model.parent.iterdir()) == [model]
