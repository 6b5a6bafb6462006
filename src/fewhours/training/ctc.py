"""The CTC objective."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewhours.corpus import MAX_CLIP_SECONDS, Clip
from fewhours.decoding import greedy_text
from fewhours.models.batching import batch_concurrent_calls
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import map_in_threads
from fewhours.models.frames import create_attention_mask
from fewhours.scoring import compute_error_rates
from fewhours.text import Alphabet, count_required_frames, decompose_hangul
from fewhours.training import augment
from fewhours.training.distributed import map_distributed
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.history import Validation
from fewhours.training.objective import Objective
from fewhours.training.settings import AugmentSettings
from fewhours.vad.chunking import MAX_CHUNK_SECONDS

STANDARDIZATION_CLIP_COUNT = 32
# The fraction of a run over which the consistency weight ramps up; earlier, it would favor all blanks.
CONSISTENCY_RAMP_FRACTION = 0.25


class CtcExample(NamedTuple):
    views: list[Tensor]
    """One or two augmentations of the frozen features, of equal length."""
    labels: Tensor


def format_language_tag(language_code: str | None) -> str:
    """Return the tag's label. It decodes to no text, so it affects neither the LM nor the score."""
    return f"<{language_code}>"


def get_max_clip_seconds(network: CtcNetwork) -> int:
    return MAX_CHUNK_SECONDS if network.has_trainable_layers else MAX_CLIP_SECONDS


def find_ctc_exclusion_reason(clip: Clip, network: CtcNetwork, has_language_tag: bool) -> str | None:
    """Return why the CTC loss cannot be computed for `clip`, or None if it can."""
    max_seconds = get_max_clip_seconds(network)
    if clip.duration_seconds > max_seconds:
        return (
            f"its duration of {clip.duration_seconds:.1f} s exceeds the limit of {max_seconds} s; segment it"
        )
    min_frame_count = count_required_frames(list(map(ord, decompose_hangul(clip.text)))) + has_language_tag
    if min_frame_count > (frame_count := _count_frames(clip, network)):
        return (
            f"its transcript needs {min_frame_count} frames and its audio has {frame_count}; "
            "check that they match"
        )
    return None


