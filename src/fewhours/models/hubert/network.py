"""The HuBERT encoder in torch."""

from torch import Tensor
from transformers import HubertModel

from fewhours.models.wav2vec2.network import Wav2Vec2Encoder


class HubertEncoder(Wav2Vec2Encoder):
    transformers_class = HubertModel

    def embed(self, features: Tensor) -> Tensor:
        # HuBERT's projection returns one tensor, where wav2vec2's returns a pair.
        return self.add_position_embeddings(self.projection(features))
