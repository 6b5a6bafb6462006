import contextlib
import random

import pytest
from formats.builders import (
    build_aligned,
    build_dependent,
    build_elan,
    build_subtitles,
    build_text_tier,
    build_textgrid,
    build_tier,
    build_transcript,
    write_file,
)

from fewhours.errors import UserError
from fewhours.formats import check_prose, detect_format, read_segments, render

ELAN = build_elan(build_text_tier("default", "salt & rice"))
TEXTGRID = build_textgrid(("speech", ["one", "two"]))
SUBRIP = "1\n00:00:01,000 --> 00:00:02,000\none\n\n2\n00:00:03,000 --> 00:00:04,000\ntwo\n"
FLEXTEXT = """<?xml version="1.0" encoding="utf-8"?>
<document><interlinear-text><paragraphs><paragraph><phrases>
<phrase begin-time-offset="200" end-time-offset="1800" speaker="Ana" media-file="m1">
<item type="txt" lang="sw">mimi ninasoma</item><item type="gls" lang="en">I read</item></phrase>
<phrase begin-time-offset="2000" end-time-offset="3800" speaker="Ben" media-file="m1"><words>
<word><item type="txt" lang="sw">wewe</item><item type="gls" lang="en">you</item></word>
<word><item type="punct" lang="sw">,</item></word><word><item type="punct" lang="sw">«</item></word>
<word><item type="txt" lang="sw">soma</item></word><word><item type="punct" lang="sw">»</item></word>
</words></phrase>
</phrases></paragraph></paragraphs><media-files><media guid="m1" location="talk.wav"/></media-files>
</interlinear-text></document>"""
TRANSCRIBER = """<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE Trans SYSTEM "trans-14.dtd">
<Trans audio_filename="talk"><Speakers><Speaker id="s1" name="Zoé"/><Speaker id="s2" name="Ben"/></Speakers>
<Turn speaker="s1" startTime="0" endTime="4"><Sync time="0"/>été <Event desc="rire"/> chaud
<Comment desc="door"/><Sync time="2"/>puis <Event desc="pi" type="pronounce"/></Turn>
<Turn speaker="s1 s2" startTime="4" endTime="5"><Sync time="4"/><Who nb="1"/>oui<Who nb="2"/>non</Turn>
</Trans>"""
CHAT = """@UTF8\n@Begin\n@Media:\ttalk, audio
*MOT:\t<mimi nina> [/] &-eh mimi (.) &=laughs \x15200_900\x15
\tnina:soma@s:swa 0ya kita(bu) [: daftari] +... \x15900_1800\x15
%eng:\tI am reading
\ta book
*CHI:\t+< yyy ice+cream ? \x152000_3800\x15
*CHI:\t0 [=! cries] .\n@End\n"""
STM = """;; comment
rec1 A ana 0.00 2.50 <o,f0,female> mimi { nina / @ } [noise] soma
rec1 B ben 2.50 3.00 IGNORE_TIME_SEGMENT_IN_SCORING
"""
AUDACITY = "0,250000\t1,750000\tmako lina\n\\\t100.0\t900.0\n2.000000\t2.500000\t\n3.000000\t4.500000\tsopa\n"
SAMPLES = {
    "a.eaf": ELAN,
    "a.TextGrid": TEXTGRID,
    "a.srt": SUBRIP,
    "a.vtt": build_subtitles("<v Ana>one", "two"),
    "a.flextext": FLEXTEXT,
    "a.trs": TRANSCRIBER,
    "a.cha": CHAT,
    "a.stm": STM,
    "a.ctm": "rec1 1 0.10 0.20 mimi 0.9\n",
    "a.txt": AUDACITY,
    "a.json": render(build_transcript("one two"), "json"),
}


def read_fields(path, content, *fields, encoding="utf-8", **options):
    annotations = read_segments(write_file(path, content, encoding), **options)
    rows = [tuple(getattr(annotation, field) for field in fields) for annotation in annotations]
    return [row[0] for row in rows] if len(fields) == 1 else rows


