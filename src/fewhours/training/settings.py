"""The schema of a recipe. The defaults are the `laptop` recipe."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fewhours.decoding.decoder import MAX_BEAM
from fewhours.errors import UserError
from fewhours.training.settings_base import Fraction, Percentage, Seed, Settings
from fewhours.training.whisper_settings import WhisperSettings

Beam = Annotated[int, Field(ge=1, le=MAX_BEAM)]


class EncoderSettings(Settings):
    layers: PositiveInt | Percentage = "65%"
    frozen: NonNegativeInt | Percentage = "100%"
    averaged: PositiveInt | Percentage = "30%"
    int8: bool = True

    def count_kept_layers(self, layer_count: int) -> int:
        return max(_resolve_count(self.layers, layer_count, "encoder.layers"), 1)

    def count_frozen_layers(self, layer_count: int) -> int:
        return _resolve_count(self.frozen, layer_count, "encoder.frozen")

    def count_averaged_layers(self, layer_count: int) -> int:
        return max(_resolve_count(self.averaged, layer_count, "encoder.averaged"), 1)


def _resolve_count(value: int | str, total: int, key: str) -> int:
    """Convert the setting `key`, a count or a percentage of `total`, to a count."""
    if isinstance(value, str):
        return round(total * int(value.removesuffix("%")) / 100)
    if value > total:
        raise UserError(
            f"{key} is {value}, but the encoder has only {total} layers.",
            code="too_many_layers",
            parameter=key,
        )
    return value


class HeadSettings(Settings):
    blocks: NonNegativeInt = 3
    width: PositiveInt = 256
    context: NonNegativeInt = 3
    channel_dropout: Fraction = 0.3
    block_dropout: Fraction = 0.1


class AugmentSettings(Settings):
    stretch: Fraction = 0.2
    mix: Fraction = 0.4
    time_mask: Fraction = 0.2
    time_mask_steps: PositiveInt = 2
    consistency: Annotated[float, Field(ge=0)] = 0.3


class TrainingSettings(Settings):
    epochs: PositiveInt = 12
    min_steps: NonNegativeInt = Field(default=1000, alias="least_steps")
    batch_seconds: PositiveFloat = 30
    min_batch_fraction: Annotated[float, Field(gt=0, le=1)] = 0.33
    batch_clips: PositiveInt = 64
    accumulate: PositiveInt = 1
    balance: Annotated[float, Field(ge=0, le=1)] = 0
    learning_rate: PositiveFloat = 4e-3
    pretrained_learning_rate: PositiveFloat = 5e-5
    warmup: NonNegativeInt | Percentage = "10%"
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    gradient_checkpointing: bool = False
    shard: bool = False
    seed: Seed = 0

    def shrink_batches(self, train_seconds: float) -> Self:
        """Reach `min_steps` on a small corpus with smaller batches, which unlike more epochs cost no time."""
        if not self.min_steps:
            return self
        batch_seconds = self.epochs * train_seconds / (self.min_steps * self.accumulate)
        batch_seconds = max(batch_seconds, self.min_batch_fraction * self.batch_seconds)
        return self.model_copy(update={"batch_seconds": min(batch_seconds, self.batch_seconds)})

    def count_warmup_steps(self, total_steps: int) -> int:
        return (
            self.warmup
            if isinstance(self.warmup, int)
            else _resolve_count(self.warmup, total_steps, "training.warmup")
        )


class PretrainingSettings(Settings):
    layers: PositiveInt | Percentage = "25%"
    epochs: PositiveInt = 3
    learning_rate: PositiveFloat = 1e-3
    pretrained_learning_rate: PositiveFloat = 5e-5
    seed: Seed = 0

    def count_trained_layers(self, layer_count: int) -> int:
        return max(_resolve_count(self.layers, layer_count, "pretraining.layers"), 1)

    def to_training_settings(self, fine_tuning: TrainingSettings) -> TrainingSettings:
        """Return the loop's settings, with the batch size, warm-up and precision of `fine_tuning`."""
        overrides = self.model_dump(exclude={"layers"}) | {"min_steps": 0, "balance": 0}
        return fine_tuning.model_copy(update=overrides)


