"""Accuracy on real acoustic scores, with tolerances for sampling noise."""

import numpy as np
import pytest

from fewhours import Decoder, LanguageModel
from fewhours.decoding.confidence import calibrate_confidence, estimate_confidence, mark_correct_words
from fewhours.fileio.reading import read_text
from fewhours.scoring import compute_error_rates


@pytest.fixture(scope="module")
def malayalam(data):
    arrays = np.load(data / "logits/malayalam-dev.npz")
    lm = LanguageModel.build(read_text(data / "logits/malayalam-lm.txt.gz"), "ml")
    clips = np.split(arrays["log_probs"], np.cumsum(arrays["lengths"])[:-1])
    return Decoder(arrays["labels"], lm), clips, arrays["references"].tolist()


def evaluate_decoder(decoder, clips, references, beam=64):
    return compute_error_rates(references, [result.text for result in decoder.decode_batch(clips, beam)])


def test_default_weights_reduce_wer_at_every_beam(malayalam):
    for beam in (16, 64, 256):
        wer, cer = evaluate_decoder(*malayalam, beam)
        assert wer < 57 and cer < 12  # Greedy: 77.0 and 16.7.


def test_weights_tuned_on_half_of_dev_generalize(malayalam):
    decoder, clips, references = malayalam
    tuned = decoder.tune(clips[::2], references[::2])
    assert (
        evaluate_decoder(tuned, clips[1::2], references[1::2])[1]
        < evaluate_decoder(decoder, clips[1::2], references[1::2])[1] + 0.4
    )


def test_calibrated_confidence_separates_correct_from_incorrect_words(malayalam):
    decoder, clips, references = malayalam
    calibration = calibrate_confidence(decoder, clips[::2], references[::2])
    confidences, is_correct = [], []
    for clip, reference in zip(clips[1::2], references[1::2], strict=True):
        words = estimate_confidence(decoder, clip, decoder.decode(clip), calibration)
        confidences += [word.confidence for word in words]
        is_correct += mark_correct_words((word.text for word in words), reference)
    confidences, is_correct = np.array(confidences), np.array(is_correct)
    # The acoustic probability alone has an AUC of 0.62.
    assert np.greater.outer(confidences[is_correct], confidences[~is_correct]).mean() > 0.73
    assert confidences.mean() == pytest.approx(is_correct.mean(), abs=0.1)
