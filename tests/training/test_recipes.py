import re
from pathlib import Path

import pytest

from fewhours import UserError
from fewhours.training.recipe import BUILT_IN_RECIPES, flatten_settings, parse_overrides, read_recipe
from fewhours.training.settings import Recipe


@pytest.mark.parametrize("name", BUILT_IN_RECIPES)
def test_only_laptop_recipe_equals_schema_defaults(name):
    assert (read_recipe(name) == Recipe()) == (name == "laptop")


def test_paper_ctc_recipe_has_published_hyperparameters():
    recipe = read_recipe("paper-ctc")
    training, encoder = recipe.training, recipe.encoder
    assert (training.batch_clips, training.accumulate, training.epochs, training.warmup) == (16, 2, 10, 500)
    assert training.learning_rate == training.pretrained_learning_rate == 5e-5
    assert (encoder.count_kept_layers(24), encoder.count_frozen_layers(24), recipe.head.blocks) == (24, 0, 0)
    assert (recipe.decoding.lm, recipe.decoding.order, recipe.decoding.beam) == ("plain", 5, 64)


def test_overrides_are_typed_and_take_precedence_over_file(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text("[training]\r\nepochs = 3\r\nseed = 7\r\n", encoding="utf-8-sig")
    assignments = ["training.epochs = 5", "encoder.frozen=50%", "encoder.int8=False", "model=a/b"]
    recipe = read_recipe(path, parse_overrides(assignments))
    assert (recipe.training.epochs, recipe.training.seed, recipe.model) == (5, 7, "a/b")
    assert (recipe.encoder.count_frozen_layers(16), recipe.encoder.int8) == (8, False)


@pytest.mark.parametrize(
    ("assignment", "code", "parameter"),
    [
        ("epochs=3", "unknown_setting", "epochs"),
        ("lora.epochs=3", "unknown_setting", "lora.epochs"),
        ("training.epochs=0", "invalid_setting", "training.epochs"),
        ("adapting.rank=0", "invalid_setting", "adapting.rank"),
        ("training.learning_rate=nan", "invalid_setting", "training.learning_rate"),
        ("encoder.layers=120%", "invalid_setting", "encoder.layers"),
        (f"training.seed={2**64}", "invalid_setting", "training.seed"),
        (f"pretraining.seed={2**70}", "invalid_setting", "pretraining.seed"),
        ("training.epochs", "invalid_assignment", "settings"),
    ],
)
def test_invalid_override_reports_code_and_key(assignment, code, parameter):
    with pytest.raises(UserError) as error:
        read_recipe("laptop", parse_overrides([assignment]))
    assert (error.value.code, error.value.parameter) == (code, parameter)


@pytest.mark.parametrize("key", ["epochs", "training.epoch"])
def test_unknown_setting_suggests_closest_key(key):
    with pytest.raises(UserError) as error:
        read_recipe("laptop", {key: 3})
    assert "training.epochs" in error.value.message and "head.width" not in error.value.message


def test_explicit_epochs_disable_min_steps():
    assert read_recipe("laptop", {"training.epochs": 4}).training.min_steps == 0 < Recipe().training.min_steps


def test_docs_list_every_setting_with_default():
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
    documented = parse_overrides(
        map("=".join, re.findall(r"^\| `([\w.]+)` \| `?([^ `]+)`? \|", page, re.MULTILINE))
    )
    defaults = flatten_settings(Recipe().model_dump(exclude={"whisper"}))
    assert {key: documented.get(key) for key in defaults} == defaults


def test_invalid_toml_reports_path_and_line(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text("[training]\nepochs 3\n")
    with pytest.raises(UserError) as error:
        read_recipe(path)
    assert (error.value.code, error.value.path, error.value.line) == ("invalid_toml", path, 2)


def test_windows_path_in_double_quotes_gets_remedy(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text(r'model = "C:\Users\model"')
    with pytest.raises(UserError, match="single quotes"):
        read_recipe(path)


@pytest.mark.parametrize(
    ("overrides", "train_minutes", "expected_seconds"),
    [
        ({}, 60, 30),
        ({}, 25, 18),
        ({}, 5, 9.9),
        ({"training.accumulate": 2}, 50, 18),
        ({"training.batch_seconds": 40}, 5, 40),
        ({"training.epochs": 3}, 5, 30),
    ],
)
def test_batches_shrink_for_small_corpus_unless_explicit(overrides, train_minutes, expected_seconds):
    settings = read_recipe("laptop", overrides).training
    assert settings.shrink_batches(60 * train_minutes).batch_seconds == pytest.approx(expected_seconds)


@pytest.mark.parametrize(
    ("overrides", "train_hours", "expected_epochs", "expected_hours"),
    [({}, 1, 2, 1), ({}, 1.5, 2, 1), ({}, 10, 1, 2), ({"adapting.epochs": 2}, 10, 2, 10)],
)
def test_lora_audio_is_limited_unless_epochs_are_set(overrides, train_hours, expected_epochs, expected_hours):
    settings, epoch_seconds = read_recipe("laptop", overrides).lora.limit_schedule(3600 * train_hours)
    assert (settings.epochs, epoch_seconds / 3600) == (expected_epochs, expected_hours)