class LoraSettings(Settings):
    epochs: NonNegativeInt = 2
    max_hours: Annotated[float, Field(ge=0)] = 2
    layers: PositiveInt | Percentage = "25%"
    rank: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-3
    head_learning_rate: PositiveFloat = 3e-4

    def count_trained_layers(self, layer_count: int) -> int:
        return max(_resolve_count(self.layers, layer_count, "adapting.layers"), 1)

    def limit_schedule(self, train_seconds: float) -> tuple[Self, float]:
        """Return settings and the seconds of audio per epoch, whose product is within `max_hours`."""
        max_seconds = 3600 * self.max_hours
        if not 0 < max_seconds < self.epochs * train_seconds:
            return self, train_seconds
        epoch_count = math.ceil(max_seconds / train_seconds)
        return self.model_copy(update={"epochs": epoch_count}), max_seconds / epoch_count

    def to_training_settings(self, head_settings: TrainingSettings) -> TrainingSettings:
        """Return the loop's settings. Batches are halved, so that few epochs give enough steps."""
        overrides = {
            "epochs": self.epochs,
            "min_steps": head_settings.min_steps // 10,
            "batch_seconds": head_settings.batch_seconds / 2,
            "learning_rate": self.head_learning_rate,
            "pretrained_learning_rate": self.learning_rate,
        }
        return head_settings.model_copy(update=overrides)

    def to_augment_settings(self, head_settings: AugmentSettings) -> AugmentSettings:
        """Double the mask length for the wider receptive field, and use one view to halve the cost."""
        return head_settings.model_copy(
            update={"time_mask_steps": 2 * head_settings.time_mask_steps, "consistency": 0.0}
        )


class SelfTrainingSettings(Settings):
    hours: PositiveFloat = 3
    rounds: NonNegativeInt = 3
    kept_fraction: Annotated[float, Field(gt=0, le=1)] = 0.75
    min_confidence: Fraction = 0.2
    head_epochs: PositiveInt = 4
    lora_epochs: NonNegativeInt = 1


class RetrainingSettings(Settings):
    max_new_fraction: Fraction = 0.5
    repeats: PositiveInt = 2
    replay: Annotated[float, Field(ge=0)] = 1.5


class DistillationSettings(Settings):
    teacher_weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    temperature: Annotated[float, Field(ge=0.1, le=10)] = 2
    frequency_mask: Fraction = 0.2
    frequency_warp: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    max_hours: Annotated[float, Field(ge=0)] = 15
    max_megabytes: PositiveFloat = 50


class DecodingSettings(Settings):
    lm: Literal["tuned", "plain", "none"] = "tuned"
    neural: bool = True
    order: Annotated[int, Field(ge=1, le=12)] = 5
    beam: Beam = 64


class Recipe(Settings):
    model: str = "facebook/w2v-bert-2.0"
    objective: Literal["ctc", "whisper"] = "ctc"
    cut_long_clips: bool = True
    language_tags: bool = False
    subset_seed: Seed = 0
    untranscribed_method: Literal["self-training", "pretraining"] = "self-training"
    encoder: EncoderSettings = EncoderSettings()
    head: HeadSettings = HeadSettings()
    augment: AugmentSettings = AugmentSettings()
    training: TrainingSettings = TrainingSettings()
    lora: LoraSettings = Field(default=LoraSettings(), alias="adapting")
    pretraining: PretrainingSettings = PretrainingSettings()
    self_training: SelfTrainingSettings = SelfTrainingSettings()
    retraining: RetrainingSettings = RetrainingSettings()
    distillation: DistillationSettings = DistillationSettings()
    decoding: DecodingSettings = DecodingSettings()
    whisper: WhisperSettings = WhisperSettings()
