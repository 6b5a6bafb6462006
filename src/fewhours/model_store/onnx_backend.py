"""The ONNX Runtime backend: a model's weights as graphs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import safe_open

from fewhours.fileio.mapping import map_file
from fewhours.model_store.architectures import ARCHITECTURES
from fewhours.model_store.directory import ModelConfig

if TYPE_CHECKING:
    from fewhours.models.graphs.graph import Array

HEADER_SIZE_BYTES = 8


def read_weights(path: Path, quantize: bool) -> dict[str, Array]:
    """Read a safetensors file. With `quantize`, convert floating-point layers to int8 while reading."""
    from fewhours.models.graphs.quantization import quantize_weights

    def iterate_weights() -> Iterator[tuple[str, Array]]:
        with safe_open(path, "numpy") as file:
            int8_weights = _map_int8_weights(path)
            for name in file.offset_keys():
                yield name, int8_weights[name] if name in int8_weights else file.get_tensor(name)

    return quantize_weights(iterate_weights()) if quantize else dict(iterate_weights())


def _map_int8_weights(path: Path) -> dict[str, Array]:
    """Return views of a valid safetensors file. ONNX Runtime makes its own copy, so another is wasted."""
    content = map_file(path)
    data_start = HEADER_SIZE_BYTES + int.from_bytes(content[:HEADER_SIZE_BYTES].tobytes(), "little")
    header, data = (
        json.loads(content[HEADER_SIZE_BYTES:data_start].tobytes()),
        content[data_start:].view("int8"),
    )
    header.pop("__metadata__", None)
    return {
        name: data[slice(*entry["data_offsets"])].reshape(entry["shape"])
        for name, entry in header.items()
        if entry["dtype"] == "I8"
    }


def get_weight_arrays(network: Any) -> dict[str, Array]:
    """Return the `state_dict` of a network on the CPU as NumPy arrays."""
    return {name: weight.contiguous().numpy() for name, weight in network.state_dict().items()}


def create_onnx_runner(
    config: ModelConfig, weights: Mapping[str, Array], graph_paths: Sequence[Path] = ()
) -> Any:
    """Build the model's graphs and their sessions; with `graph_paths`, run those exported graphs instead."""
    from fewhours.models.graphs.graph import WeightScope
    from fewhours.models.graphs.session import Session, needs_portable_graphs

    architecture, scope = ARCHITECTURES[config.model_type], WeightScope(weights)
    builders = architecture.import_graph_builders().values()
    graphs = graph_paths or (build(config.network, scope, needs_portable_graphs()) for build in builders)
    return architecture.create_onnx_runner(list(map(Session, graphs)), config, scope)
