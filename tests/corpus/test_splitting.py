import random
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from corpus.builders import make_clip

from fewhours.corpus import make_sentence_key, read_corpus, split_corpus
from fewhours.errors import UserError
from fewhours.text import normalize


def make_clips(pairs, split=None, prefix="u"):
    return [make_clip(f"{prefix}{n}", text, speaker_id, split) for n, (speaker_id, text) in enumerate(pairs)]


def make_distinct_sentences(*sizes):
    return [
        (f"s{speaker_id}", f"text {speaker_id} and {n}")
        for speaker_id, size in enumerate(sizes)
        for n in range(size)
    ]


def make_shared_sentences(speaker_count, sentence_count):
    return [
        (f"s{speaker_id}", f"text {n}") for speaker_id in range(speaker_count) for n in range(sentence_count)
    ]


def has_overlap(split, key):
    key_sets = [set(map(key, clips)) for clips in split.clips_by_split.values()]
    return any(a & b for a, b in combinations(key_sets, 2))


def get_sentence(clip):
    return make_sentence_key(clip.text)


def get_speaker(clip):
    return clip.utterance.speaker


def get_ids(split):
    return [[clip.utterance.id for clip in clips] for clips in split.clips_by_split.values()]


def count_clips(split):
    return len(split.train), len(split.dev), len(split.test), len(split.left_out)


@pytest.mark.parametrize("speaker_id", [None, "anu"])
def test_single_speaker_corpus_is_split_by_sentence_without_exclusions(speaker_id):
    split = split_corpus(make_clips((speaker_id, f"text {n // 2}") for n in range(200)))
    assert count_clips(split) == (150, 20, 30, 0)
    assert not has_overlap(split, get_sentence)
    assert "speaker" in split.notes[0]


def test_speakers_with_one_clip_are_held_out_disjointly():
    split = split_corpus(make_clips(make_distinct_sentences(*[1] * 80, *[4] * 5)))
    assert count_clips(split) == (75, 10, 15, 0)
    assert not has_overlap(split, get_speaker)


def test_dominant_speaker_stays_in_train():
    split = split_corpus(make_clips(make_distinct_sentences(800, *[20] * 10)))
    assert "s0" in map(get_speaker, split.train)
    assert not has_overlap(split, get_speaker)
    assert len(split.test) >= 100
    assert not split.left_out


def test_shared_prompts_give_disjoint_splits_and_report_the_cost():
    split = split_corpus(make_clips(make_shared_sentences(20, 100)))
    assert not has_overlap(split, get_sentence)
    assert not has_overlap(split, get_speaker)
    assert len(split.train) >= 700
    assert min(len(split.dev), len(split.test)) >= 20
    assert all("% of the audio" in note for note in split.notes)


@pytest.mark.parametrize("pairs", [make_shared_sentences(4, 50), make_distinct_sentences(100, 100)])
def test_few_speakers_overlap_instead_of_excluding_clips(pairs):
    split = split_corpus(make_clips(pairs))
    assert not has_overlap(split, get_sentence)
    assert not split.left_out
    assert split.shared_speaker_count == len(split.test)
    assert "speakers are in train too" in split.notes[0]


def test_dev_and_test_durations_are_capped():
    split = split_corpus(make_clips(make_distinct_sentences(*[40] * 400)))
    dev, test = (sum(c.duration_seconds for c in clips) / 60 for clips in (split.dev, split.test))
    assert 20 <= dev < 30
    assert 60 <= test < 70


def test_punctuation_and_spacing_variants_share_a_split():
    spellings = ["Don't go {}!", "dont go, {}", "don’t-go {}", "dontgo {}"]
    texts = [normalize(spelling.format(n), "en") for n in range(30) for spelling in spellings]
    split = split_corpus(make_clips((None, text) for text in texts))
    assert not has_overlap(split, lambda clip: clip.text.split()[-1])


def test_duplicate_audio_is_used_once_or_excluded_on_conflict():
    duplicates = [
        make_clip(id, text, digest=id[0]) for id, text in [("a1", "x"), ("a2", "x"), ("b1", "y"), ("b2", "z")]
    ]
    split = split_corpus(make_clips(make_distinct_sentences(20)) + duplicates)
    assert [(c.utterance.id, reason) for c, reason in split.left_out] == [
        ("a2", "the same audio as a1"),
        ("b1", "the same audio as b2, with another transcript"),
        ("b2", "the same audio as b1, with another transcript"),
    ]


