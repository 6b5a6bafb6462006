import os
from dataclasses import replace

import numpy as np
import pytest
from audio.media_files import make_sweep, make_tone, write_media
from corpus.builders import generate_noise, make_clip, write_file, write_recordings

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import Utterance, inspect
from fewhours.corpus.checks import collect_findings
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.spelling import WordIndex
from fewhours.execution import processes
from fewhours.fileio.tables import read_table, write_table
from fewhours.text import Normalizer, read_replacements

ENGLISH = Normalizer.for_language("en")


def inspect_file(path, text="Hi!", **fields):
    return inspect([Utterance(id="u", audio=path, text=text, **fields)], ENGLISH)[0]


def list_findings(*clips):
    """Return the findings of `clips` among 80 valid ones."""
    valid = [
        make_clip(f"v{n}", "the cat sat on the mat " * 2 + "on" * (n % 5), duration_seconds=4)
        for n in range(80)
    ]
    return [(f.finding_type, f.origins, f.message) for f in collect_findings([*valid, *clips], ENGLISH)]


def test_valid_clip_has_duration_and_normalized_text(tmp_path):
    write_recordings(tmp_path, "a.wav", duration_seconds=0.5)
    result = inspect_file(tmp_path / "a.wav")
    assert (result.text, result.sample_count, result.duration_seconds) == ("hi", 8000, 0.5)
    assert result.error_message is None


def test_digest_depends_on_samples_not_on_container(tmp_path):
    files = [("a.wav", "wav", 0), ("b.flac", "flac", 0), ("c.wav", "wav", 1)]
    paths = [
        write_file(tmp_path / name, encode_audio(generate_noise(9, seed), format))
        for name, format, seed in files
    ]
    first, second, third = (inspect_file(path).digest for path in paths)
    assert first == second != third


@pytest.mark.parametrize(
    ("content", "text", "code", "sample_count"),
    [
        (None, "a", "missing", 0),
        (b"junk", "a", "broken", 0),
        (encode_audio(generate_noise(0)), "a", "broken", 0),
        (encode_audio(generate_noise(0.02)), "a", "too-short", 320),
        (encode_audio(generate_noise(1) / 3000 + 0.1), "a", "silent", 16000),
        (encode_audio(generate_noise(1)), " ?! ", "no-transcript", 16000),
        (encode_audio(generate_noise(1)), "the xxx cat", "unintelligible", 16000),
        (encode_audio(generate_noise(1)), "(inaudible)", "unintelligible", 16000),
        (encode_audio(generate_noise(1)), "the ((laughs)) cat", None, 16000),
        (encode_audio(generate_noise(1) / 100), "a", None, 16000),
    ],
    ids=lambda value: "audio" if isinstance(value, bytes) else None,
)
def test_untrainable_clip_has_error_code(tmp_path, content, text, code, sample_count):
    if content:
        write_file(tmp_path / "a.wav", content)
    result = inspect_file(tmp_path / "a.wav", text)
    assert (result.error_code, result.sample_count, bool(result.error_message)) == (
        code,
        sample_count,
        bool(code),
    )


@pytest.mark.parametrize(
    ("start", "end", "sample_count", "code"),
    [
        (0.5, 1.005, 8000, None),
        (0.5, 6, 8000, "bad-times"),
        (7, 8, 0, "bad-times"),
        (0.5, 0.2, 0, "bad-times"),
    ],
)
def test_small_overrun_is_clamped_and_large_one_is_an_error(tmp_path, start, end, sample_count, code):
    write_recordings(tmp_path, "a.wav", duration_seconds=1)
    result = inspect_file(tmp_path / "a.wav", start=start, end=end)
    assert (result.sample_count, result.error_code) == (sample_count, code)


def test_inspect_and_load_use_channel_and_track(tmp_path):
    channels = np.stack([make_tone(1), np.zeros(SAMPLE_RATE)])
    path = write_media(tmp_path / "a.wav", channels, SAMPLE_RATE, "pcm_f32le", "stereo")
    assert [inspect_file(path, channel=channel).error_code for channel in (1, 2, 3)] == [
        None,
        "silent",
        "broken",
    ]
    assert [inspect_file(path, track=track).error_code for track in (1, 2)] == [None, "broken"]
    assert np.array_equal(inspect_file(path, channel=1).utterance.load(), make_tone(1))


def test_quiet_float_recording_is_trainable_at_normal_level(tmp_path):
    samples = make_sweep(3) * make_tone(3, hertz=2) ** 2 * 8 * 10 ** (-76 / 20)
    result = inspect_file(write_media(tmp_path / "a.wav", samples, SAMPLE_RATE, "pcm_f32le"))
    assert result.error_code is None
    assert np.abs(result.utterance.load()).max() == pytest.approx(0.5)


