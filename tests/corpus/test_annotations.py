"""Corpora in which each recording has its own transcript file."""

import shutil
import wave

import numpy as np
import pytest
from formats.builders import (
    build_aligned,
    build_elan,
    build_subtitles,
    build_text_tier,
    build_textgrid,
    build_tier,
    build_transcript,
    replace_in_file,
    write_file,
    write_transcript,
)

from fewhours.corpus import Choices, read_corpus, scan_corpus
from fewhours.corpus.layouts.media import MediaFinder
from fewhours.errors import UserError
from fewhours.formats import render
from fewhours.workflows.corpus_conversion import convert_corpus

TIER = build_text_tier("default", "", "mako")
DRAFT = build_transcript("mako lina tesu", "sopa rinu", "ndiyo")


def write_audio(path, *channel_gains):
    """Write noise in which each channel has the given gain during each second."""
    gains = np.repeat(np.array(channel_gains or [[0.3]]).T, 8000, axis=0)
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as stream:
        stream.setparams((gains.shape[1], 2, 8000, 0, "NONE", ""))
        stream.writeframes(
            (np.random.default_rng(0).uniform(-1, 1, gains.shape) * gains * 32767).astype("<i2").tobytes()
        )


def write_recordings(directory, *names):
    for name in names:
        write_audio(directory / name)


def write_elan(path, *links, text="mako"):
    return write_file(path, build_elan(build_text_tier("default", text), links=links))


def read_fields(path, *fields, **options):
    """Return `fields` of each utterance, with `audio` relative to the corpus directory."""

    def get_field(utterance, name):
        value = getattr(utterance, name)
        return (
            value.relative_to(path if path.is_dir() else path.parent).as_posix() if name == "audio" else value
        )

    rows = [tuple(get_field(item, name) for name in fields) for item in read_corpus(path, Choices(**options))]
    return [row[0] for row in rows] if len(fields) == 1 else rows


def get_exclusion_codes(path, **options):
    return {item.path.name: item.code for item in scan_corpus(path, Choices(**options)).exclusions}


def get_error(path, **options):
    with pytest.raises(UserError) as error:
        read_corpus(path, Choices(**options))
    return error.value


def test_elan_link_takes_precedence_over_file_name_and_video(tmp_path):
    write_recordings(tmp_path, "mic1.WAV", "talk.wav", "film.mp4")
    write_file(tmp_path / "talk.eaf", build_elan(TIER, links=["./film.mp4", "file:///C:/old/mic1.wav"]))
    assert read_fields(tmp_path, "audio", "start", "end", "origin") == [
        ("mic1.WAV", 1, 2, f"{tmp_path / 'talk.eaf'}:6")
    ]


def test_moved_recording_is_found_and_time_origin_is_added(tmp_path):
    write_recordings(tmp_path, "sound/day one.wav")
    content = build_elan(TIER, links=["file:///C:/old/day%20one.wav"], link_attributes='TIME_ORIGIN="250"')
    write_file(tmp_path / "a.eaf", content)
    assert read_fields(tmp_path, "audio", "start", "end") == [("sound/day one.wav", 1.25, 2.25)]


def test_written_link_resolves_after_moving_both_files(tmp_path):
    write_recordings(tmp_path, "old/sound files/[1] 50%.wav")
    transcript = build_transcript("mako", is_draft=False)
    write_transcript(tmp_path / "old/out", "eaf", transcript, tmp_path / "old/sound files/[1] 50%.wav")
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert [item.audio for item in read_corpus(tmp_path / "new/out")] == [
        tmp_path / "new/sound files/[1] 50%.wav"
    ]


@pytest.mark.parametrize("link", ["./7.mp4", "file:///old/{}/7/7.mp4", "data/{}/7/7.mp4"])
@pytest.mark.parametrize("others", ["b", "bcd"])
def test_missing_recording_is_not_replaced_by_another_directorys(tmp_path, link, others):
    for name in "a" + others:
        write_elan(tmp_path / name / "7/7.eaf", link.format(name), text=name)
    write_recordings(tmp_path, *(f"{name}/7/7.mp4" for name in others))
    assert read_fields(tmp_path, "text", "audio") == [(name, f"{name}/7/7.mp4") for name in "a" + others]


