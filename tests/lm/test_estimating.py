import math
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest

from fewhours import LanguageModel, UserError
from fewhours.fileio.reading import read_text
from fewhours.lm import building
from fewhours.lm.counting import count_ngrams
from fewhours.lm.vocabulary import END, START

WORDS = ("a", "b", "ab", "ba", "aab", "cab", "c", "abc")


def generate_sentences(seed, sentence_count=60):
    rng = random.Random(seed)
    weights = [rng.random() ** 2 for _ in WORDS]
    return [" ".join(rng.choices(WORDS, weights, k=rng.randint(1, 7))) for _ in range(sentence_count)]


def sum_probabilities(ngrams, context):
    tokens = [token for token in range(ngrams.sizes[0]) if token != START]
    return sum(math.exp(ngrams.compute_log_probs(np.int32([*context, token]))[-1]) for token in tokens)


def read_arpa_entries(path):
    rows = (line.split("\t") for line in read_text(path).splitlines())
    return {row[1]: (float(row[0]), float(row[2]) if row[2:] else 0.0) for row in rows if row[1:]}


@pytest.mark.parametrize("seed", range(10))
def test_counts_and_suffix_links_match_naive_counting(seed):
    rng = random.Random(seed)
    texts = [
        [
            [START, *rng.choices(range(3, 6), k=rng.randint(1, 6)), END]
            for _ in range(rng.randint(0, 9) + index)
        ]
        for index in range(2)
    ]
    streams = [np.int32([token for sentence in text for token in sentence]) for text in texts]
    levels, counts = count_ngrams(streams, 7, 9)
    lower_ngrams = [()]
    for order, (level, level_counts) in enumerate(zip(levels, counts, strict=True), 1):
        ngrams = [(*lower_ngrams[row], token) for row, token in zip(level.parent, level.token, strict=True)]
        assert ngrams == sorted(set(ngrams))
        assert [lower_ngrams[row] for row in level.suffix] == [ngram[1:] for ngram in ngrams]
        for text, actual in zip(texts, level_counts, strict=True):
            expected = Counter(
                tuple(sentence[start : start + order])
                for sentence in text
                for start in range(len(sentence) - order + 1)
            )
            assert +Counter(dict(zip(ngrams, actual.tolist(), strict=True))) == expected
        lower_ngrams = ngrams


@pytest.mark.parametrize("unit", ["word", "subword", "char"])
@pytest.mark.parametrize("order", [1, 2, 5, 12])
@pytest.mark.parametrize(
    ("prune", "dev"), [((), ()), ((0, 1, 2), ()), ((), generate_sentences(1, 5)), ([1], ["c c"])]
)
def test_probabilities_sum_to_one_in_every_context(unit, order, prune, dev):
    texts = {"first": generate_sentences(1), "second": generate_sentences(2)}
    lm = LanguageModel.build(texts, order=order, unit=unit, prune=prune[: order - 1], dev=dev)
    rng = random.Random(order)
    training_ids = [token for word in texts["second"][0].split() for token in lm._encode_word(word)]
    for ngrams in (lm.ngrams, lm.character_model):
        tokens = [0, *range(3, ngrams.sizes[0])]
        contexts = [[START, *rng.choices(tokens, k=length)] for length in range(8)]
        if ngrams is lm.ngrams:
            contexts += [[START, *training_ids[:length]] for length in range(len(training_ids))]
        for context in contexts:
            assert sum_probabilities(ngrams, context) == pytest.approx(1, abs=1e-4)


def test_estimate_matches_lmplz(data, tmp_path):
    LanguageModel.build(read_text(data / "lm/dv.txt"), lang="dv").save_arpa(tmp_path / "dv.arpa")
    actual, expected = read_arpa_entries(tmp_path / "dv.arpa"), read_arpa_entries(data / "lm/dv.arpa")
    assert actual.keys() == expected.keys()
    assert np.abs(np.array([actual[ngram] for ngram in expected]) - list(expected.values())).max() < 1e-5


