"""Defaults that depend on the machine and the environment."""

import os
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch
from tiny import write_corpus

import fewhours
from fewhours.training.recipe import read_recipe
from fewhours.workflows.train import job


@pytest.mark.parametrize(
    ("environment", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")]
)
def test_openmp_wait_policy_is_set_before_torch_is_imported(environment, expected):
    script = "import fewhours, os, sys; print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    output = subprocess.check_output([sys.executable, "-c", script], env=inherited | environment, text=True)
    assert output.split() == [expected, "False"]


def test_gpu_does_not_change_the_default_recipe(tmp_path, monkeypatch):
    def exit_with_recipe(recipe, *_, **__):
        raise SystemExit(recipe)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(job, "resolve_model", Mock())
    monkeypatch.setattr(job, "validate_recipe", exit_with_recipe)
    with pytest.raises(SystemExit) as stop:
        fewhours.train(write_corpus(tmp_path / "corpus", 1), "xx", out=tmp_path / "model")
    assert stop.value.code == read_recipe("laptop")
