import pytest
import torch
import transformers
from encoder_checks import (
    assert_encoder_matches_transformers,
    assert_pretraining_is_rejected,
    assert_trains_and_transcribes,
)
from tiny import TINY_CONVOLUTION_SIZE, TINY_ENCODER_SIZE

LARGE_SETTINGS = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}


def create_model(**settings):
    torch.manual_seed(0)
    config = transformers.HubertConfig(**TINY_ENCODER_SIZE, **TINY_CONVOLUTION_SIZE, vocab_size=8, **settings)
    return transformers.HubertForCTC(config)


@pytest.mark.parametrize("settings", [{}, {"feat_proj_layer_norm": False}, LARGE_SETTINGS])
def test_hubert_matches_transformers(tmp_path, settings):
    assert_encoder_matches_transformers(create_model(**settings), tmp_path)


def test_hubert_trains_and_transcribes(tmp_path):
    assert_trains_and_transcribes(create_model(), tmp_path)


def test_hubert_pretraining_is_rejected(tmp_path):
    assert_pretraining_is_rejected(create_model(), tmp_path)
