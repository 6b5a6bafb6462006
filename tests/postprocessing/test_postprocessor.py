import json
import random
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from fewhours.audio import SAMPLE_RATE
from fewhours.corpus import Clip, Utterance
from fewhours.errors import UserError
from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.postprocessing.training import train_postprocessor
from fewhours.text import Normalizer, infer_normalizer
from fewhours.transcript import Segment, Word

DEFAULT_NORMALIZER = Normalizer.for_language("und")
NOUNS = ["wasi", "allku", "misi", "yaku", "urku", "killa", "sara", "rumi", "nina", "mayu", "sisa", "chaki"]
WORD_SECONDS = 0.5


def expand_patterns(*patterns, nouns=NOUNS):
    return [pattern.format(a=a, b=b) for pattern in patterns for a in nouns for b in nouns]


def make_segment(text, start=0.0, pauses=None, **fields):
    """`pauses` maps a word's index to the seconds of silence after it."""
    words, time = [], start + 0.2
    for index, word in enumerate(text.split()):
        words.append(Word(word, time, time + WORD_SECONDS, 1.0))
        time += WORD_SECONDS + (pauses or {}).get(index, 0.1)
    return Segment(text=text, start=start, end=words[-1].end + 0.2, words=tuple(words), **fields)


def make_clip(text, seconds):
    return Clip(Utterance(text=text, id=text, audio=Path(text)), text, round(seconds * SAMPLE_RATE), "")


def restore_text(postprocessor, normalizer, text):
    return postprocessor.restore_segment(Segment(text=text, start=0, end=1), normalizer).text


def split_texts(postprocessor, *segments):
    return [segment.text for segment in postprocessor.split_sentences(segments, DEFAULT_NORMALIZER)]


@pytest.fixture(scope="module")
def postprocessor():
    lines = expand_patterns("Ari, {a} {b} Amaruwan kanmi.", "¿Kay {a} {b} McLeod kanchu?")
    return train_postprocessor(DEFAULT_NORMALIZER, lines)


@pytest.mark.parametrize("expected", ["Ari, puyu Amaruta kanmi.", "¿Kay puyu wayra McLeod kanchu?"])
def test_case_and_punctuation_generalize_to_unseen_words(postprocessor, expected):
    assert restore_text(postprocessor, DEFAULT_NORMALIZER, DEFAULT_NORMALIZER(expected)) == expected


def test_hotwords_give_their_case_to_words_outside_the_vocabulary(postprocessor):
    copy = postprocessor.with_spellings(["Puyu Yaku", "DeLeon"], NOUNS, DEFAULT_NORMALIZER)
    text = "ari puyu yaku deleon kanmi"
    assert restore_text(copy, DEFAULT_NORMALIZER, text) == "Ari, Puyu yaku DeLeon kanmi."
    assert "DeLeon" not in restore_text(postprocessor, DEFAULT_NORMALIZER, text)


def test_words_keep_their_times_and_alternatives_get_the_same_form(postprocessor):
    segment = make_segment("ari wasi sara kanmi", speaker="Ana", is_draft=True)
    words = (replace(segment.words[0], alternatives=("ani",)), *segment.words[1:])
    restored = postprocessor.restore_segment(replace(segment, words=words), DEFAULT_NORMALIZER)
    assert replace(restored, words=()) == replace(segment, text="Ari, wasi sara kanmi.", words=())
    assert restored.words[0] == replace(words[0], text="Ari,", alternatives=("Ani,",))


@pytest.mark.parametrize(
    ("language", "options", "pattern", "nouns"),
    [
        ("tr", {}, "İyi {a}, {b} Işık.", NOUNS),
        ("fr", {}, "Oui, {a} {b} non ?", NOUNS),
        ("haw", {"letters": "'"}, "'Ae, {a} {b}' Hawai'i.", NOUNS),
        ("und", {"letters": ":?"}, "Ari ka: {a}?a, {b} ta?.", NOUNS),
        ("und", {"keep_case": True}, "taH {a}, Qo {b}.", NOUNS),
        ("und", {}, "ari {a}, {b} kanmi.", NOUNS),
        ("und", {}, "Ari {a} {b} Amaru", NOUNS),
        ("hi", {}, "हाँ, {a} {b} है।", ["घर", "पानी", "नदी", "फूल", "आग", "रात"]),
        ("ar", {}, "نعم، {a} {b} هنا؟", ["بيت", "ماء", "نهر", "قمر", "نار", "ليل"]),
        ("zh", {}, "你好，{a}{b}。", ["山", "水", "火", "月", "花", "石"]),
        ("bo", {}, "ང་{a}་{b}་ཡིན།", ["ཁང", "ཆུ", "མེ", "རི", "ཟླ", "རྡོ"]),
    ],
)
def test_restoration_inverts_normalization(language, options, pattern, nouns):
    lines = expand_patterns(pattern, nouns=nouns)
    normalizer = infer_normalizer(lines, language, **options)
    trained = train_postprocessor(normalizer, lines)
    assert restore_text(trained, normalizer, normalizer.restore_separators(normalizer(lines[1]))) == lines[1]
    vocabulary, generator = sorted(set(normalizer(" ".join(lines)).split())), random.Random(0)
    for _ in range(30):
        text = " ".join(generator.choices(vocabulary, k=generator.randint(1, 8)))
        restored = trained.restore_segment(make_segment(text, pauses={1: 2.0}), normalizer)
        assert normalizer(restored.text) == normalizer(" ".join(word.text for word in restored.words)) == text


