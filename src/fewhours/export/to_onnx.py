"""Export to ONNX: the backend's graphs in standard operators, which represent every trained model."""

from pathlib import Path
from typing import Any

from fewhours.decoding.labels import Labels
from fewhours.fileio.writing import write_json
from fewhours.lm import LanguageModel
from fewhours.model_store.architectures import LoadedModel
from fewhours.model_store.onnx_backend import create_onnx_runner, get_weight_arrays
from fewhours.model_store.parity import ParityProbe
from fewhours.models.graphs.graph import Graph, WeightScope
from fewhours.models.graphs.quantization import quantize_weights

DECODING_FORMAT_VERSION = 1


def write_onnx(probe: ParityProbe, lm: LanguageModel | None, output_directory: Path) -> float:
    model = probe.reference
    _write_decoding_files(model, lm, output_directory)
    trained_weights = get_weight_arrays(model.runner.network)

    def save_and_reload(quantize: bool) -> Any:
        weights = quantize_weights(trained_weights.items()) if quantize else trained_weights
        paths = [
            _save_graph(
                build(model.config.network, WeightScope(weights), True), output_directory / f"{name}.onnx"
            )
            for name, build in model.import_graph_builders().items()
        ]
        return create_onnx_runner(model.config, weights, paths)

    return probe.select_quantization(save_and_reload)[1]


def _save_graph(graph: Graph, path: Path) -> Path:
    data_path = path.with_name(f"{path.name}.data")
    path.write_bytes(graph.serialize(data_path.name))
    with data_path.open("wb") as stream:
        stream.writelines(array.tobytes() for array in graph.external_arrays.values())
    return path


def _write_decoding_files(model: LoadedModel, lm: LanguageModel | None, output_directory: Path) -> None:
    """Write the labels, the tokenizer, the LM and the settings that turn the graphs' output into text."""
    # A special token such as [UNK] becomes an empty string.
    labels = Labels.from_vocabulary(model.labels, model.blank_index).spellings if model.labels else ()
    settings: dict[str, Any] = {
        "version": DECODING_FORMAT_VERSION,
        "labels": labels,
        "blank": model.blank_index,
    }
    if language := model.config.languages.get(model.language_code):
        settings |= language.model_dump(exclude_none=True)
    if lm:
        lm.save(output_directory / "language.lm")
    else:
        settings.pop("decoder_weights", None)
    settings |= model.export_decoder_files(output_directory)
    write_json(output_directory / "decoding.json", settings)
