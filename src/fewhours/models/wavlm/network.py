"""The WavLM encoder in torch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import WavLMModel

from fewhours.models.wav2vec2.network import Wav2Vec2Encoder
from fewhours.models.wavlm.buckets import compute_buckets


class WavlmEncoder(Wav2Vec2Encoder):
    transformers_class = WavLMModel

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        # transformers stores this table in the first layer, but every layer needs it and may run separately.
        self.position_bias: nn.Embedding = model.encoder.layers[0].attention.rel_attn_embed
        for layer in self.layers:
            layer.attention = GatedBiasAttention(layer.attention)

    def run_layer(self, layer: nn.Module, hidden: Tensor, attention_mask: Tensor | None) -> Tensor:
        max_distance = self.config.max_bucket_distance
        buckets = torch.tensor(compute_buckets(self.config.num_buckets, max_distance), device=hidden.device)
        positions = torch.arange(hidden.shape[1], device=hidden.device)
        indices = (positions - positions[:, None]).clamp(-max_distance, max_distance) + max_distance
        position_bias = self.position_bias(buckets).T[:, indices]
        return layer(hidden, attention_mask=attention_mask, position_bias=position_bias)[0]


class GatedBiasAttention(nn.Module):
    """Equivalent to transformers' attention, but calls its linear layers, as int8 and LoRA require."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = original.q_proj, original.k_proj, original.v_proj
        self.out_proj = original.out_proj
        self.gru_rel_pos_linear = original.gru_rel_pos_linear
        self.gru_rel_pos_const = original.gru_rel_pos_const
        self.head_count, self.dropout = original.num_heads, original.dropout

    def forward(
        self, hidden: Tensor, attention_mask: Tensor | None, position_bias: Tensor, **_: Any
    ) -> tuple[Tensor, None, None]:
        gate_logits = self.gru_rel_pos_linear(self._split_heads(hidden)).unflatten(-1, (2, 4)).sum(-1)
        update_gate, reset_gate = gate_logits.sigmoid().chunk(2, -1)
        bias = (update_gate * (reset_gate * self.gru_rel_pos_const - 1) + 2) * position_bias
        if attention_mask is not None:
            bias = bias.masked_fill(~attention_mask[:, None, None], -torch.inf)
        query, key, value = (
            self._split_heads(linear(hidden)) for linear in (self.q_proj, self.k_proj, self.v_proj)
        )
        dropout = self.dropout * self.training
        context = functional.scaled_dot_product_attention(query, key, value, bias.to(query.dtype), dropout)
        return self.out_proj(context.transpose(1, 2).flatten(2)), None, None

    def _split_heads(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(-1, (self.head_count, -1)).transpose(1, 2)
