import pytest

from fewhours.errors import UserError
from fewhours.text import Alphabet, compose_hangul, count_required_frames, decompose_hangul, normalize


@pytest.mark.parametrize(("lang", "text"), [("si", "\u0dc1\u0dca\u200d\u0dbb\u0dd3"), ("ko", "한국 말 café")])
def test_alphabet_encode_round_trips_text(lang, text):
    alphabet = Alphabet.from_texts([normalize(text, lang)])
    assert compose_hangul("".join(alphabet.labels[index] for index in alphabet.encode(text))) == text


def test_alphabet_starts_with_blank_and_space():
    assert Alphabet.from_texts(["ba", "c"]).labels == ("", " ", "a", "b", "c")
    with pytest.raises(UserError) as error:
        Alphabet(("a", "b"))
    assert error.value.code == "invalid_alphabet"


def test_unseen_hangul_syllable_is_encoded_as_jamo():
    assert len(decompose_hangul("한")) == 3
    assert Alphabet.from_texts(["한국"]).find_missing_characters("군학") == set()


def test_encode_rejects_character_outside_alphabet():
    alphabet = Alphabet.from_texts(["ab"])
    assert alphabet.find_missing_characters("a cab") == {"c"}
    with pytest.raises(UserError) as error:
        alphabet.encode("cab")
    assert error.value.code == "character_not_in_alphabet"


def test_repeated_label_requires_an_extra_frame():
    assert count_required_frames(Alphabet.from_texts(["amma"]).encode("amma")) == 5
    assert count_required_frames([]) == 0
