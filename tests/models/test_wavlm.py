import pytest
import torch
import transformers
from encoder_checks import (
    assert_encoder_matches_transformers,
    assert_pretraining_is_rejected,
    assert_trains_and_transcribes,
)
from tiny import TINY_CONVOLUTION_SIZE, TINY_ENCODER_SIZE

from fewhours.models.wavlm.buckets import compute_buckets


def create_model(**settings):
    """Use weights that are large enough for an error in the gated bias to change the output."""
    torch.manual_seed(0)
    config = transformers.WavLMConfig(**TINY_ENCODER_SIZE, **TINY_CONVOLUTION_SIZE, vocab_size=8, **settings)
    model = transformers.WavLMForCTC(config)
    for name, parameter in model.named_parameters():
        if any(substring in name for substring in ("rel_pos", "rel_attn")):
            parameter.data.normal_(0, 1)
        elif name.endswith(("v_proj.weight", "out_proj.weight")):
            parameter.data.normal_(0, 0.1)
    return model


@pytest.mark.parametrize(
    "settings",
    [
        {"num_buckets": 16, "max_bucket_distance": 30},
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True},
    ],
)
def test_wavlm_matches_transformers(tmp_path, settings):
    assert_encoder_matches_transformers(create_model(**settings), tmp_path)


def test_buckets_match_transformers_for_published_config():
    attention = create_model().wavlm.encoder.layers[0].attention
    expected = attention._relative_positions_bucket(torch.arange(-800, 801))
    assert compute_buckets(320, 800).tolist() == expected.tolist()


def test_wavlm_trains_and_transcribes(tmp_path):
    assert_trains_and_transcribes(create_model(), tmp_path)


def test_wavlm_pretraining_is_rejected(tmp_path):
    assert_pretraining_is_rejected(create_model(), tmp_path)