def test_predefined_split_is_kept_and_its_leaks_are_counted():
    clips = [
        make_clip("a", "same", "anu", "train"),
        make_clip("b", "bad", "anu", "train", problem="the audio is silent"),
        make_clip("c", "copy", "anu", "train", digest="g"),
        make_clip("d", "tune", "biju", "dev"),
        make_clip("e", "same", "devi", "test"),
        make_clip("f", "gone", "anu", "test", problem="the audio file is missing"),
        make_clip("g", "copy", "devi", "test", digest="g"),
    ]
    split = split_corpus(clips)
    assert get_ids(split) == [["a"], ["d"], ["e", "f", "g"]]
    assert [reason for _, reason in split.left_out] == ["the audio is silent", "the same audio as g"]
    assert (split.shared_sentence_count, split.shared_speaker_count) == (1, 1)
    assert "Test keeps 1 clip with an error" in split.notes[-1]


def test_missing_dev_split_is_created_from_train():
    test = make_clips([("new", f"text 0 and {n}") for n in range(5)], "test", "t")
    split = split_corpus(make_clips(make_distinct_sentences(*[10] * 10), "train") + test)
    assert split.test == test
    assert count_clips(split) == (90, 10, 5, 0)
    assert not {*map(get_sentence, split.dev)} & {*map(get_sentence, split.train + split.test)}


def test_unlabeled_clips_do_not_leak_into_predefined_test():
    test = [make_clip("t", "held", "devi", "test")]
    unlabeled = [make_clip("x", "held", "anu"), make_clip("y", "other", "devi")]
    split = split_corpus(make_clips(make_distinct_sentences(20)) + unlabeled + test)
    assert [c.utterance.id for c, _ in split.left_out] == ["x", "y"]
    assert (split.shared_sentence_count, split.shared_speaker_count) == (0, 0)


def test_all_test_labels_are_ignored():
    split = split_corpus(make_clips(make_distinct_sentences(20), "test"))
    assert count_clips(split) == (15, 2, 3, 0)
    assert "labels were ignored" in split.notes[0]


@pytest.mark.parametrize(
    ("clips", "code", "parameter"),
    [
        ([], "no_training_clips", None),
        (make_clips(make_shared_sentences(30, 9)), "corpus_too_small", None),
        ([make_clip("a", "x", problem="the audio is silent")], "no_training_clips", None),
        (
            [make_clip("a", "x", split="dev"), make_clip("b", "y", split="test")],
            "no_training_clips",
            "resplit",
        ),
    ],
)
def test_insufficient_corpus_is_rejected(clips, code, parameter):
    with pytest.raises(UserError) as raised:
        split_corpus(clips)
    assert (raised.value.code, raised.value.parameter) == (code, parameter)


@pytest.mark.parametrize("seed", range(40))
def test_random_corpus_splits_without_leaks_regardless_of_order_and_paths(seed):
    rng = random.Random(seed)
    speaker_count, sentence_count = rng.choice([1, 2, 5, 12, 40]), rng.choice([10, 30, 1000])
    texts = [*range(10), *(rng.randrange(sentence_count) for _ in range(rng.choice([0, 20, 200])))]
    speaker_ids = [None] * (seed % 2) + [f"s{n}" for n in range(speaker_count)]
    weights = [rng.paretovariate(1) for _ in speaker_ids]
    clips = [
        make_clip(
            f"u{n}",
            f"text {text}",
            rng.choices(speaker_ids, weights)[0],
            duration_seconds=rng.lognormvariate(1.5, 1),
        )
        for n, text in enumerate(texts)
    ]
    split = split_corpus(clips)
    assert all(split.clips_by_split.values())
    assert not has_overlap(split, get_sentence)
    assert sum(count_clips(split)) == len(clips)
    assert len(split.train) >= len(clips) / 4
    if any("Created test" in note and "or speaker" in note for note in split.notes):
        assert not split.shared_speaker_count
    relocated = [
        replace(c, utterance=replace(c.utterance, audio=Path("/else") / c.utterance.audio)) for c in clips
    ]
    assert get_ids(split_corpus(rng.sample(relocated, len(relocated)))) == get_ids(split)


def test_seed_changes_the_split():
    clips = make_clips(make_distinct_sentences(*[3] * 30))
    assert get_ids(split_corpus(clips, seed=1)) != get_ids(split_corpus(clips))


def test_malayalam_split_excludes_under_five_percent(data):
    utterances = read_corpus(data / "speech/malayalam")
    split = split_corpus([make_clip(u.id, normalize(u.text, "ml"), u.speaker) for u in utterances])
    assert not has_overlap(split, get_sentence)
    assert not has_overlap(split, get_speaker)
    assert len(split.left_out) < 0.05 * len(utterances)
