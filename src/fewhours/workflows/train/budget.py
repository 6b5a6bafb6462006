"""Recipe selection by a time budget."""

import json
import math
import platform
import re
from typing import Any, NamedTuple

import torch

from fewhours.corpus import SPLIT_NAMES
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.errors import UserError
from fewhours.execution.cores import get_core_count
from fewhours.execution.progress import logger
from fewhours.fileio.cache import read_cached_bytes, write_cached_bytes
from fewhours.training.batching import MAX_ADDED_EPOCHS
from fewhours.training.distributed import run_on_main_process
from fewhours.training.recipe import read_recipe
from fewhours.training.settings import Recipe, TrainingSettings
from fewhours.training.throughput import RealTimeFactors, measure_real_time_factors
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.self_training import MAX_DURATION_RATIO
from fewhours.workflows.train.stages import make_stage_key, open_stage

# The ratio of a real run to the benchmarked layers, which omit attention, features, losses and validation.
FROZEN_OVERHEAD, TRAINED_OVERHEAD, HEAD_OVERHEAD = 2.0, 1.2, 2.1
# Start-up, reading the corpus, the language model, tuning and the report.
FIXED_SECONDS, SECONDS_PER_AUDIO_HOUR = 25, 30
# The neural LM costs about this many passes of the head over the speech whose text it learns.
NEURAL_LM_HEAD_PASSES = 2
# Below this fraction of the default epochs, a smaller encoder is more accurate.
MIN_EPOCH_FRACTION = 0.3
W2V_BERT_LAYER_PARAMETERS = 24.2e6
# With self-training, the transcribed speech gets at most this fraction of the budget.
SUPERVISED_FRACTION = 0.5
# The values of self_training.hours and self_training.rounds, in descending order of cost.
SELF_TRAINING_SIZES = ((3, 3), (3, 2), (2, 2), (1, 2), (1, 1), (0.5, 1), (0.25, 1), (0.1, 1))

_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}
_DURATION_TERM = r"(\d+(?:[.,]\d+)?)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


class SplitDurations(NamedTuple):
    """The audio duration of each split, in seconds."""

    train: float
    dev: float
    test: float


class RecipeCandidate(NamedTuple):
    """A recipe with overrides, and its encoder's parameter counts by training mode."""

    recipe_name: str
    overrides: dict[str, Any]
    frozen_parameters: float
    lora_parameters: float = 0

    def read_recipe(self) -> Recipe:
        return read_recipe(self.recipe_name, self.overrides)


class _StageFactors(NamedTuple):
    """The cost of one pass, in seconds per second of audio."""

    lower_layers: float
    """Reading the audio, and the layers that are always frozen."""
    upper_layers: float
    """The layers that LoRA fine-tunes, without gradients."""
    lora: float
    head: float


def _make_long_candidate(lora_layer_count: int, lora_epochs: int, head_epochs: int) -> RecipeCandidate:
    overrides = {
        "adapting.layers": lora_layer_count,
        "adapting.epochs": lora_epochs,
        "training.epochs": head_epochs,
        "training.least_steps": TrainingSettings().min_steps,
    }
    return RecipeCandidate("laptop", overrides, 387e6, lora_layer_count * W2V_BERT_LAYER_PARAMETERS)


_HEAD_ONLY = {"adapting.epochs": 0}
# In descending order of cost.
CANDIDATES = (
    _make_long_candidate(8, 10, 20),
    _make_long_candidate(8, 7, 20),
    _make_long_candidate(8, 5, 16),
    _make_long_candidate(6, 4, 16),
    _make_long_candidate(4, 4, 12),
    RecipeCandidate("laptop", {}, 387e6, 4 * W2V_BERT_LAYER_PARAMETERS),
    RecipeCandidate("laptop", _HEAD_ONLY, 387e6),
    RecipeCandidate("laptop", _HEAD_ONLY | {"model": "openai/whisper-small", "encoder.layers": 11}, 80e6),
    RecipeCandidate("laptop", _HEAD_ONLY | {"model": "openai/whisper-base", "encoder.layers": 5}, 17e6),
)


