"""The registry of encoder families."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from fewhours.errors import UserError
from fewhours.models.family import EncoderFamily

# The `model_type` of a transformers config, and the subpackage that defines its `FAMILY`.
FAMILY_PACKAGES = {
    "hubert": "hubert",
    "wav2vec2": "wav2vec2",
    "wav2vec2-bert": "w2v_bert",
    "wavlm": "wavlm",
    "whisper": "whisper",
}


def find_family(config: Mapping[str, Any]) -> EncoderFamily | None:
    """Return the family of a transformers config, or None if it is not registered."""
    package = FAMILY_PACKAGES.get(str(config.get("model_type")))
    return import_module(f"fewhours.models.{package}").FAMILY if package else None


def get_family(config: Mapping[str, Any]) -> EncoderFamily:
    if family := find_family(config):
        return family
    raise UserError(
        f"the model type {config.get('model_type')!r} is not a supported encoder. "
        f"Set `model` to a checkpoint of one of these types: {', '.join(FAMILY_PACKAGES)}.",
        code="unsupported_encoder",
        parameter="model",
    )
