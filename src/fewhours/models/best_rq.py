"""BEST-RQ (Chiu et al., arXiv 2202.01855), for spectrogram encoders whose checkpoints have no quantizer."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewhours.audio import SAMPLE_RATE
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.encoder import Encoder
from fewhours.models.pretraining import MaskedExample, PretrainingLoss, PretrainingTask

CODE_SIZE, CODE_COUNT = 16, 8192
MASK_NOISE_STD = 0.1


class BestRqTask(PretrainingTask):
    """A frame's target is the random codebook entry nearest to a random projection of its features."""

    span_frames = 20  # 400 ms
    spans_per_frame = 0.02
    projection: Tensor
    codebook: Tensor

    def __init__(self, network: CtcNetwork, _checkpoint: Path) -> None:
        super().__init__()
        encoder = network.encoder
        step_count, channel_count = encoder.extract_features(torch.zeros(SAMPLE_RATE)).shape
        self.steps_per_frame = step_count // encoder.count_frames(SAMPLE_RATE)
        self.register_buffer("projection", torch.randn(self.steps_per_frame * channel_count, CODE_SIZE))
        self.register_buffer("codebook", functional.normalize(torch.randn(CODE_COUNT, CODE_SIZE)))
        self.classifier = nn.Sequential(
            nn.LayerNorm(encoder.hidden_size), nn.Linear(encoder.hidden_size, CODE_COUNT)
        )

    def embed(self, encoder: Encoder, example: MaskedExample) -> Tensor:
        features, generator = example.features, torch.Generator().manual_seed(example.seed)
        step_mask = example.mask.repeat_interleave(self.steps_per_frame)[: len(features), None]
        noise = MASK_NOISE_STD * torch.randn(features.shape, generator=generator)
        return encoder.embed(torch.where(step_mask, noise.to(features.device), features))

    def compute_loss(
        self, encoder: Encoder, example: MaskedExample, context: Tensor, progress: float
    ) -> PretrainingLoss:
        logits = self.classifier(context).float()
        loss = functional.cross_entropy(logits, self.compute_targets(example), reduction="sum")
        return PretrainingLoss(loss, logits.detach().softmax(-1).sum(0, keepdim=True))

    def compute_targets(self, example: MaskedExample) -> Tensor:
        """Return the codebook index of each masked frame."""
        features, frame_count = example.features, len(example.mask)
        # Without standardization, nearly all frames would map to the same few codes.
        features = (features - features.mean(0)) / (features.std(0) + 1e-5)
        padding = frame_count * self.steps_per_frame - len(features)
        stacked = functional.pad(features, (0, 0, 0, padding)).reshape(frame_count, -1)
        with torch.autocast(features.device.type, enabled=False):
            return (stacked[example.mask] @ self.projection @ self.codebook.T).argmax(1)
