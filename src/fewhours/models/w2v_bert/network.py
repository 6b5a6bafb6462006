"""The w2v-BERT 2.0 encoder in torch."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2BertModel
from transformers.audio_utils import mel_filter_bank

from fewhours.audio import SAMPLE_RATE
from fewhours.models.encoder import Encoder
from fewhours.models.frames import convolve_frames
from fewhours.models.lengths import HOP_SAMPLES, WINDOW_SAMPLES
from fewhours.models.memory import limit_heap_growth
from fewhours.models.w2v_bert import FFT_SIZE, PREEMPHASIS, STEPS_PER_FRAME

# On a CPU, longer clips attend in blocks of queries. All scores of 30 s take 144 MB per copy and layer.
MAX_UNBLOCKED_FRAMES, QUERY_BLOCK_FRAMES = 512, 256


class W2vBertEncoder(Encoder):
    transformers_class = Wav2Vec2BertModel

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.projection = model.feature_projection
        for layer in self.layers:
            layer.self_attn = RelativeKeyAttention(layer.self_attn)
            layer.conv_module = CausalConvolution(layer.conv_module)

    def count_frames(self, sample_count: int) -> int:
        return (1 + (sample_count - WINDOW_SAMPLES) // HOP_SAMPLES) // STEPS_PER_FRAME

    def extract_features(self, samples: Tensor) -> Tensor:
        """Return Kaldi filter bank features, standardized per band, with two steps stacked per frame."""
        band_count = self.config.feature_projection_input_dim // STEPS_PER_FRAME
        windows = (samples * 2**15).unfold(0, WINDOW_SAMPLES, HOP_SAMPLES)
        windows = windows - windows.mean(1, keepdim=True)
        windows = windows - PREEMPHASIS * torch.cat([windows[:, :1], windows[:, :-1]], 1)
        povey_window = torch.hann_window(WINDOW_SAMPLES, periodic=False, device=samples.device) ** 0.85
        power = torch.fft.rfft(windows * povey_window, FFT_SIZE).abs().square()
        mel = power @ _create_mel_filters(band_count).to(power.device)
        mel = mel.clamp(min=torch.finfo(torch.float32).eps).log()
        mel = (mel - mel.mean(0)) / (mel.var(0) + 1e-7).sqrt()
        return mel[: self.count_frames(len(samples)) * STEPS_PER_FRAME].reshape(
            -1, band_count * STEPS_PER_FRAME
        )

    def embed(self, features: Tensor) -> Tensor:
        return self.projection(features)[0]

    def create_feature_extractor(self) -> Any:
        return SeamlessM4TFeatureExtractor()


@cache
def _create_mel_filters(band_count: int) -> Tensor:
    filters = mel_filter_bank(
        FFT_SIZE // 2 + 1,
        band_count,
        20,
        SAMPLE_RATE / 2,
        SAMPLE_RATE,
        None,
        "kaldi",
        triangularize_in_mel_space=True,
    )
    return torch.from_numpy(filters).float()


class RelativeKeyAttention(nn.Module):
    """Equivalent to transformers' attention, but scores each query against each distance only once.

    transformers builds a distance embedding for every pair of frames: 576 MB per layer for 30 s of audio.
    """

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.linear_q, self.linear_k, self.linear_v = original.linear_q, original.linear_k, original.linear_v
        self.linear_out = original.linear_out
        self.distance_embedding = original.distance_embedding
        self.head_count = original.num_heads
        self.max_left = original.left_max_position_embeddings
        self.max_right = original.right_max_position_embeddings

    def forward(self, hidden_states: Tensor, attention_mask: Tensor | None, **_: Any) -> tuple[Tensor, None]:
        query, key, value = (
            linear(hidden_states).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
            for linear in (self.linear_q, self.linear_k, self.linear_v)
        )
        frame_count, arguments = query.shape[2], (key, value, attention_mask)
        if query.device.type != "cpu" or frame_count <= MAX_UNBLOCKED_FRAMES:
            output = self._attend(query, 0, *arguments)
        else:
            # The backward pass recomputes each block's scores, so memory is linear in the duration.
            attend = (
                partial(checkpoint, self._attend, use_reentrant=False)
                if query.requires_grad
                else self._attend
            )
            blocks = enumerate(query.split(QUERY_BLOCK_FRAMES, 2))
            output = torch.cat(
                [attend(block, index * QUERY_BLOCK_FRAMES, *arguments) for index, block in blocks], 2
            )
        return self.linear_out(output.transpose(1, 2).flatten(2)), None

    def _attend(
        self, query: Tensor, start: int, key: Tensor, value: Tensor, attention_mask: Tensor | None
    ) -> Tensor:
        """Attend with the queries of the frames from `start`. Distant keys share the outermost embeddings."""
        end, frame_count = start + query.shape[2], key.shape[2]
        near_start, near_end = max(start - self.max_left, 0), min(end + self.max_right, frame_count)
        offsets = torch.arange(near_start, near_end, device=query.device)
        offsets = offsets - torch.arange(start, end, device=query.device)[:, None]
        indices = offsets.clamp(-self.max_left, self.max_right) + self.max_left
        scores = query @ (self.distance_embedding.weight.T * query.shape[-1] ** -0.5).to(query.dtype)
        bias = scores.gather(-1, indices.expand(*query.shape[:2], -1, -1))
        if near_end - near_start < frame_count:
            limit_heap_growth()
            left = scores[..., :1].expand(-1, -1, -1, near_start)
            bias = torch.cat([left, bias, scores[..., -1:].expand(-1, -1, -1, frame_count - near_end)], -1)
        if attention_mask is not None:
            bias += torch.where(attention_mask, 0.0, -torch.inf)
        return functional.scaled_dot_product_attention(query, key, value, bias)


class CausalConvolution(nn.Module):
    """Equivalent to transformers' convolution module, with linear pointwise layers that support int8.

    Because it is causal, trailing padding needs no mask.
    """

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.layer_norm, self.depthwise_layer_norm = original.layer_norm, original.depthwise_layer_norm
        self.expand, self.project = _to_linear(original.pointwise_conv1), _to_linear(original.pointwise_conv2)
        self.depthwise_conv = original.depthwise_conv
        self.activation, self.dropout = original.activation, original.dropout

    def forward(self, hidden: Tensor, **_: Any) -> Tensor:
        hidden = functional.glu(self.expand(self.layer_norm(hidden)))
        hidden = functional.pad(hidden, (0, 0, self.depthwise_conv.kernel_size[0] - 1, 0))
        hidden = convolve_frames(self.depthwise_conv, hidden)
        return self.dropout(self.project(self.activation(self.depthwise_layer_norm(hidden))))


def _to_linear(pointwise: nn.Conv1d) -> nn.Linear:
    linear = nn.Linear(pointwise.in_channels, pointwise.out_channels, bias=False, device="meta")
    linear.weight = nn.Parameter(pointwise.weight.detach()[:, :, 0])
    return linear
