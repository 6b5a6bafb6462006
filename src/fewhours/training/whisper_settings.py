"""The `whisper` section of a recipe. The defaults are plain fine-tuning."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from fewhours.training.settings_base import Fraction, Settings


class WhisperSettings(Settings):
    gates: bool = False
    feedback: bool = False
    auxiliary_loss: Annotated[float, Field(ge=0)] = 0
    conditioning_layer: Annotated[int, Field(le=-2)] = -2
    morphs: bool = False
    window: Literal["full", "clip"] = "full"
    vocabulary: Literal["stock", "fitted"] = "stock"
    max_learned_subwords: NonNegativeInt = Field(default=500, alias="learnt_pieces")
    ctc_loss: Fraction = 0
    token_noise: Fraction = 0
    lora_rank: NonNegativeInt = 0
