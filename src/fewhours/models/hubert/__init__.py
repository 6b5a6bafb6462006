"""The HuBERT family, which has wav2vec2's architecture.

It has no pre-training task, because checkpoints do not include the k-means clusters that were its targets.
"""

from fewhours.models.family import EncoderFamily
from fewhours.models.wav2vec2 import make_weight_names

FAMILY = EncoderFamily(
    name="HuBERT",
    encoder_class=f"{__name__}.network:HubertEncoder",
    graph_module="fewhours.models.wav2vec2.graph",
    weight_names=make_weight_names("hubert"),
    convertible_architecture="HubertForCTC",
    required_settings={"conv_pos_batch_norm": False},
)