@pytest.mark.parametrize("recording", ["b/7/7.mp4", "7.mp4"])
def test_recording_outside_the_linked_directory_needs_evidence(tmp_path, recording):
    write_elan(tmp_path / "a/7/7.eaf", "file:///old/a/7/7.mp4")
    write_recordings(tmp_path, recording)
    write_file(tmp_path / "7.txt", "lina")
    assert ("mako", "a/7/7.mp4") in read_fields(tmp_path, "text", "audio")


def test_parallel_directories_pair_only_corresponding_speakers(tmp_path):
    for speaker in ("anu", "biju"):
        write_elan(tmp_path / f"annotations/{speaker}/1.eaf", "./1.wav", text=speaker)
    write_recordings(tmp_path, "audio/biju/1.wav")
    assert read_fields(tmp_path, "audio") == ["annotations/anu/1.wav", "audio/biju/1.wav"]


def test_audio_dir_assigns_an_ambiguous_recording_to_the_best_match(tmp_path):
    for name in "ab":
        write_elan(tmp_path / f"text/{name}/7.eaf", "./7.wav")
    write_recordings(tmp_path, "disk/b/7.wav")
    utterances = read_corpus(tmp_path / "text", Choices(audio_dir=tmp_path / "disk"))
    assert [item.audio for item in utterances] == [tmp_path / "text/a/7.wav", tmp_path / "disk/b/7.wav"]


def test_media_finder_revokes_a_match_that_a_later_row_disproves(tmp_path):
    write_recordings(tmp_path, "anu/1.wav")
    finder = MediaFinder(tmp_path)
    for speaker in ("biju", "anu"):
        finder.find_recording(f"/old/{speaker}/1.wav", tmp_path, speaker)
    assert list(finder.find_conflicts()) == [("biju", tmp_path / "anu/1.wav")]


def test_media_finder_does_not_search_siblings_of_an_existing_directory(tmp_path):
    write_recordings(tmp_path, "a/8/8.wav", "b/7/7.wav")
    assert MediaFinder(tmp_path).find_recording("/old/a/7/7.wav", tmp_path, "row") is None


def test_invalid_files_do_not_abort_the_others(tmp_path):
    write_recordings(tmp_path, "1.wav", "2.wav", "3.wav", "4.wav", "5.wav")
    write_elan(tmp_path / "1.eaf")
    write_file(tmp_path / "2.eaf", "<ANNOTATION_DOCUMENT>")
    write_file(tmp_path / "3.txt", "\\ref 1\n\\tx mako\n")
    write_file(tmp_path / "4.TextGrid", build_textgrid(("Ana", ["x"]), ("Ben", ["y"])))
    write_file(tmp_path / "5.eaf", build_elan(build_text_tier("id", "s.001"), build_text_tier("tx", "")))
    assert read_fields(tmp_path, "audio") == ["1.wav"]
    expected = {
        "2.eaf": "invalid_xml",
        "3.txt": "not_prose",
        "4.TextGrid": "ambiguous_tier",
        "5.eaf": "empty_transcript_tier",
    }
    assert expected.items() <= get_exclusion_codes(tmp_path).items()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("talk.ml.srt", "1\n00:00:01,000 --> 00:00:02,000\nmako\n"),
        ("talk.txt", "1.000000\t2.000000\tmako\n"),
        ("talk.TextGrid", build_textgrid(("speech", ["", "mako"]))),
        ("talk.wav.annotations.eaf", build_elan(TIER)),
        ("other.cha", "@Begin\n@Media:\ttalk, audio\n*MOT:\tmako . \x151000_2000\x15\n*MOT:\tuntimed .\n"),
        ("other.trs", '<Trans audio_filename="talk"><Turn startTime="1" endTime="2">mako</Turn></Trans>'),
        ("other.stm", "talk 1 ana 1.0 2.0 mako\n"),
    ],
)
def test_each_format_pairs_with_its_recording(tmp_path, name, content):
    write_recordings(tmp_path, "talk.wav")
    write_file(tmp_path / name, content)
    assert read_fields(tmp_path, "audio", "text", "start", "end") == [("talk.wav", "mako", 1, 2)]


