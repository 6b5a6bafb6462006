"""Cache entries for the stages of training, keyed by their inputs, source code and runtime."""

import re
import sys
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from inspect import getsource
from pathlib import Path

from fewhours.fileio.cache import hash_source, make_cache_key, open_cache_entry
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import get_default_device
from fewhours.models.fingerprint import hash_weights
from fewhours.models.int8 import set_int8
from fewhours.training.distributed import enter_on_main_process
from fewhours.training.frozen_cache import FrozenCache
from fewhours.vad.chunking import split_audio
from fewhours.workflows.train.data import TrainingData, list_clips

# Every package whose code can affect trained weights or the selection of the best epoch.
TRAINING_PACKAGES = (
    "training",
    "workflows.train",
    "models",
    "model_store",
    "decoding",
    "scoring",
    "text",
    "vad",
)
_MODEL_IMPORT = re.compile(r"^from (fewhours\.models\.[\w.]+) import", re.MULTILINE)


def open_stage(key: str, *, shared: bool = False) -> AbstractContextManager[Path]:
    """Open a cache entry for all processes of this job; the main process holds its lock."""
    return enter_on_main_process(open_cache_entry(key, shared=shared))


def make_stage_key(name: str, *inputs: object) -> str:
    """Return a key for `inputs`, which are JSON values, the training code and the runtime."""
    return make_cache_key(name, hash_source(*TRAINING_PACKAGES), _describe_runtime(), *inputs)


def make_training_key(name: str, network: CtcNetwork, data: TrainingData, *inputs: object) -> str:
    """Return a key for training `network`, from its current weights, on `data`."""
    examples = [
        [(clip.digest, clip.text, clip.utterance.language) for clip in clips]
        for clips in (list_clips(data, "train"), list_clips(data, "dev"))
    ]
    weights_hash = hash_weights(weight for weight in network.parameters() if weight.requires_grad)
    return make_stage_key(name, make_frozen_key(network), weights_hash, examples, *inputs)


def make_frozen_key(network: CtcNetwork) -> str:
    """Return a key for the frozen features, which covers only the code that computes them."""
    source_hash = hash_source(*_list_feature_modules(type(network), type(network.encoder)))
    # Above the frozen stage of a split network, the layers are frozen too but do not affect its output.
    upper_layers = network.encoder.layers[network.frozen_layer_count :]
    upper_weights = set(upper_layers.state_dict(keep_vars=True).values())
    weights_hash = hash_weights(
        weight for weight in network.get_frozen_weights() if weight not in upper_weights
    )
    return make_cache_key(
        "frozen", source_hash, _describe_runtime(), network.get_frozen_stage_config(), weights_hash
    )


@contextmanager
def open_frozen_cache(network: CtcNetwork) -> Generator[FrozenCache]:
    with open_stage(make_frozen_key(network), shared=True) as directory:
        yield FrozenCache(directory)


def _list_feature_modules(network_class: type, encoder_class: type) -> list[str]:
    """The network's imports are not followed: they include the head and the decoder."""
    definitions = (*network_class.__mro__, FrozenCache, split_audio)
    modules = {definition.__module__ for definition in definitions}
    modules |= _find_imported_modules([encoder_class.__module__, set_int8.__module__])
    return sorted(name.removeprefix("fewhours.") for name in modules if name.startswith("fewhours."))


def _find_imported_modules(module_names: Iterable[str]) -> set[str]:
    """Return `module_names` and their transitive top-level imports within `fewhours.models`."""
    visited, pending = set(), list(module_names)
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            pending += _MODEL_IMPORT.findall(getsource(sys.modules[name]))
    return visited


def _describe_runtime() -> list[str]:
    return [*map(version, ("torch", "transformers", "peft")), get_default_device().type]
