"""In-place editing of ELAN files that have dependent tiers of every type."""

import random
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import pympi
import pytest

from fewhours.formats import read_segments, render
from fewhours.formats.elan_transcript import ElanTranscript, InvalidEditError
from fewhours.transcript import Segment, Transcript

DEPENDENT_WORDS = ["one", "two", "k", "t", "m", "GO", "ka", "ti", "mu", "na", "cough", "door"]
SLOT_TIMES = [1000, None, 3000, 4000, 4500, 6000, 1200, 1400, 5000, 5500]


def format_tier(name, linguistic_type, parent, *annotations):
    elements = []
    for key, link, text in annotations:
        if isinstance(link, tuple):
            tag, attributes = "ALIGNABLE", f'TIME_SLOT_REF1="ts{link[0]}" TIME_SLOT_REF2="ts{link[1]}"'
        else:
            tag, attributes = "REF", f'ANNOTATION_REF="{link}"'.replace(" ", '" PREVIOUS_ANNOTATION="')
        elements.append(
            f'<ANNOTATION><{tag}_ANNOTATION ANNOTATION_ID="{key}" {attributes}>'
            f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{tag}_ANNOTATION></ANNOTATION>"
        )
    parent_attribute = f'PARENT_REF="{parent}@Anu"' if parent else ""
    return (
        f'<TIER TIER_ID="{name}@Anu" PARTICIPANT="Anu" LINGUISTIC_TYPE_REF="{linguistic_type}" '
        f"{parent_attribute}>{''.join(elements)}</TIER>"
    )


def write_document(path, *tiers):
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="ts{number}" ' + (f'TIME_VALUE="{time}"/>' if time else "/>")
        for number, time in enumerate(SLOT_TIMES, 1)
    )
    types = "".join(
        f'<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="{name}" CONSTRAINTS="{name}"/>'
        for name in ("Time_Subdivision", "Included_In", "Symbolic_Association", "Symbolic_Subdivision")
    )
    path.write_text(
        '<ANNOTATION_DOCUMENT AUTHOR="A" FORMAT="3.0" VERSION="3.0" xsi:noNamespaceSchemaLocation="x" '
        'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><HEADER>'
        '<MEDIA_DESCRIPTOR MEDIA_URL="file:///a.wav" MIME_TYPE="audio/x-wav"/>'
        '<PROPERTY NAME="URN">x</PROPERTY>'
        f"</HEADER><TIME_ORDER>{slots}</TIME_ORDER>{''.join(tiers)}"
        f'<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="root"/>{types}<CONTROLLED_VOCABULARY CV_ID="v"/>'
        "</ANNOTATION_DOCUMENT>",
        encoding="utf-8",
    )
    return path


@pytest.fixture
def path(tmp_path):
    return write_document(
        tmp_path / "a.eaf",
        format_tier("tx", "root", None, ("a1", (1, 3), "ka ti"), ("a2", (4, 6), "mu na")),
        format_tier("ft", "Symbolic_Association", "tx", ("a3", "a1", "one"), ("a4", "a2", "two")),
        format_tier(
            "mb", "Symbolic_Subdivision", "tx", ("a5", "a1", "k"), ("a6", "a1 a5", "t"), ("a7", "a2", "m")
        ),
        format_tier("ge", "Symbolic_Association", "mb", ("a8", "a7", "GO")),
        format_tier(
            "words",
            "Time_Subdivision",
            "tx",
            *[("a9", (1, 2), "ka"), ("a10", (2, 3), "ti"), ("a11", (4, 5), "mu"), ("a12", (5, 6), "na")],
        ),
        format_tier("notes", "Included_In", "tx", ("a13", (7, 8), "cough"), ("a14", (9, 10), "door")),
    )


