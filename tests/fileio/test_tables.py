import csv
import gzip
import random

import openpyxl
import pytest
from corpus.builders import capture_error, write_file

from fewhours.fileio.tables import read_table, write_table

NAMES = ["audio", "text"]


def read_cells(path, names=NAMES, **options):
    return [row.cells for row in read_table(path, names, **options).rows]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("audio\ttext\na.wav\tകാട്, വീട്\nb.wav\tno\n", "utf-8"),
        ("audio\ttext\r\na.wav\tകാട്, വീട്\r\nb.wav\tno", "utf-8-sig"),
        ('audio\ttext\r\na.wav\t"കാട്, വീട്"\r\nb.wav\tno\r\n', "utf-16"),
        ('audio,text\ra.wav,"കാട്, വീട്"\rb.wav,no\r', "utf-8"),
        ("sep=;\nAUDIO ; Text;\na.wav; കാട്, വീട് ;\n;;\n\nb.wav;no;\n;;\n", "utf-8"),
        ('My text, for you\n\n"audio", "text"\n"a.wav", "കാട്, വീട്"\n"b.wav", "no"\n', "utf-8"),
        ("audio|text\na.wav|കാട്, വീട്\naudio|text\nb.wav|no\n", "utf-8"),
    ],
)
def test_separator_and_encoding_variants_parse_identically(tmp_path, content, encoding):
    assert read_cells(write_file(tmp_path / "t.csv", content, encoding)) == [
        ["a.wav", "കാട്, വീട്"],
        ["b.wav", "no"],
    ]


@pytest.mark.parametrize(
    "texts",
    [['"hi', "yes", "no"], ['"hi', "yes", 'no"'], ['"hi" he said', '"', 'a "b" c'], ['"a', '"b', '"c']],
)
def test_unbalanced_quote_in_tsv_is_literal(tmp_path, texts):
    path = write_file(tmp_path / "t.tsv", "audio\ttext\n" + "".join(f"a.wav\t{text}\n" for text in texts))
    assert [text for _, text in read_cells(path)] == texts


@pytest.mark.parametrize("separator", ",;\t")
def test_quoted_cell_spans_lines(tmp_path, separator):
    path = write_file(
        tmp_path / "t.csv", 'audio|text\na.wav|"one\n\n""two"""\nb.wav|x\n'.replace("|", separator)
    )
    assert read_table(path, NAMES).rows == [(2, ["a.wav", 'one\n\n"two"']), (5, ["b.wav", "x"])]


def test_lines_without_separator_are_single_cells(tmp_path):
    path = write_file(tmp_path / "t.txt", "one, two\ntext\n")
    assert read_cells(path) == [["one, two"], ["text"]]


def test_compressed_json_lines_preserve_number_formatting(tmp_path):
    path = write_file(tmp_path / "t.jsonl.gz", gzip.compress(b'{"id": 1.10}\n\n{"id": 7, "text": null}\n'))
    assert read_table(path).rows == [(1, ["1.10", ""]), (3, ["7", ""])]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_workbook_selects_sheet_with_header(tmp_path):
    path = write_workbook(
        tmp_path / "t.xlsx", notes=[["by", "Anu"]], clips=[["Title"], [], NAMES, [7.0, "x"]]
    )
    assert read_table(path, NAMES).rows == [(4, ["7", "x"])]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_write_table_round_trips_and_escapes_formulas(tmp_path, name):
    rng = random.Random(0)
    texts = ["".join(rng.choices("ab=+-@'\",;|\nക ", k=rng.randrange(8))).strip() for _ in range(1500)]
    rows = [[f"{index}.wav", text] for index, text in enumerate(texts)]
    write_table(tmp_path / name, NAMES, rows)
    assert read_cells(tmp_path / name) == rows
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        raw_rows = list(csv.reader(file, delimiter="," if name == "t.csv" else "\t"))
    assert not any(cell.startswith(tuple("=+-@")) for row in raw_rows for cell in row)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("t.csv", "audio,text\nb.wav,well, no\na.wav,x\n", "too_many_cells"),
        ("t.json", '\n{"audio": }\n{"audio": "a.wav", "text": "x"}\n', "invalid_json"),
        ("t.json", '\n{"text": "\\ud800"}\n{"audio": "a.wav", "text": "x"}\n', "invalid_json"),
    ],
)
def test_malformed_row_raises_only_in_strict_mode(tmp_path, name, content, code):
    path = write_file(tmp_path / name, content)
    assert capture_error(read_cells, path) == (code, name, 2)
    table = read_table(path, NAMES, strict=False)
    assert table.rows == [(3, ["a.wav", "x"])]
    assert [(error.code, error.line) for error in table.row_errors] == [(code, 2)]


def test_tsv_rows_may_omit_trailing_tab(tmp_path):
    assert read_cells(write_file(tmp_path / "t.tsv", "u1\ta b\nu2\nu3\n")) == [["u1", "a b"], ["u2"], ["u3"]]


def test_ambiguous_sheet_requires_sheet_option(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", old=[NAMES, ["a", "x"]], new=[NAMES, ["a", "y"]])
    assert capture_error(read_cells, path)[0] == "ambiguous_sheet"
    assert capture_error(read_cells, path, sheet="newer")[0] == "unknown_sheet"
    assert read_cells(path, sheet="new") == [["a", "y"]]


def test_invalid_workbook_is_rejected(tmp_path):
    path = write_file(tmp_path / "t.xlsx", "audio,text\n")
    assert capture_error(read_cells, path) == ("invalid_workbook", "t.xlsx", None)
