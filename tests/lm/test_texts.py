from pathlib import Path

import pytest

from fewhours import LanguageModel, UserError
from fewhours.lm.sentences import iter_sentence_batches
from fewhours.text import Alphabet, infer_normalizer


@pytest.mark.parametrize(
    ("paragraph", "letters", "expected"),
    [
        ('One two. "Three four!" Five? Six', "", ["one two", "three four", "five", "six"]),
        ("J. R. Smith came. He left", "", ["j r smith came", "he left"]),
        ("वह आया। वह गया।", "", ["वह आया", "वह गया"]),
        ("他来了。他走了。", "", ["他来了", "他走了"]),
        ("ކިހިނެއް؟ ރަނގަޅު", "", ["ކިހިނެއް", "ރަނގަޅު"]),
        ("ma? ka?a ne. tho", "?", ["ma? ka?a ne", "tho"]),
        ("mako [door slams. noise] lina", "", ["mako lina"]),
    ],
)
def test_paragraph_is_split_into_sentences(paragraph, letters, expected):
    assert list(iter_sentence_batches([paragraph], infer_normalizer([], letters=letters))) == [expected]


@pytest.mark.parametrize(
    "lines",
    [
        ["'ato mine' kalu", "'ema' sori", "lo 'ato kalu"],
        ["takò:'a ne", "sa:' tho", "wenré: ki"],
        ["!noma |kui ||gara", "n!ae ≠hau ta"],
    ],
)
def test_inferred_orthography_is_stored_in_the_model(lines, tmp_path):
    LanguageModel.build(iter(lines)).save(tmp_path / "lm")
    lm = LanguageModel.load(tmp_path / "lm")
    assert set(lm.vocabulary) == set(" ".join(lines).split())
    assert lm.perplexity(lines).unknown_words == 0


@pytest.mark.parametrize(("line", "word_count"), [("ང་ཁྱིམ་ལ་འགྲོ།", 4), ("ខ្ញុំ\u200bទៅ\u200bផ្សារ", 3)])
def test_script_specific_separator_splits_words(line, word_count):
    assert len(LanguageModel.build([line]).vocabulary) == word_count


def test_version_1_model_keeps_its_normalizer_after_saving(tmp_path):
    LanguageModel.load(Path(__file__).parents[1] / "stored/v1/english.lm").save(tmp_path / "lm")
    lm = LanguageModel.load(tmp_path / "lm")
    assert lm.score("CAT: ((sat))") == lm.score("cat sat")


@pytest.mark.parametrize(
    ("text", "held_out", "expected_count"),
    [
        ("The Secret, is out!", "the secret is out", 1),
        ("We spoke. The secret is out. We left.", "The secret is out", 1),
        ("they say the secret is out now", "The secret is out.", 1),
        ("The secret. Is out.", "the secret is out", 2),
        ("so the secret is out", "The secret. Is out.", 1),
        ("We spoke. Secret.", "secret", 1),
    ],
)
@pytest.mark.parametrize("parameter", ["exclude", "dev"])
def test_held_out_sentence_is_removed_at_any_position(text, held_out, expected_count, parameter):
    lm = LanguageModel.build([text, "other words"], **{parameter: [held_out]})
    assert "secret" not in lm.vocabulary
    assert lm.texts[0].held_out_sentences == expected_count


def test_short_held_out_sentence_matches_only_complete_sentences():
    lm = LanguageModel.build(["thank you", "I thank you all"], exclude=["Thank you."])
    assert (lm.texts[0].sentences, lm.texts[0].held_out_sentences) == (1, 1)
    assert "thank" in lm.vocabulary


def test_duplicates_are_counted_unless_distinct_is_set():
    text = ["a b"] * 9 + ["a c"]
    default_lm, deduplicated_lm = LanguageModel.build(text), LanguageModel.build(text, distinct=True)
    assert default_lm.score("a b") > default_lm.score("a c")
    assert deduplicated_lm.score("a b") == pytest.approx(deduplicated_lm.score("a c"))
    assert deduplicated_lm.texts[0].repeated_sentences == 8


def test_word_outside_alphabet_is_counted_and_creates_no_bigram(tmp_path):
    lm = LanguageModel.build(["ab 1984 ba", "ab xyz"], alphabet=Alphabet.from_texts(["ab"]))
    lm.save_arpa(tmp_path / "lm.arpa")
    assert lm.texts[0].unspellable_words == 2
    assert sorted(lm.vocabulary) == ["ab", "ba"]
    assert "ab ba" not in (tmp_path / "lm.arpa").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "arguments", "code"),
    [
        ([], {}, "empty_text"),
        (["...", ""], {}, "empty_text"),
        (["a b"], {"exclude": ["A b."]}, "all_text_held_out"),
        (["xyz"], {"alphabet": Alphabet.from_texts(["ab"])}, "text_outside_alphabet"),
    ],
)
def test_text_without_usable_words_is_rejected(text, arguments, code):
    with pytest.raises(UserError) as error:
        LanguageModel.build({"notes.txt": text}, **arguments)
    assert error.value.code == code


def test_perplexity_is_consistent_with_sentence_scores():
    lm = LanguageModel.build(["a b c", "b c a"])
    result = lm.perplexity(["A b. C x b!"])
    assert (result.sentences, result.words, result.tokens, result.unknown_rate) == (1, 5, 6, 20)
    assert result.perplexity_with_unknown == pytest.approx(10 ** (-lm.score("a b c x b") / 6))
    assert result.perplexity < result.perplexity_with_unknown
