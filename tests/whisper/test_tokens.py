import json
import random

import pytest
import regex

from fewhours.models.whisper.pretrained import load_pretrained_whisper
from fewhours.text import Normalizer
from fewhours.text.morphs import MorphModel, join_morphs
from fewhours.text.tokenizer import DecoderTokenizer
from fewhours.text.vocabulary_fitting import extend_vocabulary, fit_vocabulary, map_source_tokens

VERBS = [
    subject + tense + stem
    for subject in ("ni", "wa", "tu", "ki")
    for tense in ("li", "na", "ta", "me")
    for stem in ("sema", "pata", "fika", "cheza", "soma", "ondoka")
]
SCRIPTS = ["ශ්‍රී ලංකා", "അവൻ പുസ്തകം വായിച്ചു", "ބަސް ބިސް", "한국어 말", "ng'ombe ọ̀rọ̀ 245", "1 + 1"]


@pytest.fixture(scope="module")
def morphs():
    return MorphModel.train(VERBS)


@pytest.fixture(scope="module")
def pretrained(checkpoint):
    return load_pretrained_whisper(checkpoint).tokenizer


def decode_incrementally(tokens, ids):
    text, pending_bytes = "", b""
    for token in ids:
        new_text, pending_bytes = tokens.decode_next_token(pending_bytes, token)
        text += new_text
    return text + pending_bytes.decode()


def test_split_segments_unseen_word_and_preserves_case():
    morphs = MorphModel({"wa": 5, "li": 5, "sema": 3, "wali": 4})
    assert morphs.split("Walisema, liwa!") == "Wali+ sema, li+ wa!"


def test_morph_training_finds_stems_and_preserves_global_random_state(morphs):
    state = random.getstate()
    assert MorphModel.train(VERBS).counts == morphs.counts
    assert random.getstate() == state
    assert morphs.split("waliondoka").endswith("+ ondoka")


def test_join_morphs_inverts_split(morphs):
    fragments, generator = (
        [*VERBS[:9], *SCRIPTS, "+", "+ ", " ", "  ", "\n", "\t", "İ", "\u0301", "."],
        random.Random(0),
    )
    for _ in range(500):
        text = "".join(generator.choices(fragments, k=generator.randrange(8)))
        assert join_morphs(morphs.split(text)) == text


@pytest.mark.parametrize("text", ["കേരളത്തിൽ", "ශ්‍රී", "ọ̀rọ̀", "கொடுத்தார்", "ބަސްތައް", "ខ្មែរ"])
def test_split_never_breaks_grapheme_cluster(text):
    # A lexicon of single code points permits a boundary at every position.
    segmented = MorphModel(dict.fromkeys(text, 1)).split(text)
    assert not regex.search(r"\+ [\p{M}\u200c\u200d]|[\u200d\u17d2]\+", segmented)
    assert join_morphs(segmented) == text


@pytest.mark.parametrize("fit", [False, True])
@pytest.mark.parametrize("split", [False, True])
def test_tokenizer_round_trips_every_script(pretrained, morphs, fit, split):
    texts = [*SCRIPTS, " ".join(VERBS)]
    tokens = DecoderTokenizer(pretrained.backend, morphs if split else None)
    tokens = extend_vocabulary(fit_vocabulary(tokens, texts, 50) if fit else tokens, texts, ["dv"])
    for text in texts:
        ids = tokens.encode(text)
        assert tokens.decode(ids) == text
        assert not set(ids) & set(tokens.special_tokens)
        assert "한" in text or decode_incrementally(tokens, ids) == " " + text


def test_fitted_vocabulary_encodes_unseen_words_and_skips_unknown_characters(pretrained):
    tokens = fit_vocabulary(pretrained, ["한국 amma"], 50)
    assert tokens.decode(tokens.encode("mazé")) == "ma"
    assert tokens.decode(tokens.encode("군 학 mama")) == "군 학 mama"


def test_second_language_adds_characters_and_keeps_existing_embeddings(pretrained):
    first = extend_vocabulary(fit_vocabulary(pretrained, ["amma kai"] * 30, 50), ["amma"], ["sw"])
    second = extend_vocabulary(first, ["ބަސް"], ["dv"])
    assert second.decode(second.encode("amma ބަސް")) == "amma ބަސް"
    source_tokens = map_source_tokens(second, first)
    assert all(source_tokens[second.vocabulary[name]] == [token] for name, token in first.vocabulary.items())


def test_new_token_embeddings_derive_from_their_pretrained_segmentation(pretrained):
    tokens = extend_vocabulary(fit_vocabulary(pretrained, ["അവൻ"] * 30, 50), ["അവൻ"], ["sw", "dv"])
    source_tokens = map_source_tokens(tokens, pretrained)
    assert source_tokens[tokens.vocabulary[" അവൻ"]] == pretrained.encode("അവൻ")
    assert source_tokens[tokens.vocabulary["<|sw|>"]] == [pretrained.vocabulary["<|sw|>"]]
    assert source_tokens[tokens.vocabulary["<|dv|>"]] == [
        pretrained.vocabulary[f"<|{code}|>"] for code in ("en", "sw", "ta")
    ]


def test_fitted_vocabulary_needs_under_quarter_of_tokens_for_malayalam(data, pretrained_tokenizer):
    lines = (data / "text/kathbath/ml.txt").read_text(encoding="utf-8").splitlines()
    texts = Normalizer.for_language("ml").many(dict.fromkeys(lines))
    tokens = extend_vocabulary(fit_vocabulary(pretrained_tokenizer, texts[100:], 500), texts, ["ml"])
    before, after = (
        sum(len(tokenizer.encode(text)) for text in texts[:100])
        for tokenizer in (pretrained_tokenizer, tokens)
    )
    assert after < before / 4


def test_morph_commands_round_trip_text_file(cli, tmp_path):
    text_path, model_path, split_path = (
        tmp_path / "text.txt",
        tmp_path / "morphs.json",
        tmp_path / "split.txt",
    )
    text_path.write_text(" ".join(VERBS) + ".\nWalisema  c++ + 1\n", encoding="utf-8")
    metrics = json.loads(cli("morph", "train", text_path, "--lang", "sw", "--out", model_path, "--json").out)
    assert metrics["distinct_morphs"] < metrics["distinct_words"] / 2
    assert cli("morph", "split", model_path, text_path, "--out", split_path).status == 0
    assert "+ sema" in split_path.read_text(encoding="utf-8")
    assert cli("morph", "join", split_path).out == text_path.read_text(encoding="utf-8")
    assert cli("morph", "join", split_path, "--out", text_path).status == 2
    assert cli("morph", "join", split_path, "--out", split_path, "--overwrite").status == 2