@pytest.mark.parametrize(
    "text", [["the cat sat", "a dog ran"], "one line with no final newline", ["a <unk> b </s> c <s>"], ["a"]]
)
@pytest.mark.parametrize("normalized", [False, True])
def test_tiny_text_gives_valid_model_with_unique_special_tokens(text, normalized, tmp_path):
    lm = LanguageModel.build(text, order=5, normalized=normalized)
    lm.save_arpa(path := tmp_path / "lm.arpa")
    unigrams = read_text(path).split("-grams:")[1].split()
    assert [unigrams.count(token) for token in ("<unk>", "<s>", "</s>", "unk", "s")] == [1, 1, 1, 0, 0]
    for context in product(range(3, lm.ngrams.sizes[0]), repeat=2):
        assert sum_probabilities(lm.ngrams, [START, *context]) == pytest.approx(1, abs=1e-4)
    assert LanguageModel.load(path).score("a dog") == pytest.approx(lm.score("a dog"), abs=1e-4)


def test_prune_thresholds_apply_from_bigrams_up():
    text = ["a b c"] * 2 + ["a b d"]
    assert LanguageModel.build(text, order=3).ngrams.sizes == [7, 6, 5]
    assert LanguageModel.build(text, order=3, prune=(0, 1)).ngrams.sizes == [7, 6, 3]
    assert LanguageModel.build(text, order=3, prune=(1,)).ngrams.sizes == [7, 4, 3]


def test_vocabulary_limit_keeps_most_frequent_words_and_all_characters():
    lm = LanguageModel.build(["x b a", "a b", "a"], vocabulary=2)
    assert lm.vocabulary == ["a", "b"]
    assert "x" in lm.character_model.vocabulary.tokens
    assert lm.perplexity(["a x"]).unknown_rate == 50


def test_subword_model_covers_unseen_words():
    text = [f"{stem}{suffix}" for stem in ("walk", "talk", "jump") for suffix in ("", "ed", "ing", "er")]
    lm = LanguageModel.build([*text, "pump"], unit="subword", vocabulary=50)
    assert "ing " in lm.vocabulary and len(lm.vocabulary) <= 50
    assert lm.perplexity(["pumping"]).unknown_words == 0
    assert lm.score("pumping") > lm.score("pumpgni")


def test_interpolation_weights_favor_in_domain_text():
    texts = {"in domain": generate_sentences(1, 40), "out of domain": generate_sentences(2, 2000)}
    sentences = generate_sentences(1, 200)
    dev, test = [" ".join(sentences[start : start + 3]) for start in range(40, 77)], sentences[80:]
    interpolated_lm, pooled_lm = LanguageModel.build(texts, dev=dev), LanguageModel.build(texts, exclude=dev)
    assert interpolated_lm.texts[0].weight > 0.6 > 0.1 > pooled_lm.texts[0].weight
    assert sum(report.weight for report in interpolated_lm.texts) == pytest.approx(1)
    assert interpolated_lm.perplexity(test).perplexity < 0.9 * pooled_lm.perplexity(test).perplexity


def test_dev_ngrams_do_not_leak_into_the_model():
    texts, dev = {"first": ["a b c"], "second": ["c a"], "empty": []}, ["b b zebra a a"]
    actual, expected = LanguageModel.build(texts, dev=dev), LanguageModel.build(texts)
    assert (actual.ngrams.sizes, actual.character_model.sizes) == (
        expected.ngrams.sizes,
        expected.character_model.sizes,
    )
    assert actual.vocabulary == expected.vocabulary


def test_character_model_subsamples_only_the_large_text(monkeypatch):
    texts = {"small": [f"z{line}" for line in generate_sentences(1, 5)], "large": generate_sentences(2, 3000)}
    complete_lm = LanguageModel.build(texts)
    monkeypatch.setattr(building, "MAX_TRAINING_CHARACTERS", 300)
    sampled_lm = LanguageModel.build(texts)
    assert sampled_lm.ngrams.sizes == complete_lm.ngrams.sizes
    assert sampled_lm.character_model.sizes[-1] < complete_lm.character_model.sizes[-1] / 2
    assert (
        sampled_lm.character_model.sizes[-1] > LanguageModel.build(texts["small"]).character_model.sizes[-1]
    )


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("order", 0),
        ("order", 13),
        ("order", 10**9),
        ("unit", "morph"),
        ("prune", (1, 0)),
        ("prune", (0, 0, 1, 1, 2)),
        ("vocabulary", 0),
    ],
)
def test_invalid_setting_is_rejected(parameter, value):
    with pytest.raises(UserError) as error:
        LanguageModel.build(["a b"], **{parameter: value})
    assert (error.value.code, error.value.parameter) == ("invalid_lm_setting", parameter)
