import pytest
from formats.builders import build_elan, build_text_tier, build_textgrid, write_file

from fewhours.errors import UserError
from fewhours.formats import read_segments


def read_speakers_and_texts(directory, tiers, patterns=()):
    annotations = read_segments(write_file(directory / "a.eaf", build_elan(*tiers)), patterns)
    return [(annotation.speaker, annotation.text) for annotation in annotations]


def build_named_tiers(*names, **attributes):
    """Each tier has its own name as its text."""
    return [build_text_tier(name, f"{name} text", **attributes) for name in names]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ref@Anu", "tx@Anu", "ft@Anu", "words@Anu", "tx@Biju"], ["tx@Anu", "tx@Biju"]),
        (
            ["A_phrase-segnum-en", "A_phrase-txt-qaa", "A_word-txt-qaa", "A_phrase-gls-en"],
            ["A_phrase-txt-qaa"],
        ),
        (["Phrase", "Word"], ["Phrase"]),
        (["Traducción", "Transcripción", "Notas"], ["Transcripción"]),
    ],
)
def test_transcript_tiers_are_inferred_from_names(tmp_path, names, expected):
    texts = [text for _, text in read_speakers_and_texts(tmp_path, build_named_tiers(*names))]
    assert texts == [f"{name} text" for name in expected]


def test_one_tier_per_participant_is_selected(tmp_path):
    tiers = [build_text_tier("A", "x", participant="Anu"), build_text_tier("B", "y", participant="Biju")]
    assert read_speakers_and_texts(tmp_path, tiers) == [("Anu", "x"), ("Biju", "y")]


def test_single_top_level_tier_is_selected_over_dependents(tmp_path):
    dependents = build_named_tiers(
        *["ipa", "lemma", "token", "lang", "case", "tone", "root", "affix", "stem", "class"], parent="default"
    )
    assert read_speakers_and_texts(tmp_path, [build_text_tier("default", "mako"), *dependents]) == [
        (None, "mako")
    ]


def test_tier_of_identifiers_is_detected_from_content(tmp_path):
    tiers = [build_text_tier("Ana", "story.001", "story.002"), build_text_tier("Kichwa", "ari", parent="Ana")]
    assert read_speakers_and_texts(tmp_path, tiers) == [(None, "ari")]


def test_omitted_speaker_tier_is_logged(tmp_path, caplog):
    tiers = [build_text_tier("tx", "x", participant="Anu"), build_text_tier("Guest", "y", participant="Biju")]
    assert read_speakers_and_texts(tmp_path, tiers) == [("Anu", "x")]
    assert "Guest" in caplog.text


@pytest.mark.parametrize(
    ("tiers", "code"),
    [
        ([build_text_tier("id@A", "story.001"), build_text_tier("tx@A", "")], "empty_transcript_tier"),
        ([build_text_tier("Transcription", ""), build_text_tier("English", "dog")], "empty_transcript_tier"),
        ([build_text_tier("default", ""), build_text_tier("English", "dog")], "empty_transcript_tier"),
        (build_named_tiers("Malayalam", "English", participant="Anu"), "ambiguous_tier"),
        (build_named_tiers("translation"), "ambiguous_tier"),
        (build_named_tiers("phone", "word"), "ambiguous_tier"),
    ],
)
def test_unclear_or_empty_transcript_tier_is_rejected(tmp_path, tiers, code):
    with pytest.raises(UserError) as error:
        read_speakers_and_texts(tmp_path, tiers)
    assert (error.value.code, error.value.parameter) == (code, "tiers")


def test_patterns_match_names_roles_and_globs(tmp_path):
    tiers = build_named_tiers("ref@Anu", "tx@Anu", "ref@Biju", "tx@Biju")
    assert [speaker for speaker, _ in read_speakers_and_texts(tmp_path, tiers, ["REF"])] == ["Anu", "Biju"]
    assert [text for _, text in read_speakers_and_texts(tmp_path, tiers, ["*@biju"])] == [
        "ref@Biju text",
        "tx@Biju text",
    ]


def test_duplicate_tier_names_are_selected_by_number(tmp_path):
    path = write_file(tmp_path / "a.TextGrid", build_textgrid(("a", ["one"]), ("a", ["two"])))
    with pytest.raises(UserError) as error:
        read_segments(path, ["a"])
    assert error.value.code == "ambiguous_tier"
    assert [annotation.text for annotation in read_segments(path, ["#2"])] == ["two"]


def test_pattern_for_other_files_falls_back_to_native_transcription_tier(tmp_path):
    tiers = build_named_tiers("transcription", "words")
    assert read_speakers_and_texts(tmp_path, tiers, ["Anu"]) == [(None, "transcription text")]
    with pytest.raises(UserError) as error:
        read_speakers_and_texts(tmp_path, [*tiers, *build_named_tiers("default")], ["Anu"])
    assert error.value.code == "unknown_tier"
