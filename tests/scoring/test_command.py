import json
import subprocess
import sys
from pathlib import Path

import pytest

from fewhours import UserError
from fewhours.cli.printing import print_table
from fewhours.workflows.score import score_files

REFERENCE = "u1\tThe cat, sat\nu2\ttext\nu3\ton the mat now\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(**contents):
    """Write each content to the file that its keyword names, with `_` for the dot; return the paths."""
    paths = [Path(name.replace("_", ".")) for name in contents]
    for path, content in zip(paths, contents.values(), strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def score_contents(lang="und", **contents):
    [result] = score_files(*write_files(**contents), lang=lang).scores.values()
    return result


def get_error(**contents):
    with pytest.raises(UserError) as error:
        score_contents(**contents)
    return error.value


def test_published_error_rates_are_reproduced(cli, data):
    paths = [data / f"scoring/librispeech-test-other.{name}.tsv" for name in ("ref", "rnnt", "rnnt-lm")]
    metrics = json.loads(cli("score", *paths, "--lang", "en", "--json").out)
    assert (round(metrics["wer"], 2), round(metrics["second"]["wer"], 2)) == (9.61, 7.35)
    assert metrics["words"] == 52_343
    assert metrics["wer_difference"]["significant"]


@pytest.mark.parametrize(
    ("lang", "reference", "hypothesis", "expected_wer"),
    [
        (
            "und",
            "'ato mine' kalu\n'ema' sori\nlo 'ato kalu\n",
            "ato mine kalu\nema sori\nlo 'ato kalu\n",
            37.5,
        ),
        ("und", "takò:'a ne\nsa:' tho\nwenré: ki\n", "takò'a ne\nsa' tho\nwenré ki\n", 50),
        ("und", "!noma |kui ||gara\nn!ae ≠hau ta\n", "||noma !kui |gara\nn|ae !hau ta\n", 83.33),
        ("und", "ka?a ne\nma?u ki\n", "kaa ne\nma?u ki\n", 25),
        ("und", "ta~ka lo~\nmi~ne su\n", "taka lo\nmine su\n", 75),
        ("und", "“Mako,” lina: tesu? Pa!\n", "mako lina tesu pa\n", 0),
        ("und", "ང་ཁྱིམ་ལ་འགྲོ།\n", "ང་ཇ་ལ་འགྲོ\n", 25),
        ("und", "ខ្ញុំ\u200bទៅ\u200bផ្សារ\u200bថ្ងៃ\u200bនេះ\n", "ខ្ញុំ\u200bទៅ\u200bសាលា\u200bថ្ងៃ\u200bនេះ\n", 20),
        ("sd", "مان ۽ تون گھر ۾ آھيون ھاڻي\n", "مان تون گھر آھيون ھاڻي\n", 28.57),
        ("mn", "ᠬᠠᠷ\u180eᠠ ᠮᠣᠷᠢ\n", "ᠬᠠᠷᠠ ᠮᠣᠷᠢ\n", 50),
        ("fa", "يك كتاب خيلي خوب\n", "یک کتاب خیلی خوب\n", 0),
    ],
)
def test_orthography_is_inferred_from_references(lang, reference, hypothesis, expected_wer):
    assert round(score_contents(lang, r_txt=reference, h_txt=hypothesis).wer, 2) == expected_wer


def test_letters_and_keep_case_options_override_inference(cli):
    paths = write_files(r_txt="ta* paNi ne ki\n", h_txt="ta pani ne ki\n")
    assert json.loads(cli("score", *paths, "--json", "--letters", "").out)["wer"] == 0
    assert json.loads(cli("score", *paths, "--json", "--letters", "*", "--keep-case").out)["wer"] == 50


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("h_tsv", "u3\ton the mat now\nu1\tthe bat sat\nu2\t\n"),
        ("h_txt", "u3\t\ton the mat now\t\r\n\r\nu1\tthe bat sat\r\nu2".encode("utf-16")),
        ("h_csv", 'u1,"the bat, sat"\nu2,\nu3,on the mat now\n'),
        ("h_csv", "\ufeffRun 4;\n;\nText;ID\nthe bat, sat;u1\n;u2\non the mat now;u3\n"),
        ("h_csv", "clip,reference,hypothesis\nu1,x,the bat sat\nu2,x,\nu3,x,on the mat now\n"),
        ("h_csv", "id,orthography\nu1,the bat sat\nu2,\nu3,on the mat now\n"),
        ("h_trn", ";; a comment\nthe bat sat (u1)\n(u2)\non the mat now (u3)\n"),
        ("h_txt", "the bat sat (u1)\n (u2)\non the mat now (u3)\n"),
        ("h_trn", "<s> the bat sat </s> (u1)\n<s> </s> (u2)\n<s> on the mat now </s> (u3)\n"),
        ("h_csv", "id,text,predicted\nu1,x,the bat sat\nu2,x,\nu3,x,on the mat now\n"),
        ("h", "u1 the bat sat\nu2\nu3 on the mat now\n"),
        ("h_jsonl", '{"id": "u1", "text": "the bat sat"}\n{"id": "u3", "text": "on the mat now"}\n'),
    ],
)
def test_every_file_format_gives_the_same_score(name, content):
    result = score_contents(r_tsv=REFERENCE, **{name: content})
    assert (result.wer, result.words, result.utterances) == (25, 8, 3)