def test_mark_that_would_become_a_letter_is_dropped(postprocessor):
    normalizer = infer_normalizer(NOUNS, "und", letters=",")
    assert restore_text(postprocessor, normalizer, "ari wasi sara kanmi") == "Ari wasi sara kanmi."


@pytest.mark.parametrize("pattern", ["ari {a} {b}", "ARI WASI", "{a}"])
def test_text_without_case_or_punctuation_restores_nothing(pattern):
    assert not train_postprocessor(DEFAULT_NORMALIZER, expand_patterns(pattern)).restores_text


def test_extra_text_supplies_what_the_transcripts_lack():
    trained = train_postprocessor(
        DEFAULT_NORMALIZER, expand_patterns("ari {a} {b} kanmi"), texts=[["Ari, sara kanmi. " * 20]]
    )
    assert restore_text(trained, DEFAULT_NORMALIZER, "ari sara kanmi") == "Ari, sara kanmi."


def test_held_out_sentences_are_not_learned():
    texts = [["Ari wasi. Kay Secreto kanmi. Kay Publico kanmi."]]
    trained = train_postprocessor(
        DEFAULT_NORMALIZER, ["Kay Secreto kanmi!"], [], texts, ["kay secreto kanmi"]
    )
    assert trained.case.forms == {"publico": "Publico"}


def test_text_decides_between_equal_pauses(postprocessor):
    first, second = "ari wasi sara amaruwan kanmi", "kay misi yaku mcleod kanchu"
    segment = make_segment(f"{first} {second}", pauses={1: 0.3, 4: 0.3, 7: 0.3})
    assert split_texts(postprocessor, segment) == [first, second]


def test_word_list_model_splits_at_pauses_only():
    words = expand_patterns("{a}{b}")
    trained = train_postprocessor(DEFAULT_NORMALIZER, words, [make_clip(word, 0.6) for word in words])
    assert trained.sentences == Postprocessor().sentences
    assert split_texts(trained, make_segment("a b c d e f", pauses={2: 0.7})) == ["a b c", "d e f"]


def test_sentence_continues_into_the_next_chunk_unless_the_speaker_changes():
    first = make_segment("a b")
    first = replace(first, end=first.words[-1].end)
    second = make_segment("c d", first.end)
    assert split_texts(Postprocessor(), first, second) == ["a b c d"]
    assert split_texts(Postprocessor(), first, replace(second, speaker="Ben")) == ["a b", "c d"]
    assert split_texts(Postprocessor(), first, replace(second, words=())) == ["a b", "c d"]


def test_sentences_tile_their_segment_and_keep_every_word(postprocessor):
    generator = random.Random(0)
    for max_pause_seconds in (0, 0.3, 1):
        pauses = {index: generator.uniform(0, max_pause_seconds) for index in range(200)}
        segment = make_segment(" ".join(generator.choices(NOUNS, k=200)), pauses=pauses)
        sentences = list(postprocessor.split_sentences([segment], DEFAULT_NORMALIZER))
        assert tuple(word for sentence in sentences for word in sentence.words) == segment.words
        assert (sentences[0].start, sentences[-1].end) == (segment.start, segment.end)
        assert all(left.end == right.start for left, right in pairwise(sentences))
        assert all(0 < sentence.end - sentence.start < 30 for sentence in sentences)


def test_file_round_trips_and_a_newer_version_is_rejected(postprocessor, tmp_path):
    postprocessor.save(path := tmp_path / "postprocessor.json")
    assert Postprocessor.load(path) == postprocessor
    path.write_text(json.dumps({"version": 99}))
    with pytest.raises(UserError) as caught:
        Postprocessor.load(path)
    assert caught.value.path == path