def test_worker_processes_return_the_same_clips_in_order(tmp_path, monkeypatch):
    names = [f"{index}.wav" for index in range(12)]
    write_recordings(tmp_path, *names[1:])
    utterances = [Utterance(id=name, audio=tmp_path / name, text=name) for name in names]
    expected = inspect(utterances, ENGLISH)
    monkeypatch.setattr(processes, "MIN_MEASUREMENT_SECONDS", -1)
    monkeypatch.setattr(processes, "MIN_PARALLEL_SECONDS", -1)
    monkeypatch.setattr(processes, "get_core_count", lambda: 2)
    assert inspect(utterances, ENGLISH) == expected
    assert processes.map_in_processes(lambda _: os.getpid(), range(4), "")[-1] != os.getpid()


def test_valid_corpus_has_no_findings():
    assert list_findings(make_clip("word", "on", duration_seconds=2)) == []


def test_speaking_rate_is_compared_with_corpus_median():
    findings = list_findings(
        make_clip("1", "the cat sat on the mat", duration_seconds=0.5),
        make_clip("2", "the cat", duration_seconds=20),
    )
    assert [finding[:2] for finding in findings] == [("speaking-rate", [f"t.tsv:{n}"]) for n in "12"]


def test_unsegmented_recording_is_reported_as_long():
    [finding] = list_findings(make_clip("1", "the cat " * 300, duration_seconds=200))
    assert finding[:2] == ("long", ["t.tsv:1"])


def test_spelling_findings_list_every_location():
    texts = ["the 245 cats", "245 mats", "the cаt", "the ŋat"]
    assert list_findings(
        *(make_clip(str(index), text, duration_seconds=1) for index, text in enumerate(texts))
    ) == [
        ("unspoken", ["t.tsv:0", "t.tsv:1"], "245 (2 times)"),
        ("foreign-letter", ["t.tsv:2"], "cаt has Cyrillic letters (1 time)"),
        ("rare-letter", ["t.tsv:3"], "U+014B LATIN SMALL LETTER ENG is only in ŋat"),
    ]


def test_split_leak_names_both_locations():
    findings = list_findings(
        make_clip("1", "the cat", "anu", "train", 1), make_clip("2", "thecat", "anu", "test", 1)
    )
    assert [finding[0] for finding in findings] == ["shared-speaker", "shared-sentence"]
    assert all("t.tsv:1" in message and "t.tsv:2" in message for _, _, message in findings)


@pytest.mark.parametrize(("source", "expected_lines"), [("t.tsv", [2, 3]), ("t.eaf", [2, 3, 5])])
def test_overlap_is_reported_within_one_timeline(tmp_path, source, expected_lines):
    write_recordings(tmp_path, "a.wav", "b.wav", duration_seconds=9)
    segments = [("a.wav", 0, 5), ("a.wav", 1, 2), ("a.wav", 4, 6), ("a.wav", 5.95, 8), ("b.wav", 7, 9)]
    utterances = [
        Utterance(id=str(n), audio=tmp_path / name, text="a", start=start, end=end, origin=f"{source}:{n}")
        for n, (name, start, end) in enumerate(segments, 1)
    ]
    findings = collect_findings(inspect(utterances, ENGLISH), ENGLISH)
    overlaps = [finding.origins for finding in findings if finding.finding_type == "overlap"]
    assert overlaps == [[f"{source}:{line}"] for line in expected_lines]


def test_clipping_duplicates_and_notes_are_reported(tmp_path):
    path = write_file(tmp_path / "a.wav", encode_audio(np.clip(5 * generate_noise(1), -1, 1)))
    first = Utterance(id="a", audio=path, text="a cat", origin="t:1")
    utterances = [first, replace(first, id="b", text="a [cough]", origin="t:2")]
    findings = collect_findings(inspect(utterances, ENGLISH), ENGLISH)
    assert [(finding.finding_type, finding.origins, finding.is_error) for finding in findings] == [
        ("duplicate", ["t:2"], True),
        ("clipped", ["t:1"], False),
        ("clipped", ["t:2"], False),
        ("tag", ["t:2"], False),
    ]


def test_completed_replacement_template_extends_the_normalizer(tmp_path):
    path, clips = tmp_path / "r.csv", [make_clip("1", "7 cats"), make_clip("2", "25 or 25")]
    assert WordIndex(clips, ENGLISH.with_replacements({"3": "three"})).write_replacement_template(path) == 2
    table = read_table(path, ["from", "to"])
    assert [row.cells[:4] for row in table.rows[1:]] == [
        ["25", "", "2", "25 or 25"],
        ["7", "", "1", "7 cats"],
    ]
    table.rows[1].cells[1] = "twenty five"
    write_table(path, table.header, [row.cells for row in table.rows])
    assert ENGLISH.with_replacements(read_replacements(path))("3, 25, 7") == "three twenty five 7"


def test_smaller_duration_sample_is_a_prefix_in_any_input_order():
    clips = [make_clip(str(index), "a", duration_seconds=5) for index in range(30)]
    sample = sample_by_duration(clips, 52)
    assert len(sample) == 11
    assert sample_by_duration(clips[::-1], 20) == sample[:4]
    assert sample_by_duration(clips, 52, seed=1) != sample
    assert len(sample_by_duration(clips, 1000)) == 30