def parse_duration(text: str) -> float:
    """Convert a duration such as `90s`, `20 min`, `1.5h` or `1h30m` to seconds."""
    text = str(text).strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_TERM})+", text):
        raise UserError(
            f"`time` {text!r} must be a number with a unit, such as 20m, 1.5h or 1h30m.",
            code="invalid_duration",
            parameter="time",
        )
    terms = re.findall(_DURATION_TERM, text)
    return sum(float(amount.replace(",", ".")) * _SECONDS_PER_UNIT[unit[0]] for amount, unit in terms)


def select_recipe_for_budget(
    budget_seconds: float, data: TrainingData, has_self_training: bool = False
) -> Recipe:
    """Return the most accurate recipe that is estimated to finish within `budget_seconds`."""
    durations = SplitDurations(
        *(sum_duration_seconds(list_clips(data, split_name)) for split_name in SPLIT_NAMES)
    )
    hardware = platform.node(), get_core_count(), torch.cuda.device_count()

    def select_once() -> Recipe:
        # Timings vary, so the selection is cached: a resumed run must use the recipe that it started with.
        with open_stage(
            make_stage_key("budget", budget_seconds, hardware, durations, has_self_training)
        ) as directory:
            path = directory / "selection"
            if (selection := read_cached_bytes(path)) is None:
                factors = measure_real_time_factors()
                selection = json.dumps(
                    select_candidate(budget_seconds, CANDIDATES, factors, durations, has_self_training)
                ).encode()
                write_cached_bytes(path, selection)
        return read_recipe(*json.loads(selection))

    return run_on_main_process(select_once)


def select_candidate(
    budget_seconds: float,
    candidates: tuple[RecipeCandidate, ...],
    factors: RealTimeFactors,
    durations: SplitDurations,
    has_self_training: bool = False,
) -> tuple[str, dict[str, Any]]:
    """Return the recipe name and overrides of the first candidate that fits `budget_seconds`."""
    budget_fraction = SUPERVISED_FRACTION if has_self_training else 1
    for candidate in candidates:
        recipe, stage_factors = candidate.read_recipe(), _compute_stage_factors(candidate, factors)
        fixed_seconds, epoch_seconds = _estimate_training(recipe, stage_factors, durations)
        default_epochs = _estimate_epoch_count(recipe.training, durations.train)
        epochs = min(default_epochs, int((budget_fraction * budget_seconds - fixed_seconds) / epoch_seconds))
        min_epochs = math.ceil(MIN_EPOCH_FRACTION * default_epochs)
        # LoRA gains less than the head's last epochs, so it is dropped before them.
        if epochs >= (default_epochs if candidate.lora_parameters else min_epochs):
            min_steps = recipe.training.min_steps * epochs // default_epochs
            shorter = {"training.epochs": epochs, "training.least_steps": min_steps}
            overrides = candidate.overrides | (shorter if epochs < default_epochs else {})
            total_seconds = fixed_seconds + epochs * epoch_seconds
            if has_self_training:
                for hours, round_count in SELF_TRAINING_SIZES:
                    extra_seconds = _estimate_self_training(
                        recipe, stage_factors, durations, hours, round_count
                    )
                    if total_seconds + extra_seconds <= budget_seconds:
                        break
                overrides |= {"self_training.hours": hours, "self_training.rounds": round_count}
                total_seconds += extra_seconds
            logger.info(
                "Using the %s recipe on %s for %d epochs, which should take about %.0f min.",
                *(candidate.recipe_name, recipe.model, epochs, total_seconds / 60),
            )
            return candidate.recipe_name, overrides
    min_seconds = (fixed_seconds + min_epochs * epoch_seconds) / budget_fraction
    raise UserError(
        f"The corpus needs at least {math.ceil(min_seconds / 60)} min "
        "on this machine. Increase `time`, or limit the training audio with `hours`.",
        code="time_budget_too_small",
        parameter="time",
    )


