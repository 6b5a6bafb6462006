"""LoRA fine-tuning of a frozen encoder's top layers, after its head is trained.

The head is cheap and needs many epochs, whereas these layers are expensive and need few.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext

import torch

from fewhours.corpus import Clip
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.execution.progress import logger
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.int8 import dither_weights
from fewhours.models.int8_training import has_fast_int8_training, use_int8_products
from fewhours.models.lora import use_lora_adapters
from fewhours.models.memory import release_freed_memory
from fewhours.training.loop import TrainingFailedError
from fewhours.training.settings import Recipe
from fewhours.vad.chunking import MAX_CHUNK_SECONDS
from fewhours.workflows.train.data import TrainingData


def find_first_lora_layer(network: CtcNetwork, data: TrainingData, recipe: Recipe) -> int:
    """Return the index of the lowest layer to fine-tune, or 0 to skip LoRA.

    The layers that the head averages are all fine-tuned except the lowest, because the cache holds the
    output of one layer only. The first layer always stays frozen.
    """
    if network.has_trainable_layers or not recipe.lora.epochs:
        return 0
    # Fine-tuning on a minority of a language's audio would degrade the encoder on the rest.
    if not all(is_mostly_short(language.split.train) for language in data.values()):
        logger.warning("Skipping LoRA fine-tuning: most audio is in clips over %d s.", MAX_CHUNK_SECONDS)
        return 0
    layer_count = len(network.encoder.layers)
    trained_count = max(recipe.lora.count_trained_layers(layer_count), network.averaged_layer_count - 1)
    return layer_count - min(trained_count, layer_count - 1)


@contextmanager
def use_trainable_top_layers(network: CtcNetwork, first_layer: int, recipe: Recipe) -> Generator[None]:
    """Inside the block, the head and adapters on the layers from `first_layer` are trainable."""
    layer_count, top_layers = len(network.encoder.layers), network.encoder.layers[first_layer:]
    logger.info("LoRA fine-tuning the top %d of %d encoder layers.", len(top_layers), layer_count)
    network.freeze_layers(first_layer, network.int8)
    release_freed_memory()
    uses_int8 = network.int8 and has_fast_int8_training(network.device)
    torch.manual_seed(recipe.training.seed)
    failure = None
    with (
        use_int8_products(top_layers) if uses_int8 else nullcontext(),
        use_lora_adapters(network, recipe.lora.rank, top_layers.modules(), network.head.parameters()),
    ):
        try:
            yield
        except TrainingFailedError as error:
            failure = error  # The adapters are removed first, so that the caller can restore the weights.
    if network.int8:
        dither_weights(top_layers, recipe.training.seed)
    network.freeze_layers(layer_count, network.int8)
    release_freed_memory()
    if failure:
        raise failure


def select_short_clips(clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in clips if clip.duration_seconds <= MAX_CHUNK_SECONDS]


def is_mostly_short(clips: Sequence[Clip]) -> bool:
    short_seconds = sum_duration_seconds(select_short_clips(clips))
    return 2 * short_seconds >= sum_duration_seconds(clips)
