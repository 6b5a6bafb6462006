"""Decoding of a CTC model's scores into words."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewhours.decoding.greedy import greedy_text
from fewhours.decoding.result import DecodedText, DecodedWord, Hypothesis
from fewhours.decoding.weights import Weights

if TYPE_CHECKING:
    from fewhours.decoding.decoder import Decoder

__all__ = ["DecodedText", "DecodedWord", "Decoder", "Hypothesis", "Weights", "greedy_text"]


def __getattr__(name: str) -> Any:
    # Imported lazily, so that greedy decoding does not import numba.
    if name == "Decoder":
        return import_module("fewhours.decoding.decoder").Decoder
    raise AttributeError(f"module 'fewhours.decoding' has no attribute {name!r}")
