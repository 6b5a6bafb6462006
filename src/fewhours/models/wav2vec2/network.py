"""The wav2vec2 encoder in torch."""

from typing import Any, ClassVar

from torch import Tensor, nn
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2Model

from fewhours.models.encoder import Encoder


class Wav2Vec2Encoder(Encoder):
    transformers_class: ClassVar[Any] = Wav2Vec2Model
    frozen_module_names = ("convolutions",)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.convolutions = model.feature_extractor.conv_layers
        self.projection = model.feature_projection
        self.positions = model.encoder.pos_conv_embed
        # Pre-norm models such as XLS-R apply this norm after the last layer, where the head has its own.
        self.layer_norm = nn.Identity() if self.config.do_stable_layer_norm else model.encoder.layer_norm

    def count_frames(self, sample_count: int) -> int:
        length = sample_count
        for kernel_size, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            length = (length - kernel_size) // stride + 1
        return length

    def extract_features(self, samples: Tensor) -> Tensor:
        hidden = ((samples - samples.mean()) / (samples.var(correction=0) + 1e-7).sqrt())[None, None]
        for convolution in self.convolutions:
            hidden = convolution(hidden)
        return hidden[0].T

    def embed(self, features: Tensor) -> Tensor:
        return self.add_position_embeddings(self.projection(features)[0])

    def add_position_embeddings(self, hidden: Tensor) -> Tensor:
        return self.layer_norm(hidden + self.positions(hidden[None])[0])

    def create_feature_extractor(self) -> Any:
        return Wav2Vec2FeatureExtractor(return_attention_mask=self.config.feat_extract_norm == "layer")
