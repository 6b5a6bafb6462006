"""The wav2vec2 family: wav2vec2, XLS-R and MMS."""

from fewhours.models.family import EncoderFamily


def make_weight_names(prefix: str) -> dict[str, str]:
    """Return the weight names of a transformers model that has wav2vec2's modules under `prefix`."""
    return {
        f"{prefix}.feature_extractor.conv_layers.": "encoder.convolutions.",
        f"{prefix}.feature_projection.": "encoder.projection.",
        f"{prefix}.encoder.pos_conv_embed.": "encoder.positions.",
        f"{prefix}.encoder.": "encoder.",
    }


FAMILY = EncoderFamily(
    name="wav2vec2",
    encoder_class=f"{__name__}.network:Wav2Vec2Encoder",
    graph_module=f"{__name__}.graph",
    pretraining_class=f"{__name__}.pretraining:ContrastiveTask",
    pretraining_needs_checkpoint=True,
    weight_names=make_weight_names("wav2vec2"),
    convertible_architecture="Wav2Vec2ForCTC",
)
