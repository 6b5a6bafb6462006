import json
import random
import shutil
import string
import subprocess
import sys
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pytest

from fewhours import Decoder, LanguageModel, UserError
from fewhours.decoding import Weights, greedy_text
from fewhours.decoding.hub import read_language_model_folder
from fewhours.text import Alphabet, decompose_hangul, infer_normalizer

LABELS = ["", " ", *string.ascii_lowercase]
TEXT = ["the cat sat on the mat", "the cat sat", "a dog ran to the cat", "we saw the big dog"]


def raises_user_error(code):
    return pytest.raises(UserError, check=lambda error: error.code == code)


def make_log_probs(text, labels=LABELS, confidence=0.99, blank=0):
    """Return a frame per label, each followed by a blank. `a/b` gives a 70% and b 30% of one frame."""
    rows = []
    remaining = list(text)
    while remaining:
        row = np.full(len(labels), (1 - confidence) / (len(labels) - 1))
        emitted = labels.index(remaining.pop(0))
        row[emitted] = confidence
        if remaining[:1] == ["/"]:
            row[[emitted, labels.index(remaining[1])]] = 0.7 * confidence, 0.3 * confidence
            del remaining[:2]
        rows += [
            row,
            np.where(np.arange(len(labels)) == blank, confidence, (1 - confidence) / (len(labels) - 1)),
        ]
    return np.log(np.array(rows, np.float32).reshape(-1, len(labels)))


@pytest.fixture(scope="module")
def lm():
    return LanguageModel.build(TEXT, "en")


@pytest.fixture(params=["native", "arpa"])
def small_lm(request, tmp_path):
    lm = LanguageModel.build(["the cat sat"])
    lm.save_arpa(tmp_path / "lm.arpa")
    return lm if request.param == "native" else LanguageModel.load(tmp_path / "lm.arpa")


def test_lm_corrects_an_ambiguous_character(lm):
    frames = make_log_probs("the k/cat sat")
    assert greedy_text(frames, LABELS) == "the kat sat"
    assert Decoder(LABELS, lm).decode(frames).text == "the cat sat"


@pytest.mark.parametrize(("confidence", "beam"), [(0.99, 64), (0.9, 8), (0.9, 64), (0.9, 256)])
def test_oov_words_are_not_merged_or_deleted(small_lm, confidence, beam):
    frames = make_log_probs("the fox ran big", confidence=confidence)
    assert Decoder(LABELS, small_lm).decode(frames, beam).text == "the fox ran big"
    assert Decoder(LABELS, small_lm).decode(frames[::2], beam).text == "the fox ran big"


def test_leading_trailing_and_repeated_spaces_create_no_words(lm):
    decoder = Decoder(LABELS, lm)
    single_spaced, spaced = (decoder.nbest(make_log_probs(text), 1)[0] for text in ("the cat", " the  cat "))
    assert (spaced.text, spaced.lm_score, len(spaced.words)) == ("the cat", single_spaced.lm_score, 2)


@pytest.mark.parametrize("beam", [1, 64])
def test_words_have_frame_ranges_and_confidence(beam):
    frames = np.repeat(make_log_probs("amma i/es"), 2, axis=0)
    first, second = Decoder(LABELS).decode(frames, beam).words
    assert [(word.text, word.start, word.end) for word in (first, second)] == [
        ("amma", 0, 14),
        ("is", 20, 26),
    ]
    assert (first.confidence, second.confidence) == pytest.approx((0.98, 0.69), abs=0.025)


@pytest.mark.parametrize("beam", [1, 64])
def test_empty_and_silent_clips_decode_to_no_words(lm, beam):
    silence = make_log_probs("a")[[1] * 50]
    for decoder in (Decoder(LABELS), Decoder(LABELS, lm)):
        results = decoder.decode_batch([silence[:0], silence, make_log_probs("a"), silence[:0]], beam)
        assert [len(result.words) for result in results] == [0, 0, 1, 0]
        assert decoder.decode_batch([]) == []


def test_uppercase_hugging_face_vocabulary_matches_lowercase_lm(lm):
    labels = ["<s>", "<pad>", "</s>", "[UNK]", "|", *string.ascii_uppercase]
    frames = make_log_probs(["<s>", *"THE|K/CAT", "[UNK]", "|", "</s>"], labels, blank=1)
    vocabulary = {label: index for index, label in reversed(list(enumerate(labels)))}
    assert Decoder(vocabulary, lm).decode(frames).text == "THE CAT"
    assert Decoder(labels, hotwords=["Cat"]).decode(frames).text == "THE CAT"


