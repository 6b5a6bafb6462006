"""The CTC head, which maps encoder frames to label log-probabilities.

The names of modules and buffers here are safetensors keys of stored models.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewhours.models.frames import convolve_frames


@dataclass(frozen=True)
class HeadConfig:
    """The `head` section of a recipe. With `blocks` 0, the head is a single linear layer."""

    blocks: int = 0
    width: int = 0
    context: int = 0
    """The number of frames on each side of a block's convolution window."""
    channel_dropout: float = 0.0
    block_dropout: float = 0.0


class CtcHead(nn.Module):
    mean: Tensor
    spread: Tensor
    """The standard deviation of each input channel."""

    def __init__(self, channel_count: int, label_count: int, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        hidden_size = config.width if config.blocks else channel_count
        self.register_buffer("mean", torch.zeros(channel_count))
        self.register_buffer("spread", torch.ones(channel_count))
        self.narrow = nn.Linear(channel_count, hidden_size) if config.blocks else nn.Identity()
        self.blocks = nn.ModuleList(
            ConvolutionBlock(hidden_size, config.context, config.block_dropout) for _ in range(config.blocks)
        )
        self.norm = nn.LayerNorm(hidden_size) if config.blocks else nn.Identity()
        self.output = nn.Linear(hidden_size, label_count)

    def fit_input_statistics(self, frames: Tensor) -> None:
        """Fit the input statistics to `frames`. Otherwise large, nearly constant channels would dominate."""
        frames = functional.layer_norm(frames, frames.shape[-1:])
        self.mean, self.spread = frames.mean(0), frames.std(0, correction=0) + 1e-3

    def initialize_output_bias(self, label_counts: Tensor) -> None:
        """Set the output bias to the log prior, which avoids large early gradients toward the blank."""
        self.output.bias.data.copy_((label_counts / label_counts.sum()).log())

    def remap_labels(self, old_labels: Sequence[str], new_labels: Sequence[str]) -> None:
        """Resize the output layer for `new_labels`, keeping the rows of labels that are in both alphabets."""
        old_output, self.output = self.output, nn.Linear(self.output.in_features, len(new_labels))
        with torch.no_grad():
            for index, label in enumerate(new_labels):
                if label in old_labels:
                    self.output.weight[index] = old_output.weight[old_labels.index(label)]
                    self.output.bias[index] = old_output.bias[old_labels.index(label)]

    def forward(self, hidden: Tensor, attention_mask: Tensor) -> Tensor:
        hidden = functional.layer_norm(hidden, self.mean.shape, 1 / self.spread, -self.mean / self.spread)
        hidden = self.narrow(_drop_channels(hidden, self.config.channel_dropout * self.training)).float()
        for block in self.blocks:
            hidden = block(hidden, attention_mask)
        return self.output(self.norm(hidden)).float().log_softmax(-1)


class ConvolutionBlock(nn.Module):
    """A depthwise convolution and a feed-forward layer.

    Its receptive field is a few frames, because a head with attention memorizes a small corpus.
    """

    def __init__(self, hidden_size: int, context_frames: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        kernel_size = 2 * context_frames + 1
        self.conv = nn.Conv1d(
            hidden_size, hidden_size, kernel_size, padding=context_frames, groups=hidden_size
        )
        self.mix = nn.Sequential(
            nn.LayerNorm(hidden_size),
            nn.Linear(hidden_size, 2 * hidden_size),
            nn.GELU(),
            nn.Linear(2 * hidden_size, hidden_size),
        )

    def forward(self, hidden: Tensor, attention_mask: Tensor) -> Tensor:
        update = self.mix(convolve_frames(self.conv, hidden * attention_mask[..., None]))
        return hidden + _drop_channels(update, self.dropout * self.training)


def _drop_channels(hidden: Tensor, rate: float) -> Tensor:
    """Apply one dropout mask per clip. Adjacent frames are too correlated for per-frame dropout."""
    return hidden * functional.dropout(torch.ones_like(hidden[:, :1]), rate) if rate else hidden
