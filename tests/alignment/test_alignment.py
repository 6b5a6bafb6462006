import random
from itertools import pairwise
from pathlib import Path

import pytest

from fewhours.alignment import matching
from fewhours.alignment.text_alignment import align_text
from fewhours.corpus import Utterance
from fewhours.errors import UserError
from fewhours.text import Normalizer, infer_normalizer
from fewhours.transcript import Segment, Transcript, Word
from fewhours.workflows.aligned_clips import make_utterances

ENGLISH = Normalizer.for_language("en")
CHARACTERS = "aaaeeiioukmnnprrsttlvd"


def make_hypothesis(*sentences):
    """Each character lasts 0.1 s; words are 0.1 s apart, and sentences 2 s."""
    segments, time = [], 1.0
    for sentence in sentences:
        words = []
        for word in sentence.split():
            words.append(Word(word, round(time, 1), round(time + len(word) / 10, 1), 1.0))
            time = words[-1].end + 0.1
        segments.append(Segment(text=sentence, start=words[0].start, end=words[-1].end, words=tuple(words)))
        time += 1.9
    return Transcript(tuple(segments), time)


def align_sentences(text, *sentences, normalizer=ENGLISH):
    return align_text(text, make_hypothesis(*sentences), normalizer)


def list_flags(aligned):
    return [(flag.kind, flag.text, flag.line) for flag in aligned.flags]


def list_texts(aligned):
    return [segment.text for segment in aligned.segments]


def generate_sentences(rng, count):
    def generate_word():
        return "".join(rng.choices(CHARACTERS, k=rng.randint(3, 9)))

    return [" ".join(generate_word() for _ in range(rng.randint(4, 9))) for _ in range(count)]


def add_errors(sentence, rng, error_rate):
    def corrupt(character):
        return rng.choice(["", rng.choice(CHARACTERS), character + rng.choice(CHARACTERS)])

    return "".join(corrupt(character) if rng.random() < error_rate else character for character in sentence)


def test_text_keeps_its_spelling_and_gets_hypothesis_times():
    aligned = align_sentences('— Hello, Dr. Nair! "Come in."', "helo dr nayar", "COME IN")
    assert [(segment.text, segment.start, segment.end) for segment in aligned.segments] == [
        ("— Hello, Dr. Nair!", 0.5, 2.8),
        ('"Come in."', 3.8, 5.5),
    ]
    assert aligned.words[0] == Word("— Hello,", 1.0, 1.4, 0.8)
    assert not aligned.flags


def test_letter_mark_does_not_end_a_sentence():
    normalizer = infer_normalizer([], letters="?")
    aligned = align_sentences(
        "taka? nomu sile. Ka?a lomo", "taka? nomu sile", "ka?a lomo", normalizer=normalizer
    )
    assert list_texts(aligned) == ["taka? nomu sile.", "Ka?a lomo"]


def test_annotator_note_is_kept_but_not_matched():
    text = "we saw <a neighbor's dog barks loudly> the river"
    aligned = align_sentences(text, "we saw the river", normalizer=infer_normalizer([text], "en"))
    assert (list_texts(aligned), len(aligned.words), aligned.flags) == ([text], 4, ())


def test_misrecognized_first_word_stays_in_its_sentence():
    aligned = align_sentences(
        "we saw the river\nsix boats came past", "we saw the river", "zug boats came past"
    )
    assert [segment.words[0].start for segment in aligned.segments] == [1.0, 4.6]
    assert aligned.segments[1].words[0].confidence == 0


def test_omitted_speech_and_unspoken_text_are_flagged_and_excluded():
    lines = ["the first sentence here", "nobody ever uttered this", "the last one of them all"]
    aligned = align_sentences("\n".join(lines), "is it switched on", *lines[::2], "bye for now my friend")
    assert list_texts(aligned) == lines[::2]
    assert list_flags(aligned) == [
        ("omitted", "is it switched on", 1),
        ("unspoken", "nobody ever uttered this", 2),
        ("omitted", "bye for now my friend", 3),
    ]


def test_sentence_is_split_at_a_mismatch():
    start, middle, end = (
        "we walked along the river",
        "just by my uncle's old shop",
        "until it grew quite dark",
    )
    assert list_flags(align_sentences(f"{start} {end}", start, middle, end)) == [("omitted", middle, 1)]
    aligned = align_sentences(f"{start} {middle} {end}", start, end)
    assert (list_texts(aligned), list_flags(aligned)) == ([start, end], [("unspoken", middle, 1)])


@pytest.mark.parametrize("text", ["it rained heavily in {} all over the state", "it rained heavily in {}"])
def test_digits_align_with_their_spoken_form(text):
    aligned = align_sentences(text.format(1984), text.format("nineteen eighty four"))
    [segment] = aligned.segments
    assert (segment.end, aligned.flags) == (pytest.approx(aligned.seconds - 1.5), ())


