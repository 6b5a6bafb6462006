"""The declaration of an encoder family. It names its classes as strings, so importing it loads no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

GRAPH_ACTIVATIONS = ("gelu", "relu", "silu", "swish")
_ACTIVATION_KEYS = ("hidden_act", "feat_extract_activation", "activation_function")


@dataclass(frozen=True, kw_only=True)
class EncoderFamily:
    """An encoder family's capabilities. A field that is None is a capability that the family lacks."""

    name: str
    encoder_class: str
    """An `Encoder` subclass, as `module:Class`."""
    graph_module: str | None = None
    """A module that defines `apply_frontend` and `apply_layer`."""
    pretraining_class: str | None = None
    """A `PretrainingTask` subclass, as `module:Class`."""
    pretraining_needs_checkpoint: bool = False
    """Whether pre-training uses weights of the original checkpoint that a model directory does not store."""
    weight_names: Mapping[str, str] | None = None
    """Substitutions, applied in order, from the weight names of transformers' CTC model to native names."""
    convertible_architecture: str | None = None
    """The transformers class whose checkpoints the graph can run after that renaming."""
    layer_count_key: str = "num_hidden_layers"
    required_settings: Mapping[str, Any] = field(default_factory=dict)
    """The only supported value of each of these config keys."""

    def import_encoder_class(self) -> Any:
        return resolve_name(self.encoder_class)

    def import_graph_module(self) -> Any:
        if self.graph_module is None:
            raise NotImplementedError(f"The {self.name} family has no ONNX graph.")
        return resolve_name(self.graph_module)

    def import_pretraining_class(self) -> Any:
        if self.pretraining_class is None:
            raise NotImplementedError(f"The {self.name} family has no pre-training task.")
        return resolve_name(self.pretraining_class)

    def find_unsupported_settings(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of a transformers config that the network or the graph does not implement."""
        supported_values = dict.fromkeys(_ACTIVATION_KEYS, GRAPH_ACTIVATIONS) | {
            key: (value,) for key, value in self.required_settings.items()
        }
        return {
            key: config[key]
            for key, values in supported_values.items()
            if key in config and config[key] not in values
        }

    def to_native_name(self, weight_name: str) -> str:
        for transformers_name, native_name in (self.weight_names or {}).items():
            weight_name = weight_name.replace(transformers_name, native_name)
        return weight_name
