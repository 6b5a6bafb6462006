import numpy as np
import pytest

from fewhours import LanguageModel
from fewhours.lm.pruning import prune_lm
from fewhours.lm.vocabulary import START


def generate_sentences(count, seed):
    """Return sentences from a Markov chain over a Zipfian vocabulary."""
    letters = np.random.default_rng(0).choice(list("aeiklmnptu"), (2000, 6))
    words, generator = ["".join(row) for row in letters], np.random.default_rng(seed)
    ranks = generator.zipf(1.4, (count, 6))
    ranks[:, 1::2] += ranks[:, ::2]
    return [" ".join(words[rank % len(words)] for rank in row) for row in ranks]


@pytest.fixture(scope="module", params=["word", "char"])
def lm(request):
    return LanguageModel.build(generate_sentences(3000, 1), unit=request.param, normalized=True)


def measure_file_bytes(lm, path):
    lm.save(path)
    return path.stat().st_size


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.9])
def test_pruned_model_fits_size_and_stays_normalized(lm, fraction, tmp_path):
    max_bytes = int(fraction * measure_file_bytes(lm, tmp_path / "full.lm"))
    assert max_bytes / 2 < measure_file_bytes(prune_lm(lm, max_bytes), tmp_path / "pruned.lm") <= max_bytes
    pruned = LanguageModel.load(tmp_path / "pruned.lm")
    for model in (pruned.ngrams, pruned.character_model):
        for context in ([START], [START, 3], [START, 4, 3], [START, 5, 4, 3]):
            rows = np.array(
                [[*context, token] for token in range(model.sizes[0]) if token != START], np.int32
            )
            log_probs = model.compute_log_probs(rows.ravel()).reshape(rows.shape)[:, -1]
            assert np.exp(log_probs).sum() == pytest.approx(1, abs=0.01)


def test_halving_size_keeps_perplexity(lm, tmp_path):
    pruned = prune_lm(lm, measure_file_bytes(lm, tmp_path / "full.lm") // 2)
    sentences = generate_sentences(200, 2)
    assert pruned.perplexity(sentences).perplexity < 1.15 * lm.perplexity(sentences).perplexity


def test_model_within_limit_is_unchanged(lm):
    assert prune_lm(lm, 10**9) is lm


def test_zero_limit_keeps_mandatory_tokens(lm):
    assert prune_lm(lm, 0).vocabulary == ([] if lm.unit == "word" else lm.vocabulary)