def test_kaldi_tags_are_not_words():
    reference = "u1 <unk> mimi ninasoma kitabu [noise]\nu2 wewe <UNK> unasoma\n"
    assert score_contents(r_txt=reference, h_txt="u1 mimi ninasoma kitabu\nu2 wewe unasoma\n").wer == 0


def test_nemo_rows_of_one_recording_pair_by_offset():
    def format_manifest(key, *texts):
        rows = (
            {"audio_filepath": "a.wav", "offset": 2 * index, "duration": 2, key: text}
            for index, text in enumerate(texts)
        )
        return "\n".join(map(json.dumps, rows))

    references, hypotheses = (
        format_manifest("text", "ma ko li", "na te"),
        format_manifest("pred_text", "ma ko su", "na te"),
    )
    assert score_contents(r_json=references, h_json=hypotheses).wer == 20


def test_fleurs_rows_pair_by_audio_file_name():
    row = "7\t{}.wav\tMa ko li.\tma ko li\tm a | k o | l i |\t32000\tFEMALE\n"
    result = score_contents(
        test_tsv=row.format(101) + row.format(102), h_tsv="101.wav\tma ko li\n102.wav\tma ko su\n"
    )
    assert round(result.wer, 2) == 16.67


def test_utterance_table_of_two_systems_is_valid_input():
    paths = write_files(r_tsv=REFERENCE, h_tsv=REFERENCE.replace("cat", "bat"), g_tsv=REFERENCE)
    score_files(*paths, csv="table.csv", report="report.html")
    assert score_files("table.csv", "table.csv").scores["table.csv"].wer == 12.5
    assert score_files("r.tsv", "table.csv").scores["table.csv"].wer == 12.5


def test_text_column_option_selects_the_column(cli):
    paths = write_files(r_csv="id,first,second\nu1,a b,c d\n", h_tsv="u1\tc x\n")
    assert json.loads(cli("score", *paths, "--text-column", "second", "--json").out)["wer"] == 50


@pytest.mark.parametrize("hypothesis", ["1 a b\n\n3 d e\n\n", "1 a b\n\n3 d e\n\n\n\n"])
def test_plain_lines_pair_by_position_and_may_be_empty(hypothesis):
    result = score_contents(r_txt="1 a, b\n2\n3 d, e\n4", h_txt=hypothesis)
    assert (result.wer, result.utterances) == (25, 4)


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("h_tsv", "u1\ta\nu1\tb\n", 2),
        ("h_tsv", "u1\ta\nu2 b\nu3\tc\n", 2),
        ("h_csv", "u1,a\nu2,b, c\n", 2),
        ("h_csv", "id,first,second\nu1,a,b\n", None),
        ("h_csv", "id,speaker\nu1,a\n", None),
        ("h_tsv", "", None),
        ("h_trn", "a (u1)\nb\n", 2),
        ("h_trn", "{ a / b } (u1)\n", 1),
        ("h_txt", "a\nb\nc\n", None),
        ("h_tsv", "x1\ta\n", None),
    ],
)
def test_ambiguous_hypothesis_file_is_rejected_with_its_location(name, content, line):
    error = get_error(r_tsv=REFERENCE, **{name: content})
    assert (Path(error.path).name, error.line) == (name.replace("_", "."), line)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("001 a b\n002 c\n003 d\n", 1),
        ("0a1f a b\nf47c c\n3e0d d\n", 1),
        ("u1 a\nu2 b\nu3 c\nu3 d\n", 4),
        ("u1 a\nu2 b\nu3 c\nd\n", 4),
    ],
)
def test_ids_are_never_scored_as_words(content, line):
    error = get_error(r_txt=content, h_txt=content)
    assert (Path(error.path).name, error.line) == ("r.txt", line)


