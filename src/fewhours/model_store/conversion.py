"""Converting a checkpoint into a model directory in the cache, which then loads without torch."""

import platform
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from safetensors.numpy import save_file

from fewhours.audio import load_audio
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.cache import hash_source, make_cache_key, open_cache_entry
from fewhours.fileio.writing import write_atomically
from fewhours.model_store.architectures import LoadedModel
from fewhours.model_store.directory import ModelDirectory
from fewhours.model_store.onnx_backend import create_onnx_runner, get_weight_arrays
from fewhours.model_store.parity import PROBE_AUDIO_PATH, PROBE_TEXT, ParityProbe, write_parity_record


@contextmanager
def open_converted_model(
    name: str, source_key: object, load_reference: Callable[[], LoadedModel]
) -> Generator[ModelDirectory]:
    """Yield the converted checkpoint that the JSON value `source_key` identifies, converting it if necessary.

    If the checkpoint failed the parity check, the directory has a config but no weights or parity record.
    """
    code_hash = hash_source("models", "model_store", "text.tokenizer")
    runtime = [platform.machine(), *map(version, ("onnxruntime", "torch", "transformers"))]
    with open_cache_entry(make_cache_key("converted", source_key, code_hash, runtime)) as entry:
        path = entry / "model"
        if not _is_intact(ModelDirectory(path)):
            logger.info("Converting %s for ONNX Runtime. The result is cached.", name)
            shutil.rmtree(path, ignore_errors=True)
            with write_atomically(path) as temporary_path:
                _convert(load_reference(), temporary_path)
        yield ModelDirectory(path)


def _is_intact(directory: ModelDirectory) -> bool:
    try:
        for filename in directory.config.checksums:
            directory.verify_file(filename)
    except UserError:
        return False
    return True


def _convert(reference: LoadedModel, path: Path) -> None:
    from fewhours.models.graphs.quantization import quantize_weights

    path.mkdir()
    directory, weights = ModelDirectory(path), get_weight_arrays(reference.runner.network)
    variants = {False: weights, True: quantize_weights(weights.items())}
    probe = ParityProbe(reference, [load_audio(PROBE_AUDIO_PATH)], [PROBE_TEXT])
    if record := probe.check_onnx_backend(
        lambda quantize: create_onnx_runner(reference.config, variants[quantize])
    ):
        weights_path = path / reference.weights_filename
        save_file(variants[record.quantize], weights_path)
        write_parity_record(directory, record, weights_path)
        if reference.tokenizer:
            directory.write_tokenizer(reference.tokenizer)
    directory.write_config(reference.config)
