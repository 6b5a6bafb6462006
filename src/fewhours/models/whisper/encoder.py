"""Whisper's encoder in torch, for inputs of any length up to 30 s."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import WhisperFeatureExtractor
from transformers.audio_utils import mel_filter_bank
from transformers.models.whisper import modeling_whisper

from fewhours.audio import SAMPLE_RATE
from fewhours.models.encoder import Encoder
from fewhours.models.frames import create_attention_mask
from fewhours.models.lengths import FRAME_MULTIPLE, HOP_SAMPLES, WINDOW_SAMPLES
from fewhours.models.whisper import MEL_DYNAMIC_RANGE

STEPS_PER_FRAME = 2


class WhisperEncoder(Encoder):
    transformers_class = modeling_whisper.WhisperEncoder
    load_options: ClassVar[dict[str, Any]] = {"key_mapping": {r"^(model\.)?encoder\.": ""}}
    frozen_module_names = ("embed_positions",)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.conv1, self.conv2 = model.conv1, model.conv2
        self.embed_positions = model.embed_positions.requires_grad_(False)

    def count_frames(self, sample_count: int) -> int:
        return -(-(sample_count // HOP_SAMPLES) // STEPS_PER_FRAME)

    def extract_features(self, samples: Tensor) -> Tensor:
        window = torch.hann_window(WINDOW_SAMPLES, device=samples.device)
        spectrum = torch.stft(samples, WINDOW_SAMPLES, HOP_SAMPLES, window=window, return_complex=True)
        filters = _create_mel_filters(self.config.num_mel_bins).to(samples.device)
        mel = (spectrum[:, :-1].abs().square().T @ filters).clamp(min=1e-10).log10()
        return (mel.maximum(mel.max() - MEL_DYNAMIC_RANGE) + 4) / 4

    def embed(self, features: Tensor) -> Tensor:
        hidden = functional.gelu(self.conv2(functional.gelu(self.conv1(features.T)))).T
        return hidden + self.embed_positions.weight[: len(hidden)]

    def embed_batch(self, spectrograms: Sequence[Tensor]) -> list[Tensor]:
        """Return `embed` of each spectrogram, from one padded batch, which is much faster on a GPU."""
        batch = pad_sequence(list(spectrograms), batch_first=True)
        batch = functional.pad(batch, (0, 0, 0, -batch.shape[1] % (STEPS_PER_FRAME * FRAME_MULTIPLE)))
        batch, step_counts = batch.to(self.conv1.weight.device), list(map(len, spectrograms))
        mask = create_attention_mask(torch.tensor(step_counts, device=batch.device), batch.shape[1])
        hidden = functional.gelu(self.conv2(functional.gelu(self.conv1(batch.mT)) * mask[:, None])).mT
        positions = self.embed_positions.weight[: hidden.shape[1]]
        rows = (hidden[:, : len(positions)] + positions).unbind()
        return [row[: -(-count // STEPS_PER_FRAME)] for row, count in zip(rows, step_counts, strict=True)]

    def create_feature_extractor(self) -> Any:
        return WhisperFeatureExtractor(self.config.num_mel_bins)


@cache
def _create_mel_filters(band_count: int) -> Tensor:
    bin_count = WINDOW_SAMPLES // 2 + 1
    filters = mel_filter_bank(bin_count, band_count, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
    return torch.from_numpy(filters).float()
