"""Running a graph on ONNX Runtime."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from fewhours.execution.cores import get_core_count
from fewhours.models.graphs.graph import Array, Graph, WeightScope
from fewhours.models.graphs.layers import apply_linear
from fewhours.models.memory import trim_heap

# In a smaller network, an operator finishes before a second thread can start on it.
MIN_WEIGHT_BYTES_PER_THREAD = 32_000_000


class Session:
    """A thread-safe inference session for an in-memory graph or an `.onnx` file.

    A network has hundreds of sessions with `is_single_layer`, so those have no thread pool or memory arena.
    """

    def __init__(self, graph: Graph | Path, *, is_single_layer: bool = False) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = get_core_count(), 3
        # A memory pattern is valid for one input shape, and clip lengths vary.
        options.enable_mem_pattern = False
        # Clips run concurrently, and a spinning thread would occupy a core that another clip needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        source: bytes | Path
        if isinstance(graph, Graph):
            # The options hold no reference to these arrays, which must live until the session copies them.
            arrays = {name: np.ascontiguousarray(array) for name, array in graph.external_arrays.items()}
            values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
            options.add_external_initializers(list(arrays), values)
            thread_count = sum(array.nbytes for array in arrays.values()) // MIN_WEIGHT_BYTES_PER_THREAD
            options.intra_op_num_threads = min(max(thread_count, 1), get_core_count())
            source = graph.serialize("memory")
        else:
            source = graph
        if is_single_layer:
            options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        if not is_single_layer:
            # Packing the weights frees two temporary copies of them.
            trim_heap()
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]

    def __call__(self, **inputs: Array) -> dict[str, Array]:
        return dict(zip(self.output_names, self._session.run(self.output_names, inputs), strict=True))


@cache
def needs_portable_graphs() -> bool:
    """Return whether this CPU's fastest int8 matrix product overflows on maximal values."""
    graph, size = Graph(is_portable=False), 64
    layer = WeightScope({"weight": np.full((size, size), 127, np.int8), "scale": np.ones(size, np.float32)})
    graph.add_output("product", apply_linear(graph.add_input("rows", [4, size]), layer), [4, size])
    return not np.allclose(Session(graph)(rows=np.ones((4, size), np.float32))["product"], 127 * size)
