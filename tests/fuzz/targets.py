"""For each parser, valid seed files and the invariants that must hold for any file that it accepts."""

import gzip
import math
from pathlib import Path

import numpy as np
import openpyxl
from xopen import xopen

from fewhours import Decoder, LanguageModel
from fewhours.fileio.tables import read_table

TEXT = ["the cat sat on the mat", "the dog sat on the cat", "a dog ran", "tea eat ate", "tea eat ate"]
LABELS = ["", " ", *"acdeghmnorst"]
LOGITS = 3 * np.random.default_rng(0).normal(size=(16, len(LABELS)))
COLUMN_NAMES = ["audio", "text"]
TABLES = {
    "t.csv": 'Title\n\naudio,text,start\na.wav,"one, ""two""\nthree",0.5\nb.wav,\'=1,2\n',
    "t.tsv": 'a.wav\t"one\nb.wav\tകാട്\n\nc.wav\tthree"\n',
    "t.jsonl": '{"audio": {"path": "a.wav"}, "text": "\\ud83d\\ude00", "end": 1.5}\n{"text": ["a", null]}\n',
    "t.json": '[{"audio": "a.wav", "text": "one"},\n {"audio": "b.wav", "text": 2}]',
}


def write_native_files(directory):
    for unit in ("word", "subword", "char"):
        LanguageModel.build(TEXT, "en", 3, unit=unit).save(directory / f"{unit}.lm")
        yield directory / f"{unit}.lm"
    LanguageModel.build(TEXT, order=1, normalized=True).save(directory / "unigrams.lm")
    yield directory / "unigrams.lm"


def write_arpa_files(directory):
    for name, order in {"word.arpa": 3, "unigrams.arpa": 1, "char.arpa": 2, "subword.arpa": 2}.items():
        unit = name.replace("unigrams", "word").removesuffix(".arpa")
        LanguageModel.build(TEXT, order=order, unit=unit).save_arpa(directory / name)
        yield directory / name
    (directory / "word.arpa.gz").write_bytes(gzip.compress((directory / "word.arpa").read_bytes(), mtime=0))
    yield directory / "word.arpa.gz"


def list_kenlm_files(directory):
    """Return the files that KenLM's `build_binary` generated from the fewhours ARPA files of `TEXT`."""
    return sorted(Path(__file__).parent.glob("*.bin"))


def write_table_files(directory):
    for name, text in TABLES.items():
        (directory / name).write_bytes(text.encode())
    (directory / "utf16.txt").write_bytes(TABLES["t.csv"].replace(",", ";").encode("utf-16"))
    compressed_names = [f"t.csv.{suffix}" for suffix in ("gz", "bz2", "xz", "zst")]
    for name in compressed_names:
        with xopen(directory / name, "wb", threads=0) as file:
            file.write(TABLES["t.csv"].encode())
    workbook = openpyxl.Workbook()
    for row in (["Title"], [], [*COLUMN_NAMES, "start"], ["a.wav", "one", 0.5], [7, True, 45000]):
        workbook.active.append(row)
    workbook.active["C5"].number_format = "h:mm:ss"
    workbook.create_sheet("notes").append(["by", "Anu"])
    workbook.save(directory / "t.xlsx")
    return [
        directory / name for name in (*TABLES, *TABLES, "utf16.txt", *compressed_names, "t.xlsx", "t.xlsx")
    ]


def check_model(path):
    lm = LanguageModel.load(path)
    assert math.isfinite(lm.score("the cat sat on a zebra"))
    assert lm.perplexity(TEXT).perplexity_with_unknown >= 0
    decoder = Decoder(LABELS, lm)
    assert set(decoder.decode(LOGITS, 4).text) <= set(LABELS)
    assert all(math.isfinite(hypothesis.score) for hypothesis in decoder.nbest(LOGITS, 2, 4))
    if path.suffix == ".lm":
        lm.save_arpa(path.with_name("converted.arpa"))


def check_table(path):
    table = read_table(path, COLUMN_NAMES)
    for row in table.rows:
        assert row.line >= 1
        assert not table.header or len(row.cells) == len(table.header)
        "".join(row.cells + table.header).encode()


TARGETS = {
    "arpa": (write_arpa_files, check_model),
    "kenlm": (list_kenlm_files, check_model),
    "own": (write_native_files, check_model),
    "table": (write_table_files, check_table),
}
