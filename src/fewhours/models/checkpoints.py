"""Loading local checkpoint directories with transformers, which is never given a Hub name."""

import pickle
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoConfig
from transformers.utils import logging as transformers_logging

from fewhours.errors import UserError


@contextmanager
def translate_load_errors(checkpoint: Path) -> Generator[None]:
    """Raise `UserError` for an unreadable checkpoint, and suppress transformers' report of unused layers."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"the checkpoint cannot be loaded ({cause}). Copy or download it again.",
            code="invalid_checkpoint",
            path=checkpoint,
        ) from None
    finally:
        transformers_logging.set_verbosity(verbosity)


def load_transformers_config(checkpoint: Path) -> Any:
    with translate_load_errors(checkpoint):
        return AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)


def load_pretrained(model_class: Any, checkpoint: Path, *, strict: bool = False, **options: Any) -> Any:
    """Load a model in fp32. Reject missing weights, which transformers would initialize randomly.

    With `strict`, also reject weights that the model does not use.
    """
    with translate_load_errors(checkpoint):
        model, report = model_class.from_pretrained(
            str(checkpoint), dtype="float32", output_loading_info=True, **options
        )
    # Only transformers' own training code uses the mask embedding.
    if missing_keys := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
        raise UserError(
            f"{len(missing_keys)} state_dict keys are missing; the first is {missing_keys[0]!r}. "
            "Use a complete checkpoint of this architecture.",
            code="missing_weights",
            path=checkpoint,
        )
    if strict and (unexpected_keys := sorted(report["unexpected_keys"])):
        raise UserError(
            f"{len(unexpected_keys)} unexpected state_dict keys; the first is {unexpected_keys[0]!r}. "
            "Use a checkpoint with the standard architecture.",
            code="unexpected_weights",
            path=checkpoint,
        )
    return model