def test_flextext_pairs_each_text_with_its_own_recording(tmp_path):
    write_recordings(tmp_path, "a.wav", "b.wav", "all.wav")
    texts = "".join(
        "<interlinear-text><paragraphs><paragraph><phrases>"
        f'<phrase begin-time-offset="0" end-time-offset="900"><item type="txt">{name}</item></phrase>'
        "</phrases></paragraph></paragraphs><media-files>"
        f'<media guid="{name}" location="file:///C:/field/{name}.wav"/></media-files></interlinear-text>'
        for name in "abc"
    )
    write_file(tmp_path / "all.flextext", f"<document>{texts}</document>")
    assert read_fields(tmp_path, "text", "audio") == [(name, f"{name}.wav") for name in "abc"]


def test_untimed_transcript_spans_its_recording(tmp_path):
    write_file(tmp_path / "talk.cha", "@Begin\n*MOT:\tmako .\n*MOT:\tlina .\n")
    assert get_error(tmp_path).code == "untimed_without_recording"
    write_recordings(tmp_path, "talk.wav")
    assert read_fields(tmp_path, "text", "start", "speaker") == [("mako lina", None, "MOT")]


def test_encoding_applies_only_to_files_that_are_not_utf8(tmp_path):
    write_file(tmp_path / "a.srt", build_subtitles("أنا أقرأ"), "cp1256")
    assert get_error(tmp_path).parameter == "encoding"
    write_file(tmp_path / "b.srt", build_subtitles("كتاب"))
    assert read_fields(tmp_path, "text", encoding="windows-1256") == ["أنا أقرأ", "كتاب"]


def test_transcript_suffix_selects_plain_text_files(tmp_path):
    write_recordings(tmp_path, "x.wav")
    write_file(tmp_path / "x.mb", "mako")
    assert get_error(tmp_path).parameter == "transcript_suffix"
    write_file(tmp_path / "x.txt", "a translation")
    assert read_fields(tmp_path, "audio", "text", transcript_suffix="mb") == [("x.wav", "mako")]


def test_linker_file_resolves_prompts(tmp_path):
    write_recordings(tmp_path, "s_0.wav", "s_1.wav")
    rows = (
        f"/phone/prompts.txt (line {line}) ; /phone/s/s_{index}.wav\n" for index, line in enumerate([3, 1])
    )
    write_file(tmp_path / "s_linker.txt", "".join(rows))
    assert get_error(tmp_path).code == "invalid_linker_file"
    write_file(tmp_path / "prompts.txt", "mako ## dog\nlina\ntesu\n")
    assert read_fields(tmp_path, "audio", "text") == [("s_0.wav", "tesu"), ("s_1.wav", "mako")]


def test_misspelled_tier_is_rejected(tmp_path):
    write_file(tmp_path / "a.TextGrid", build_textgrid(("Ana", ["x"]), ("Ben", ["y"])))
    write_file(tmp_path / "b.TextGrid", build_textgrid(("Ana", ["x"]), ("Cy", ["z"])))
    error = get_error(tmp_path, tiers=("Ana", "Benn", "Cy"))
    assert (error.code, error.parameter) == ("unknown_tier", "tiers")
    assert read_fields(tmp_path, "speaker", tiers=("Ana", "Ben", "Cy")) == ["Ana", "Ben", "Ana", "Cy"]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([0.02, 0.3, 0.3], [0.3, 0.3, 0.02], [2, 1]),
        ([0.8, 0.8, 0.4], [0.1, 0.2, 0.2], [1, 2]),
        ([0.3, 0.3, 0.1], [0.3, 0.3, 0.1], [None, None]),
        ([0.3, 0.3, 0.1], [0, 0, 0], [None, None]),
    ],
)
def test_each_speaker_is_read_from_their_own_channel(tmp_path, caplog, left, right, expected):
    write_audio(tmp_path / "talk.wav", left, right)
    tiers = [
        build_tier("tx@Ana", build_aligned("a1", "t0", "t2", "mako")),
        build_tier("tx@Ben", build_aligned("a2", "t1", "t3", "lina")),
    ]
    write_file(tmp_path / "talk.eaf", build_elan(*tiers))
    assert read_fields(tmp_path, "channel") == expected
    assert "talk.eaf:6" in caplog.text


