"""Detection of settings that the user specified but that would have no effect."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from fewhours.errors import UserError
from fewhours.model_store import ModelSpec
from fewhours.training.recipe import BUILT_IN_RECIPES, flatten_settings, read_recipe_settings
from fewhours.training.settings import Recipe


class InactiveRule(NamedTuple):
    """The keys that match `pattern` have no effect, for `reason`."""

    pattern: str
    reason: str
    accepted_values: tuple[Any, ...] = ()
    """Values that describe what happens anyway, such as 0 epochs of a stage that does not run."""


@dataclass(frozen=True)
class JobContext:
    """The inputs, other than the recipe, that determine which settings have an effect."""

    pretrained_layer_count: int
    """The number of encoder layers in the starting model."""
    inherited_settings: Mapping[str, Any]
    """The settings that a trained starting model fixes; empty for a pretrained checkpoint."""
    has_pretraining: bool = False
    has_self_training: bool = False
    is_retraining: bool = False
    has_hours_limit: bool = False
    is_multilingual: bool = False
    is_distributed: bool = False
    has_teacher: bool = False


def read_inherited_settings(spec: ModelSpec) -> dict[str, Any]:
    """Return the settings that the architecture of a fewhours model fixes; empty for a checkpoint."""
    if not spec.directory:
        return {}
    config = spec.directory.config
    network, tokenizer = config.network, spec.load_tokenizer()
    return flatten_settings(
        {
            "encoder": {"layers": spec.encoder_layer_count, "averaged": network["averaged"]},
            "head": network["head"],
            "whisper": {
                **{key: network.get(key) for key in ("window", "gates", "feedback", "conditioning_layer")},
                "morphs": config.has_morphs,
                "vocabulary": "fitted" if tokenizer and tokenizer.is_fitted else "stock",
                "learnt_pieces": None,
            },
        }
    )


def predict_inherited_settings(recipe: Recipe, layer_count: int) -> dict[str, Any]:
    """Return the inherited settings of a model that `recipe` has yet to train from a checkpoint."""
    trainable_keys = {"auxiliary_loss", "ctc_loss", "token_noise", "lora_rank"}
    return flatten_settings(
        {
            "encoder": {"layers": layer_count, "averaged": recipe.encoder.count_averaged_layers(layer_count)},
            "head": recipe.head.model_dump(),
            "whisper": recipe.whisper.model_dump(exclude=trainable_keys),
        }
    )


def list_common_rules(recipe: Recipe, context: JobContext, layer_count: int) -> Iterator[InactiveRule]:
    """Yield the rules that apply to every objective. `layer_count` is that of the trained encoder."""
    for key, value in context.inherited_settings.items():
        # A percentage of the layers is accepted if it resolves to the inherited count.
        percentages = range(101) if key.startswith("encoder.") else ()
        aliases = [f"{percent}%" for percent in percentages if round(layer_count * percent / 100) == value]
        reason = "it is fixed by the starting model" + (f", at {value}" if value is not None else "")
        yield InactiveRule(key, reason, (value, *aliases))
    if not recipe.encoder.count_frozen_layers(layer_count):
        yield InactiveRule("encoder.int8", "encoder.frozen is 0 layers", (False,))
    if not context.inherited_settings and not recipe.head.blocks:
        for key in ("head.width", "head.context", "head.block_dropout"):
            yield InactiveRule(key, "head.blocks is 0", (0,))
    if not recipe.augment.time_mask:
        yield InactiveRule("augment.time_mask_steps", "augment.time_mask is 0")
    if not recipe.training.min_steps:
        yield InactiveRule("training.min_batch_fraction", "training.least_steps is 0", (1,))
    if not recipe.self_training.rounds:
        for pattern in (
            "self_training.*_epochs",
            "self_training.kept_fraction",
            "self_training.min_confidence",
        ):
            yield InactiveRule(pattern, "self_training.rounds is 0")
    if recipe.decoding.lm == "none":
        yield InactiveRule("decoding.order", "decoding.lm is none")
    if recipe.decoding.lm != "tuned":
        yield InactiveRule("decoding.neural", f"decoding.lm is {recipe.decoding.lm}", (False,))


def list_input_rules(context: JobContext) -> Iterator[InactiveRule]:
    """Yield the rules that depend on the job's inputs, which do not apply to a reusable recipe file."""
    if not context.has_teacher:
        yield InactiveRule("distillation.*", "there is no teacher")
    if not context.has_pretraining:
        yield InactiveRule("pretraining.*", "there is no audio to pre-train on")
    if not context.has_self_training:
        yield InactiveRule("self_training.*", "there is no audio to self-train on")
        accepted_methods = ("pretraining",) if context.has_pretraining else ()
        yield InactiveRule("untranscribed_method", "`untranscribed` is not set", accepted_methods)
    if not context.is_retraining:
        yield InactiveRule("retraining.*", "no trained `model` is retrained")
    if not context.has_hours_limit:
        yield InactiveRule("subset_seed", "`hours` is not set")
    if not context.is_multilingual:
        yield InactiveRule("training.balance", "there is only one language", (0,))
    if not context.is_distributed:
        yield InactiveRule("training.shard", "there is only one process", (False,))


def list_file_settings(recipe_name: str | Path, overrides: Mapping[str, Any]) -> set[str]:
    """Return the keys that a custom recipe file sets to a non-default value and that are not overridden."""
    if str(recipe_name) in BUILT_IN_RECIPES:
        return set()
    defaults = flatten_settings(Recipe().model_dump())
    settings = read_recipe_settings(recipe_name)
    return {key for key, value in settings.items() if value != defaults[key]} - flatten_settings(
        overrides
    ).keys()


def match_rules(recipe: Recipe, keys: Iterable[str], rules: Iterable[InactiveRule]) -> dict[str, str]:
    """Return the first applicable reason for each of `keys` whose value in `recipe` has no effect."""
    values, reasons = flatten_settings(recipe.model_dump()), dict[str, str]()
    unmatched_keys = sorted(keys)
    for rule in rules:
        for key in [key for key in unmatched_keys if fnmatchcase(key, rule.pattern)]:
            unmatched_keys.remove(key)
            if values[key] not in rule.accepted_values:
                reasons[key] = rule.reason
    return reasons


def reject_inactive_settings(reasons: Mapping[str, str]) -> None:
    """Raise an error that lists every key of `reasons`, if there is one."""
    if reasons:
        causes = " ".join(f"{key} has no effect, because {reason}." for key, reason in reasons.items())
        raise UserError(
            f"{causes} Remove {'these settings' if len(reasons) > 1 else 'this setting'}.",
            code="setting_has_no_effect",
            parameter=next(iter(reasons)),
        )