def _count_frames(clip: Clip, network: CtcNetwork) -> int:
    """Return a lower bound: each chunk boundary loses up to 2 frames, and chunks last at least 10 s."""
    boundary_count = int(clip.duration_seconds // 10) if clip.duration_seconds > MAX_CHUNK_SECONDS else 0
    return network.count_frames(clip.sample_count) - 2 * boundary_count


def compute_clip_log_probs(network: CtcNetwork, cache: FrozenCache, clips: Sequence[Clip]) -> list[Tensor]:
    """Return each clip's log-probabilities, computed from its cached features as inference would."""
    run_chunk = batch_concurrent_calls(network.run_trainable_batch, network.device)
    return map_distributed(lambda clip: torch.cat(list(map(run_chunk, cache.read_chunks(clip)))), clips)


class CtcObjective(Objective):
    def __init__(
        self,
        network: CtcNetwork,
        alphabet: Alphabet,
        cache: FrozenCache,
        train: Sequence[Clip],
        dev: Sequence[Clip],
        augmentation: AugmentSettings,
    ) -> None:
        super().__init__()
        self.network, self.alphabet, self.cache = network, alphabet, cache
        self.train_clips, self.dev_clips, self.augmentation = train, dev, augmentation
        self.has_language_tags = format_language_tag(train[0].utterance.language) in alphabet.labels
        self.durations = [clip.duration_seconds for clip in train]
        self.languages = [clip.utterance.language for clip in train]

    def initialize_head(self) -> None:
        """Set a new head's input statistics and output bias from the training clips."""

        def encode_clip(clip: Clip) -> Tensor:
            hidden_states, lengths = self.network.encode(self.cache.read_chunks(clip)[:1])
            return hidden_states[0, : int(lengths[0])]

        clips = self.train_clips
        sample = clips[:: max(len(clips) // STANDARDIZATION_CLIP_COUNT, 1)]
        self.network.head.fit_input_statistics(torch.cat(list(map_in_threads(encode_clip, sample))))
        label_counts = Counter(label for clip in clips for label in self._encode_labels(clip))
        label_counts[0] = sum(_count_frames(clip, self.network) for clip in clips) - label_counts.total()
        smoothed_counts = [label_counts[label] + 1.0 for label in range(len(self.alphabet))]
        self.network.head.initialize_output_bias(torch.tensor(smoothed_counts))

    def load_example(self, index: int, rng: np.random.Generator) -> CtcExample:
        clip, settings = self.train_clips[index], self.augmentation
        labels = self._encode_labels(clip)
        features = torch.cat(self.cache.read_chunks(clip))
        if settings.stretch:
            factor = rng.uniform(1 - settings.stretch, 1 + settings.stretch)
            fits_labels = factor * _count_frames(clip, self.network) >= count_required_frames(labels) + 1
            # Whisper has no position embedding beyond 30 s.
            fits_encoder = (
                self.network.frozen_layer_count or factor * clip.duration_seconds < MAX_CHUNK_SECONDS
            )
            features = augment.stretch_time(features, factor) if fits_labels and fits_encoder else features
        views = [self._augment_view(features.float(), rng) for _ in range(2 if settings.consistency else 1)]
        return CtcExample(views, torch.tensor(labels))

    def _augment_view(self, features: Tensor, rng: np.random.Generator) -> Tensor:
        settings = self.augmentation
        if settings.mix:
            background = self.cache.read_chunks(self.train_clips[int(rng.integers(len(self.train_clips)))])[0]
            features = augment.mix_background(features, background, rng.uniform(0, settings.mix), rng)
        if settings.time_mask:
            features = augment.mask_time(features, settings.time_mask, settings.time_mask_steps, rng)
        return features

    def count_targets(self, example: CtcExample) -> int:
        return len(example.labels)

    def forward(self, examples: Sequence[CtcExample]) -> Tensor:
        log_probs, lengths = self.network([view for example in examples for view in example.views])
        loss = compute_ctc_loss(
            log_probs, lengths, [example.labels for example in examples for _ in example.views]
        )
        if not self.augmentation.consistency:
            return loss
        weight = self.augmentation.consistency * min(self.completed_fraction / CONSISTENCY_RAMP_FRACTION, 1)
        return (loss + weight * compute_consistency_loss(log_probs, lengths)) / 2

    def get_pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return self.network.encoder.parameters()

    def validate(self) -> Validation:
        dev_log_probs = compute_clip_log_probs(self.network, self.cache, self.dev_clips)
        loss, target_count = 0.0, 0
        for clip, log_probs in zip(self.dev_clips, dev_log_probs, strict=True):
            is_encodable = not self.alphabet.find_missing_characters(clip.text)
            if is_encodable and not find_ctc_exclusion_reason(clip, self.network, self.has_language_tags):
                labels = torch.tensor(self._encode_labels(clip))
                loss += float(compute_ctc_loss(log_probs[None], torch.tensor([len(log_probs)]), [labels]))
                target_count += len(labels)
        hypotheses = [greedy_text(log_probs, self.alphabet.labels) for log_probs in dev_log_probs]
        wer, cer = compute_macro_error_rates(self.dev_clips, hypotheses)
        collapse_reason = None if any(hypotheses) else "the model outputs only blanks"
        return Validation(loss / max(target_count, 1), wer, cer, collapse_reason=collapse_reason)

    def _encode_labels(self, clip: Clip) -> list[int]:
        labels = self.alphabet.encode(clip.text)
        if self.has_language_tags:
            return [self.alphabet.labels.index(format_language_tag(clip.utterance.language)), *labels]
        return labels


def compute_macro_error_rates(clips: Sequence[Clip], hypotheses: Sequence[str]) -> tuple[float, float]:
    """Return WER and CER in percent, averaged over languages with equal weights."""
    texts_by_language: dict[str | None, tuple[list[str], list[str]]] = {}
    for clip, hypothesis in zip(clips, hypotheses, strict=True):
        references, language_hypotheses = texts_by_language.setdefault(clip.utterance.language, ([], []))
        references.append(clip.text)
        language_hypotheses.append(hypothesis)
    wer, cer = np.mean([compute_error_rates(*texts) for texts in texts_by_language.values()], axis=0).tolist()
    return wer, cer


def compute_ctc_loss(log_probs: Tensor, lengths: Tensor, labels: Sequence[Tensor]) -> Tensor:
    """Return the summed loss. It is infinite if a row of `labels` needs more frames than its length."""
    targets = torch.cat(list(labels)).to(log_probs.device)
    target_lengths = torch.tensor([len(row) for row in labels])
    return functional.ctc_loss(log_probs.transpose(0, 1), targets, lengths, target_lengths, reduction="sum")


def compute_consistency_loss(log_probs: Tensor, lengths: Tensor) -> Tensor:
    """Return the summed symmetric KL divergence (CR-CTC) between rows 2n and 2n + 1, views of one clip."""
    targets = log_probs.detach().unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
    frame_losses = functional.kl_div(log_probs, targets, reduction="none", log_target=True).sum(-1)
    return frame_losses[create_attention_mask(lengths, frame_losses.shape[1])].sum()