def save_and_validate(transcript, path):
    """Write the file, check ELAN's constraints, and return each tier's texts by parent id."""
    path.write_text(transcript.serialize(), encoding="utf-8")
    root = ElementTree.parse(path).getroot()
    slot_order = {slot.get("TIME_SLOT_ID"): index for index, slot in enumerate(root.iter("TIME_SLOT"))}
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    document, texts = pympi.Eaf(str(path)), {}
    for name, (aligned, references, attributes, _) in document.tiers.items():
        parent_tier = document.tiers.get(attributes.get("PARENT_REF"))
        for parent_id, text, previous_id, _ in references.values():
            assert parent_id in parent_tier[0] | parent_tier[1]
            assert previous_id is None or references[previous_id][0] == parent_id
            texts.setdefault(name, {}).setdefault(parent_id, []).append(text)
        assert all(slot_order[start] < slot_order[end] for start, end, *_ in aligned.values())
        assigned_count = 0
        for parent_id, (parent_start, parent_end, *_) in (
            parent_tier[0].items() if aligned and parent_tier else ()
        ):
            if attributes["LINGUISTIC_TYPE_REF"] == "Included_In":
                bounds = range(int(times[parent_start]), int(times[parent_end]) + 1)
                children = [
                    item for item in aligned.values() if all(int(times[s]) in bounds for s in item[:2])
                ]
            else:
                successors, children, slot = {item[0]: item for item in aligned.values()}, [], parent_start
                while slot in successors and slot != parent_end:
                    children.append(successors[slot])
                    slot = successors[slot][1]
                assert slot == parent_end or not children
            assigned_count += len(children)
            if children:
                texts.setdefault(name, {})[parent_id] = [item[2] for item in children]
        assert not parent_tier or assigned_count == len(aligned)
    assert ElanTranscript.read(path).segments == transcript.segments
    return texts


def test_text_edit_changes_only_its_annotation_and_the_draft_record(path):
    expected = ElementTree.canonicalize(
        path.read_text("utf-8").replace("mu na", "x &amp; y"), strip_text=True
    )
    transcript = ElanTranscript.read(path)
    transcript.apply_edits({"a2": replace(transcript.segments["a2"], text="x & y")})
    root = ElementTree.fromstring(transcript.serialize())
    root.find("HEADER").remove(root.find("HEADER/PROPERTY[@NAME='fewhours.drafts']"))
    assert ElementTree.canonicalize(ElementTree.tostring(root, "unicode"), strip_text=True) == expected


def test_split_distributes_aligned_dependents_and_its_inverse_keeps_them(path):
    transcript = ElanTranscript.read(path)
    original, expected = transcript.segments["a2"], save_and_validate(transcript, path)
    transcript.apply_edits(
        {"a2": replace(original, end=4.6, text="mu"), "b1": replace(original, start=4.6, text="na")}
    )
    texts = save_and_validate(transcript, path)
    assert texts["words@Anu"] == {"a1": ["ka", "ti"], "a2": ["mu"], "b1": ["na"]}
    assert texts["notes@Anu"] == {"a1": ["cough"], "b1": ["door"]}
    assert texts["ft@Anu"] == expected["ft@Anu"]
    transcript.apply_edits({"a2": original, "b1": None})
    assert save_and_validate(transcript, path) == expected


@pytest.mark.parametrize("is_merge", [True, False])
def test_inserting_a_removed_id_restores_its_dependents(path, is_merge):
    transcript = ElanTranscript.read(path)
    originals, expected = dict(transcript.segments), save_and_validate(transcript, path)
    if is_merge:
        transcript.apply_edits({"a1": replace(originals["a1"], end=6.0), "a2": None}, {"a2": "a1"})
        texts = save_and_validate(transcript, path)
        assert (texts["ft@Anu"], texts["mb@Anu"]) == ({"a1": ["one two"]}, {"a1": ["k", "t", "m"]})
        assert texts["words@Anu"] == {"a1": ["ka", "ti", "mu", "na"]}
    else:
        transcript.apply_edits({"a2": None})
        assert {key for tier in save_and_validate(transcript, path).values() for key in tier} == {"a1"}
    transcript.apply_edits(originals)
    assert save_and_validate(transcript, path) == expected


