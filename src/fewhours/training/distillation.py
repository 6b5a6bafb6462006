"""The distillation objective: CTC on transcripts, plus the KL divergence from a teacher's frames."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from fewhours.audio import Samples
from fewhours.corpus import Clip
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.frames import create_attention_mask
from fewhours.models.lengths import HOP_SAMPLES
from fewhours.models.whisper.encoder import WhisperEncoder
from fewhours.text import Alphabet
from fewhours.training import augment
from fewhours.training.ctc import CtcObjective, compute_ctc_loss
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.settings import Recipe

FREQUENCY_MASK_BANDS = 8
# The maximum random offset of a spectrogram. In Whisper's units it is a gain of 10 dB.
MAX_LEVEL_OFFSET = 0.25


class TeacherCache(FrozenCache):
    """The teacher's log-probabilities for each clip, in float16."""

    def fill_log_probs(
        self, compute_log_probs: Callable[[Samples], np.ndarray], clips: Sequence[Clip]
    ) -> None:
        def compute_chunks(clip: Clip) -> list[Tensor]:
            return [torch.tensor(compute_log_probs(clip.utterance.load())).half()]

        self._fill_missing(compute_chunks, clips, "Running the teacher")

    def read_log_probs(self, clip: Clip) -> Tensor:
        return self.read_chunks(clip)[0].float()


class DistillationExample(NamedTuple):
    features: Tensor
    labels: Tensor
    teacher_log_probs: Tensor
    stretch_factor: float
    """The number of student frames per teacher frame."""


class DistillationObjective(CtcObjective):
    """The teacher's input was clean, and the student's is augmented."""

    def __init__(
        self,
        network: CtcNetwork,
        alphabet: Alphabet,
        cache: FrozenCache,
        teacher_cache: TeacherCache,
        train: Sequence[Clip],
        dev: Sequence[Clip],
        recipe: Recipe,
    ) -> None:
        super().__init__(network, alphabet, cache, train, dev, recipe.augment)
        self.teacher_cache, self.settings = teacher_cache, recipe.distillation

    def load_example(self, index: int, rng: np.random.Generator) -> Any:
        clip = self.train_clips[index]
        [features], labels = super().load_example(index, rng)
        if self.network.frozen_layer_count:
            original_length = self.network.count_frames(clip.sample_count)
        else:
            original_length = clip.sample_count // HOP_SAMPLES
            features = self._augment_spectrogram(features, rng)
        teacher_log_probs = self.teacher_cache.read_log_probs(clip)
        return DistillationExample(features, labels, teacher_log_probs, len(features) / original_length)

    def _augment_spectrogram(self, spectrogram: Tensor, rng: np.random.Generator) -> Tensor:
        settings = self.settings
        spectrogram = warp_frequencies(spectrogram, 1 + settings.frequency_warp * rng.uniform(-1, 1))
        spectrogram = augment.mask_time(spectrogram.T, settings.frequency_mask, FREQUENCY_MASK_BANDS, rng).T
        return spectrogram + MAX_LEVEL_OFFSET * rng.uniform(-1, 1)

    def _run_student(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        network = self.network
        if network.frozen_layer_count or not isinstance(network.encoder, WhisperEncoder):
            log_probs, lengths = network(features)
            return log_probs, lengths.cpu()
        embedded = network.encoder.embed_batch(features)
        hidden, lengths = network.run_all_layers(embedded), torch.tensor(list(map(len, embedded)))
        attention_mask = create_attention_mask(lengths.to(network.device), hidden.shape[1])
        return network.head(hidden, attention_mask), lengths

    def forward(self, examples: Sequence[Any]) -> Tensor:
        settings = self.settings
        features, labels, teacher_log_probs, stretch_factors = zip(*examples, strict=True)
        log_probs, lengths = self._run_student(features)
        ctc_loss = compute_ctc_loss(log_probs, lengths, labels)
        kl_loss = compute_kl_loss(
            log_probs, lengths, teacher_log_probs, stretch_factors, settings.temperature
        )
        return (1 - settings.teacher_weight) * ctc_loss + settings.teacher_weight * kl_loss


def warp_frequencies(spectrogram: Tensor, factor: float) -> Tensor:
    """Scale the mel axis by `factor`, as another vocal tract length would, with linear interpolation."""
    bands = torch.arange(spectrogram.shape[1])
    source_positions = (bands / factor).clamp(max=len(bands) - 1)
    return spectrogram @ (1 - (bands[:, None] - source_positions).abs()).clamp(min=0)


def compute_kl_loss(
    log_probs: Tensor,
    lengths: Tensor,
    teacher_log_probs: Sequence[Tensor],
    stretch_factors: Sequence[float],
    temperature: float,
) -> Tensor:
    """Return the KL divergence from each teacher frame to the student's frame at that time, summed.

    The student is resampled and not the teacher, whose labels last one frame and could be skipped.
    """
    targets = pad_sequence(list(teacher_log_probs), batch_first=True).to(log_probs.device)
    positions = (torch.arange(targets.shape[1]) + 0.5) * torch.tensor(stretch_factors)[:, None]
    indices = positions.long().minimum(lengths[:, None] - 1).to(log_probs.device)
    outputs = log_probs.take_along_dim(indices[..., None], 1)
    outputs, targets = ((values / temperature).log_softmax(-1) for values in (outputs, targets))
    frame_losses = functional.kl_div(outputs, targets, reduction="none", log_target=True).sum(-1)
    mask = create_attention_mask(torch.tensor(list(map(len, teacher_log_probs))), targets.shape[1])
    # The factor keeps the gradient's magnitude independent of the temperature.
    return temperature**2 * (frame_losses * mask.to(log_probs.device)).sum()
