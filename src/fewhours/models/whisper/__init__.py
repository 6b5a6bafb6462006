"""The Whisper family: its encoder, and its decoder with the extensions of Kumar, Tripathi and Wasnik."""

from fewhours.models.family import EncoderFamily

# In log10 of power.
MEL_DYNAMIC_RANGE = 8.0

FAMILY = EncoderFamily(
    name="Whisper",
    encoder_class=f"{__name__}.encoder:WhisperEncoder",
    graph_module=f"{__name__}.encoder_graph",
    pretraining_class="fewhours.models.best_rq:BestRqTask",
    layer_count_key="encoder_layers",
)
