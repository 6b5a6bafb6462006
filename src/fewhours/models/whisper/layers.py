"""A decoder layer with Weighted-Attention gates. Pretrained modules keep their transformers names."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewhours.models.whisper.attention import compute_attention


class KeyValueCache(NamedTuple):
    """One layer's keys and values, each shaped (batch, heads, positions, head size)."""

    keys: Tensor
    values: Tensor


class AttentionGate(nn.Module):
    """A two-layer network whose sigmoid output scales each token's attention output."""

    HIDDEN_SIZE = 32
    # Closer to 1, the sigmoid's gradient is too small at the paper's learning rate.
    INITIAL_VALUE = 0.9

    def __init__(self, model_size: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(2 * model_size, self.HIDDEN_SIZE), nn.Linear(self.HIDDEN_SIZE, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.constant_(self.output.bias, math.log(self.INITIAL_VALUE / (1 - self.INITIAL_VALUE)))

    def forward(self, residual: Tensor, attention_output: Tensor) -> Tensor:
        # The rounding error of half precision would exceed the gate's updates.
        with torch.autocast(residual.device.type, enabled=False):
            hidden = self.hidden(torch.cat([residual, attention_output], -1))
            return self.output(functional.gelu(hidden)).sigmoid()


class GatedAttention(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.head_count = original.num_heads
        self.q_proj, self.k_proj, self.v_proj = original.q_proj, original.k_proj, original.v_proj
        self.out_proj = original.out_proj
        self.gate: AttentionGate | None = None

    def add_gate(self) -> None:
        """Add a gate, and divide the output projection by its initial value so the output is unchanged."""
        self.gate = AttentionGate(self.out_proj.out_features)
        for parameter in self.out_proj.parameters():
            parameter.data /= AttentionGate.INITIAL_VALUE

    def project_keys_values(self, source: Tensor) -> KeyValueCache:
        return KeyValueCache(self._split_heads(self.k_proj(source)), self._split_heads(self.v_proj(source)))

    def forward(
        self, residual: Tensor, normalized: Tensor, source: KeyValueCache, attention_mask: Tensor | None
    ) -> Tensor:
        """Return `residual` plus the gated attention output."""
        # Beam hypotheses of one clip become additional queries, so the clip's keys are not copied.
        queries = self.q_proj(normalized).reshape(source.keys.shape[0], -1, normalized.shape[-1])
        queries = self._split_heads(queries)
        context = compute_attention(queries, *source, attention_mask, queries.shape[-1] ** -0.5)
        output = self.out_proj(context.transpose(1, 2).reshape(residual.shape))
        if self.gate is None:
            return residual + output
        return torch.addcmul(residual, self.gate(residual, output), output)

    def _split_heads(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(-1, (self.head_count, -1)).transpose(1, 2)


class DecoderLayer(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.self_attn = GatedAttention(original.self_attn)
        self.encoder_attn = GatedAttention(original.encoder_attn)
        self.self_attn_layer_norm = original.self_attn_layer_norm
        self.encoder_attn_layer_norm = original.encoder_attn_layer_norm
        self.final_layer_norm, self.fc1, self.fc2 = original.final_layer_norm, original.fc1, original.fc2

    def forward(
        self,
        hidden: Tensor,
        past: KeyValueCache | None,
        causal_mask: Tensor | None,
        cross_attention_cache: KeyValueCache,
        encoder_attention_mask: Tensor | None,
    ) -> tuple[Tensor, KeyValueCache]:
        """Return the output and the updated self-attention cache. A mask of None masks nothing."""
        normalized = self.self_attn_layer_norm(hidden)
        cache = self.self_attn.project_keys_values(normalized)
        if past is not None:
            cache = KeyValueCache(*(torch.cat(pair, 2) for pair in zip(past, cache, strict=True)))
        hidden = self.self_attn(hidden, normalized, cache, causal_mask)
        normalized = self.encoder_attn_layer_norm(hidden)
        hidden = self.encoder_attn(hidden, normalized, cross_attention_cache, encoder_attention_mask)
        return hidden + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(hidden)))), cache
