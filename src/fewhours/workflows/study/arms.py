"""Resolving and validating each arm's recipe, starting model and baseline, without reading any corpus."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.model_store import ModelSpec, resolve_model
from fewhours.training.recipe import BUILT_IN_RECIPES, flatten_settings, read_recipe_settings
from fewhours.training.settings import Recipe
from fewhours.workflows.study.config import StudyConfig, resolve_study_path
from fewhours.workflows.train.pipeline import find_inactive_settings, get_pipeline_class, resolve_recipe
from fewhours.workflows.train.runner import validate_recipe
from fewhours.workflows.train.setting_checks import (
    JobContext,
    predict_inherited_settings,
    read_inherited_settings,
    reject_inactive_settings,
)

# These errors may not recur on the machine that runs the study.
_TRANSIENT_ERROR_CODES = ("hub_unreachable", "hub_rate_limited")


@dataclass(frozen=True)
class ResolvedArm:
    recipes: list[Recipe]
    """One per seed. With `after`, `model` is the starting model of the first arm in the chain."""
    spec: ModelSpec | None
    """None if the Hub is unreachable."""
    context: JobContext | None

    @property
    def model_name(self) -> str:
        return self.recipes[0].model


def resolve_arms(
    path: Path, config: StudyConfig, overrides: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, ResolvedArm]:
    """`overrides` and `defaults` apply to all arms. A setting must affect an arm that it reaches."""
    arms: dict[str, ResolvedArm] = {}
    specs: dict[str, ModelSpec | None] = {}
    shared_reasons: dict[tuple[str, str], str] = {}
    effective_settings: set[tuple[str, str]] = set()
    for name, arm in config.arms.items():
        with add_arm_to_errors(path, name):
            recipe_name = arm.recipe or config.recipe
            recipe_source = (
                recipe_name if recipe_name in BUILT_IN_RECIPES else resolve_study_path(recipe_name, path)
            )
            layers = {
                "study": flatten_settings(config.settings),
                f"arm {name}": flatten_settings(arm.settings),
                "call": flatten_settings(overrides),
            }
            scopes = {key: scope for scope, settings in layers.items() for key in settings}
            settings = _resolve_model_path(layers["study"] | layers[f"arm {name}"], path) | layers["call"]
            arm_defaults = {
                key: defaults[key] for key in defaults.keys() - read_recipe_settings(recipe_source)
            }
            recipes = [
                resolve_recipe(
                    recipe_source,
                    {"pretraining.seed": seed, **arm_defaults, **settings, "training.seed": seed},
                )
                for seed in config.seeds
            ]
            reasons = {"training.seed": "a study's seeds replace it"} if "training.seed" in settings else {}
            if parent := arms.get(arm.parent or ""):
                if "model" in settings and recipes[0].model != parent.model_name:
                    reasons["model"] = f"the arm starts from the model of {arm.parent}"
                recipes = [recipe.model_copy(update={"model": parent.model_name}) for recipe in recipes]
            recipe = recipes[0]
            if recipe.model not in specs:
                specs[recipe.model] = _resolve_if_reachable(recipe.model)
            get_pipeline_class(recipe).validate_beam(max(config.beams, default=1))
            context = None
            if spec := specs[recipe.model]:
                _validate_starting_model(recipe, spec, parent, has_pretraining=bool(arm.pretrain))
                context = replace(
                    _get_starting_context(spec, parent),
                    has_pretraining=bool(arm.pretrain),
                    has_hours_limit=bool(arm.hours),
                    is_multilingual=len(arm.train) > 1,
                    is_distributed=True,  # A study is often planned and run on different machines.
                )
                reasons |= find_inactive_settings(recipe, recipe_source, settings, context)
            arms[name] = ResolvedArm(recipes, spec, context)
        effective_settings |= {(scope, key) for key, scope in scopes.items() if key not in reasons}
        for key, reason in reasons.items():
            shared_reasons.setdefault((scopes.get(key, str(recipe_source)), key), f"in arm {name}, {reason}")
        if recipe_name not in BUILT_IN_RECIPES:
            effective_settings |= {
                (str(recipe_source), key)
                for key in flatten_settings(recipe.model_dump())
                if key not in reasons
            }
    with add_arm_to_errors(path, None):
        reject_inactive_settings(
            {
                key: reason
                for (scope, key), reason in shared_reasons.items()
                if (scope, key) not in effective_settings
            }
        )
    return arms


@contextmanager
def add_arm_to_errors(study_path: Path, arm_name: str | None) -> Generator[None]:
    """Locate a `UserError` in the study file and arm, keeping its code and parameter."""
    try:
        yield
    except UserError as error:
        message = error.message if error.path == study_path else str(error)
        prefix = f"arm {arm_name}: " if arm_name else ""
        raise UserError(
            prefix + message, code=error.code, path=study_path, parameter=error.parameter
        ) from None


def select_baselines(
    path: Path, config: StudyConfig, arms: Mapping[str, ResolvedArm]
) -> dict[tuple[str, str], str]:
    """Return the baseline by arm and corpus. A different starting model would be a confound."""
    baselines = {}
    direct_arms = [name for name, arm in config.arms.items() if not (arm.parent or arm.pretrain)]
    for name, arm in config.arms.items():
        explicit_baselines = [arm.baseline] if arm.baseline else []
        for index, corpus_name in enumerate(arm.train):
            candidates = (
                explicit_baselines if explicit_baselines and index == 0 else explicit_baselines + direct_arms
            )
            matches = [
                candidate
                for candidate in candidates
                if arms[candidate].model_name == arms[name].model_name
                and corpus_name in config.arms[candidate].train
            ]
            if not matches and index == 0:
                raise UserError(
                    f"arm {name} needs a baseline that trains on {corpus_name} from the same model, "
                    f"{arms[name].model_name}. Add such an arm, or change baseline.",
                    code="baseline_not_found",
                    path=path,
                    parameter=f"arms.{name}.baseline",
                )
            if matches and matches[0] != name:
                baselines[name, corpus_name] = matches[0]
    return baselines


def _resolve_model_path(settings: dict[str, Any], study_path: Path) -> dict[str, Any]:
    if (model := str(settings.get("model", ""))).startswith(("$", "~", ".", "/")):
        return settings | {"model": str(resolve_study_path(model, study_path).resolve())}
    return settings


def _resolve_if_reachable(model_name: str) -> ModelSpec | None:
    try:
        return resolve_model(model_name)
    except UserError as error:
        if error.code not in _TRANSIENT_ERROR_CODES:
            raise
        return None


def _validate_starting_model(
    recipe: Recipe, spec: ModelSpec, parent: ResolvedArm | None, *, has_pretraining: bool
) -> None:
    validate_recipe(recipe, spec, has_pretraining=has_pretraining)
    if parent and (parent_objective := parent.recipes[0].objective) != recipe.objective:
        raise UserError(
            f"objective is {recipe.objective}, but that of the arm named by after is {parent_objective}.",
            code="objective_mismatch",
            parameter="objective",
        )
    if parent and has_pretraining and spec.family.pretraining_needs_checkpoint:
        raise UserError(
            f"pretrain conflicts with after: a fine-tuned {spec.family.name} model has no quantizer.",
            code="missing_quantizer",
            parameter="pretrain",
        )


def _get_starting_context(spec: ModelSpec, parent: ResolvedArm | None) -> JobContext:
    if not (parent and parent.context):
        return JobContext(spec.encoder_layer_count, read_inherited_settings(spec))
    parent_recipe = parent.recipes[0]
    layer_count = get_pipeline_class(parent_recipe).count_encoder_layers(parent_recipe, parent.context)
    inherited_settings = parent.context.inherited_settings or predict_inherited_settings(
        parent_recipe, layer_count
    )
    return JobContext(layer_count, inherited_settings)
