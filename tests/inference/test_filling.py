"""`transcribe` with the user's own ELAN files and TextGrids."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from formats.eaf_schema import validate_eaf
from inference.tones import generate_noise, write_wav
from tiny import TONE_FREQUENCIES, synthesize_tones

from fewhours.audio import SAMPLE_RATE
from fewhours.errors import UserError
from fewhours.formats import read_document, read_segments
from fewhours.formats.textgrid import GridInterval, GridTier, parse_textgrid, serialize_tiers
from fewhours.workflows.transcribe import transcribe

pytestmark = pytest.mark.usefixtures("level_vad", "load_calls")

LETTERS = [letter for letter in TONE_FREQUENCIES if letter != " "]
WORDS = [LETTERS[0] + LETTERS[1], LETTERS[1] + LETTERS[2], LETTERS[2] + LETTERS[0]]
SLOT_SECONDS = 2
TYPES = """
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="aligned" TIME_ALIGNABLE="true"/>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="linked" TIME_ALIGNABLE="false" CONSTRAINTS="Symbolic_Association"/>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="divided" TIME_ALIGNABLE="true" CONSTRAINTS="Time_Subdivision"/>
<LANGUAGE LANG_ID="und"/>
<CONSTRAINT STEREOTYPE="Symbolic_Association"/><CONSTRAINT STEREOTYPE="Time_Subdivision"/>
<CONTROLLED_VOCABULARY CV_ID="genres"><DESCRIPTION LANG_REF="und">Genres</DESCRIPTION></CONTROLLED_VOCABULARY>
"""


def synthesize_slots(words):
    """Return audio in which word `index` starts at `index * SLOT_SECONDS`."""
    samples = generate_noise(SLOT_SECONDS * len(words))
    for index, word in enumerate(words):
        tones, offset = synthesize_tones(f" {word} ") if word else [], index * SLOT_SECONDS * SAMPLE_RATE
        samples[offset : offset + len(tones)] += np.asarray(tones, np.float32)
    return samples


def format_tier(name, texts=(), parent=None, linguistic_type=None):
    """Item `index` of `texts` spans slot `index`; None omits the annotation."""
    rows = []
    for index, text in enumerate(texts):
        tag = "REF_ANNOTATION" if parent else "ALIGNABLE_ANNOTATION"
        link = f'TIME_SLOT_REF1="ts{index}" TIME_SLOT_REF2="ts{index + 1}"'
        link = f'ANNOTATION_REF="{parent.replace("@", "")}{index}"' if parent else link
        value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
        if text is not None:
            annotation_id = f"{name.replace('@', '')}{index}"
            rows.append(
                f'<ANNOTATION><{tag} ANNOTATION_ID="{annotation_id}" {link}>{value}</{tag}></ANNOTATION>'
            )
    attributes = f'LINGUISTIC_TYPE_REF="{linguistic_type or ("linked" if parent else "aligned")}"'
    attributes += f' PARENT_REF="{parent}"' if parent else ""
    return f'<TIER TIER_ID="{name}" {attributes}>{"".join(rows)}</TIER>'


def write_elan(name, *tiers, media=("talk.wav",), origin_ms=0):
    slots = (f'<TIME_SLOT TIME_SLOT_ID="ts{n}" TIME_VALUE="{n * SLOT_SECONDS * 1000}"/>' for n in range(4))
    links = (
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/field/{file_name}" TIME_ORIGIN="{origin_ms}" '
        f'MIME_TYPE="{"video/mp4" if file_name.endswith("mp4") else "audio/x-wav"}"/>'
        for file_name in media
    )
    Path(name).write_text(
        '<ANNOTATION_DOCUMENT AUTHOR="Ana" DATE="2020-01-01T00:00:00Z" VERSION="3.0">'
        f'<HEADER>{"".join(links)}<PROPERTY NAME="URN">urn:1</PROPERTY>'
        f"</HEADER><TIME_ORDER>{''.join(slots)}</TIME_ORDER>{''.join(tiers)}{TYPES}</ANNOTATION_DOCUMENT>"
    )


def write_textgrid(name, **texts_by_tier):
    tiers = [
        GridTier(
            tier_name,
            [GridInterval(n * SLOT_SECONDS, (n + 1) * SLOT_SECONDS, text) for n, text in enumerate(texts)],
        )
        for tier_name, texts in texts_by_tier.items()
    ]
    tiers.append(GridTier("beats", [GridInterval(0.1234567, 0.1234567, "H*")], has_intervals=False))
    Path(name).write_text(serialize_tiers(tiers, 6))


def list_elements(path):
    elements = ElementTree.parse(path).iter()
    return [(item.tag, item.attrib, (item.text or "").strip()) for item in elements]


def list_texts(path, *tiers):
    return [(item.text, item.is_draft) for item in read_segments(Path(path), tiers)]


@pytest.fixture(autouse=True)
def recording(load_calls):
    write_wav("talk.wav", [synthesize_slots(WORDS)])


@pytest.fixture(autouse=True)
def validate_elan_files(tmp_path):
    """Every ELAN file that a test reads or produces must satisfy the schema."""
    yield
    for path in tmp_path.rglob("*.e[at]f"):
        validate_eaf(path)


def test_fill_changes_only_empty_annotations_and_records_them_as_drafts():
    write_elan("talk.eaf", format_tier("tx", ["", "Typed.", " "]), format_tier("ft", ["x", "", "z"], "tx"))
    original = Path("talk.eaf").read_bytes()
    transcribe("model", "talk.eaf", out="filled.eaf")
    assert Path("talk.eaf").read_bytes() == original
    assert list_texts("filled.eaf") == [(WORDS[0], True), ("Typed.", False), (WORDS[2], True)]
    elements = [item for item in list_elements("filled.eaf") if item[1] != {"NAME": "fewhours.drafts"}]
    pairs = zip(list_elements("talk.eaf"), elements, strict=True)
    assert [after[2] for before, after in pairs if before != after] == [WORDS[0], WORDS[2]]


def test_fill_selects_the_empty_parent_of_tiers_that_have_text():
    write_elan("talk.eaf", format_tier("default", [""] * 3), format_tier("UPOS", ["X", None, "Y"], "default"))
    transcribe("model", "talk.eaf", out="filled.eaf")
    assert list_texts("filled.eaf", "default") == [(word, True) for word in WORDS]
    assert list_texts("filled.eaf", "UPOS") == [("X", False), ("Y", False)]


def test_fill_creates_missing_annotations_of_a_dependent_tier():
    write_elan("talk.eaf", format_tier("ref", ["t.01", "t.02"]), format_tier("tx", [None, ""], "ref"))
    transcribe("model", "talk.eaf", out="filled.eaf")
    assert list_texts("filled.eaf") == [(word, True) for word in WORDS[:2]]


def test_fill_applies_the_media_offset():
    write_elan("talk.eaf", format_tier("tx", ["", ""]), origin_ms=1000 * SLOT_SECONDS)
    transcribe("model", "talk.eaf", out="filled.eaf")
    assert list_texts("filled.eaf") == [(word, True) for word in WORDS[1:]]


def test_filling_a_second_tier_keeps_the_drafts_of_the_first():
    write_elan("talk.eaf", format_tier("tx@Ana", [""]), format_tier("tx@Ben", [None, ""]))
    transcribe("model", "talk.eaf", out="first.eaf", tiers="tx@Ana")
    transcribe("model", "first.eaf", out="second.eaf", tiers="tx@Ben")
    assert list_texts("second.eaf") == [(word, True) for word in WORDS[:2]]


def test_fill_reads_each_speaker_from_their_own_recording():
    write_wav("ana.wav", [synthesize_slots([WORDS[0], "", WORDS[2]])])
    write_wav("ben.wav", [synthesize_slots(["", WORDS[1], ""])])
    tiers = format_tier("tx@Ana", ["", None, ""]), format_tier("tx@Ben", [None, ""])
    write_elan("pair.eaf", *tiers, media=("ben.wav", "ana.wav"))
    transcribe("model", "pair.eaf", out="filled.eaf")
    assert list_texts("filled.eaf") == [(word, True) for word in WORDS]


@pytest.mark.parametrize(
    ("path", "other_text", "tiers"),
    [("pair.eaf", "Typed.", None), ("pair.eaf", "", "tx@Ben"), ("pair.TextGrid", "Typed.", "tx@Ben")],
)
def test_one_speaker_is_filled_from_their_own_channel(path, other_text, tiers):
    # Ana speaks throughout, and is louder than Ben in the downmix.
    write_wav("pair.wav", [2 * synthesize_slots([WORDS[0]] * 3), synthesize_slots(["", WORDS[1], ""])])
    texts = {"tx@Ana": [other_text, None, other_text], "tx@Ben": [None, ""]}
    write_elan("pair.eaf", *(format_tier(*item) for item in texts.items()), media=["pair.wav"])
    write_textgrid("pair.TextGrid", **{"tx@Ana": [other_text, "", other_text], "tx@Ben": [""] * 3})
    transcribe("model", path, out="filled", tiers=tiers)
    assert list_texts(f"filled/{path}", "tx@Ben") == [(WORDS[1], True)]


def test_unused_default_tier_is_no_candidate_for_filling():
    write_elan("talk.eaf", format_tier("default"), format_tier("Ana", [""] * 3))
    transcribe("model", "talk.eaf", out="filled.eaf")
    assert list_texts("filled.eaf", "Ana") == [(word, True) for word in WORDS]


def test_template_keeps_its_annotations_for_its_linked_video():
    Path("talk.mp4").write_bytes(Path("talk.wav").read_bytes())
    write_elan("talk.eaf", format_tier("tx", [None, "Typed."]), media=["talk.wav", "talk.mp4"])
    transcribe("model", "talk.mp4", out="more.eaf", template="talk.eaf")
    assert list_texts("more.eaf") == [(WORDS[0], True), ("Typed.", False), (WORDS[2], True)]


def test_template_of_an_unpaired_copy_of_the_recording_is_reported(caplog):
    Path("copy").mkdir()
    write_wav("copy/talk.wav", [synthesize_slots(WORDS)])
    write_elan("talk.eaf", format_tier("tx", [None, "Typed."]))
    transcribe("model", "copy/talk.wav", out="more.eaf", template="talk.eaf")
    [warning] = [record for record in caplog.records if record.levelname == "WARNING"]
    assert warning.args == (Path("talk.eaf"), Path("copy/talk.wav"))


@pytest.mark.parametrize("template", ["other.eaf", "other.etf"])
def test_template_gives_its_structure_without_another_recordings_annotations(template):
    tiers = format_tier("ref", ["t.01"]), format_tier("tx", ["Typed."], "ref"), format_tier("ft", ["x"], "tx")
    write_elan(template, *tiers, media=["other.wav"])
    transcribe("model", "talk.wav", out="drafts", template=template, formats=["eaf", "srt"])
    document = read_document(Path("drafts/talk.eaf"))
    assert [(tier.name, tier.parent) for tier in document.tiers] == [
        ("ref", None),
        ("tx", "ref"),
        ("ft", "tx"),
    ]
    assert list_texts("drafts/talk.eaf") == list_texts("drafts/talk.srt") == [(" ".join(WORDS), True)]
    assert [link.locations[0] for link in document.media_links] == ["../talk.wav"]
    content = Path("drafts/talk.eaf").read_text("utf-8")
    assert "genres" in content
    assert not re.search(r"urn:1|t\.01|Typed", content)


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
@pytest.mark.parametrize("silent_slot_count", [0, 13], ids=["one draft spans it", "a draft per word"])
def test_template_of_the_same_recording_keeps_its_annotations(suffix, silent_slot_count):
    write_wav("talk.wav", [synthesize_slots([*WORDS, *[""] * silent_slot_count])])
    write_elan("talk.eaf", format_tier("tx", [None, "Typed."]))
    write_textgrid("talk.TextGrid", tx=["", "Typed.", ""])
    transcribe("model", "talk.wav", out=f"more{suffix}", template=f"talk{suffix}")
    assert list_texts(f"more{suffix}") == [(WORDS[0], True), ("Typed.", False), (WORDS[2], True)]


@pytest.mark.parametrize("origin_slot_count", [0, 1])
def test_template_of_the_same_recording_has_its_empty_annotations_filled(origin_slot_count):
    write_wav("talk.wav", [synthesize_slots([""] * origin_slot_count + WORDS)])
    tiers = format_tier("ref", ["t.01", "t.02"]), format_tier("tx", ["", "Typed."], "ref")
    write_elan("talk.eaf", *tiers, origin_ms=1000 * SLOT_SECONDS * origin_slot_count)
    transcribe("model", "talk.wav", out="more.eaf", template="talk.eaf")
    assert list_texts("more.eaf") == [(WORDS[0], True), ("Typed.", False), (WORDS[2], True)]
    assert read_segments(Path("more.eaf"))[0].end == SLOT_SECONDS


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
def test_template_tier_gets_no_draft_of_another_speakers_annotation(suffix):
    write_elan("talk.eaf", format_tier("tx@Ana", ["Typed."]), format_tier("tx@Ben", [None, "Typed too."]))
    write_textgrid("talk.TextGrid", **{"tx@Ana": ["Typed.", "", ""], "tx@Ben": ["", "Typed too.", ""]})
    transcribe("model", "talk.wav", out=f"more{suffix}", template=f"talk{suffix}", tiers="tx@Ana")
    assert list_texts(f"more{suffix}") == [("Typed.", False), ("Typed too.", False), (WORDS[2], True)]


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
@pytest.mark.parametrize("is_labeled", [False, True])
def test_template_with_speakers_gets_a_tier_for_each(suffix, is_labeled):
    turns = [WORDS[0], "", WORDS[1], ""] * 4
    write_wav("talk.wav", [synthesize_slots(turns), synthesize_slots(["", *turns[:-1]])])
    texts = {"tx@Ana": ["Typed."], "tx@Ben": ["", "Typed too."]} if is_labeled else {"tx": []}
    write_elan("talk.eaf", *(format_tier(name, [text or None for text in texts[name]]) for name in texts))
    write_textgrid("talk.TextGrid", **texts)
    transcribe("model", "talk.wav", out=f"more{suffix}", template=f"talk{suffix}", speakers=2)
    segments = read_segments(Path(f"more{suffix}"))
    assert [item.speaker for item in segments] == (["Ana", "Ben"] if is_labeled else ["S1", "S2"]) * 8
    assert sum(not item.is_draft for item in segments) == 2 * is_labeled


@pytest.mark.parametrize("suffix", ["", "@Ana"])
def test_new_speakers_get_the_dependent_tiers_of_the_template(suffix):
    turns = [WORDS[0], "", WORDS[1], ""] * 4
    write_wav("talk.wav", [synthesize_slots(turns), synthesize_slots(["", *turns[:-1]])])
    parents = {"ref": None, "tx": "ref", "ft": "ref", "mb": "tx", "ge": "mb"}
    tiers = (format_tier(name + suffix, (), parent and parent + suffix) for name, parent in parents.items())
    write_elan("project.etf", *tiers, media=())
    transcribe("model", "talk.wav", out="talk.eaf", template="project.etf", speakers=2)
    assert {tier.name: tier.parent for tier in read_document(Path("talk.eaf")).tiers} == {
        name + speaker: parent and parent + speaker
        for speaker in (suffix, "@S1", "@S2")
        for name, parent in parents.items()
    }


def test_textgrid_fill_changes_only_the_empty_strings():
    write_textgrid("talk.TextGrid", sentences=["", "Typed.", ""], notes=["", "x", ""])
    original = Path("talk.TextGrid").read_text("utf-8")
    transcribe("model", "talk.TextGrid", out="filled.TextGrid")
    expected = original.replace('""', f'"{WORDS[0]}"', 1).replace('""', f'"{WORDS[2]}"', 1)
    assert Path("filled.TextGrid").read_text("utf-8") == expected
    assert list_texts("filled.TextGrid") == [(WORDS[0], True), ("Typed.", False), (WORDS[2], True)]


def test_textgrid_fill_skips_pauses_in_which_another_speaker_talks():
    write_textgrid("talk.TextGrid", **{"tx@Ana": ["", "", "Typed."], "tx@Ben": ["", "Ben's turn.", ""]})
    transcribe("model", "talk.TextGrid", out="filled.TextGrid", tiers="tx@Ana")
    assert list_texts("filled.TextGrid", "tx@Ana") == [(WORDS[0], True), ("Typed.", False)]


@pytest.mark.parametrize(
    ("name", "interval", "is_speaker"),
    [
        ("Ben", GridInterval(2.1, 3.9, "Ben's turn."), True),
        ("Castellano", GridInterval(2, 4, "Una frase."), False),
        ("UPOS", GridInterval(2.1, 3.9, "NOUN"), False),
        ("notes", GridInterval(2.1, 3.9, "a dog barks"), False),
    ],
)
def test_textgrid_fill_recognizes_tiers_that_are_named_after_speakers(name, interval, is_speaker):
    intervals = [GridInterval(0, 2, ""), GridInterval(2, 4, ""), GridInterval(4, 6, "Typed.")]
    Path("talk.TextGrid").write_text(
        serialize_tiers([GridTier("Ana", intervals), GridTier(name, [interval])], 6)
    )
    transcribe("model", "talk.TextGrid", out="filled.TextGrid", tiers="Ana")
    assert ((WORDS[1], True) in list_texts("filled.TextGrid", "Ana")) != is_speaker


def test_textgrid_template_keeps_tier_names_and_types():
    write_textgrid("other.TextGrid", notes=["x"], sentences=["Typed."])
    transcribe("model", "talk.wav", out="talk.TextGrid", template="other.TextGrid")
    tiers = parse_textgrid(Path("talk.TextGrid"), None).tiers
    assert [(tier.name, tier.has_intervals, [item.text for item in tier.intervals]) for tier in tiers] == [
        ("notes", True, [""]),
        ("sentences", True, [" ".join(WORDS)]),
        ("beats", False, []),
    ]


@pytest.mark.parametrize(
    ("audio", "options", "code"),
    [
        ("typed.eaf", {}, "no_empty_annotation"),
        ("unsegmented.TextGrid", {"out": "out.TextGrid"}, "no_empty_annotation"),
        ("orphan.eaf", {}, "recording_not_found"),
        ("talk.eaf", {"tiers": "absent"}, "unknown_tier"),
        ("talk.eaf", {"out": "talk.eaf", "overwrite": True}, "output_is_input"),
        ("talk.eaf", {"out": None}, "output_required"),
        ("talk.eaf", {"out": "out.srt"}, "conflicting_formats"),
        (["talk.eaf", "talk.wav"], {}, "mixed_inputs"),
        ("talk.wav", {"template": "speakers.etf"}, "ambiguous_tier"),
        ("talk.wav", {"template": "unnamed.etf"}, "ambiguous_tier"),
        ("talk.wav", {"template": "unnamed.etf", "speakers": 2}, "ambiguous_tier"),
        ("talk.wav", {"template": "unnamed.etf", "speakers": 2, "tiers": ["one", "two"]}, "ambiguous_tier"),
        ("talk.wav", {"template": "divided.etf", "tiers": "tx"}, "constrained_tier"),
        ("talk.wav", {"template": "talk.eaf", "out": "talk.eaf", "overwrite": True}, "output_is_input"),
        ("talk.wav", {"template": "talk.wav"}, "unsupported_template"),
        ("talk.wav", {"speakers": "many"}, "invalid_speaker_count"),
        ("talk.eaf", {"speakers": 2}, "speakers_with_annotations"),
        ("talk.wav", {"tiers": "tx"}, "tiers_without_target"),
    ],
)
def test_invalid_input_is_rejected_before_the_model_loads(load_calls, audio, options, code):
    write_elan("talk.eaf", format_tier("tx", [""]))
    write_elan("typed.eaf", format_tier("tx", ["Typed."]), format_tier("ft", [""], "tx"))
    write_elan("orphan.eaf", format_tier("tx", [""]), media=["missing.wav"])
    write_elan("speakers.etf", format_tier("tx@Ana"), format_tier("tx@Ben"), media=())
    write_elan("unnamed.etf", format_tier("one"), format_tier("two"), media=())
    write_elan("divided.etf", format_tier("ref"), format_tier("tx", (), "ref", "divided"), media=())
    write_textgrid("unsegmented.TextGrid", tx=[])
    contents = {path: path.read_bytes() for path in Path().glob("*.*")}
    with pytest.raises(UserError) as caught:
        transcribe("model", audio, **{"out": "out.eaf"} | options)
    assert caught.value.code == code
    assert not load_calls
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == contents
