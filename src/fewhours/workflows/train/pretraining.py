"""The stage of continued pre-training."""

import torch

from fewhours.execution.progress import logger
from fewhours.model_store import ModelSpec
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import get_default_device
from fewhours.models.encoder import Encoder
from fewhours.models.fingerprint import hash_weights
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.training.history import History
from fewhours.training.loop import fit_objective
from fewhours.training.pretraining import PretrainingObjective
from fewhours.training.settings import Recipe
from fewhours.workflows.train.stages import make_stage_key, open_stage
from fewhours.workflows.train.untranscribed import PretrainingData


def create_pretraining_objective(
    spec: ModelSpec, encoder: Encoder, data: PretrainingData, recipe: Recipe
) -> PretrainingObjective:
    """Return the objective of the encoder's family, with its top `pretraining.layers` trainable."""
    torch.manual_seed(recipe.pretraining.seed)
    layer_count = len(encoder.layers)
    frozen_count = layer_count - recipe.pretraining.count_trained_layers(layer_count)
    # A layer that is later fine-tuned must not lose precision to quantization here.
    int8 = recipe.encoder.int8 and frozen_count <= recipe.encoder.count_frozen_layers(layer_count)
    network = CtcNetwork(encoder, CtcHead(encoder.hidden_size, 1, HeadConfig()), frozen_count, 1, int8)
    network.gradient_checkpointing = recipe.training.gradient_checkpointing
    return PretrainingObjective(network, spec.create_pretraining_task(network), data.train, data.dev)


def pretrain_encoder(spec: ModelSpec, encoder: Encoder, data: PretrainingData, recipe: Recipe) -> History:
    """Update `encoder`, which was loaded from `spec`, in place."""
    objective = create_pretraining_objective(spec, encoder, data, recipe)
    logger.info("Pre-training on %.1f min of audio, excluding dev and test.", data.duration_seconds / 60)
    settings = recipe.pretraining.to_training_settings(recipe.training)
    segments = [(segment.id, segment.start, segment.end) for segment in (*data.dev, *data.train)]
    weights_hash = hash_weights(objective.state_dict().values())
    key = make_stage_key(
        "pretraining", objective.network.to_config(), weights_hash, segments, settings.model_dump()
    )
    with open_stage(key) as directory:
        return fit_objective(objective.to(get_default_device()), settings, directory)