def test_speaker_change_moves_dependents_to_new_tiers(path):
    transcript = ElanTranscript.read(path)
    transcript.apply_edits({"a2": replace(transcript.segments["a2"], speaker="Biju", is_draft=True)})
    texts = save_and_validate(transcript, path)
    assert (texts["ft@Biju"], texts["ge@Biju"]) == ({"a2": ["two"]}, {"a7": ["GO"]})
    assert [(item.speaker, item.is_draft) for item in read_segments(path)] == [("Anu", False), ("Biju", True)]


def test_drafts_on_unselected_tiers_remain_drafts(tmp_path):
    drafts = tuple(Segment(text=name, start=0.0, end=1.0, speaker=name, is_draft=True) for name in "AB")
    (path := tmp_path / "a.eaf").write_text(render(Transcript(drafts), "eaf"))
    transcript = ElanTranscript.read(path, ["transcription@A"])
    transcript.apply_edits({key: replace(item, is_draft=False) for key, item in transcript.segments.items()})
    path.write_text(transcript.serialize())
    assert [(item.text, item.is_draft) for item in read_segments(path)] == [("A", False), ("B", True)]


def test_text_tier_below_a_reference_tier_is_created_on_demand(tmp_path):
    path = write_document(
        tmp_path / "a.eaf",
        format_tier("ref", "root", None, ("a1", (1, 3), "t.001"), ("a2", (4, 6), "t.002")),
        format_tier("tx", "Symbolic_Association", "ref"),
    )
    transcript = ElanTranscript.read(path, offset_seconds=10)
    inserted = Segment(text="na", start=17.0, end=18.0, speaker="Biju")
    transcript.apply_edits({"a2": replace(transcript.segments["a2"], text="mu"), "b1": inserted})
    path.write_text(transcript.serialize(), encoding="utf-8")
    assert [(item.text, item.start) for item in read_segments(path)] == [("mu", 4.0), ("na", 7.0)]
    assert [item.text for item in read_segments(path, ["ref"])] == ["t.001", "t.002"]


@pytest.mark.parametrize(
    ("key", "fields", "code"),
    [
        ("a1", {"end": 4.5}, "segment_overlap"),
        ("a1", {"end": 0.5}, "invalid_segment_times"),
        ("a3", {"start": 8.0, "end": 9.0}, "invalid_segment_id"),
    ],
)
def test_invalid_edit_leaves_the_document_unchanged(path, key, fields, code):
    transcript = ElanTranscript.read(path)
    expected = transcript.serialize()
    with pytest.raises(InvalidEditError) as raised:
        transcript.apply_edits({key: replace(transcript.segments["a1"], **fields)})
    assert (raised.value.code, transcript.serialize()) == (code, expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_edits_keep_every_dependent_valid(path, seed):
    generator, transcript = random.Random(seed), ElanTranscript.read(path)
    for step in range(10):
        ordered = sorted(transcript.segments.items(), key=lambda item: item[1].start)
        key, segment = generator.choice(ordered)
        time, merged_into = (
            round(segment.start + generator.uniform(0.3, 0.7) * (segment.end - segment.start), 3),
            {},
        )
        edits = generator.choice(
            [
                {key: replace(segment, end=time), f"b{step}": replace(segment, start=time)},
                {key: replace(segment, start=time)},
                {key: replace(segment, speaker=generator.choice(["Anu", "Biju"]))},
            ]
        )
        if len(ordered) > 1 and generator.random() < 0.3:
            (key, segment), (next_key, following) = generator.choice(list(pairwise(ordered)))
            edits, merged_into = {key: replace(segment, end=following.end), next_key: None}, {next_key: key}
        transcript.apply_edits(edits, merged_into)
        texts = save_and_validate(transcript, path)
        words = [
            word for tier in texts.values() for group in tier.values() for word in " ".join(group).split()
        ]
        assert sorted(words) == sorted(DEPENDENT_WORDS)
