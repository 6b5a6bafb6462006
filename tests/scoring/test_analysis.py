import pytest

from fewhours.scoring import analyse
from fewhours.scoring.alignment import align_words
from fewhours.scoring.analysis import Confusion, UtteranceGroup, WordClass


def test_wer_is_split_into_in_vocabulary_and_oov_words():
    analysis = analyse(
        ["a b c d new", "odd a b c rare"], ["a x c d knew", "a b c rare y"], known=["A, b c d"]
    )
    assert analysis.known == WordClass("known", 7, pytest.approx(100 / 7), 20, 10, 0, 10)
    assert analysis.unknown == WordClass("unknown", 3, pytest.approx(200 / 3), 20, 10, 10, 0)


def test_boundary_error_is_detected_next_to_a_substitution():
    analysis = analyse(["see some thing blue now"], ["see something glue now"])
    assert analysis.moved_boundaries == (Confusion("some thing", "something", 1),)
    assert analysis.word_confusions == (Confusion("blue", "glue", 1),)
    assert (analysis.score.wer, analysis.boundary_wer) == (60, 40)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"), [("ab c", "a bc", 2), ("abc", "a b c", 3), ("ab c", "abd", 0)]
)
def test_boundary_error_requires_identical_characters(reference, hypothesis, expected):
    assert align_words(reference, hypothesis).boundary_error_count == expected


def test_character_confusions_count_only_substituted_words():
    analysis = analyse(["காடு", "காடு", "amma", "a gone b"], ["கூடு", "கூடு", "ama", "a b"])
    assert analysis.letter_confusions == (Confusion("ா", "ூ", 2), Confusion("m", "", 1))
    assert [confusion.format_texts() for confusion in analysis.letter_confusions] == [("◌ா", "◌ூ"), ("m", "∅")]


def test_rates_are_grouped_by_speaker_language_duration_and_word_length():
    analysis = analyse(
        {"1": "a b c", "2": "longer"},
        {"2": "linger", "1": "a b c"},
        speakers={"2": "eva"},
        languages=["sw", "en"],
        seconds=[40, 1.5],
    )
    assert analysis.by_speaker == (UtteranceGroup("eva", 1, 1, 100, pytest.approx(100 / 6)),)
    assert [(group.name, group.wer) for group in analysis.by_language] == [("sw", 0), ("en", 100)]
    assert [group.name for group in analysis.by_duration] == ["under 2 s", "30 s or more"]
    assert [(row.name, row.error_rate) for row in analysis.by_word_length] == [("1–2", 0), ("5–6", 100)]
