import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny import create_tiny_model, write_corpus
from tiny_whisper import save_tiny_whisper_checkpoint

WORKER_SCRIPT = str(Path(__file__).with_name("distributed_worker.py"))
FAMILY_BY_OBJECTIVE = {"ctc": "wav2vec2", "best-rq": "w2v-bert", "contrastive": "xls-r", "lora": "w2v-bert"}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("distributed")
    write_corpus(directory / "corpus", 19)
    for name, family in FAMILY_BY_OBJECTIVE.items():
        model = create_tiny_model(family)
        model.config.update({key: 0.0 for key in model.config.to_dict() if key.endswith("dropout")})
        model.save_pretrained(directory / name)
    save_tiny_whisper_checkpoint(directory / "whisper", max_positions=24)
    runpy.run_path(WORKER_SCRIPT)["train_all_objectives"](directory, directory / "single")
    return directory


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_processes_match_single_process_weights_and_metrics(input_directory, tmp_path, strategy):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    environment = os.environ | {"FEWHOURS_CACHE": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [*launcher, WORKER_SCRIPT, input_directory, tmp_path, strategy], env=environment, check=True
    )
    for name in (*FAMILY_BY_OBJECTIVE, "whisper"):
        models = input_directory / "single" / name, tmp_path / name
        weights = (load_file(next(model.glob("*.safetensors"))) for model in models)
        torch.testing.assert_close(*weights, atol=2e-4, rtol=0)
        records = [json.loads((model / "training.json").read_text("utf-8")) for model in models]
        for metric in ("loss", "cer"):
            expected, actual = ([epoch["dev"][metric] for epoch in record["epochs"]] for record in records)
            assert actual == pytest.approx(expected, rel=1e-4)