def test_elan_dependent_tiers_inherit_times_and_order(tmp_path):
    content = build_elan(
        build_tier("tx", build_aligned("a1", "t1", "t2", "one")),
        build_tier("words", build_dependent("a3", "a1", "ne", "a2"), build_dependent("a2", "a1", "o")),
    )
    assert read_fields(tmp_path / "a.eaf", content, "text", "start", "end", tiers=["words"]) == [
        ("o ne", 1, 2)
    ]


def test_elan_annotations_sharing_an_unaligned_slot_are_joined(tmp_path):
    annotations = [
        ("a2", "unaligned", "t2", "two"),
        ("a1", "t1", "unaligned", "one"),
        ("a3", "t2", "t3", "three"),
    ]
    content = build_elan(build_tier("default", *(build_aligned(*fields) for fields in annotations)))
    assert read_fields(tmp_path / "a.eaf", content, "text", "start", "end", "line") == [
        ("one two", 1, 2, 6),
        ("three", 2, 3, 7),
    ]


def test_elan_annotation_without_its_parent_has_no_times(tmp_path):
    content = build_elan(
        build_text_tier("ref", "1"),
        build_tier("tx", build_dependent("a", "deleted", "x"), build_dependent("b", "ref0", "y")),
    )
    assert read_fields(tmp_path / "a.eaf", content, "text", "start") == [("y", 0), ("x", None)]


def test_saymore_ignore_markers_are_skipped(tmp_path):
    content = build_elan(build_text_tier("Transcription", "one", "%ignore%", "two", "%junk%"))
    assert read_fields(tmp_path / "a.eaf", content, "text") == ["one", "two"]


@pytest.mark.parametrize("is_long", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrid_labels_can_contain_syntax(tmp_path, is_long, encoding):
    rng = random.Random(0)
    tokens = ['"', "\n", " ", "!", "item [2]:", "xmin = 3", "ക", "5", '"IntervalTier"']
    labels = ["".join(rng.choices(tokens, k=rng.randrange(5))) for _ in range(200)]
    content = build_textgrid(("speech", labels), ("notes", ["wind"]), is_long=is_long)
    expected = [(index, " ".join(label.split())) for index, label in enumerate(labels) if label.strip()]
    assert read_fields(tmp_path / "a.TextGrid", content, "start", "text", encoding=encoding) == expected


def test_textgrid_decodes_trigraphs_and_skips_pause_labels(tmp_path):
    labels = [r"\nga\sh\ef t\ct\:fma", "_", r'gr\u"ne \S<a\~^ \bsng a\qq']
    content = build_textgrid(("speech", labels))
    assert read_fields(tmp_path / "a.TextGrid", content, "text") == [
        "ŋaʃɛ tɔːma",
        "grüne Ša\u0303 \\ng a\\qq",
    ]


def test_real_textgrids_are_parsed(data):
    directory = data / "formats/textgrid"
    for name in ("mary", "mary_longfile"):
        words = read_segments(directory / f"{name}.TextGrid", ["word"])
        assert [word.text for word in words] == ["mary", "rolled", "the", "barrel"]
    assert [phone.text for phone in read_segments(directory / "bobby_phones_elan.TextGrid")][:2] == [
        "B",
        "AA1",
    ]


def test_subrip_removes_markup_and_keeps_numeric_text(tmp_path):
    content = (
        "1\n00:00:01,000 --> 00:00:02,500\n{\\an8}<i>It was</i>\n1984\n\n"
        "2\n00:00:03,000 --> 00:00:04,000\n[music] ♪\n"
        "3\n01:00:05,000 --> 01:00:06,000 X1:1\n<font color=red>42</font> [inaudible]\n"
    )
    assert read_fields(tmp_path / "a.srt", content, "text", "start", "end") == [
        ("It was 1984", 1, 2.5),
        ("42 [inaudible]", 3605, 3606),
    ]


def test_subrip_unpadded_field_is_milliseconds(tmp_path):
    assert read_fields(tmp_path / "a.srt", "1\n0:0:0,50 --> 0:0:2,5\nx\n", "start", "end") == [(0.05, 2.005)]


def test_webvtt_skips_notes_styles_and_cue_identifiers(tmp_path):
    content = (
        "WEBVTT\n\nSTYLE\n::cue { color: red }\n\nintro\n00:01.000 --> 00:02.000 align:start\n"
        "<v.loud Anu>salt &amp; <00:01.500><c>rice</c>\n\nNOTE check\n\nnext\n00:03.000 --> 00:04.000\nyes\n"
    )
    assert read_fields(tmp_path / "a.vtt", content, "text", "speaker") == [
        ("salt & rice", "Anu"),
        ("yes", None),
    ]
    content = build_subtitles("x", "y", separator="\n \nidentifier\n")
    assert read_fields(tmp_path / "a.vtt", content, "text") == ["x", "y"]


@pytest.mark.parametrize("name", ["a.vtt", "a.srt"])
def test_rolling_caption_lines_are_deduplicated(tmp_path, name):
    content = build_subtitles(
        " \nhi<00:00:00.500><c> all</c>", "hi all\n ", "hi all\nyes", "yes\n ", "yes\nyes"
    )
    assert read_fields(tmp_path / name, content, "start", "text") == [(0, "hi all"), (2, "yes"), (4, "yes")]


def test_repeated_cue_text_is_kept_without_rolling(tmp_path):
    assert read_fields(tmp_path / "a.vtt", build_subtitles("yes", "yes", "a\n \nb"), "text") == [
        "yes",
        "yes",
        "a b",
    ]


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        (["Amina Juma: mimi", "Baraka Ali: wewe"], [("Amina Juma", "mimi"), ("Baraka Ali", "wewe")]),
        (["amina: mimi", "amina: takò:'a"], [("amina", "mimi"), ("amina", "takò:'a")]),
        (["wenré: ka", "takó: ni"], [(None, "wenré: ka"), (None, "takó: ni")]),
        (["Wenré: takò:'a", "Ahsé: ni"], [(None, "Wenré: takò:'a"), (None, "Ahsé: ni")]),
        (["Anasema: ndiyo", "hapana"], [(None, "Anasema: ndiyo"), (None, "hapana")]),
    ],
)
def test_speaker_labels_are_distinguished_from_length_marks(tmp_path, bodies, expected):
    assert read_fields(tmp_path / "a.vtt", build_subtitles(*bodies), "speaker", "text") == expected


