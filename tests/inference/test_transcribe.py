"""The `transcribe` and `align` jobs, and their commands."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from inference.tones import make_tone_recognizer, write_recording, write_wav
from tiny import synthesize_tones

from fewhours.corpus import Choices, read_corpus
from fewhours.errors import CancelledError, UserError
from fewhours.execution.progress import Monitor, use_monitor
from fewhours.workflows.align import align
from fewhours.workflows.transcribe import transcribe
from fewhours.workflows.transcript_files import compute_file_fingerprint

pytestmark = pytest.mark.usefixtures("load_calls")


def read_files(pattern):
    return {path.as_posix(): path.read_text("utf-8") for path in Path().glob(pattern)}


def test_directory_tree_is_mirrored_and_invalid_file_is_isolated(cli):
    write_recording("in/a/1.wav", "kai")
    write_recording("in/b/1.wav", "muk")
    write_recording("in/b/1.mp3", "umi")
    Path("in/a/0.wav").write_text("not audio")
    result = cli("transcribe", "m", "in", "--out", "out", "--format", "txt", "--format", "TextGrid")
    assert result.status == 2 and "0.wav" in result.err
    expected = {"out/a/1.txt": "kai\n", "out/b/1.wav.txt": "muk\n", "out/b/1.mp3.txt": "umi\n"}
    assert read_files("out/**/*.txt") == expected
    assert Path("out/a/1.TextGrid").exists()


def test_extreme_sample_does_not_abort_other_recordings():
    samples = synthesize_tones("kai")
    samples[0] = 1e30
    write_wav("1.wav", [samples])
    write_recording("2.wav", "muk")
    assert [item.text for item in transcribe("m", ".").transcripts.values()] == ["kai", "muk"]


def test_rerun_skips_existing_output_without_loading_the_model(load_calls):
    write_recording("in/1.wav", "kai")
    transcribe("m", "in", out="out")
    assert (transcribe("m", "in", out="out").skipped, len(load_calls)) == ([Path("in/1.wav")], 1)
    assert transcribe("m", "in", out="out", formats=["txt", "srt"]).written_files == [Path("out/1.srt")]


@pytest.mark.parametrize("overwrite", [False, True])
def test_user_files_and_edited_drafts_are_never_replaced(overwrite, caplog):
    for name in ("edited", "own", "released", "unedited"):
        write_recording(f"r/{name}.wav", "kai")
    transcribe("m", ["r/edited.wav", "r/unedited.wav"], out="r")
    user_files = {"r/edited.txt": "corrected", "r/own.txt": "typed", "r/released.txt": "kai\n"}
    for name, text in user_files.items():
        Path(name).write_text(text)
    # Release 0.1.0 left this marker, which has no hash of the transcript.
    Path("r/.sources-1").mkdir()
    Path("r/.sources-1/released.txt.sha256").write_text(compute_file_fingerprint(Path("r/released.wav")))
    result = transcribe(make_tone_recognizer(labels="AMIKU "), "r", out="r", overwrite=overwrite)
    assert read_files("r/*.txt") == user_files | {"r/unedited.txt": "KAI\n" if overwrite else "kai\n"}
    assert result.protected_files == list(map(Path, user_files))
    assert all(str(path) in caplog.text for path in result.protected_files)


def test_output_of_another_recording_or_channel_is_an_error():
    write_recording("monday/1.wav", "kai")
    write_recording("tuesday/1.wav", "muk")
    write_recording("tuesday/2.wav", "umi")
    transcribe("m", "monday", out="out")
    for errors in (
        transcribe("m", "tuesday", out="out").errors,
        transcribe("m", "monday", out="out", channel=1).errors,
    ):
        assert [error.code for error in errors.values()] == ["output_has_other_source"]
    assert read_files("out/*.txt") == {"out/1.txt": "kai\n", "out/2.txt": "umi\n"}
    Path("monday").rename("moved")
    assert transcribe("m", "moved", out="out").skipped == [Path("moved/1.wav")]


@pytest.mark.parametrize("out", ["out", "1.srt"])
def test_concurrent_job_with_same_output_is_rejected(out):
    write_recording("1.wav", "kai")
    codes = []

    class SecondJobMonitor(Monitor):
        def end_stage(self, stage):
            with use_monitor(Monitor()), pytest.raises(UserError) as error:
                transcribe("m", "1.wav", out=out)
            codes.append(error.value.code)

    with use_monitor(SecondJobMonitor()):
        assert len(transcribe("m", "1.wav", out=out).written_files) == 1
    assert codes == ["output_locked"]


def test_cancellation_keeps_completed_outputs_and_releases_the_lock():
    write_recording("in/1.wav", "kai")
    write_recording("in/2.wav", "muk")

    class FirstOutputMonitor(Monitor):
        def is_cancelled(self):
            return Path("out/1.txt").exists()

    with use_monitor(FirstOutputMonitor()), pytest.raises(CancelledError):
        transcribe("m", "in", out="out")
    assert transcribe("m", "in", out="out").written_files == [Path("out/2.txt")]


def test_recording_without_text_is_named_in_every_run(cli):
    write_wav("silent.wav", [np.zeros(16_000)])
    for options in ([], ["--out", "out"], ["--out", "out"], ["--out", "1.srt"]):
        assert "silent.wav" in cli("transcribe", "m", "silent.wav", *options).err


def test_channel_option_selects_the_speaker(cli):
    write_wav("1.wav", [synthesize_tones("kai"), synthesize_tones("muk")])
    assert [cli("transcribe", "m", "1.wav", "--channel", n).out for n in (1, 2)] == ["kai\n", "muk\n"]
    Path("1.txt").write_text("Muk!")
    align("m", "1.wav", "1.txt", channel=2, corpus="clips.jsonl")
    assert [(item.text, item.channel) for item in read_corpus("clips.jsonl")] == [("Muk!", 2)]


def test_default_video_track_is_transcribed_on_the_container_clock():
    write_video("1.mkv", [0 * synthesize_tones("kai"), synthesize_tones("kai")], start_seconds=5)
    [transcript] = transcribe("m", "1.mkv").transcripts.values()
    assert [(word.text, word.start) for word in transcript.words] == [("kai", pytest.approx(5.04, abs=0.03))]
    assert transcribe("m", "1.mkv", track=1).transcripts[Path("1.mkv")].text == ""
    Path("1.txt").write_text("Kai")
    assert align("m", "1.mkv", "1.txt").words[0].start == transcript.words[0].start


def write_video(path, tracks, start_seconds):
    """Write a video whose audio starts late, and whose last audio track is the default."""
    import av

    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", rate=1, width=16, height=16)
        streams = [container.add_stream("pcm_f32le", rate=16_000, layout="mono") for _ in tracks]
        streams[-1].disposition = av.stream.Disposition.default
        for _ in range(start_seconds + 1):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = 16_000, start_seconds * 16_000
            container.mux(stream.encode(frame))


def test_standard_output_for_one_and_several_recordings(cli):
    write_recording("1.wav", "kai")
    write_recording("2.wav", "muk")
    assert cli("transcribe", "m", "1.wav").out == "kai\n"
    assert cli("transcribe", "m", "1.wav", "2.wav").out == "1.wav\tkai\n2.wav\tmuk\n"
    records = map(json.loads, cli("transcribe", "m", ".", "--format", "json").out.splitlines())
    assert [(record["audio"], record["text"]) for record in records] == [("1.wav", "kai"), ("2.wav", "muk")]
    result = cli("transcribe", "m", ".", "--format", "srt")
    assert (result.status, result.out, "--out" in result.err) == (2, "", True)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems reject such file names.")
def test_file_name_that_is_not_utf8_is_supported(cli):
    write_recording("in/caf\udce9.wav", "kai")
    formats = ["--format", "json", "--format", "eaf"]
    assert cli("transcribe", "m", "in", "--out", "out", *formats).status == 0
    assert json.loads(Path("out/caf\udce9.json").read_text("utf-8"))["text"] == "kai"
    assert cli("transcribe", "m", "in").out.endswith("\tkai\n")
    assert json.loads(cli("transcribe", "m", "in", "--format", "json").out)["text"] == "kai"


@pytest.mark.parametrize(
    ("job", "arguments", "options", "code"),
    [
        (transcribe, [["a/1.wav", "b/1.wav"]], {"out": "out"}, "duplicate_output"),
        (transcribe, ["a/1.wav"], {"out": "b/1.wav"}, "unsupported_output_suffix"),
        (transcribe, ["a/1.wav"], {"out": "y.docx"}, "unsupported_output_suffix"),
        (transcribe, ["a/1.wav"], {"out": "a/1.txt"}, "output_exists"),
        (transcribe, ["a/1.wav"], {"out": "1.srt", "formats": "eaf"}, "conflicting_formats"),
        (transcribe, ["a/1.wav"], {"formats": "docx"}, "unsupported_format"),
        (transcribe, ["."], {"out": "1.srt"}, "output_directory_required"),
        (transcribe, ["absent.wav"], {}, "audio_missing"),
        (transcribe, ["a/1.wav"], {"track": 2}, "track_not_found"),
        (
            transcribe,
            ["a/1.wav"],
            {"hotwords": Path("a/1.txt"), "out": "a/1.txt", "overwrite": True},
            "output_is_input",
        ),
        (align, ["a/1.wav", "a/1.txt"], {"out": "a/1.txt", "overwrite": True}, "output_is_input"),
        (
            align,
            ["a/1.wav", "a/1.txt"],
            {"out": "a", "formats": "txt", "overwrite": True},
            "output_has_user_file",
        ),
        (align, ["a/1.wav", "a/1.txt"], {"corpus": "a", "overwrite": True}, "output_is_input"),
    ],
)
def test_invalid_arguments_are_rejected_before_the_model_loads(load_calls, job, arguments, options, code):
    write_recording("a/1.wav", "kai")
    write_recording("b/1.wav", "kai")
    Path("a/1.txt").write_text("kai")
    with pytest.raises(UserError) as error:
        job("m", *arguments, **options)
    assert (error.value.code, load_calls, Path("a/1.txt").read_text("utf-8")) == (code, [], "kai")


def test_loaded_model_rejects_search_options():
    with pytest.raises(UserError) as error:
        transcribe(make_tone_recognizer(), "1.wav", beam=4)
    assert (error.value.code, error.value.parameter) == ("model_already_loaded", "beam")


def test_drafts_become_references_only_when_accepted():
    write_recording("1.wav", "amma kai muk")
    transcribe("m", "1.wav", out="talk.SRT")
    with pytest.raises(UserError):
        align("m", "1.wav", "talk.SRT")
    aligned = align("m", "1.wav", "talk.SRT", out="timed.eaf", choices=Choices(accept_drafts=True))
    assert not aligned.segments[0].is_draft
    assert [utterance.text for utterance in read_corpus("timed.eaf")] == ["amma kai muk"]


def test_align_command_writes_flags_and_corpus(cli):
    write_recording("talk.wav", "amma kai muk", "umi umi umi umi", "aki mau ika")
    Path("talk.txt").write_text("Amma, kai muk. Aki mau ika!\n\nNever heard of these words\n")
    result = cli("align", "m", "talk.wav", "talk.txt", "--format", "json", "--corpus", "clips.tsv")
    assert [(flag["kind"], flag["text"], flag["line"]) for flag in json.loads(result.out)["flags"]] == [
        ("omitted", "umi umi umi umi", 1),
        ("unspoken", "Never heard of these words", 3),
    ]
    recognizer = make_tone_recognizer()
    pairs = [(item.text, recognizer.transcribe(item.load()).text) for item in read_corpus("clips.tsv")]
    assert pairs == [("Amma, kai muk.", "amma kai muk"), ("Aki mau ika!", "aki mau ika")]
