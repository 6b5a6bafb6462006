import json
from pathlib import Path

import pytest
from pympi import Eaf

from fewhours import UserError
from fewhours.corpus import Choices
from fewhours.fileio.overwrite import OutputGuard
from fewhours.formats import describe_drafts, render
from fewhours.transcript import Segment, Transcript
from fewhours.workflows.score import score_files

STM = "rec1 1 spk1 0.00 2.50 <o,f0,female> mimi ninasoma kitabu changu leo\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, content):
    Path(name).write_text(content, encoding="utf-8")
    return name


def write_eaf(name, speaker=None, **tiers):
    document = Eaf()
    for tier, annotations in tiers.items():
        document.add_tier(tier, part=speaker or tier)
        for start, end, text in annotations:
            document.add_annotation(tier, 1000 * start, 1000 * end, text)
    document.to_file(name)
    return name


def write_draft(name, texts):
    segments = (
        Segment(text=text, start=2.0 * index, end=2.0 * index + 2, is_draft=True)
        for index, text in enumerate(texts)
    )
    transcript = Transcript(tuple(segments))
    with OutputGuard("transcript", [], False) as guard:
        guard.claim_file(Path(name))
        with guard.write(Path(name), describe_drafts(transcript, "eaf")) as temporary_path:
            temporary_path.write_text(render(transcript, "eaf", Path("talk.wav")), encoding="utf-8")
    return name


def format_ctm(text, recording="rec1", channel=1, start=0):
    return "".join(
        f"{recording} {channel} {start + index / 2} 0.4 {word}\n" for index, word in enumerate(text.split())
    )


def get_score(reference, hypothesis, **arguments):
    return score_files(reference, hypothesis, **arguments).scores[hypothesis]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("h.stm", STM.replace("changu", "chako")),
        ("h.ctm", format_ctm("mimi ninasoma kitabu chako leo")),
        ("h.txt", "mimi ninasoma\nkitabu chako leo\n"),
    ],
)
def test_stm_reference_is_scored_against_any_hypothesis_format(name, content):
    result = get_score(write_file("r.stm", STM), write_file(name, content))
    assert (result.wer, result.words) == (20, 5)


def test_recordings_and_channels_are_scored_separately():
    reference = write_file("r.stm", "rec1 A s1 0 2 ma ko\nrec1 B s2 0 2 li na\nrec2 A s1 0 2 te\n")
    content = (
        format_ctm("ma ko li", channel="A") + format_ctm("na", channel="B") + format_ctm("su", "rec3", "A")
    )
    result = get_score(reference, write_file("h.ctm", content))
    assert (result.insertions, result.deletions, result.substitutions) == (1, 2, 0)
    assert (result.missing_hypotheses, result.extra_hypotheses) == (1, 1)


def test_words_in_ignored_segment_are_dropped_and_words_in_silence_are_insertions():
    reference = write_file("r.stm", STM + "rec1 1 spk1 3 6 IGNORE_TIME_SEGMENT_IN_SCORING\nrec1 1 spk1 7 9\n")
    content = (
        format_ctm("mimi ninasoma kitabu changu leo")
        + format_ctm("ma ko", start=4)
        + format_ctm("li", start=8)
    )
    result = get_score(reference, write_file("h.ctm", content))
    assert (result.wer, result.insertions) == (20, 1)


def test_kaldi_text_pairs_with_ctm_by_recording_name():
    reference = write_file("r.txt", "u1 ma ko\nu2 li na\n")
    assert (
        get_score(reference, write_file("h.ctm", format_ctm("li na", "u2") + format_ctm("ma su", "u1"))).wer
        == 25
    )


def test_unmatched_recording_names_are_rejected():
    with pytest.raises(UserError) as error:
        get_score(
            write_file("r.stm", STM), write_file("h.ctm", format_ctm("ma", "a") + format_ctm("ko", "b"))
        )
    assert (error.value.code, Path(error.value.path).name) == ("no_matching_recordings", "h.ctm")


def test_differently_segmented_elan_files_give_a_usable_interval(cli):
    texts = [f"ma{index} ko li na" for index in range(40)]
    phrases = [(2 * index, 2 * index + 2, text) for index, text in enumerate(texts)]
    reference = write_eaf("real.eaf", "Ana", Phrase=phrases, Gloss=[(0, 80, "a story")])
    hypotheses = [text.replace("ko", "su") if index % 2 else text for index, text in enumerate(texts)]
    merged = [
        (2 * index, 2 * index + 10, " ".join(hypotheses[index : index + 5])) for index in range(0, 40, 5)
    ]
    result = cli("score", reference, write_eaf("draft.eaf", Speech=merged), "--tier", "Phrase", "--json")
    metrics = json.loads(result.out)
    assert (metrics["wer"], metrics["utterances"]) == (12.5, 40)
    assert 5 < metrics["wer_interval"][0] < 12.5 < metrics["wer_interval"][1] < 20


def test_overlapping_speakers_are_scored_against_one_tier():
    reference = write_eaf("real.eaf", Ana=[(0, 4, "ma ko li na")], Ben=[(1, 2, "te su")])
    hypothesis = write_eaf("draft.eaf", Speech=[(0, 4, "ma te ko su li pa")])
    result = score_files(reference, hypothesis, analyse=True, choices=Choices(tiers=("Ana", "Ben")))
    assert {group.name: group.wer for group in result.analyses[hypothesis].by_speaker} == {
        "Ana": 25,
        "Ben": 0,
    }


def test_unedited_draft_segments_are_not_references():
    texts = ["ma ko", "li na", "te su"]
    hypothesis, reference = write_draft("draft.eaf", texts), Path(write_draft("corrected.eaf", texts))
    reference.write_text(reference.read_text("utf-8").replace("li na", "li pa"))
    result = get_score(reference, hypothesis)
    assert (result.words, result.wer) == (2, 50)
    result = get_score(reference, hypothesis, choices=Choices(accept_drafts=True))
    assert (result.words, result.substitutions) == (6, 1)


def test_unedited_draft_is_rejected_as_reference():
    draft = write_draft("draft.eaf", ["ma ko"])
    with pytest.raises(UserError) as error:
        get_score(draft, draft)
    assert error.value.parameter == "accept_drafts"


def test_two_systems_are_compared_on_the_same_reference_segments():
    reference = write_file(
        "r.srt", "1\n00:00:01,000 --> 00:00:02,000\nthe cat\n\n2\n00:00:02,000 --> 00:00:03,000\nsat down\n"
    )
    result = score_files(reference, write_file("h.txt", "the bat sat down\n"), reference)
    assert (result.scores["h.txt"].utterances, result.comparison.wer_difference.points) == (2, -25)