def test_flextext_reads_baseline_without_glosses(tmp_path):
    assert read_fields(tmp_path / "a.flextext", FLEXTEXT, "text", "start", "end", "speaker", "recording") == [
        ("mimi ninasoma", 0.2, 1.8, "Ana", "talk.wav"),
        ("wewe, «soma»", 2, 3.8, "Ben", "talk.wav"),
    ]


def test_transcriber_reads_declared_encoding_and_overlapping_turns(tmp_path):
    fields = ("text", "start", "end", "speaker")
    assert read_fields(tmp_path / "a.trs", TRANSCRIBER, *fields, encoding="latin-1") == [
        ("été chaud", 0, 2, "Zoé"),
        ("puis xxx", 2, 4, "Zoé"),
        ("oui", 4, 5, "Zoé"),
        ("non", 4, 5, "Ben"),
    ]


def test_chat_reads_spoken_words_without_codes(tmp_path):
    assert read_fields(tmp_path / "a.cha", CHAT, "text", "start", "end", "speaker", "line") == [
        ("mimi nina eh mimi ninasoma kitabu", 0.2, 1.8, "MOT", 4),
        ("xxx ice cream", 2, 3.8, "CHI", 8),
    ]


def test_stm_and_ctm_fields_are_parsed(tmp_path):
    assert read_fields(tmp_path / "a.stm", STM, "recording", "channel", "speaker", "text", "is_ignored") == [
        ("rec1", 1, "ana", "mimi nina soma", False),
        ("rec1", 2, "ben", "", True),
    ]
    assert read_fields(tmp_path / "a.ctm", SAMPLES["a.ctm"], "text", "start", "end") == [("mimi", 0.1, 0.3)]


def test_audacity_labels_are_timed_segments(tmp_path):
    assert read_fields(tmp_path / "a.txt", AUDACITY, "text", "start", "end") == [
        ("mako lina", 0.25, 1.75),
        ("sopa", 3, 4.5),
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [(SUBRIP, "srt"), (TEXTGRID, "textgrid"), (SAMPLES["a.vtt"], "vtt"), ("1 ka", "txt")],
)
def test_txt_format_is_detected_from_content(tmp_path, content, expected):
    assert detect_format(write_file(tmp_path / "a.txt", content)).name == expected


