import random
from itertools import pairwise

import pytest
from rapidfuzz.distance import Levenshtein

from fewhours.scoring.resegmentation import resegment_hypotheses
from fewhours.transcript import Segment

VOCABULARY = [f"w{index}" for index in range(40)]


def make_segments(*rows):
    return [
        Segment(start=start, end=end, text=text, speaker=next(iter(speaker), None))
        for start, end, text, *speaker in rows
    ]


def generate_words(rng, count, speaker=None):
    """Return one segment per word, at 0.5 s intervals."""
    offset = rng.random()
    return make_segments(
        *(
            (offset + index / 2, offset + index / 2 + 0.4, rng.choice(VOCABULARY), speaker)
            for index in range(count)
        )
    )


def merge_randomly(rng, words):
    bounds = [0, *sorted(rng.sample(range(1, len(words)), len(words) // 8)), len(words)]
    groups = [words[start:end] for start, end in pairwise(bounds)]
    return make_segments(
        *(
            (group[0].start, group[-1].end, " ".join(word.text for word in group), group[0].speaker)
            for group in groups
        )
    )


def count_word_errors(references, hypotheses):
    texts = resegment_hypotheses(references, hypotheses)
    assert sorted(" ".join(texts).split()) == sorted(" ".join(segment.text for segment in hypotheses).split())
    return sum(
        Levenshtein.distance(reference.text.split(), text.split())
        for reference, text in zip(references, texts, strict=True)
    )


@pytest.mark.parametrize(
    ("hypotheses", "expected"),
    [
        ([(0, 4, "a b c d")], ["a b", "c d"]),
        ([(3, 4, "d"), (0, 1, "a"), (1, 3, "b c")], ["a b", "c d"]),
        ([(0, 2, "a"), (2, 4, "x d")], ["a", "x d"]),
        ([(0, 2, "a x"), (2, 4, "d")], ["a x", "d"]),
        ([(0, 2, "a b x"), (2, 4, "y c d")], ["a b x", "y c d"]),
        ([(None, None, "a b c"), (None, None, "d")], ["a b", "c d"]),
        ([], ["", ""]),
    ],
)
def test_words_are_assigned_by_alignment_and_then_by_time(hypotheses, expected):
    references = make_segments((0, 2, "a b"), (2, 4, "c d"))
    assert resegment_hypotheses(references, make_segments(*hypotheses)) == expected


def test_words_are_not_aligned_across_a_long_gap():
    references = make_segments((0, 2, "a b"), (60, 62, "c"))
    assert resegment_hypotheses(references, make_segments((60, 62, "a b c"))) == ["", "a b c"]


def test_interleaved_words_of_overlapping_speakers_are_separated():
    references = make_segments((0, 4, "a b c d", "Ana"), (1, 3, "x y", "Ben"))
    hypotheses = make_segments((0, 4, "a x b z c d"))
    assert resegment_hypotheses(references, hypotheses) == ["a b c d", "x z"]


@pytest.mark.parametrize("seed", range(10))
def test_error_count_equals_edit_distance_of_concatenated_texts(seed):
    rng = random.Random(seed)
    reference_words, hypothesis_words = generate_words(rng, 100), generate_words(rng, 90)
    expected = Levenshtein.distance(
        *([word.text for word in words] for words in (reference_words, hypothesis_words))
    )
    assert (
        count_word_errors(merge_randomly(rng, reference_words), merge_randomly(rng, hypothesis_words))
        == expected
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("segmentation", ["words", "per speaker", "mixed speakers"])
def test_overlapping_speakers_add_no_errors_in_any_segmentation(seed, segmentation):
    rng = random.Random(seed)
    words_by_speaker = [generate_words(rng, 60, speaker) for speaker in ("Ana", "Ben")]
    references = [segment for words in words_by_speaker for segment in merge_randomly(rng, words)]
    hypotheses = sorted((word for words in words_by_speaker for word in words), key=lambda word: word.start)
    if segmentation == "per speaker":
        hypotheses = [segment for words in words_by_speaker for segment in merge_randomly(rng, words)]
    elif segmentation == "mixed speakers":
        hypotheses = merge_randomly(rng, hypotheses)
    assert count_word_errors(references, hypotheses) == 0


@pytest.mark.parametrize("seed", range(10))
def test_substitutions_in_overlapping_speech_are_counted_once(seed):
    rng = random.Random(seed)
    words_by_speaker = [generate_words(rng, 60, speaker) for speaker in ("Ana", "Ben")]
    references = [segment for words in words_by_speaker for segment in merge_randomly(rng, words)]
    hypotheses = [word for words in words_by_speaker for word in words]
    for index in rng.sample(range(120), 12):
        [hypotheses[index]] = make_segments((hypotheses[index].start, hypotheses[index].end, "oov"))
    assert count_word_errors(references, hypotheses) == 12