def test_each_speaker_is_read_from_their_own_linked_file(tmp_path):
    write_audio(tmp_path / "mic1.wav", [0.05, 0.3])
    write_audio(tmp_path / "mic2.wav", [0.3, 0.05])
    tiers = [build_text_tier("tx@Ana", "mako"), build_text_tier("tx@Ben", "", "lina")]
    write_file(tmp_path / "talk.eaf", build_elan(*tiers, links=["mic1.wav", "mic2.wav"]))
    assert read_fields(tmp_path, "speaker", "audio") == [("Ana", "mic2.wav"), ("Ben", "mic1.wav")]


def test_indistinguishable_speaker_microphones_are_rejected(tmp_path):
    tiers = [build_text_tier("tx@Ana", "mako"), build_text_tier("tx@Ben", "", "lina")]
    for name in ("talk_S1.wav", "talk_S2.wav", "talk_S1_denoised.wav"):
        write_audio(tmp_path / name, [0.3, 0.3])
    write_file(tmp_path / "talk.eaf", build_elan(*tiers, links=["talk_S1.wav", "talk_S2.wav"]))
    assert get_error(tmp_path).code == "ambiguous_microphone"
    write_file(tmp_path / "talk.eaf", build_elan(*tiers, links=["talk_S1.wav", "talk_S1_denoised.wav"]))
    assert read_fields(tmp_path, "audio") == ["talk_S1.wav"] * 2


@pytest.mark.parametrize(("name", "start"), [("talk.ml.vtt", "00"), ("talk.ml.srt", "08")])
def test_subtitles_in_two_languages_are_rejected_in_any_format_and_timing(tmp_path, name, start):
    write_recordings(tmp_path, "talk.wav")
    write_file(tmp_path / "talk.en.srt", "1\n00:00:00,000 --> 00:00:01,000\nhouse\n")
    header = "WEBVTT\n\n" if name.endswith("vtt") else "1\n"
    write_file(tmp_path / name, f"{header}00:00:{start}.000 --> 00:00:09.000\nviidu\n")
    assert get_error(tmp_path).code == "conflicting_transcripts"


def test_table_is_supplemented_by_transcripts_of_other_recordings(tmp_path):
    write_recordings(tmp_path, "a.wav", "story.wav", "more/b.wav", "source.wav")
    write_file(tmp_path / "clips.csv", "audio,text\na.wav,lina\n")
    write_elan(tmp_path / "story.eaf", "story.wav")
    write_file(tmp_path / "more/b.txt", "tesu")
    write_file(tmp_path / "source.srt", build_subtitles("Lina."))
    write_file(tmp_path / "a.srt", build_subtitles("translation"))
    assert sorted(item.text for item in read_corpus(tmp_path)) == ["lina", "mako", "tesu"]
    assert get_exclusion_codes(tmp_path)["source.srt"] == "superseded_transcript"

    write_file(tmp_path / "clips.csv", "audio,text,split\na.wav,lina,train\n")
    assert [item.text for item in read_corpus(tmp_path)] == ["lina"]


def test_nested_table_is_read_unless_it_repeats_the_listing(tmp_path):
    write_recordings(tmp_path, "a.wav", "more/b.wav", "copy/c.wav")
    tables = {".": "a.wav,mako", "more": "b.wav,lina", "copy": "c.wav,mako", "old": "../a.wav,maku"}
    for directory, row in tables.items():
        write_file(tmp_path / directory / "clips.csv", f"audio,text\n{row}\n")
    assert read_fields(tmp_path, "text") == ["mako", "lina"]


def test_bracketed_infix_in_subtitles_does_not_split_its_word(tmp_path):
    write_recordings(tmp_path, "talk.wav")
    write_file(tmp_path / "talk.srt", build_subtitles("s<um>ulat [door] ka[l]u"))
    assert read_fields(tmp_path, "text") == ["s<um>ulat ka[l]u"]


def test_conflicting_subtitles_are_rejected(tmp_path):
    write_recordings(tmp_path, "talk.wav")
    for language in ("en", "ml"):
        write_file(tmp_path / f"talk.{language}.srt", build_subtitles(language))
    assert get_error(tmp_path).code == "conflicting_transcripts"


