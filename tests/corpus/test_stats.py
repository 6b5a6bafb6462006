import json
from collections import Counter
from itertools import combinations

import pytest
from corpus.builders import write_file

from fewhours.corpus.stats import compute_expected_vocabulary_sizes
from fewhours.errors import UserError
from fewhours.workflows.corpus_stats import measure_corpora


def run_stats(cli, *arguments):
    return json.loads(cli("corpus", "stats", *arguments, "--json", "--no-whisper-tokens").out)


def test_corpus_statistics_have_expected_values(cli, small_corpus):
    output = run_stats(cli, small_corpus)
    expected = {"utterances": 20, "hours": 10 / 3600, "speakers": 10, "words": 40, "distinct_words": 21}
    expected |= {"mean_word_length": 125 / 40, "mean_repetition": 40 / 21, "type_token_ratio": 21 / 40}
    assert {key: output[key] for key in expected} == pytest.approx(expected)
    oov_rates = {split["part"]: split["unknown_word_rate"] for split in output["parts"]}
    assert oov_rates == {"train": None, "dev": 50, "test": 50}


def test_texts_and_corpora_are_compared_at_equal_size(cli, small_corpus, tmp_path):
    path = write_file(tmp_path / "a.txt", "Text, file, text\n\ntext.\n")
    output = run_stats(cli, path, small_corpus)
    text, corpus = output["corpora"]
    assert (output["words"], text["utterances"], text["hours"]) == (44, 2, None)
    assert (text["type_token_ratio_at_equal_size"], corpus["equal_size"]) == (0.5, 4)
    assert corpus["type_token_ratio_at_equal_size"] > corpus["type_token_ratio"]
    assert "at 4 words" in cli("corpus", "stats", path, small_corpus, "--no-whisper-tokens").out


def test_text_directory_is_measured_per_file_and_reported_by_short_name(cli, tmp_path):
    write_file(tmp_path / "texts/a.txt", "one two\nthree\n")
    write_file(tmp_path / "texts/b.txt", "one\n")
    output = run_stats(cli, tmp_path / "texts", "--report", tmp_path / "r.html")
    assert [stats["words"] for stats in output["corpora"]] == [3, 1]
    assert "<bdi>a.txt</bdi>" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(UserError) as raised:
        measure_corpora(tmp_path / "texts", ["en", "en", "en"])
    assert (raised.value.code, raised.value.parameter) == ("language_count_mismatch", "lang")


def test_table_with_txt_suffix_is_measured_as_a_corpus(cli, small_corpus):
    output = run_stats(cli, write_file(small_corpus / "list.txt", "audio,text\ncat.wav,the cat\n"))
    assert (output["words"], output["hours"]) == (2, 0.5 / 3600)


def test_text_column_resolves_an_ambiguous_table(cli, tmp_path):
    table = write_file(tmp_path / "t.csv", "audio,text,sentence\na.wav,one,two words\n")
    result = cli("corpus", "stats", table)
    assert (result.status, "--text-column" in result.err) == (2, True)
    assert run_stats(cli, table, "--text-column", "sentence")["words"] == 2


def test_expected_vocabulary_size_is_the_mean_over_all_samples():
    words = list("aaaabbbccde")
    for size in range(1, len(words) + 1):
        sizes = [len(set(sample)) for sample in combinations(words, size)]
        expected = pytest.approx(sum(sizes) / len(sizes))
        assert compute_expected_vocabulary_sizes(Counter(words), [size]) == [expected]


def test_kathbath_word_lengths_match_published_values(cli, data):
    expected = {
        "bn": 5.63,
        "gu": 4.79,
        "hi": 4.01,
        "kn": 7.15,
        "ml": 9.15,
        "mr": 5.85,
        "ta": 8.05,
        "te": 6.88,
    }
    corpora = run_stats(cli, data / "text/kathbath", *(f"--lang={code}" for code in expected))["corpora"]
    actual = {stats["language"]: stats["mean_word_length"] for stats in corpora}
    assert actual == pytest.approx(expected, abs=0.02)


def test_tamil_has_expected_whisper_tokens_per_word(data):
    stats = measure_corpora(data / "text/kathbath/ta.txt").total
    assert stats.whisper_tokens_per_word == pytest.approx(7.9, abs=0.1)


def test_token_count_is_none_offline(small_corpus, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    stats = measure_corpora(small_corpus).total
    assert (stats.word_count, stats.whisper_tokens_per_word) == (40, None)
