"""`select`: stratified sampling of speech, and its ELAN drafts."""

from pathlib import Path

import numpy as np
import pytest
from inference.tones import write_recording, write_wav
from tiny import raises_user_error

from fewhours.formats import read_segments, render
from fewhours.formats.textgrid import GridInterval, GridTier, serialize_tiers
from fewhours.transcript import Segment, Transcript, exclude_annotated_speech
from fewhours.workflows.selection import sample_segments, select
from fewhours.workflows.transcribe import transcribe

pytestmark = pytest.mark.usefixtures("load_calls", "level_vad")


def make_segments(path):
    """Return as many segments of 10 s as the name of `path` states."""
    return [Segment(text="", start=10 * index, end=10 * index + 10) for index in range(int(path.name))]


@pytest.mark.parametrize("seed", range(3))
def test_recordings_get_equal_durations_spread_over_their_length(seed):
    sample = sample_segments([Path("2"), Path("100"), Path("1000")], make_segments, 220, seed)
    assert [len(segments) for segments in sample.values()] == [2, 10, 10]
    assert {segment.start // 2500 for segment in sample[Path("1000")]} == {0, 1, 2, 3}


def test_only_the_sampled_recordings_are_read():
    read_paths = []

    def find_segments(path):
        read_paths.append(path)
        return make_segments(path)

    sample = sample_segments([Path(str(count)) for count in range(1, 50)], find_segments, 30, 0)
    assert len(sample) == 3 and set(read_paths) == set(sample)


def test_drafts_are_written_and_corrections_are_never_replaced():
    write_recording("in/1.wav", "amma kai")
    write_recording("in/2.wav", "ika umi")
    Path("in/3.wav").write_text("not audio")
    result = select("m", "in", out="next")
    drafts = [(item.text, item.is_draft) for path in result.written_files for item in read_segments(path)]
    assert (drafts, list(result.errors)) == ([("amma kai", True), ("ika umi", True)], [Path("in/3.wav")])
    Path("next/2.eaf").write_text("corrected")
    with raises_user_error("output_exists", path=Path("next/2.eaf")):
        select("m", "in", out="next", overwrite=True)


@pytest.mark.parametrize("suffix", ["eaf", "TextGrid"])
def test_transcribed_speech_is_skipped(suffix):
    for name, start in (("done", 0), ("other", 100)):
        write_recording(f"in/{name}.wav", "amma kai")
        transcript = Transcript((Segment(text="amma kai", start=start, end=start + 9),), 200)
        Path(f"in/{name}.{suffix}").write_text(
            render(transcript, suffix.lower()).replace("transcription", "tx")
        )
    for name in ("draft", "unreadable"):
        write_recording(f"in/{name}.wav", "amma kai")
    transcribe("m", "in/draft.wav", out=f"in/draft.{suffix}")
    Path(f"in/unreadable.{suffix}").write_text("amma kai")
    result = select("m", "in", out="next")
    assert sorted(path.stem for path in result.transcripts) == ["draft", "other", "unreadable"]


@pytest.mark.parametrize(
    ("audio", "transcript_path"),
    [("in", "in/elan/checked.eaf"), ("in", "in/done.EAF"), (["in/done.wav", "in/new.wav"], "in/checked.eaf")],
)
def test_any_overlap_with_a_paired_transcript_is_skipped(audio, transcript_path):
    for name in ("done", "new"):
        write_recording(f"in/{name}.wav", "amma kai")
    (path := Path(transcript_path)).parent.mkdir(exist_ok=True)
    transcript = Transcript((Segment(text="a", start=0.4, end=0.5),), 2)
    path.write_text(render(transcript, "eaf", Path("in/done.wav"), path.parent))
    assert list(select("m", audio, out="next").transcripts) == [Path("in/new.wav")]


@pytest.mark.parametrize(
    ("annotated", "expected"),
    [
        ([], [(0, 25), (26, 27)]),
        ([(1, 10), (3, 4), (12, 20)], [(10, 12), (20, 25), (26, 27)]),
        ([(24, 26.5), (25, 26)], [(0, 24)]),
        ([(25, 26)], [(0, 25), (26, 27)]),
        ([(0, np.inf)], []),
    ],
)
def test_unannotated_parts_of_a_chunk_remain(annotated, expected):
    detected, annotations = (
        [Segment(text="", start=start, end=end) for start, end in spans]
        for spans in ([(0, 25), (26, 27)], annotated)
    )
    assert [(item.start, item.end) for item in exclude_annotated_speech(detected, annotations)] == expected


def test_ambiguous_transcript_tier_is_selected_with_tiers():
    write_recording("in/talk.wav", "amma kai")
    tiers = [GridTier("one", [GridInterval(0, 9, "amma kai")]), GridTier("two", [GridInterval(8, 9, "umi")])]
    Path("in/talk.TextGrid").write_text(serialize_tiers(tiers, 9))
    with raises_user_error("ambiguous_tier"):
        select("m", "in", out="next")
    with raises_user_error("no_speech"):
        select("m", "in", out="next", tiers="one")


@pytest.mark.parametrize(("minutes", "code"), [(0, "invalid_minutes"), (1, "no_speech")])
def test_invalid_input_is_rejected(minutes, code):
    with raises_user_error(code):
        select("m", write_wav("silence.wav", [np.zeros(16_000)]), out="next", minutes=minutes)


def test_command_stops_at_the_requested_duration(cli):
    for name in "abc":
        write_recording(f"in/{name}.wav", "amma kai")
    cli("select", "m", "in", "--minutes", 0.001, "--out", "next")
    assert len(list(Path("next").glob("*.eaf"))) == 1
