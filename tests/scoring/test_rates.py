import random
import unicodedata

import jiwer
import numpy as np
import pytest

from fewhours.errors import UserError
from fewhours.scoring import analyse, compare, compare_analyses, compute_error_rates, score
from fewhours.text import infer_normalizer

TEN_WORDS = " ".join(["a"] * 10)
SPEAKERS = [f"s{index // 5}" for index in range(60)]


def sample_hypotheses(rng, error_probabilities):
    """Return hypotheses for `TEN_WORDS`, with one substitution probability per utterance."""
    return [" ".join(["x"] * count + ["a"] * (10 - count)) for count in rng.binomial(10, error_probabilities)]


@pytest.mark.parametrize(
    ("lang", "reference", "hypothesis", "expected_wer"),
    [
        ("ta", "காடு", "கூடு", 100),
        ("dv", "ބަސް", "ބިސް", 100),
        ("ml", "അവ\u0d7b", "അവ\u0d28\u0d4d\u200d", 0),
        ("ta", unicodedata.normalize("NFC", "கொடு"), unicodedata.normalize("NFD", "கொடு"), 0),
        ("sw", "ng'ombe", "Ng’ombe.", 0),
    ],
)
def test_combining_marks_are_errors_but_encoding_variants_are_not(lang, reference, hypothesis, expected_wer):
    assert score([reference], [hypothesis], lang).wer == expected_wer


def test_score_analyse_and_compare_infer_the_same_orthography():
    references, hypotheses = ["n!ae !noma ta", "ka!a ne"], ["n ae noma ta", "ka!a ne"]
    assert score(references, hypotheses).wer == analyse(references, hypotheses).score.wer == 60
    assert compare(references, references, hypotheses).wer_difference.points == 60


def test_letters_and_keep_case_override_inference():
    assert score(["ta* paNi"], ["ta pani"], letters="").wer == 0
    assert score(["ta* paNi"], ["ta pani"], letters="*").wer == 50
    assert analyse(["ta* paNi"], ["ta pani"], letters="*", keep_case=True).score.wer == 100
    assert compare(["paNi"], ["paNi"], ["pani"], keep_case=True).wer_difference.points == 100


def test_letters_with_explicit_normalizer_is_rejected():
    with pytest.raises(UserError) as error:
        score(["a"], ["a"], normalizer=infer_normalizer([]), letters=":")
    assert (error.value.code, error.value.parameter) == ("conflicting_parameters", "letters")


def test_errors_are_pooled_over_utterances():
    nine_words = "a b c d e f g h i"
    assert score(["yes", nine_words], ["no", nine_words]).wer == 10


def test_words_against_empty_reference_are_insertions():
    result = score(["", "a b c d"], ["x y", "a b c d"])
    assert (result.wer, result.insertions, result.utterances) == (50, 2, 2)


def test_mappings_pair_by_id_and_missing_hypothesis_counts_as_deletions():
    result = score({"1": "a b", "2": "c", "3": "d"}, {"3": "d", "9": "z", "2": "c"})
    assert (result.wer, result.deletions, result.missing_hypotheses, result.extra_hypotheses) == (50, 2, 1, 1)


def test_per_utterance_language_applies_unless_lang_is_set():
    references, hypotheses, languages = ["IŞIK", "IT"], ["ışık", "it"], ["tr", "en"]
    assert score(references, hypotheses, languages=languages).wer == 0
    assert analyse(references, hypotheses, languages=languages, known="IŞIK IT").unknown.words == 0
    assert score(references, hypotheses, "en", languages=languages).wer == 50


def test_string_argument_is_one_utterance():
    assert score("the cat", "the bat").wer == 50


@pytest.mark.parametrize(
    ("references", "hypotheses", "code"),
    [
        (["a", "b"], ["a"], "length_mismatch"),
        ({"1": "a"}, ["a"], "ids_on_one_side"),
        ({"1": "a"}, {"1.wav": "a"}, "no_matching_ids"),
        (["", "..."], ["a", "b"], "empty_references"),
        ([], [], "empty_references"),
        (["a", "b"], ["a", float("nan")], "text_not_string"),
        (["word " * 100_001], ["word"], "text_too_long"),
    ],
)
def test_invalid_input_is_rejected(references, hypotheses, code):
    with pytest.raises(UserError) as error:
        score(references, hypotheses)
    assert error.value.code == code


