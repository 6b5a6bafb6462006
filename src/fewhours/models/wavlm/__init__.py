"""The WavLM family: wav2vec2's architecture with a gated relative position bias (arXiv 2110.13900).

It has no pre-training task, because checkpoints do not include the k-means clusters that were its targets.
"""

from fewhours.models.family import EncoderFamily
from fewhours.models.wav2vec2 import make_weight_names

FAMILY = EncoderFamily(
    name="WavLM",
    encoder_class=f"{__name__}.network:WavlmEncoder",
    graph_module=f"{__name__}.graph",
    weight_names={
        "wavlm.encoder.layers.0.attention.rel_attn_embed.": "encoder.position_bias.",
        **make_weight_names("wavlm"),
    },
    convertible_architecture="WavLMForCTC",
)