@pytest.mark.parametrize(
    "content",
    [
        FLEXTEXT,
        "{\\rtf1\\ansi mako}",
        '{"text": "mako"}',
        "\\ref 001\n\\tx mako lina\n\\ft the dog\n",
        "[Amina Juma] 10:02:03\nmimi ninasoma\n\n[Baraka] 10:02:09\nwewe\n",
        "00:00:01 Amina: mimi\n",
        "Speaker 1  0:03\nmimi ninasoma\n",
        "[00:01.000 --> 00:02.000] mimi\n",
        "0 46797 mimi ninasoma\n",
        "0.25 1.75 mimi\n",
        "Ana\t\t250\t1750\tmimi\n",
        "Speaker: Ana\nDate: 2020-01-01\n",
        "clips/a.wav\nclips/b.wav\n",
    ],
)
def test_check_prose_rejects_structured_text(tmp_path, content):
    with pytest.raises(UserError) as error:
        check_prose(content, tmp_path)
    assert (error.value.code, error.value.path) == ("not_prose", tmp_path)


@pytest.mark.parametrize(
    "line",
    ["<noise> mako", "[laughs] {cough} ka", "ANA: saa 10:30 leo", "1:12 Yesu", "1 2 3", "n!ae @ka *ti"],
)
def test_prose_with_marks_and_numbers_is_accepted(tmp_path, line):
    assert read_fields(tmp_path / "a.txt", line, "text", "start") == [(line, None)]


@pytest.mark.parametrize(
    ("name", "content", "code", "line"),
    [
        ("a.eaf", ELAN[:-9], "invalid_xml", 6),
        ("a.eaf", "<html/>", "unexpected_xml_root", 1),
        ("a.eaf", build_elan(build_tier("a", build_dependent("a1", "a1", "x"))), "invalid_elan_file", None),
        ("a.TextGrid", TEXTGRID[:-20], "invalid_textgrid", 20),
        ("a.TextGrid", "ooBinaryFile\x08TextGrid", "unsupported_textgrid_form", 1),
        ("a.srt", "1\n00:00:01,000 --> soon\nx\n", "invalid_cue_timing", 2),
        ("a.cha", "mako", "invalid_chat_file", 1),
        ("a.stm", "rec 1 ana 0 nan x", "invalid_time", 1),
        ("a.ctm", "\nrec 1 0.5", "missing_nist_field", 2),
        ("a.txt", AUDACITY + "mako\n", "invalid_audacity_label", 5),
        ("a.json", SAMPLES["a.json"].replace('"version": 2', '"version": 3'), "newer_format_version", None),
    ],
)
def test_invalid_file_error_has_code_path_and_line(tmp_path, name, content, code, line):
    with pytest.raises(UserError) as error:
        read_segments(write_file(tmp_path / name, content))
    assert (error.value.code, error.value.path, error.value.line) == (code, tmp_path / name, line)


@pytest.mark.parametrize("name", SAMPLES)
def test_bom_line_endings_and_suffix_case_do_not_change_result(tmp_path, name):
    expected = read_segments(write_file(tmp_path / name, SAMPLES[name]))
    assert expected
    for encoding in ("utf-8-sig", "utf-16"):
        path = write_file(tmp_path / encoding / name.upper(), SAMPLES[name].replace("\n", "\r\n"), encoding)
        assert read_segments(path) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_raises_only_user_error(tmp_path, name):
    rng, content = random.Random(0), SAMPLES[name]
    for _ in range(150):
        start = rng.randrange(len(content))
        insertion = rng.choice(
            ["", "-1", "1e999", '"', "\n", "null", "<", content[rng.randrange(len(content)) :][:30]]
        )
        path = write_file(tmp_path / name, content[:start] + insertion + content[start + rng.randrange(12) :])
        with contextlib.suppress(UserError):
            assert all(annotation.line >= 1 for annotation in read_segments(path))