@pytest.mark.parametrize("seed", range(20))
def test_totals_match_jiwer_and_breakdowns_sum_to_wer(seed):
    rng = random.Random(seed)
    words = ["a", "b", "ab", "ba", "abba", "காடு", "கூடு"]
    references, hypotheses = (
        [" ".join(rng.choices(words, k=rng.randrange(9))) for _ in range(30)] for _ in range(2)
    )
    expected = jiwer.process_words(references, hypotheses)
    analysis = analyse(references, hypotheses, known=["a ba", "காடு"])
    actual = analysis.score
    assert actual == score(references, hypotheses)
    assert (actual.substitutions, actual.deletions) == (expected.substitutions, expected.deletions)
    assert actual.insertions == expected.insertions
    assert (actual.wer, actual.cer) == pytest.approx(
        (100 * expected.wer, 100 * jiwer.cer(references, hypotheses))
    )
    assert (actual.wer, actual.cer) == compute_error_rates(references, hypotheses)
    assert analysis.known.wer + analysis.unknown.wer == pytest.approx(actual.wer)
    total_by_length = sum(word_class.wer for word_class in analysis.by_word_length)
    assert total_by_length + analysis.known.insertions == pytest.approx(actual.wer)
    for utterance in analysis.utterances:
        for index, text in enumerate((utterance.reference, utterance.hypothesis)):
            assert " ".join(span[index] for span in utterance.alignment.spans).split() == text.split()


@pytest.mark.parametrize(("clip_counts", "min_coverage"), [([5] * 12, 182), ([30, 10, 8, 4] + [1] * 8, 170)])
def test_speaker_intervals_cover_true_rate(clip_counts, min_coverage):
    speakers = [f"s{index}" for index in np.arange(12).repeat(clip_counts)]
    rng = np.random.default_rng(0)
    coverage = 0
    for _ in range(200):
        hypotheses = sample_hypotheses(rng, rng.beta(3, 7, 12).repeat(clip_counts))
        result = score([TEN_WORDS] * 60, hypotheses, speakers=speakers)
        coverage += result.wer_interval[0] <= 30 <= result.wer_interval[1]
    assert result.interval_over == "speakers"
    assert min_coverage <= coverage <= 198


def test_single_utterance_has_uninformative_interval():
    assert score(["a b c d"], ["a b x d"]).wer_interval == (0, 100)


def test_utterances_are_resampled_below_minimum_speaker_count():
    assert score(["a", "b"], ["a", "c"], speakers=["x", "y"]).interval_over == "utterances"


def test_large_corpus_interval_matches_normal_approximation_in_any_order():
    hypotheses = sample_hypotheses(np.random.default_rng(0), np.full(10_000, 0.3))
    low, high = score([TEN_WORDS] * 10_000, hypotheses).wer_interval
    assert high - low == pytest.approx(2 * 196 * (0.3 * 0.7 / 100_000) ** 0.5, rel=0.1)
    assert score([TEN_WORDS] * 10_000, hypotheses[::-1]).wer_interval == (low, high)


def test_false_positive_rate_is_near_significance_level():
    rng = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(300):
        # A test over utterances would mistake this system-speaker interaction for a difference.
        first, second = (sample_hypotheses(rng, rng.beta(3, 7, 12).repeat(5)) for _ in range(2))
        false_positive_count += compare(
            [TEN_WORDS] * 60, first, second, speakers=SPEAKERS
        ).wer_difference.significant
    assert 5 <= false_positive_count <= 24


def test_small_consistent_improvement_is_significant_despite_overlapping_intervals():
    first = sample_hypotheses(np.random.default_rng(0), np.linspace(0.1, 0.9, 60))
    second = [text.replace("x", "a", index % 3 == 0) for index, text in enumerate(first)]
    difference = compare([TEN_WORDS] * 60, first, second).wer_difference
    assert score([TEN_WORDS] * 60, second).wer_interval[1] > score([TEN_WORDS] * 60, first).wer
    assert difference.verdict == "significantly better"
    assert difference.interval[0] < difference.points < difference.interval[1] < 0


def test_compare_analyses_requires_identical_references():
    references, first, second = ["a b", "c"], ["a x", "y"], ["a b", "y"]
    expected = compare(references, first, second)
    assert compare_analyses(analyse(references, first), analyse(references, second)) == expected
    with pytest.raises(UserError) as error:
        compare_analyses(analyse(references, first), analyse(first, second))
    assert error.value.code == "references_differ"


def test_three_utterances_cannot_reach_significance():
    assert compare(["a"] * 3, ["x"] * 3, ["a"] * 3).wer_difference.p_value == pytest.approx(0.25, abs=0.02)
    assert compare(["a"] * 3, ["x"] * 3, ["x"] * 3).wer_difference.p_value == 1