def _compute_stage_factors(candidate: RecipeCandidate, factors: RealTimeFactors) -> _StageFactors:
    frozen_factor = FROZEN_OVERHEAD * factors.frozen_parameter
    return _StageFactors(
        lower_layers=SECONDS_PER_AUDIO_HOUR / 3600
        + frozen_factor * (candidate.frozen_parameters - candidate.lora_parameters),
        upper_layers=frozen_factor * candidate.lora_parameters,
        lora=TRAINED_OVERHEAD * factors.trained_parameter * candidate.lora_parameters,
        head=HEAD_OVERHEAD * factors.head,
    )


def _estimate_training(
    recipe: Recipe, factors: _StageFactors, durations: SplitDurations
) -> tuple[float, float]:
    """Return the fixed cost and the cost per epoch of the head, in seconds."""
    lora, epoch_seconds = recipe.lora.limit_schedule(durations.train)
    lora_epochs = _estimate_epoch_count(lora.to_training_settings(recipe.training), epoch_seconds)
    head_seconds, _ = _estimate_epoch_costs(recipe, factors, durations.train, durations.dev)
    _, lora_seconds = _estimate_epoch_costs(recipe, factors, epoch_seconds, durations.dev)
    frozen_seconds = sum(durations) * (factors.lower_layers + factors.upper_layers)
    lm_seconds = _estimate_language_model(recipe, factors, durations.train)
    return lm_seconds + frozen_seconds + lora_epochs * lora_seconds, head_seconds


def _estimate_self_training(
    recipe: Recipe, factors: _StageFactors, durations: SplitDurations, hours: float, round_count: int
) -> float:
    """Return the cost in seconds, if there are `hours` of untranscribed speech and every round runs."""
    settings, speech_seconds = recipe.self_training, 3600 * hours
    pseudo_seconds = settings.kept_fraction * speech_seconds
    transcribed_seconds = min(
        max(durations.train, pseudo_seconds / MAX_DURATION_RATIO), pseudo_seconds * MAX_DURATION_RATIO
    )
    head_seconds, lora_seconds = _estimate_epoch_costs(
        recipe, factors, pseudo_seconds + transcribed_seconds, durations.dev
    )
    round_seconds = (
        FIXED_SECONDS
        + (speech_seconds + transcribed_seconds + durations.dev) * factors.upper_layers
        + settings.head_epochs * head_seconds
        + settings.lora_epochs * lora_seconds
    )
    frozen_seconds = speech_seconds * (factors.lower_layers + factors.upper_layers)
    lm_seconds = _estimate_language_model(recipe, factors, durations.train + speech_seconds)
    return frozen_seconds + round_count * round_seconds + lm_seconds


def _estimate_language_model(recipe: Recipe, factors: _StageFactors, speech_seconds: float) -> float:
    has_neural_model = recipe.decoding.lm == "tuned" and recipe.decoding.neural
    return FIXED_SECONDS + has_neural_model * NEURAL_LM_HEAD_PASSES * speech_seconds * factors.head


def _estimate_epoch_costs(
    recipe: Recipe, factors: _StageFactors, train_seconds: float, dev_seconds: float
) -> tuple[float, float]:
    """Return the cost of one epoch of the head, and of one epoch of LoRA, in seconds."""
    view_count = 2 if recipe.augment.consistency else 1
    # Each epoch also validates on dev, which needs no backward pass.
    validation_seconds = dev_seconds / 2
    return (
        (view_count * train_seconds + validation_seconds) * factors.head,
        (train_seconds + validation_seconds) * factors.lora,
    )


def _estimate_epoch_count(settings: TrainingSettings, train_seconds: float) -> int:
    """Approximate `count_steps_per_epoch` without batching."""
    batch_seconds = settings.shrink_batches(train_seconds).batch_seconds
    min_epochs = round(settings.min_steps * batch_seconds / train_seconds)
    return min(max(settings.epochs, min_epochs), settings.epochs + MAX_ADDED_EPOCHS)