@pytest.mark.parametrize("recording", ["out/x.wav", "new/x.wav"])
def test_elan_file_supersedes_its_exports(tmp_path, recording):
    write_recordings(tmp_path, recording)
    write_elan(tmp_path / "out/x.eaf", f"../{recording}")
    exports = {"x.TextGrid": build_textgrid(("a", ["one"])), "x.srt": build_subtitles("one"), "x.txt": "one"}
    for name, content in exports.items():
        write_file(tmp_path / "out" / name, content)
    assert [item.text for item in read_corpus(tmp_path / "out")] == ["mako"]
    assert get_exclusion_codes(tmp_path / "out") == dict.fromkeys(exports, "superseded_transcript")


@pytest.mark.parametrize("corrected_format", ["eaf", "textgrid", "srt", "json"])
def test_corrected_file_takes_precedence_over_drafts(tmp_path, corrected_format):
    write_recordings(tmp_path, "talk.wav")
    paths = {
        name: write_transcript(tmp_path, name, DRAFT) for name in ("eaf", "textgrid", "srt", "json", "txt")
    }
    replace_in_file(paths[corrected_format], "sopa rinu", "sopa rino", -1)
    assert read_fields(tmp_path, "text") == ["sopa rino"]
    assert read_fields(tmp_path, "text", accept_drafts=True) == ["mako lina tesu", "sopa rino", "ndiyo"]


def test_corrections_in_two_formats_are_combined(tmp_path):
    write_recordings(tmp_path, "talk.wav")
    replace_in_file(write_transcript(tmp_path, "eaf", DRAFT), "sopa rinu", "sopa rino")
    replace_in_file(write_transcript(tmp_path, "srt", DRAFT), "ndiyo", "ndio")
    assert sorted(read_fields(tmp_path, "text", accept_drafts=True)) == [
        "mako lina tesu",
        "ndio",
        "sopa rino",
    ]


def test_users_plain_text_takes_precedence_over_an_equal_draft(tmp_path):
    write_recordings(tmp_path, "talk.wav")
    write_transcript(tmp_path, "eaf", build_transcript("mako lina"))
    write_file(tmp_path / "talk.txt", "mako lina")
    assert read_fields(tmp_path, "text", "start") == [("mako lina", None)]


def test_export_of_a_draft_is_a_draft(tmp_path):
    write_recordings(tmp_path, "talk.wav")
    replace_in_file(write_transcript(tmp_path, "eaf", DRAFT), "sopa rinu", "sopa rino")
    write_file(tmp_path / "talk.srt", render(DRAFT, "srt").replace("sopa rinu", "sopa rino"))
    assert read_fields(tmp_path, "text") == ["sopa rino"]


@pytest.mark.parametrize("recorded_format", ["eaf", "json"])
def test_drafts_copied_without_the_output_manifest_are_not_references(tmp_path, recorded_format):
    write_recordings(tmp_path, "talk.wav")
    draft = build_transcript("sopa rinu", " ".join(f"makolina{index}" for index in range(20)))
    write_transcript(tmp_path, recorded_format, draft)
    assert render(draft, "srt").count("-->") > len(draft.segments)
    for name in ("srt", "txt"):
        write_file(tmp_path / f"talk.{name}", render(draft, name))
    assert get_error(tmp_path).code == "unedited_draft"


@pytest.mark.parametrize(
    ("name", "to"), [("t.csv", None), ("sub", None), ("sub", "kaldi"), ("sub", "audiofolder")]
)
def test_conversion_inside_a_corpus_does_not_hide_later_corrections(tmp_path, name, to):
    write_recordings(tmp_path, "talk.wav")
    write_file(tmp_path / "talk.txt", "mako")
    convert_corpus(tmp_path, tmp_path / name, to)
    write_file(tmp_path / "talk.txt", "maku")
    assert read_fields(tmp_path, "text") == ["maku"]
    assert read_fields(tmp_path / name, "text") == ["mako"]
    convert_corpus(tmp_path, tmp_path / name, to, overwrite=True)
    assert read_fields(tmp_path / name, "text") == ["maku"]


def test_partly_corrected_draft_yields_only_the_corrections(tmp_path, caplog):
    write_recordings(tmp_path, "talk.wav")
    path = write_transcript(tmp_path, "eaf", build_transcript(*(f"mako lina{index}" for index in range(49))))
    replace_in_file(path, "mako lina", "maku lina", 10)
    assert read_fields(tmp_path, "text") == [f"maku lina{index}" for index in range(10)]
    assert "39" in caplog.text and "`accept_drafts`" in caplog.text
