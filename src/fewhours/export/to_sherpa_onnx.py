"""Export of a CTC model to sherpa-onnx, as its Omnilingual ASR type.

That type passes samples to the graph, so the graph keeps its own frontend, whichever encoder it has. The
w2v-BERT type passes sherpa-onnx's features, and would serve that one family.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewhours.audio import Samples
from fewhours.decoding.labels import Labels
from fewhours.fileio.writing import write_text
from fewhours.lm import LanguageModel
from fewhours.model_store.onnx_backend import get_weight_arrays
from fewhours.model_store.parity import ParityProbe
from fewhours.models.export_support import reject_components
from fewhours.models.graphs.ctc import apply_ctc_network
from fewhours.models.graphs.graph import Array, Graph, Value, WeightScope
from fewhours.models.graphs.quantization import quantize_weights
from fewhours.models.graphs.session import Session

# sherpa-onnx divides each mean-centered clip by the square root of its variance plus this constant.
VARIANCE_EPSILON = 1e-5
# The level of a louder clip cannot be recovered in float32.
MAX_RMS = 0.3
# An app loads the model from one buffer, so it cannot have external data, and protobuf's limit applies.
MAX_MODEL_BYTES = 2_000_000_000


def write_sherpa_onnx(probe: ParityProbe, _: LanguageModel | None, output_directory: Path) -> float:
    model, path = probe.reference, output_directory / "model.onnx"
    # sherpa-onnx expects the blank in the first column.
    columns = sorted(range(len(model.labels)), key=lambda index: index != model.blank_index)
    spellings = Labels.from_vocabulary(model.labels, model.blank_index).spellings
    # A token cannot be empty, so a language tag or [UNK] becomes a space.
    tokens = ["<blk>", *((spellings[index] or " ").replace(" ", "▁") for index in columns[1:])]
    write_text(output_directory / "tokens.txt", "".join(f"{text} {i}\n" for i, text in enumerate(tokens)))
    trained_weights = get_weight_arrays(model.runner.network)

    def save_and_reload(quantize: bool) -> _SherpaRunner:
        weights = quantize_weights(trained_weights.items()) if quantize else trained_weights
        is_too_large = sum(weight.nbytes for weight in weights.values()) > MAX_MODEL_BYTES
        reject_components({"weights of over 2 GB": is_too_large}, "Set `to` to onnx.")
        path.write_bytes(_build_graph(model.config.network, WeightScope(weights), columns).serialize())
        return _SherpaRunner(Session(path), columns)

    return probe.select_quantization(save_and_reload)[1]


def _build_graph(network_config: dict[str, Any], weights: WeightScope, columns: list[int]) -> Graph:
    graph = Graph(is_portable=True)
    samples = _restore_level(graph.add_input("samples", [1, "samples"]).reshape(-1))
    log_probs = apply_ctc_network(samples, network_config, weights).apply("Gather", columns, axis=1)
    graph.add_output("log_probs", log_probs.apply("Unsqueeze", [0]), [1, "frames", len(columns)])
    return graph


def _restore_level(standardized: Value) -> Value:
    """Undo sherpa-onnx's scaling, because Whisper's features depend on the level.

    The variance of `standardized` is 1 - epsilon / divisor², which determines the divisor.
    """
    deficit = (standardized * standardized * -1.0 + 1.0).apply("ReduceMean")
    return standardized / (deficit / VARIANCE_EPSILON).apply("Max", MAX_RMS**-2).apply("Sqrt")


class _SherpaRunner:
    """Runs the written graph on the input that sherpa-onnx would give it."""

    def __init__(self, session: Session, columns: Sequence[int]) -> None:
        self.session, self.original_order = session, np.argsort(columns)

    def compute_log_probs(self, samples: Samples) -> Array:
        standardized = (samples - samples.mean()) / np.sqrt(samples.var() + VARIANCE_EPSILON)
        return self.session(samples=standardized[None])["log_probs"][0][:, self.original_order]
