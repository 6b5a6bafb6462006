"""`search` and its command, on recordings of the tone language."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from inference.tones import detect_speech_by_level, make_tone_recognizer, write_recording, write_wav
from tiny import raises_user_error

from fewhours import Decoder, LanguageModel
from fewhours.inference.ctc import SearchConfig
from fewhours.vad import silero
from fewhours.workflows.keyword_search import search


@pytest.fixture(autouse=True)
def load_calls(monkeypatch, tmp_path):
    """Write two recordings, make the model `m` load the tone recognizer, and return the calls to `load`."""
    calls = []

    def load(*arguments, **_):
        calls.append(arguments)
        return make_tone_recognizer()

    monkeypatch.setattr(silero, "compute_speech_probabilities", detect_speech_by_level)
    monkeypatch.setattr("fewhours.inference.loading.load", load)
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("m").mkdir()
    Path("m/config.json").write_text("{}")
    write_recording("in/1.wav", "amma kai muk", "kaika umi")
    write_recording("in/2.wav", "ika kai")
    return calls


@pytest.mark.parametrize(
    ("query", "expected_count"),
    [("Kai", 2), ("kai*", 3), ("*ika", 2), ("*aik*", 1), ("kai muk", 1), ("mau", 0)],
)
def test_words_phrases_and_stems_are_found(query, expected_count):
    assert len(search("m", "in", query).hits) == expected_count


def test_hit_has_the_times_of_its_characters():
    [hit] = search("m", "in", "muk").hits
    assert (hit.audio, hit.start, hit.end) == pytest.approx((Path("in/1.wav"), 1.44, 1.82), abs=0.03)
    assert hit.text == "amma kai muk kaika umi"


def test_word_that_the_transcript_gets_wrong_is_found():
    recognizer = make_tone_recognizer()
    compute_log_probs = recognizer.model.compute_log_probs

    def confuse_i_with_u(samples):
        log_probs = compute_log_probs(samples)
        i, u = recognizer.labels.index("i"), recognizer.labels.index("u")
        log_probs[np.ix_(log_probs[:, i] == 0, [i, u])] = np.log([0.45, 0.55])
        return log_probs

    recognizer.model.compute_log_probs = confuse_i_with_u
    [hit] = search(recognizer, "in/2.wav", "kai").hits
    assert (hit.text, hit.score > 0.5) == ("uka kau", True)


def test_model_is_loaded_again_only_after_a_recording_or_the_model_changes(load_calls):
    assert search("m", "in", "kai") == search("m", "in", "kai")
    assert len(load_calls) == 1
    write_recording("in/2.wav", "kai kai")
    assert (len(search("m", "in", "kai").hits), len(load_calls)) == (3, 2)
    Path("m/config.json").write_text("{ }")
    assert (len(search("m", "in", "kai").hits), len(load_calls)) == (3, 3)


def test_cached_search_uses_the_language_model_without_loading_it(monkeypatch):
    recognizer = make_tone_recognizer()
    hits_without_lm = search(recognizer, "in", "kai*").hits
    lm = LanguageModel.build(["kai amma", "kaika kai", "umi kai"], "und")
    recognizer.search = SearchConfig(Decoder(recognizer.labels, lm), beam=8)
    monkeypatch.setattr("fewhours.inference.loading.load", lambda *_, **__: recognizer)
    expected = search("m", "in", "kai*").hits
    monkeypatch.delattr("fewhours.inference.loading.load")
    assert search("m", "in", "kai*").hits == expected != hits_without_lm


def test_corrupt_cache_is_rebuilt():
    expected = search("m", "in", "kai")
    for path in Path("cache/entries").glob("search-*/*"):
        os.truncate(path, 10)
    assert search("m", "in", "kai") == expected


def test_query_error_names_the_characters_before_any_indexing():
    with raises_user_error("query_not_in_alphabet") as raised:
        search("m", "in", ["kai", "kañaz"])
    assert "ñ, z" in str(raised.value) and not list(Path("cache").rglob("index-*"))


def test_unreadable_and_silent_recordings_do_not_affect_the_others():
    Path("in/3.wav").write_text("not audio")
    write_wav("in/4.wav", [np.zeros(16_000)])
    result = search("m", ["in", "absent.wav"], "kai")
    assert (len(result.hits), set(result.errors)) == (2, {Path("in/3.wav"), Path("absent.wav")})
    with raises_user_error("unreadable_file"):
        search("m", "absent.wav", "kai")


def test_elan_file_has_a_tier_per_query_and_edits_are_never_replaced():
    search("m", "in", ["kai*", "umi"], out="hits")
    tiers = ElementTree.parse("hits/1.eaf").findall("TIER")
    counts = {tier.get("TIER_ID"): len(tier) for tier in tiers if len(tier)}
    assert counts == {"notes-search-kai*": 2, "notes-search-umi": 1}
    search("m", "in", "umi", out="hits", overwrite=True)
    assert "kai*" not in Path("hits/2.eaf").read_text("utf-8")
    Path("hits/1.eaf").write_text("edited")
    with raises_user_error("output_exists", path=Path("hits/1.eaf")):
        search("m", "in", "umi", out="hits", overwrite=True)


@pytest.mark.parametrize(
    ("queries", "options", "code"),
    [
        ([], {}, "no_query"),
        ("kai", {"min_score": 50}, "invalid_min_score"),
        ("kai", {"out": "hits.srt"}, "unsupported_output_suffix"),
        ("kai", {"out": "hits.csv"}, "unsupported_output_suffix"),
        ("kai", {"out": "hits.eaf"}, "output_directory_required"),
    ],
)
def test_invalid_arguments_are_rejected_before_the_model_loads(load_calls, queries, options, code):
    with raises_user_error(code):
        search("m", "in", queries, **options)
    assert not load_calls


def test_report_has_playable_clips_and_escapes_text():
    search("m", "in", ['kai "muk"', "umi"], report="hits.html")
    page = Path("hits.html").read_text(encoding="utf-8")
    assert page.count("data:audio/mpeg") >= 2 and "kai &#34;muk" in page


def test_command_prints_json_and_a_table(cli):
    hits = json.loads(cli("search", "m", "in", "--query", "kai", "--query", "umi", "--json").out)["hits"]
    assert [list(hit) for hit in hits] == [["query", "audio", "start", "end", "score", "text"]] * 3
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert len(cli("search", "m", "in", "--query", "kai").out.splitlines()) == 3
    assert cli("search", "m", "in", "--query", "Kai", "--query", "mumumu").out.endswith(": mumumu\n")