def test_lowercase_labels_match_uppercase_lm():
    lm = LanguageModel.build([line.upper() for line in TEXT], normalized=True)
    assert Decoder(LABELS, lm).decode(make_log_probs("the k/cat")).text == "the cat"


def test_turkish_labels_use_turkish_case_mapping():
    labels = ["", " ", *"IİŞK"]
    lm = LanguageModel.build(["ışık"] * 3 + ["iki"], "tr")
    assert Decoder(labels, lm).decode(make_log_probs("İ/IŞİ/IK", labels)).text == "IŞIK"


@pytest.mark.parametrize(
    ("labels", "path"),
    [
        (["<unk>", "▁the", "▁c", "at", "▁k", "<blk>"], ["▁the", "▁k", "/", "▁c", "at"]),
        (["[UNK]", "the", "c", "##at", "k", "[PAD]"], ["the", "k", "/", "c", "##at"]),
    ],
)
def test_subword_labels_are_joined_into_words(labels, path):
    lm = LanguageModel.build(["the cat"])
    words = Decoder(labels, lm).decode(make_log_probs(path, labels, blank=5)).words
    assert [(word.text, word.start, word.end) for word in words] == [("the", 0, 1), ("cat", 2, 5)]


def test_korean_lm_matches_jamo_and_syllable_labels():
    lm = LanguageModel.build(["한국 사람"], "ko")
    for decompose in (decompose_hangul, str):
        labels = ["", *sorted(set(decompose("한국 사람 각")))]
        emitted = decompose_hangul("한") + "ᄀ" + "ᅡ/ᅮ" + "ᆨ" if decompose is decompose_hangul else "한각/국"
        assert Decoder(labels, lm).decode(make_log_probs(emitted, labels)).text == "한국"


def test_zero_width_joiner_does_not_split_a_word():
    word = "\u0dc1\u0dca\u200d\u0dbb\u0dd3"
    labels = ["", " ", *word]
    assert (
        Decoder(labels, LanguageModel.build([word], "si")).decode(make_log_probs(word, labels)).text == word
    )


def test_blank_can_have_any_index(lm):
    frames = np.roll(make_log_probs("the k/cat"), -1, axis=1)
    named, unnamed = [*LABELS[1:], "<blank>"], [*LABELS[1:], "_"]
    for decoder in (Decoder(named, lm), Decoder(unnamed, lm, blank=-1), Decoder(LABELS[1:], lm, blank=27)):
        assert decoder.decode(frames).text == "the cat"


def test_logits_probabilities_and_tensors_decode_identically(lm):
    torch = pytest.importorskip("torch")
    decoder, frames = Decoder(LABELS, lm), make_log_probs("the k/cat sat")
    shifted = frames + 30 * np.random.default_rng(0).normal(size=(len(frames), 1))
    tensor = torch.tensor(frames[None], dtype=torch.bfloat16, requires_grad=True)
    masked = np.where(frames < -5, -np.inf, frames)
    for scores in (shifted, np.exp(frames), tensor, masked, np.asfortranarray(frames), frames.tolist()):
        assert decoder.decode(scores).text == "the cat sat"


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf])
@pytest.mark.parametrize("beam", [1, 64])
def test_non_finite_scores_are_rejected(value, beam):
    frames = make_log_probs("cat")
    frames[3, 7] = value
    with raises_user_error("non_finite_scores"):
        Decoder(LABELS).decode(frames, beam)


def test_invalid_arguments_have_specific_error_codes(lm):
    with raises_user_error("label_count_mismatch"):
        Decoder(LABELS, lm).decode(np.zeros((5, 29)))
    with raises_user_error("blank_not_found"):
        Decoder(LABELS[1:], lm)
    with raises_user_error("lm_alphabet_mismatch"):
        Decoder(["", " ", *"абвгд"], lm)
    with raises_user_error("hotword_not_in_alphabet"):
        Decoder(LABELS, hotwords=["café"])
    with raises_user_error("invalid_scores_shape"):
        Decoder(LABELS).decode(np.zeros((2, 5, 28)))
    with raises_user_error("invalid_beam"):
        Decoder(LABELS).decode(make_log_probs("a"), 0)


def test_ambiguous_vocabularies_are_rejected():
    with raises_user_error("invalid_vocabulary"):
        Decoder({"mal": {"<pad>": 0, "a": 1}, "tam": {"<pad>": 0, "a": 1}})
    with raises_user_error("blank_not_found"):
        Decoder(["|", "a", "_"])


