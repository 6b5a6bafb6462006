"""Whisper's decoder with Self-Conditioning, as a stateless module with an explicit key-value cache."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from fewhours.errors import UserError
from fewhours.models.whisper.layers import DecoderLayer, GatedAttention, KeyValueCache


class WhisperDecoderOutput(NamedTuple):
    last_hidden_state: Tensor
    """The last layer's hidden states."""
    intermediate_hidden_state: Tensor
    """The conditioning layer's hidden states, before feedback."""
    intermediate_logits: Tensor | None
    """The conditioning layer's logits; None without feedback."""
    cache: list[KeyValueCache]


class WhisperDecoder(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding.from_pretrained(original.embed_tokens.weight, freeze=False)
        self.embed_positions = nn.Embedding.from_pretrained(original.embed_positions.weight, freeze=False)
        self.layers = nn.ModuleList(map(DecoderLayer, original.layers))
        self.layer_norm = original.layer_norm
        self.feedback: nn.Linear | None = None
        self.conditioning_layer = -2
        self.gradient_checkpointing = False

    @property
    def max_positions(self) -> int:
        return len(self.embed_positions.weight)

    @property
    def attention_modules(self) -> list[GatedAttention]:
        """Each layer's self-attention module, followed by its cross-attention module."""
        return [module for module in self.modules() if isinstance(module, GatedAttention)]

    @property
    def has_gates(self) -> bool:
        return self.attention_modules[0].gate is not None

    def get_extension_parameters(self) -> list[nn.Parameter]:
        """Return the parameters of the gates and the feedback layer."""
        modules = [self.feedback, *(attention.gate for attention in self.attention_modules)]
        return [parameter for module in modules if module is not None for parameter in module.parameters()]

    def add_gates(self) -> None:
        for attention in self.attention_modules:
            attention.add_gate()

    def set_conditioning_layer(self, index: int) -> None:
        """Select the conditioning layer by its negative `index`: -2 is the penultimate layer."""
        if -index > len(self.layers):
            raise UserError(
                f"whisper.conditioning_layer is {index}, but the decoder has {len(self.layers)} layers. "
                f"Choose a value from -{len(self.layers)} to -2.",
                code="conditioning_layer_out_of_range",
                parameter="whisper.conditioning_layer",
            )
        self.conditioning_layer = index

    def add_feedback(self) -> None:
        """Add the paper's feedback projection, factored as the tied embedding and a square matrix."""
        hidden_size = self.embed_tokens.embedding_dim
        self.feedback = nn.Linear(hidden_size, hidden_size, bias=False)
        nn.init.zeros_(self.feedback.weight)

    def remap_token_embeddings(self, source_tokens: Sequence[Sequence[int]]) -> None:
        """Replace the embedding table: row `n` becomes the mean of the old rows `source_tokens[n]`."""
        indices = torch.tensor([token for tokens in source_tokens for token in tokens])
        offsets = torch.tensor([0, *map(len, source_tokens[:-1])]).cumsum(0)
        means = functional.embedding_bag(indices, self.embed_tokens.weight.detach(), offsets, mode="mean")
        self.embed_tokens = nn.Embedding.from_pretrained(means, freeze=False)

    def extend_position_embeddings(self, position_count: int) -> None:
        """Extend the position embeddings to `position_count` rows by repeating the last row."""
        rows = torch.arange(max(position_count, self.max_positions)).clamp(max=self.max_positions - 1)
        self.embed_positions = nn.Embedding.from_pretrained(self.embed_positions.weight[rows], freeze=False)

    def compute_cross_attention_cache(self, encoder_output: Tensor) -> list[KeyValueCache]:
        """Return each layer's cross-attention keys and values."""
        return [attention.project_keys_values(encoder_output) for attention in self.attention_modules[1::2]]

    def compute_logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(self.layer_norm(hidden), self.embed_tokens.weight)

    def forward(
        self,
        tokens: Tensor,
        cross_attention_cache: Sequence[KeyValueCache],
        cache: Sequence[KeyValueCache] | None = None,
        encoder_attention_mask: Tensor | None = None,
        cache_padding: Tensor | None = None,
    ) -> WhisperDecoderOutput:
        """Decode `tokens`, shaped (batch, positions), after those in `cache`.

        `cross_attention_cache` has one clip per row, or per equal group of rows. The mask is False for
        padding. `cache_padding` is each row's number of leading positions in `cache` that are padding.
        """
        past_length, token_count = cache[0].keys.shape[2] if cache else 0, tokens.shape[1]
        positions = torch.arange(past_length + token_count, device=tokens.device)
        causal_mask = positions <= positions[past_length:, None] if token_count > 1 else None
        frame_mask = None if encoder_attention_mask is None else encoder_attention_mask[:, None, None]
        token_positions = positions[past_length:]
        if cache_padding is not None:
            padding_mask = (positions >= cache_padding[:, None])[:, None, None]
            causal_mask = padding_mask if causal_mask is None else causal_mask & padding_mask
            token_positions = token_positions - cache_padding[:, None]
        hidden = intermediate = self.embed_tokens(tokens) + self.embed_positions(token_positions)
        intermediate_logits, updated_cache = None, []
        for index, layer in enumerate(self.layers):
            past = cache[index] if cache else None
            arguments = hidden, past, causal_mask, cross_attention_cache[index], frame_mask
            if self.gradient_checkpointing and self.training:
                hidden, layer_cache = checkpoint(layer, *arguments, use_reentrant=False)
            else:
                hidden, layer_cache = layer(*arguments)
            updated_cache.append(layer_cache)
            if index == len(self.layers) + self.conditioning_layer:
                intermediate = hidden
                if self.feedback is not None:
                    intermediate_logits = self.compute_logits(hidden)
                    expected_embedding = intermediate_logits.softmax(-1) @ self.embed_tokens.weight
                    hidden = hidden + self.feedback(expected_embedding)
        return WhisperDecoderOutput(hidden, intermediate, intermediate_logits, updated_cache)
