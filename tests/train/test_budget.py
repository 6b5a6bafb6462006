import json
import re
from itertools import count
from types import SimpleNamespace

import pytest
from tiny import save_tiny_checkpoint, write_corpus

from fewhours.errors import UserError
from fewhours.training import throughput
from fewhours.training.recipe import read_recipe
from fewhours.training.throughput import RealTimeFactors
from fewhours.workflows.train import budget
from fewhours.workflows.train.budget import (
    CANDIDATES,
    RecipeCandidate,
    SplitDurations,
    parse_duration,
    select_candidate,
)

LAPTOP_FACTORS = RealTimeFactors(frozen_parameter=1e-10, trained_parameter=6e-10, head=1e-3)


def select_recipe(budget_minutes, audio_hours=1, has_self_training=False):
    durations = SplitDurations(*(audio_hours * 3600 * fraction for fraction in (1, 0.1, 0.1)))
    return read_recipe(
        *select_candidate(60 * budget_minutes, CANDIDATES, LAPTOP_FACTORS, durations, has_self_training)
    )


@pytest.mark.parametrize(
    ("text", "expected_seconds"),
    [("90s", 90), ("20m", 1200), ("20 Min", 1200), ("1,5 hours", 5400), ("1h30m", 5400), (" 1h 30m ", 5400)],
)
def test_parse_duration_accepts_common_formats(text, expected_seconds):
    assert parse_duration(text) == expected_seconds


@pytest.mark.parametrize("text", ["20", "1:30", "", "-5m", "2 days", "1h30", "5ms"])
def test_parse_duration_rejects_ambiguous_formats(text):
    with pytest.raises(UserError) as error:
        parse_duration(text)
    assert (error.value.code, error.value.parameter) == ("invalid_duration", "time")


def test_budget_above_default_extends_lora_fine_tuning():
    recipes = [select_recipe(minutes) for minutes in range(5, 200)]
    assert read_recipe("laptop") in recipes
    layer_epochs = [recipe.lora.count_trained_layers(16) * recipe.lora.epochs for recipe in recipes]
    assert layer_epochs == sorted(layer_epochs)
    assert set(layer_epochs) == {0, 8, 16, 24, 40, 56, 80}


def test_encoder_size_and_epochs_are_monotonic_in_budget():
    models = [candidate.read_recipe().model for candidate in CANDIDATES]
    recipes = [select_recipe(tenths / 10) for tenths in range(300, 26, -1)]
    ranks = [(models.index(recipe.model), -recipe.lora.epochs, -recipe.training.epochs) for recipe in recipes]
    assert ranks == sorted(ranks)
    assert {recipe.model for recipe in recipes} == set(models)


def test_self_training_gets_what_half_the_budget_leaves():
    budgets = (8, 16, 30, 60, 120, 480)
    recipes = [select_recipe(minutes, 0.25, has_self_training=True) for minutes in budgets]
    assert [recipe.lora for recipe in recipes] == [
        select_recipe(minutes / 2, 0.25).lora for minutes in budgets
    ]
    assert (
        recipes[0].self_training.hours < 1
        and recipes[-1].self_training == read_recipe("laptop").self_training
    )


def test_insufficient_budget_error_states_sufficient_budget():
    with pytest.raises(UserError) as error:
        select_recipe(3, audio_hours=10)
    assert error.value.code == "time_budget_too_small"
    assert select_recipe(int(re.search(r"\d+", error.value.message)[0]), audio_hours=10)


def test_real_time_factors_are_normalized_by_parameters_and_duration(monkeypatch):
    monkeypatch.setattr(throughput, "time", SimpleNamespace(perf_counter=count(step=32).__next__))
    monkeypatch.setattr(throughput, "REPEAT_COUNT", 1)
    assert throughput.measure_real_time_factors() == pytest.approx((1 / 8.4e6, 1 / 8.4e6, 1), rel=0.01)


def test_epochs_for_tiny_corpus_are_bounded():
    recipes = [select_recipe(tenths / 10, audio_hours=1 / 60) for tenths in range(8, 30)]
    assert 12 < max(recipe.training.epochs for recipe in recipes) <= 112


def test_train_selects_recipe_within_budget_and_caches_selection(tmp_path, monkeypatch, cli):
    model = save_tiny_checkpoint("whisper", tmp_path / "encoder")
    overrides = {
        "model": model,
        "head.width": 8,
        "adapting.epochs": 0,
        "training.epochs": 4,
        "decoding.lm": "none",
    }
    monkeypatch.setattr(budget, "CANDIDATES", (CANDIDATES[0], RecipeCandidate("laptop", overrides, 0)))
    monkeypatch.setattr(budget, "measure_real_time_factors", iter([RealTimeFactors(1, 1, 0.11)]).__next__)
    corpus = write_corpus(tmp_path / "corpus", 24)
    for name in "ab":
        assert cli("train", corpus, "--lang=xx", "--time=1m", "--out", tmp_path / name).status == 0
    first_record, second_record = (
        json.loads((tmp_path / name / "training.json").read_text("utf-8")) for name in "ab"
    )
    assert first_record["recipe"] == second_record["recipe"]
    assert first_record["recipe"]["head"]["width"] == 8
    assert 2 <= len(first_record["epochs"]) < 4