@pytest.mark.parametrize(
    "line", ["▁the ▁c at ▁s at", "t h e <space> c a t", "t h e | c a t", "a b c d e f $ g h i j k"]
)
def test_third_party_subword_lm_is_rejected(line):
    with raises_user_error("unsupported_lm_unit"):
        Decoder(LABELS, LanguageModel.build([line], normalized=True))


def test_trainer_padding_frames_are_ignored(lm):
    padded = np.vstack([make_log_probs("cat"), np.full((40, len(LABELS)), -100)])
    assert Decoder(LABELS, lm).decode(padded).text == "cat"


def test_acoustic_score_merges_special_labels_into_blank():
    # fairseq models emit <s> as the blank.
    labels = ["<s>", "<pad>", "|", "a"]
    [best] = Decoder(labels).nbest(make_log_probs("a", labels, confidence=1 - 1e-6), 1)
    assert (best.text, best.acoustic_score) == ("a", pytest.approx(0, abs=1e-3))


def test_all_200_hotwords_are_recognized(lm):
    rng = random.Random(0)
    hotwords = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(200)]
    hotwords[0] = "new york"
    clips = [
        make_log_probs(f"the {word[:2]}{'a' if word[2] == 'e' else 'e'}/{word[2:]} sat") for word in hotwords
    ]
    expected = [f"the {word} sat" for word in hotwords]
    assert [result.text for result in Decoder(LABELS, lm, hotwords=hotwords).decode_batch(clips)] == expected
    assert len({result.text for result in Decoder(LABELS, lm).decode_batch(clips)} & set(expected)) < 20


def test_closed_lexicon_excludes_other_words(lm):
    decoder = Decoder(LABELS, lm, lexicon=["the", "Cat", "caterpillar", "naïve"])
    assert decoder.decode(make_log_probs("the kat")).text == "the cat"
    for seed in range(30):
        frames = np.random.default_rng(seed).normal(size=(15, len(LABELS))) * 12
        frames = np.vstack([frames, make_log_probs(" caterp", confidence=1 - 1e-15)])
        assert set(decoder.decode(frames, 1 + seed % 4).text.split()) <= {"the", "cat", "caterpillar"}


@pytest.mark.parametrize("seed", range(6))
def test_streaming_and_batch_decoding_match_single_decode(lm, seed):
    rng, decoder = np.random.default_rng(seed), Decoder(LABELS, lm, hotwords=["big cat"])
    frames = make_log_probs(" ".join(TEXT * 8), confidence=0.9999)
    frames += 2.5 * rng.normal(size=frames.shape)
    expected, stream = decoder.decode(frames), decoder.stream()
    for start, end in pairwise([0, 0, *np.sort(rng.integers(0, len(frames), 25)), len(frames)]):
        stream.feed(frames[start:end])
        assert stream.result() == decoder.decode(frames[:end])
    assert stream.result().words == expected.words
    assert all(first.start < first.end <= second.start for first, second in pairwise(expected.words))
    assert decoder.decode_batch([frames[:50], frames] * 3, threads=2)[1::2] == [expected] * 3


def test_uniform_scores_respect_beam_width(lm):
    labels = ["", " ", *LABELS[2:], *(first + second for first in "aeth" for second in LABELS[2:])]
    for decoder in (Decoder(labels), Decoder(labels, lm)):
        for beam in (2, 64):
            assert 1 <= len(decoder.nbest(np.full((30, len(labels)), -1.0), 100, beam)) <= beam


def test_one_hour_clip_decodes_every_word(lm):
    frames = np.tile(make_log_probs("the k/cat sat ", confidence=0.9999), (7500, 1))
    assert Decoder(LABELS, lm).decode(frames).text.split() == ["the", "cat", "sat"] * 7500


def test_tuning_disables_harmful_lm_and_enables_helpful_lm(lm):
    clips, decoder = [make_log_probs("the k/cat sat"), make_log_probs("a dok/g ran")], Decoder(LABELS, lm)
    assert [
        result.text for result in decoder.tune(clips, ["The kat sat.", "a dok ran"]).decode_batch(clips)
    ] == [
        "the kat sat",
        "a dok ran",
    ]
    tuned = Decoder(LABELS, lm, weights=Weights.acoustic()).tune(clips, ["The cat sat.", "a dog ran"])
    assert tuned.decode(clips[0]).text == "the cat sat"
    assert Weights(**asdict(tuned.weights)) == tuned.weights


