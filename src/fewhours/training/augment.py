"""Augmentation of cached features, which needs no extra pass through the frozen layers."""

import numpy as np
import torch
from torch import Tensor


def stretch_time(frames: Tensor, factor: float) -> Tensor:
    """Scale the number of `frames` by `factor`, with nearest-neighbor resampling."""
    positions = torch.arange(max(round(len(frames) * factor), 1)) / factor
    return frames[positions.long().clamp(max=len(frames) - 1)]


def mix_background(frames: Tensor, other_frames: Tensor, level: float, rng: np.random.Generator) -> Tensor:
    """Add the mean-centered `other_frames`, scaled by `level`, from a random offset."""
    offset = int(rng.integers(len(other_frames)))
    background = other_frames[(torch.arange(len(frames)) + offset) % len(other_frames)].float()
    return frames.add(background.sub_(background.mean(0)), alpha=level)


def mask_time(frames: Tensor, fraction: float, span_length: int, rng: np.random.Generator) -> Tensor:
    """Replace about `fraction` of `frames`, in spans of `span_length`, with their mean."""
    mask = sample_span_mask(len(frames), fraction / span_length, span_length, rng)
    return frames.index_put((mask,), frames.mean(0))


def sample_span_mask(
    frame_count: int, start_probability: float, span_length: int, rng: np.random.Generator
) -> Tensor:
    """Return a boolean mask of random spans of `span_length` frames, which may overlap."""
    span_starts = rng.random(frame_count + span_length - 1) < start_probability
    return torch.from_numpy(np.convolve(span_starts, np.ones(span_length), "valid") > 0)
