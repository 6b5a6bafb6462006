"""Model name resolution, the model directory and ONNX parity checks."""

from fewhours.model_store.resolver import resolve_model
from fewhours.model_store.spec import ModelSpec

__all__ = ["ModelSpec", "resolve_model"]