def test_tuning_keeps_weights_when_all_trials_tie(lm):
    decoder = Decoder(LABELS, lm)
    assert (
        decoder.tune([make_log_probs("the cat", confidence=1 - 1e-9)], ["the cat"]).weights == decoder.weights
    )


@pytest.mark.parametrize(
    ("clip_count", "references", "code"),
    [(0, [], "empty_references"), (1, [], "reference_count_mismatch"), (1, ["?"], "empty_references")],
)
def test_tuning_rejects_missing_references(lm, clip_count, references, code):
    with raises_user_error(code):
        Decoder(LABELS, lm).tune([make_log_probs("a")] * clip_count, references)


def test_tuning_finds_weights_better_than_both_initial_and_acoustic(lm):
    # Neither fallback corrects these clips, so the test fails unless the search itself moves the weights.
    clips = [make_log_probs(text) for text in ("the k/cat sat", "a dok/g ran", "we saw the bik/g dog")]
    references = ["the cat sat", "a dog ran", "we saw the big dog"]
    initial = Decoder(LABELS, lm, weights=Weights(lm=0.07, word=0, letter=0, rarity=0, blank=0))
    tuned = initial.tune(clips, references)

    def decode_texts(decoder):
        return [result.text for result in decoder.decode_batch(clips)]

    assert references not in (decode_texts(initial), decode_texts(Decoder(LABELS)))
    assert decode_texts(tuned) == references
    assert tuned.weights.lm > initial.weights.lm


def test_marks_that_are_letters_are_decoded_and_accepted_in_hotwords():
    texts = ["|kui n!ae ka?a", "||gara n!ae"]
    labels = Alphabet.from_texts(texts).labels
    lm = LanguageModel.build(texts, normalizer=infer_normalizer(texts))
    frames = make_log_probs("|kui n?/!ae", labels)
    assert greedy_text(frames, labels) == "|kui n?ae"
    for decoder in (Decoder(labels, lm), Decoder(labels, hotwords=["N!ae"])):
        assert [word.text for word in decoder.decode(frames).words] == ["|kui", "n!ae"]


def test_contrastive_case_is_kept_in_labels_and_lm():
    texts = ["Tala paNi", "tala nita"]
    labels = Alphabet.from_texts(texts).labels
    lm = LanguageModel.build(texts, normalizer=infer_normalizer(texts, keep_case=True))
    assert Decoder(labels, lm).decode(make_log_probs("Tala pan/Ni", labels)).text == "Tala paNi"


def test_checkpoint_lm_directory_is_read(lm, tmp_path):
    directory = tmp_path / "language_model"
    directory.mkdir()
    (directory / "unigrams.txt").write_text("\n".join(lm.vocabulary))
    (directory / "attrs.json").write_text(json.dumps({"alpha": 0.7, "beta": 1.5, "unk_score_offset": -10.0}))
    with raises_user_error("lm_file_not_found"):
        read_language_model_folder(tmp_path)
    lm.save_arpa(directory / "5gram.arpa")
    loaded, weights = read_language_model_folder(tmp_path)
    assert (weights.lm, weights.word) == (0.7, Weights().word)
    assert (
        Decoder(LABELS, loaded, weights=weights).decode(make_log_probs("the k/cat zips")).text
        == "the cat zips"
    )


def test_arpa_file_is_fallback_for_unsupported_binary(lm, data, tmp_path):
    shutil.copyfile(data / "lm/dv.trie.bin", tmp_path / "5gram.bin")
    with pytest.raises(UserError) as error:
        read_language_model_folder(tmp_path)
    assert str(error.value).startswith(str(tmp_path / "5gram.bin"))
    lm.save_arpa(tmp_path / "5gram.arpa")
    assert read_language_model_folder(tmp_path)[0].vocabulary == lm.vocabulary


def test_decoding_does_not_import_torch_and_greedy_does_not_import_numba():
    script = """
import sys
from fewhours.decoding import greedy_text
assert greedy_text([[0, 5]], ["", "a"]) == "a" and "numba" not in sys.modules
from fewhours import Decoder, LanguageModel
assert Decoder(["", "a"], LanguageModel.build(["a"])).decode([[0, 5]]).text == "a"
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("weights", [None, Weights.plain()])
def test_word_of_1000_characters_is_decoded(lm, weights):
    word = "".join(random.Random(0).choices(string.ascii_lowercase, k=1000))
    frames = make_log_probs(f"the {word} sat", confidence=1 - 1e-9)
    assert Decoder(LABELS, lm, weights=weights).decode(frames).text == f"the {word} sat"
