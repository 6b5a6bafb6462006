"""A pretrained encoder with a CTC head, split into a frozen stage and a trainable stage."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig

from fewhours.audio import Samples
from fewhours.models.encoder import Encoder
from fewhours.models.families import get_family
from fewhours.models.frames import create_attention_mask, remove_padding
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.int8 import set_int8
from fewhours.models.lengths import FRAME_MULTIPLE, MIN_SAMPLES


class CtcNetwork(nn.Module):
    """The frozen stage runs once per clip and its output can be cached; `forward` takes that output.

    Without frozen layers, the frozen stage is the frontend's feature extraction. The head's input is the mean
    of the top layers' outputs, limited to the trainable layers and the highest frozen layer.
    """

    model_type: ClassVar[str] = "ctc"

    def __init__(
        self, encoder: Encoder, head: CtcHead, frozen_layer_count: int, averaged_layer_count: int, int8: bool
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self.averaged_layer_count, self.gradient_checkpointing = averaged_layer_count, False
        self.freeze_layers(frozen_layer_count, int8)
        self.eval()

    def freeze_layers(self, layer_count: int, int8: bool) -> None:
        """Freeze the lowest `layer_count` layers, quantized if `int8`, and make the others trainable."""
        self.frozen_layer_count, self.int8 = layer_count, int8
        for index, layer in enumerate(self.encoder.layers):
            set_int8(layer, int8 and index < layer_count)
        self.encoder.set_first_trainable_layer(layer_count)

    def split_at_layer(self, layer_count: int) -> Self:
        """Return a view that shares this network's weights, with a frozen stage of `layer_count` layers."""
        view = copy(self)
        view.frozen_layer_count = layer_count
        return view

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. Frozen layers stay in evaluation mode, without dropout."""
        super().train(mode)
        self.encoder.layers[: self.frozen_layer_count].eval()
        return self

    def to_config(self) -> dict[str, Any]:
        """Return the JSON config that `from_config` needs in addition to the weights."""
        config = self.encoder.config.to_dict()
        return {
            # Private keys include `_name_or_path`, a local path.
            "encoder": {key: value for key, value in config.items() if not key.startswith("_")},
            "head": asdict(self.head.config),
            "frozen_layers": self.frozen_layer_count,
            "averaged": self.averaged_layer_count,
            "int8": self.int8,
        }

    def get_frozen_stage_config(self) -> dict[str, Any]:
        """Return the config that, with the frozen weights, determines the frozen stage's output."""
        return CtcNetwork.to_config(self) | {"head": None}

    @classmethod
    def from_config(cls, network_config: dict[str, Any], weights: dict[str, Tensor]) -> Self:
        encoder_class = get_family(network_config["encoder"]).import_encoder_class()
        with torch.device("meta"):
            encoder = encoder_class.from_config(AutoConfig.for_model(**network_config["encoder"]))
            head = CtcHead(
                encoder.hidden_size, len(weights["head.output.bias"]), HeadConfig(**network_config["head"])
            )
            settings = (network_config[key] for key in ("frozen_layers", "averaged", "int8"))
            network = cls(encoder, head, *settings)
        network.load_state_dict(weights, assign=True)
        return network

    @property
    def device(self) -> torch.device:
        return self.head.mean.device

    @property
    def has_trainable_layers(self) -> bool:
        return self.frozen_layer_count < len(self.encoder.layers)

    def count_frames(self, sample_count: int) -> int:
        return self.encoder.count_frames(max(sample_count, MIN_SAMPLES))

    def get_frozen_weights(self) -> list[Tensor]:
        weights = self.encoder.state_dict(keep_vars=True).values()
        return [weight for weight in weights if not weight.requires_grad]

    def run_frozen_stage(self, samples: Samples) -> Tensor:
        """Run the frozen stage on a clip of at most 30 s; return (steps, channels) in float16."""
        return self.run_frozen_batch([samples])[0]

    def run_frozen_batch(self, clips: Sequence[Samples]) -> list[Tensor]:
        """Return `run_frozen_stage` of each clip, from one padded batch."""
        features = list(map(self._extract_features, clips))
        if not self.frozen_layer_count:
            return list(map(_to_float16, features))
        with self._autocast_on_gpu():
            embedded = list(map(self.encoder.embed, features))
        return self._run_frozen_layers(range(self.frozen_layer_count), embedded)

    def _extract_features(self, samples: Samples) -> Tensor:
        waveform = functional.pad(torch.tensor(samples), (0, max(MIN_SAMPLES - len(samples), 0)))
        return self.encoder.extract_features(waveform.to(self.device))

    def run_remaining_layers(self, frozen_outputs: Sequence[Tensor]) -> list[Tensor]:
        """Run the remaining layers on frozen stage outputs, as if they were frozen too."""
        indices = range(self.frozen_layer_count, len(self.encoder.layers))
        return self._run_frozen_layers(indices, [output.to(self.device).float() for output in frozen_outputs])

    def _run_frozen_layers(self, indices: range, clips: Sequence[Tensor]) -> list[Tensor]:
        with self._autocast_on_gpu():
            if len(clips) == 1:
                return [_to_float16(self._run_layers(indices, clips[0][None], None)[0])]
            hidden, lengths = self._run_batch(indices, clips)
        return remove_padding(_to_float16(hidden), lengths)

    def _autocast_on_gpu(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=self.device.type == "cuda")

    def encode(self, frozen_outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the padded encoder output and each clip's frame count."""
        clips = [output.to(self.device).float() for output in frozen_outputs]
        if not self.frozen_layer_count:
            clips = [self.encoder.embed(clip) for clip in clips]
        return self._run_batch(range(self.frozen_layer_count, len(self.encoder.layers)), clips)

    def run_all_layers(self, embedded: Sequence[Tensor]) -> Tensor:
        """Return the padded encoder output for frontend outputs that are not cached, such as masked ones."""
        return self._run_batch(range(len(self.encoder.layers)), embedded)[0]

    def _run_batch(self, indices: range, clips: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        lengths = torch.tensor([len(clip) for clip in clips], device=self.device)
        hidden = pad_sequence(list(clips), batch_first=True)
        hidden = functional.pad(hidden, (0, 0, 0, -hidden.shape[1] % FRAME_MULTIPLE))
        return self._run_layers(indices, hidden, create_attention_mask(lengths, hidden.shape[1])), lengths

    def _run_layers(self, indices: range, hidden: Tensor, attention_mask: Tensor | None) -> Tensor:
        layer_count = len(self.encoder.layers)
        first_averaged = (
            max(layer_count - self.averaged_layer_count, 0) if indices.stop == layer_count else layer_count
        )
        outputs = [hidden] if indices.start > first_averaged else []
        for index in indices:
            arguments = self.encoder.layers[index], hidden, attention_mask
            if self.gradient_checkpointing and self.training and index >= self.frozen_layer_count:
                hidden = checkpoint(self.encoder.run_layer, *arguments, use_reentrant=False)
            else:
                hidden = self.encoder.run_layer(*arguments)
            if index >= first_averaged:
                outputs.append(hidden)
        if len(outputs) < 2:
            return hidden
        return torch.stack([functional.layer_norm(output, output.shape[-1:]) for output in outputs]).mean(0)

    def forward(self, frozen_outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return log-probabilities shaped (clips, frames, labels), and each clip's frame count."""
        hidden, lengths = self.encode(frozen_outputs)
        return self.head(hidden, create_attention_mask(lengths, hidden.shape[1])), lengths

    def run_trainable_batch(self, frozen_outputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the log-probabilities of each frozen stage output, on the CPU."""
        with self._autocast_on_gpu():
            log_probs, lengths = self(frozen_outputs)
        return remove_padding(log_probs.cpu(), lengths)

    def compute_log_probs(self, samples: Samples) -> Tensor:
        return self.compute_batch_log_probs([samples])[0]

    def compute_batch_log_probs(self, clips: Sequence[Samples]) -> list[Tensor]:
        return self.run_trainable_batch(self.run_frozen_batch(clips))


def _to_float16(hidden: Tensor) -> Tensor:
    limit = torch.finfo(torch.float16).max
    return hidden.clamp(-limit, limit).half().contiguous()
