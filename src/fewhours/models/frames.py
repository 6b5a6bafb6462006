"""Operations on batches shaped (clips, frames, channels)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def create_attention_mask(lengths: Tensor, frame_count: int) -> Tensor:
    """Return a boolean mask shaped (clips, frames) that is False for padding."""
    return torch.arange(frame_count, device=lengths.device) < lengths[:, None]


def remove_padding(batch: Tensor, lengths: Tensor) -> list[Tensor]:
    return [row[:length] for row, length in zip(batch, lengths.tolist(), strict=True)]


def convolve_frames(conv: nn.Conv1d, hidden: Tensor) -> Tensor:
    """Apply `conv` as a channels-last 2-D convolution, which avoids a transposed copy of `hidden`."""
    image = hidden[:, None].permute(0, 3, 1, 2)
    padding = (0, int(conv.padding[0]))
    convolved = functional.conv2d(
        image, conv.weight[:, :, None], conv.bias, padding=padding, groups=conv.groups
    )
    return convolved[:, :, 0].transpose(1, 2)
