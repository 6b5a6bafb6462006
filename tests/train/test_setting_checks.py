import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import fewhours
from fewhours.training.recipe import BUILT_IN_RECIPES, flatten_settings
from fewhours.training.settings import Recipe
from fewhours.workflows.train.pipeline import find_inactive_settings, resolve_recipe
from fewhours.workflows.train.setting_checks import JobContext

STORED_MODELS = Path(__file__).parents[1] / "stored/v1"
MINIMAL_CONTEXT = JobContext(24, {})
FULL_CONTEXT = JobContext(
    24,
    {},
    has_pretraining=True,
    has_self_training=True,
    is_retraining=True,
    has_hours_limit=True,
    is_multilingual=True,
    is_distributed=True,
    has_teacher=True,
)


def list_inactive_keys(recipe_name, overrides, context=MINIMAL_CONTEXT):
    return set(
        find_inactive_settings(resolve_recipe(recipe_name, overrides), recipe_name, overrides, context)
    )


@pytest.mark.parametrize(
    ("recipe_name", "key", "value", "other_overrides"),
    [
        ("laptop", "whisper.gates", True, {}),
        ("laptop", "whisper.learnt_pieces", 500, {}),
        ("laptop", "training.pretrained_learning_rate", 1e-4, {}),
        ("laptop", "adapting.rank", 4, {"adapting.epochs": 0}),
        ("laptop", "adapting.head_learning_rate", 0.1, {"adapting.epochs": 0}),
        ("laptop", "training.gradient_checkpointing", True, {"adapting.epochs": 0}),
        ("laptop", "adapting.epochs", 1, {"encoder.layers": 1}),
        ("laptop", "head.width", 64, {"head.blocks": 0}),
        ("laptop", "augment.time_mask_steps", 3, {"augment.time_mask": 0}),
        ("laptop", "decoding.order", 3, {"decoding.lm": "none"}),
        ("laptop", "pretraining.epochs", 1, {}),
        ("laptop", "self_training.rounds", 1, {}),
        ("laptop", "untranscribed_method", "pretraining", {}),
        ("laptop", "retraining.replay", 1, {}),
        ("laptop", "adapting.layers", 6, {"adapting.epochs": 0}),
        ("laptop", "adapting.layers", 2, {}),
        ("laptop", "training.min_batch_fraction", 0.5, {"training.least_steps": 0}),
        ("laptop", "subset_seed", 1, {}),
        ("laptop", "training.balance", 1, {}),
        ("laptop", "training.shard", True, {}),
        ("ctc", "adapting.epochs", 2, {}),
        ("paper-ctc", "encoder.int8", True, {}),
        ("whisper", "encoder.layers", 2, {}),
        ("whisper", "encoder.averaged", 2, {}),
        ("whisper", "language_tags", True, {}),
        ("whisper", "augment.consistency", 0.3, {}),
        ("whisper", "adapting.epochs", 2, {}),
        ("whisper", "whisper.conditioning_layer", -3, {}),
        ("paper-whisper", "head.blocks", 2, {}),
        ("paper-whisper", "whisper.learnt_pieces", 10, {}),
        ("paper-whisper", "training.learning_rate", 0.1, {"whisper.gates": False, "whisper.feedback": False}),
    ],
)
def test_inactive_override_is_detected(recipe_name, key, value, other_overrides):
    assert list_inactive_keys(recipe_name, {key: value} | other_overrides) == {key}


def test_override_that_disables_absent_feature_is_accepted():
    assert not list_inactive_keys(
        "ctc", {"adapting.epochs": 0, "whisper.gates": False, "training.shard": False}
    )


def test_every_key_is_active_in_some_built_in_recipe():
    active_keys = set()
    for name in BUILT_IN_RECIPES:
        settings = flatten_settings(resolve_recipe(name, {}).model_dump())
        active_keys |= settings.keys() - list_inactive_keys(name, settings, FULL_CONTEXT)
    assert active_keys == flatten_settings(Recipe().model_dump()).keys()


@pytest.mark.parametrize("name", BUILT_IN_RECIPES)
def test_copy_of_built_in_recipe_is_accepted(tmp_path, name):
    assert not list_inactive_keys(shutil.copy(BUILT_IN_RECIPES[name], tmp_path / "custom.toml"), {})


def test_inactive_setting_in_custom_recipe_file_is_detected(tmp_path):
    (tmp_path / "custom.toml").write_text("objective = 'whisper'\n[adapting]\nrank = 4\n")
    assert list_inactive_keys(tmp_path / "custom.toml", {}) == {"adapting.rank"}
    assert resolve_recipe(tmp_path / "custom.toml", {}).augment.consistency == 0


def test_inherited_setting_accepts_only_starting_model_value():
    context = replace(MINIMAL_CONTEXT, inherited_settings={"head.width": 32, "encoder.layers": 24})
    assert not list_inactive_keys("laptop", {"head.width": 32, "encoder.layers": "100%"}, context)
    overrides = {"head.width": 256, "encoder.layers": "65%"}
    assert list_inactive_keys("laptop", overrides, context) == overrides.keys()


@pytest.mark.parametrize(
    ("model_name", "recipe_name", "key", "value"),
    [("ctc", "laptop", "head.blocks", 7), ("whisper", "whisper", "whisper.gates", False)],
)
def test_train_rejects_inactive_setting_before_reading_corpus(tmp_path, model_name, recipe_name, key, value):
    options = {"model": STORED_MODELS / model_name, "recipe": recipe_name, "settings": {key: value}}
    with pytest.raises(fewhours.UserError) as error:
        fewhours.train(tmp_path / "absent", out=tmp_path / "model", **options)
    assert (error.value.code, error.value.parameter) == ("setting_has_no_effect", key)
