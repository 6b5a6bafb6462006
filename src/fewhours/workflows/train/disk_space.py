"""The disk space that training needs for features, checkpoints, language models and the output."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewhours.audio import SAMPLE_RATE
from fewhours.corpus import Clip
from fewhours.fileio.cache import get_cache_directory
from fewhours.fileio.disk_space import DiskRequirement, check_disk_space
from fewhours.models.ctc_network import CtcNetwork
from fewhours.training.settings import Recipe
from fewhours.workflows.train.data import TrainingData, list_clips

FLOAT16_BYTES = 2
# A checkpoint holds the best weights, the latest weights and AdamW's two moments.
CHECKPOINT_WEIGHT_COPIES = 4
# Measured on Malayalam, with 6 million characters of text.
LM_BYTES_PER_CHARACTER = 12
# Reports, logs, LoRA adapters and file system overhead.
MARGIN_BYTES = 50e6


def check_training_disk_space(
    network: CtcNetwork,
    recipe: Recipe,
    data: TrainingData,
    speech_chunks: Sequence[Clip],
    output_directory: Path,
) -> None:
    """Raise `UserError` unless the job fits. What an interrupted run has cached is not counted again."""
    cache_directory = get_cache_directory()
    clips = [*list_clips(data, "train"), *list_clips(data, "dev"), *speech_chunks]
    lm_bytes = 0 if recipe.decoding.lm == "none" else LM_BYTES_PER_CHARACTER * _count_lm_characters(data)
    cache_bytes = _estimate_feature_bytes(network, recipe, clips, cache_directory)
    cache_bytes += _estimate_checkpoint_bytes(network, recipe, cache_directory) + lm_bytes + MARGIN_BYTES
    output_bytes = sum(weight.nbytes for weight in network.state_dict().values()) + lm_bytes
    check_disk_space(
        [
            DiskRequirement(cache_directory, cache_bytes, "features and checkpoints", "set FEWHOURS_CACHE"),
            DiskRequirement(output_directory, output_bytes, "the model", "change `out`"),
        ]
    )


def _estimate_feature_bytes(
    network: CtcNetwork, recipe: Recipe, clips: Sequence[Clip], cache_directory: Path
) -> float:
    frame_bytes: float = FLOAT16_BYTES * network.encoder.hidden_size
    if not network.frozen_layer_count:
        features = network.run_frozen_stage(np.zeros(SAMPLE_RATE, np.float32))
        frame_bytes = features.nbytes / network.count_frames(SAMPLE_RATE)
    # LoRA fine-tuning also caches the input of its lowest layer.
    copy_count = 2 if recipe.lora.epochs and not network.has_trainable_layers else 1
    cached_counts = Counter(path.stem for path in cache_directory.glob("entries/frozen-*/*.safetensors"))
    return frame_bytes * sum(
        network.count_frames(clip.sample_count) * max(copy_count - cached_counts[clip.digest], 0)
        for clip in clips
    )


def _estimate_checkpoint_bytes(network: CtcNetwork, recipe: Recipe, cache_directory: Path) -> int:
    """A checkpoint is replaced atomically, so two exist at once; a resumed run already has one."""
    trained_module = network.head if recipe.whisper.lora_rank else network
    weight_bytes = sum(weight.nbytes for weight in trained_module.parameters() if weight.requires_grad)
    checkpoint_bytes = CHECKPOINT_WEIGHT_COPIES * weight_bytes
    paths = cache_directory.glob("entries/*/checkpoint.pt")
    return 2 * checkpoint_bytes - min(
        max((path.stat().st_size for path in paths), default=0), checkpoint_bytes
    )


def _count_lm_characters(data: TrainingData) -> int:
    texts = (text.sentences for language in data.values() for text in language.lm_texts.values())
    transcripts = [clip.text for clip in list_clips(data, "train")]
    return sum(len(sentence) for sentences in (transcripts, *texts) for sentence in sentences)
