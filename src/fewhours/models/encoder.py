"""The interface between the CTC network and a pretrained speech encoder."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from fewhours.models.checkpoints import load_pretrained


class Encoder(nn.Module, ABC):
    """A frontend that processes one clip at a time, followed by layers that process padded batches.

    Frontends normalize over time and convolve across a clip's boundary, so padding would change their
    output. Running them before padding makes a clip's result independent of its batch.
    """

    transformers_class: ClassVar[Any]
    """The model whose modules the constructor takes over."""
    load_options: ClassVar[dict[str, Any]] = {}
    """Keyword arguments of `transformers_class.from_pretrained`."""
    frozen_module_names: ClassVar[tuple[str, ...]] = ()
    """Frontend modules that are never trained."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.config = model.config
        # `model` is either the encoder itself or a base model that contains it.
        self.layers: nn.ModuleList = getattr(model, "encoder", model).layers

    @classmethod
    def from_checkpoint(cls, checkpoint: Path, config: Any) -> Self:
        """Load the checkpoint's encoder, truncated to the layer count in `config`."""
        return cls(load_pretrained(cls.transformers_class, checkpoint, config=config, **cls.load_options))

    @classmethod
    def from_config(cls, config: Any) -> Self:
        """Create the network with random weights."""
        return cls(cls.transformers_class(config))

    @property
    def hidden_size(self) -> int:
        return int(self.config.hidden_size)

    @abstractmethod
    def count_frames(self, sample_count: int) -> int:
        """Return the number of output frames for `sample_count` samples."""

    @abstractmethod
    def extract_features(self, samples: Tensor) -> Tensor:
        """Run the frontend's non-trainable stage, from (samples) to (steps, channels)."""

    @abstractmethod
    def embed(self, features: Tensor) -> Tensor:
        """Run the frontend's trainable stage, from (steps, channels) to (frames, hidden size)."""

    @abstractmethod
    def create_feature_extractor(self) -> Any:
        """Return the transformers feature extractor that is equivalent to this frontend's preprocessing."""

    def set_first_trainable_layer(self, index: int) -> None:
        """Train the layers from `index` upward. With `index` 0, also train the frontend."""
        self.requires_grad_(index == 0)
        self.layers[index:].requires_grad_(True)
        for name in self.frozen_module_names:
            self.get_submodule(name).requires_grad_(False)

    def run_layer(self, layer: nn.Module, hidden: Tensor, attention_mask: Tensor | None) -> Tensor:
        """Run `layer` on (batch, frames, hidden size). `attention_mask` is False for padding frames."""
        return layer(hidden, attention_mask=None if attention_mask is None else attention_mask[:, None, None])