def test_lines_of_only_digits_are_words():
    assert score_contents(r_txt="12\n34\n56\n78", h_txt="12\n34\n56\n70").wer == 25


def test_transcript_equal_to_a_column_name_is_not_a_header():
    rows = "first\tyes\nsecond\tkey\nthird\tno\n"
    assert score_contents(r_tsv=rows, h_tsv=f"name\ttext\n{rows}").utterances == 3


def test_missing_hypotheses_are_deletions_and_are_logged(caplog):
    result = score_contents(r_tsv=REFERENCE, h_tsv="u3\ton the mat now\n")
    assert (result.wer, result.missing_hypotheses) == (50, 2)
    assert "h.tsv" in caplog.text


def test_known_and_replacements_options_read_tables(cli):
    write_files(train_tsv="audio\ttext\nlong.wav\tthe cat\nlong.wav\ttwo\n", numbers_csv="from,to\n2,two\n")
    arguments = [*write_files(r_txt="the 2 cat naps", h_txt="a two cat nap"), "--known", "train.tsv"]
    arguments += ["--replacements", "numbers.csv"]
    analysis = json.loads(cli("score", *arguments, "--json").out)["analysis"]
    assert (analysis["known"]["wer"], analysis["unknown"]["wer"]) == (25, 25)
    assert "ref naps  hyp nap" in cli("score", *arguments).out


def test_print_table_aligns_wide_text_and_removes_escape_characters(capsys):
    print_table(("name", "n"), [("ބަސް", 1), ("한국", 1000), ("\x1b[2J", None)])
    assert capsys.readouterr().out.splitlines() == [
        "name      n",
        "ބަސް        1",
        "한국  1,000",
        " [2J      -",
    ]


def test_score_command_imports_no_heavy_library():
    program = "import sys, fewhours.cli.app as app\ntry: app.main()\nfinally: print(*sys.modules)"
    arguments = [sys.executable, "-c", program, "score", *write_files(r_tsv=REFERENCE, h_tsv=REFERENCE)]
    modules = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "numba", "av", "rich", "jinja2", "pyarrow", "openpyxl"} & set(modules)


@pytest.mark.parametrize(
    ("parameter", "name", "code"),
    [
        ("csv", "r.tsv", "output_is_input"),
        ("csv", "s.xlsx", "unsupported_output_suffix"),
        ("report", "s.pdf", "unsupported_output_suffix"),
    ],
)
def test_invalid_output_is_rejected(parameter, name, code):
    with pytest.raises(UserError) as error:
        score_files(*write_files(r_tsv=REFERENCE, h_tsv=REFERENCE), overwrite=True, **{parameter: name})
    assert (error.value.code, error.value.parameter) == (code, parameter)
    assert Path("r.tsv").read_text("utf-8") == REFERENCE


def test_memory_error_exits_with_status_2(cli, monkeypatch):
    monkeypatch.setattr("fewhours.workflows.score.count_errors", lambda _: bytearray(1 << 62))
    assert cli("score", *write_files(r_txt="word", h_txt="word")).status == 2


def test_study_run_of_version_1_pairs_by_position(tmp_path):
    texts = {"without a language model": ["mako", ""], "with the language model": ["mako lina", ""]}
    (tmp_path / "texts.json").write_text(json.dumps({"version": 1, "texts": {"yy": texts}}))
    (tmp_path / "ref.txt").write_text("mako lina\ntesu sopa\n")
    result = score_files(tmp_path / "ref.txt", tmp_path / "texts.json")
    assert [score.wer for score in result.scores.values()] == [50]