def test_unpunctuated_text_is_split_at_pauses():
    sentences = generate_sentences(random.Random(0), 20)
    aligned = align_sentences(" ".join(sentences), *sentences)
    assert all(segment.end - segment.start <= 21 for segment in aligned.segments)
    sentence_starts = {segment.start for segment in make_hypothesis(*sentences).segments}
    assert {segment.words[0].start for segment in aligned.segments} <= sentence_starts
    parent = Utterance(id="u", audio=Path("a.wav"), text="", speaker="anu", start=100, end=900)
    first = make_utterances(aligned, parent)[0]
    assert (first.start, first.speaker, first.text) == (100.5, "anu", aligned.segments[0].text)


def test_hypothesis_without_word_times_aligns_sentences():
    segments = (Segment(text="Good morning.", start=1, end=3), Segment(text="How are you?", start=6, end=8))
    aligned = align_text("good morning\nhow are you", Transcript(segments, 9), ENGLISH)
    assert [(segment.words[0].start, segment.words[-1].end) for segment in aligned.segments] == [
        (1, 3),
        (6, 8),
    ]


def test_utterances_have_no_estimated_boundary():
    texts = ["good morning how are you", "we saw the river is that thing switched on", "six boats came past"]
    segments = (
        Segment(text=text, start=10 * index + 1, end=10 * index + 6) for index, text in enumerate(texts)
    )
    hypothesis = Transcript(tuple(segments), 30)
    reference = "Good morning. How are you?\nWe saw the river.\nSix boats came past."
    parent = Utterance(id="a", audio=Path("a.wav"), text="")
    utterances = make_utterances(align_text(reference, hypothesis, ENGLISH), parent, hypothesis)
    assert [(utterance.text, utterance.start, utterance.end) for utterance in utterances] == [
        ("Good morning. How are you?", 0.5, 6.5),
        ("Six boats came past.", 20.5, 26.5),
    ]


def test_empty_hypothesis_flags_the_whole_text():
    assert list_flags(align_sentences("some words")) == [("unspoken", "some words", 1)]


@pytest.mark.parametrize(
    ("text", "hypothesis", "code"),
    [(" ... \n", "hello", "empty_text"), ("xyz " * 10_000, "abc " * 10_000, "alignment_too_large")],
    ids=["empty", "unrelated"],
)
def test_empty_or_long_unrelated_text_is_rejected(text, hypothesis, code):
    with pytest.raises(UserError) as error:
        align_sentences(text, hypothesis)
    assert error.value.code == code


@pytest.mark.parametrize("is_banded", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_boundaries_are_robust_to_errors_omissions_and_insertions(seed, is_banded, monkeypatch):
    monkeypatch.setattr(matching, "MAX_UNBANDED_CELLS", 0 if is_banded else 10**9)
    rng = random.Random(seed)
    sentences = generate_sentences(rng, 120)
    hypothesis = make_hypothesis(*(add_errors(sentence, rng, 0.25) for sentence in sentences))
    indices = [index for index in range(120) if index % 17 and not 40 < index < 65]
    insertions = generate_sentences(rng, 12)
    lines = [sentences[index] for index in indices]
    lines[70:70], lines[20:20] = insertions[:10], insertions[10:]
    aligned = align_text("\n".join(lines), hypothesis, ENGLISH)

    spans = {segment.text: (segment.words[0].start, segment.words[-1].end) for segment in aligned.segments}
    expected_spans = [(segment.start, segment.end) for segment in hypothesis.segments]
    assert sum(spans.get(sentences[index]) == expected_spans[index] for index in indices) >= 0.95 * len(
        indices
    )
    assert set(insertions) <= {flag.text for flag in aligned.flags}
    assert all(segment.end <= following.start for segment, following in pairwise(aligned.segments))
    assert all(word.start <= word.end <= following.start for word, following in pairwise(aligned.words))


@pytest.mark.parametrize("seed", range(30))
def test_every_word_is_aligned_or_flagged_exactly_once(seed):
    rng = random.Random(seed)
    phrases = [*generate_sentences(rng, 3), "a", "no", "7", "in 1984"]
    text = " ".join(rng.choice(phrases) + rng.choice(["", ".", "\n"]) for _ in range(8))
    sentences = [add_errors(rng.choice(phrases), rng, 0.3) + " e" for _ in range(rng.randint(1, 8))]
    aligned = align_sentences(text, *sentences)
    items = [*aligned.segments, *(flag for flag in aligned.flags if flag.kind == "unspoken")]
    assert sorted(word for item in items for word in item.text.split()) == sorted(text.split())
    times = [0, *(time for segment in aligned.segments for time in (segment.start, segment.end))]
    assert times == sorted(times) and times[-1] <= aligned.seconds + 1e-6
