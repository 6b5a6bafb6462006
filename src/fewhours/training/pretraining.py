"""The objective of continued pre-training. The encoder family provides the self-supervised task."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fewhours.corpus import Utterance
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.pretraining import MaskedExample, PretrainingLoss, PretrainingTask, compute_perplexity
from fewhours.training.augment import sample_span_mask
from fewhours.training.distributed import map_distributed
from fewhours.training.history import Validation
from fewhours.training.objective import Objective

# A collapsed quantizer or classifier uses one or two entries, and its loss can then fall to 0.
MIN_CODEBOOK_PERPLEXITY = 3


class PretrainingObjective(Objective):
    """Predict targets for masked frames from their context.

    Masking precedes the frozen layers, so those run at every step and cannot be cached.
    """

    collapse_timeout_steps = 0

    def __init__(
        self, network: CtcNetwork, task: PretrainingTask, train: Sequence[Utterance], dev: Sequence[Utterance]
    ) -> None:
        super().__init__()
        network.head.requires_grad_(False)
        self.network, self.task, self.train_segments, self.dev_segments = network, task, train, dev
        self.durations = [(segment.end or 0) - (segment.start or 0) for segment in train]
        self.languages = [None] * len(train)

    def load_example(self, index: int, rng: np.random.Generator) -> MaskedExample:
        return self._mask_segment(self.train_segments[index], rng)

    def count_targets(self, example: MaskedExample) -> int:
        return int(example.mask.sum())

    def forward(self, examples: Sequence[MaskedExample]) -> Tensor:
        return torch.stack([result.loss for result in self._compute_losses(examples)]).sum()

    def get_pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return [*self.network.encoder.parameters(), *self.task.get_pretrained_parameters()]

    def validate(self) -> Validation:
        def evaluate_segment(index: int) -> tuple[float, int, Tensor]:
            example = self._mask_segment(self.dev_segments[index], np.random.default_rng(index))
            [result] = self._compute_losses([example])
            return float(result.loss), self.count_targets(example), result.code_usage.cpu()

        results = map_distributed(evaluate_segment, range(len(self.dev_segments)))
        losses, target_counts, code_usages = zip(*results, strict=True)
        perplexities = compute_perplexity(torch.stack(code_usages).sum(0))
        is_collapsed = perplexities.mean() < MIN_CODEBOOK_PERPLEXITY
        return Validation(
            sum(losses) / sum(target_counts),
            codebook_perplexity=float(perplexities.sum()),
            collapse_reason="the codebook has collapsed to a few entries" if is_collapsed else None,
        )

    def _mask_segment(self, segment: Utterance, rng: np.random.Generator) -> MaskedExample:
        samples = torch.tensor(segment.load(), device=self.network.device)
        with torch.no_grad():
            features = self.network.encoder.extract_features(samples)
        frame_count, span_length = self.network.encoder.count_frames(len(samples)), self.task.span_frames
        mask = sample_span_mask(frame_count, self.task.spans_per_frame, span_length, rng)
        # The contrastive loss needs at least two masked frames, to sample negatives.
        start = rng.integers(frame_count - span_length)
        mask[start : start + span_length] |= mask.sum() < 2
        return MaskedExample(features, mask.to(features.device), int(rng.integers(2**62)))

    def _compute_losses(self, examples: Sequence[MaskedExample]) -> list[PretrainingLoss]:
        encoder, task = self.network.encoder, self.task
        outputs = self.network.run_all_layers([task.embed(encoder, example) for example in examples])
        return [
            task.compute_loss(
                encoder, example, frames[: len(example.mask)][example.mask], self.completed_fraction
            )
            for example, frames in zip(examples, outputs, strict=True)
        ]
