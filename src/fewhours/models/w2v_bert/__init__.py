"""The w2v-BERT 2.0 family."""

from fewhours.models.family import EncoderFamily

FFT_SIZE = 512
PREEMPHASIS = 0.97
STEPS_PER_FRAME = 2

FAMILY = EncoderFamily(
    name="w2v-BERT",
    encoder_class=f"{__name__}.network:W2vBertEncoder",
    graph_module=f"{__name__}.graph",
    pretraining_class="fewhours.models.best_rq:BestRqTask",
    weight_names={
        "wav2vec2_bert.feature_projection.": "encoder.projection.",
        "wav2vec2_bert.encoder.": "encoder.",
        ".pointwise_conv1.": ".expand.",
        ".pointwise_conv2.": ".project.",
    },
    required_settings={"position_embeddings_type": "relative_key"},
)
