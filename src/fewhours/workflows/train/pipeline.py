"""The interface of a training pipeline, and the one function that selects CTC or Whisper."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol

from fewhours.corpus import Clip
from fewhours.model_store import ModelSpec
from fewhours.model_store.directory import ModelDirectory
from fewhours.models.ctc_network import CtcNetwork
from fewhours.training.history import History
from fewhours.training.recipe import flatten_settings, read_recipe
from fewhours.training.settings import Recipe
from fewhours.workflows.train.data import TrainingData
from fewhours.workflows.train.options import FitOptions
from fewhours.workflows.train.setting_checks import (
    InactiveRule,
    JobContext,
    list_common_rules,
    list_file_settings,
    list_input_rules,
    match_rules,
)
from fewhours.workflows.train.summary import FitSummary


class FitResult(Protocol):
    """A trained network, with everything that is needed to write its model directory."""

    @property
    def history(self) -> History: ...

    @property
    def summary(self) -> FitSummary: ...

    def write_model(self, directory: ModelDirectory, base: ModelSpec) -> None:
        """Build and tune each language's LM and search, and save them with the network."""


class TrainingPipeline(Protocol):
    """Loads the recipe's starting model on construction."""

    FIXED_SETTINGS: ClassVar[Mapping[str, Any]]
    """Settings of features that this objective lacks, with the values that disable them."""
    SUPPORTS_UNTRANSCRIBED_AUDIO: ClassVar[bool]
    max_clip_seconds: int

    def __init__(self, recipe: Recipe) -> None: ...

    @property
    def network(self) -> CtcNetwork: ...

    @staticmethod
    def count_encoder_layers(recipe: Recipe, context: JobContext) -> int:
        """Return the number of encoder layers in the trained model."""

    @staticmethod
    def list_inactive_rules(recipe: Recipe, context: JobContext) -> Iterator[InactiveRule]:
        """Yield the rules for settings that have no effect with this objective."""

    @staticmethod
    def validate_beam(beam_width: int) -> None:
        """Reject a beam width that this objective's search does not support."""

    def find_exclusion_reason(self, clip: Clip) -> str | None:
        """Return why the network cannot be trained on `clip`, or None if it can."""

    def fit(self, data: TrainingData, options: FitOptions) -> FitResult:
        """Train on all languages jointly, in cached stages."""


def get_pipeline_class(recipe: Recipe) -> type[TrainingPipeline]:
    if recipe.objective == "whisper":
        from fewhours.workflows.train.whisper import WhisperPipeline

        return WhisperPipeline
    from fewhours.workflows.train.ctc import CtcPipeline

    return CtcPipeline


def resolve_recipe(recipe_name: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    """Read a recipe, and disable the features that its objective lacks unless the user set them."""
    fixed_settings = get_pipeline_class(read_recipe(recipe_name, overrides)).FIXED_SETTINGS
    file_keys = list_file_settings(recipe_name, overrides)
    defaults = {key: value for key, value in fixed_settings.items() if key not in file_keys}
    return read_recipe(recipe_name, defaults | flatten_settings(overrides))


def find_inactive_settings(
    recipe: Recipe, recipe_name: str | Path, overrides: Mapping[str, Any], context: JobContext
) -> dict[str, str]:
    """Return the reason for each key, of `overrides` or of a custom recipe file, that has no effect."""
    pipeline_class = get_pipeline_class(recipe)
    layer_count = pipeline_class.count_encoder_layers(recipe, context)
    rules = [
        *pipeline_class.list_inactive_rules(recipe, context),
        *list_common_rules(recipe, context, layer_count),
    ]
    file_reasons = match_rules(recipe, list_file_settings(recipe_name, overrides), rules)
    return file_reasons | match_rules(
        recipe, flatten_settings(overrides), [*rules, *list_input_rules(context)]
    )
