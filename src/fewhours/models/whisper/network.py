"""Whisper's encoder and decoder, with an optional CTC head on the encoder."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig
from transformers.models.whisper import modeling_whisper

from fewhours.audio import Samples
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.lengths import SAMPLES_PER_FRAME, WhisperWindow, compute_whisper_window
from fewhours.models.lora import use_lora_adapters
from fewhours.models.whisper.attention import ATTENTION_IMPLEMENTATION
from fewhours.models.whisper.decoder import WhisperDecoder
from fewhours.models.whisper.encoder import WhisperEncoder

LORA_TARGET_MODULES = ("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2")


class WhisperNetwork(CtcNetwork):
    """Without CTC, `head` is a placeholder whose only label is the blank, and it is never run."""

    model_type = "whisper"

    def __init__(
        self,
        model: Any,
        head: CtcHead | None,
        window: WhisperWindow,
        frozen_layer_count: int = 0,
        int8: bool = False,
    ) -> None:
        head = head or CtcHead(model.config.d_model, 1, HeadConfig()).requires_grad_(False)
        super().__init__(WhisperEncoder(model.encoder), head, frozen_layer_count, 1, int8)
        self.encoder.config._attn_implementation = ATTENTION_IMPLEMENTATION
        self.audio_norm: nn.LayerNorm = model.encoder.layer_norm
        self.decoder = WhisperDecoder(model.decoder)
        self.window = window
        self.eval()

    def to_config(self) -> dict[str, Any]:
        return super().to_config() | {
            "window": self.window,
            "gates": self.decoder.has_gates,
            "feedback": self.decoder.feedback is not None,
            "conditioning_layer": self.decoder.conditioning_layer,
        }

    def get_frozen_stage_config(self) -> dict[str, Any]:
        return super().get_frozen_stage_config() | {"window": self.window}

    @classmethod
    def from_config(cls, network_config: dict[str, Any], weights: dict[str, Tensor]) -> Self:
        config = AutoConfig.for_model(**network_config["encoder"])
        config.vocab_size, config.pad_token_id = len(weights["decoder.embed_tokens.weight"]), None
        config.max_target_positions = len(weights["decoder.embed_positions.weight"])
        with torch.device("meta"):
            head = CtcHead(
                config.d_model, len(weights["head.output.bias"]), HeadConfig(**network_config["head"])
            )
            settings = (network_config[key] for key in ("window", "frozen_layers", "int8"))
            network = cls(modeling_whisper.WhisperModel(config), head, *settings)
            if network_config["gates"]:
                network.decoder.add_gates()
            if network_config["feedback"]:
                network.decoder.add_feedback()
        network.decoder.conditioning_layer = network_config["conditioning_layer"]
        network.head.requires_grad_(network.has_ctc)
        network.load_state_dict(weights, assign=True)
        return network

    @property
    def has_ctc(self) -> bool:
        return self.head.output.out_features > 1

    def use_lora_adapters(self, rank: int, has_new_tokens: bool) -> AbstractContextManager[None]:
        """Inside the block, train only LoRA adapters and newly added weights. A `rank` of 0 disables LoRA."""
        modules = (module for name, module in self.named_modules() if name.endswith(LORA_TARGET_MODULES))
        new_parameters = [
            *self.decoder.get_extension_parameters(),
            *(self.head.parameters() if self.has_ctc else ()),
        ]
        new_parameters += [self.decoder.embed_tokens.weight] * has_new_tokens
        return use_lora_adapters(self, rank, modules, new_parameters) if rank else nullcontext()

    def _compute_window(self, sample_count: int) -> int:
        return compute_whisper_window(sample_count, self.encoder.config.max_source_positions, self.window)

    def count_frames(self, sample_count: int) -> int:
        return self._compute_window(sample_count) // SAMPLES_PER_FRAME

    def _extract_features(self, samples: Samples) -> Tensor:
        padding = self._compute_window(len(samples)) - len(samples)
        return super()._extract_features(np.pad(samples, (0, padding)))
