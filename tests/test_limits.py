"""Inputs beyond the limits of docs/limits.md, and inputs on which a quadratic algorithm would not finish."""

import gzip
import json
import lzma
import struct
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from corpus.builders import generate_noise, read_fields, write_file, write_recordings
from formats.builders import build_dependent, build_elan, build_text_tier, build_textgrid, build_tier
from xopen import xopen

from fewhours import Decoder, LanguageModel, UserError
from fewhours.alignment.matching import align_characters
from fewhours.audio import encode_audio, load_audio
from fewhours.corpus import read_corpus
from fewhours.fileio.reading import read_json, read_text
from fewhours.fileio.tables import read_table
from fewhours.lm import kenlm
from fewhours.lm.estimating import MAX_MIXTURE_COMPONENTS

MEMORY_HEADROOM_BYTES = 1 << 30
COLUMN_NAMES = ["audio", "text"]
ARPA = "\\data\\\nngram 1=1\n\n\\1-grams:\n-1 a\n\n\\end\\\n"


@pytest.fixture(autouse=True)
def memory_limit():
    """Limit memory, so that a missing check raises MemoryError and cannot exhaust the machine."""
    if sys.platform != "linux":  # No other system enforces RLIMIT_DATA.
        yield
        return
    import resource

    previous_limits = resource.getrlimit(resource.RLIMIT_DATA)
    used_bytes = int(Path("/proc/self/statm").read_text("utf-8").split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + MEMORY_HEADROOM_BYTES, previous_limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, previous_limits)


@contextmanager
def expect_error(code):
    with pytest.raises(UserError) as error:
        yield error
    assert error.value.code == code


def write_wav(path, rate, channels=1, frames=70_000):
    body = np.random.default_rng(0).integers(0, 256, channels * frames, np.uint8).tobytes()
    format_chunk = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels % 2**32, channels, 8)
    return write_file(
        path, b"RIFF\xff\xff\xff\xffWAVEfmt " + format_chunk + b"data" + struct.pack("<I", len(body)) + body
    )


def write_workbook(path, rows):
    """Write a workbook whose only sheet has the XML `rows`."""
    openpyxl.Workbook().save(empty_path := path.with_name("empty.xlsx"))
    with zipfile.ZipFile(empty_path) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            sheet = source.read(name).replace(b"<sheetData />", b"<sheetData></sheetData>")
            target.writestr(name, sheet.replace(b"<sheetData>", b"<sheetData>" + rows.encode()))
    return path


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_read_text_rejects_decompression_bomb(tmp_path, suffix):
    with xopen(path := tmp_path / f"bomb.{suffix}", "wb", threads=0, compresslevel=6) as file:
        file.write(ARPA.partition("-1 a")[0].encode() + b" " * 10_000_000)
    path.write_bytes(path.read_bytes() * 300)
    with expect_error("compression_ratio_exceeded"):
        read_text(path)


def test_load_rejects_arpa_decompression_bomb(tmp_path):
    header = gzip.compress(ARPA.partition("-1 a")[0].encode())
    with expect_error("compression_ratio_exceeded"):
        LanguageModel.load(write_file(tmp_path / "lm.arpa.gz", header + gzip.compress(b"a" * 10**7) * 300))


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_read_text_rejects_oversized_xz_dictionary(tmp_path):
    # The older .lzma form has no checksum over its dictionary size.
    compressed = lzma.compress(b"a", lzma.FORMAT_ALONE, preset=0)
    with expect_error("out_of_memory"):
        read_text(write_file(tmp_path / "t.xz", compressed[:1] + b"\xff" * 4 + compressed[5:]))


def test_read_table_rejects_workbook_decompression_bomb(tmp_path):
    with expect_error("compression_ratio_exceeded"):
        read_table(write_workbook(tmp_path / "t.xlsx", " " * 30_000_000))


def test_read_corpus_rejects_xml_entity_expansion(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    with expect_error("invalid_xml"):
        read_corpus(write_file(tmp_path / "x.eaf", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>'))


@pytest.mark.parametrize(
    ("reader", "expected_code"), [(read_text, "invalid_encoding"), (LanguageModel.load, "unknown_lm_format")]
)
def test_large_binary_file_is_rejected_at_first_block(tmp_path, reader, expected_code):
    with (tmp_path / "video").open("wb") as file:
        file.truncate(4 * MEMORY_HEADROOM_BYTES)
    with expect_error(expected_code):
        reader(tmp_path / "video")


def test_encoding_error_reports_line_number(tmp_path):
    with expect_error("invalid_encoding") as error:
        read_text(write_file(tmp_path / "t.txt", "കാട്\n".encode() * 300_000 + b"caf\xe9\n"))
    assert error.value.line == 300_001


@pytest.mark.parametrize("text", ["[" * 100_000, "9" * 5000], ids=["deep", "long"])
def test_read_json_rejects_excessive_nesting_and_digits(tmp_path, text):
    with expect_error("invalid_json"):
        read_json(write_file(tmp_path / "t.json", text))


SPARSE_TABLES = {
    "wide.csv": lambda: "audio,text" + ",x" * 20_000 + "\na.wav,one" * 20_000,
    "keys.jsonl": lambda: "\n".join(json.dumps({f"key {n}": 1}) for n in range(20_000)),
    "tall.xlsx": lambda: '<row r="2000000000"><c><v>1</v></c></row>',
    "wide.xlsx": lambda: "".join(f'<row><c r="XFD{n}"><v>1</v></c></row>' for n in range(1, 20_000)),
}


@pytest.mark.parametrize("name", SPARSE_TABLES)
def test_read_table_rejects_large_sparse_table(tmp_path, name):
    with expect_error("sparse_table"):
        read_table(
            (write_workbook if name.endswith("xlsx") else write_file)(tmp_path / name, SPARSE_TABLES[name]()),
            COLUMN_NAMES,
        )


def test_read_table_accepts_cell_in_last_worksheet_row(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", '<row r="1048576"><c><v>1</v></c></row>')
    assert read_table(path).rows == [(1048576, ["1"])]


def test_read_table_accepts_large_cell_and_many_unclosed_quotes(tmp_path):
    text = "audio,text\n" + f'a.wav,"{"x" * 5_000_000}"\n' + 'b.wav,"a" "b\n' * 20_000
    assert len(read_table(write_file(tmp_path / "t.csv", text), COLUMN_NAMES).rows) == 20_001


@pytest.mark.parametrize(
    ("counts", "expected_code"),
    [
        ("ngram 1=9000000000", "malformed_arpa"),
        ("ngram 1=" + "9" * 5000, "malformed_arpa"),
        ("\n".join(f"ngram {n}=1" for n in range(1, 100_000)), "lm_order_too_high"),
    ],
    ids=["billions", "digits", "orders"],
)
def test_load_rejects_invalid_arpa_counts(tmp_path, counts, expected_code):
    with expect_error(expected_code):
        LanguageModel.load(write_file(tmp_path / "lm.arpa", ARPA.replace("ngram 1=1", counts)))


def test_load_requires_arpa_header_in_first_megabyte(tmp_path):
    assert LanguageModel.load(write_file(tmp_path / "a.arpa", "note\n" * 200_000 + ARPA)).vocabulary == ["a"]
    with expect_error("unknown_lm_format"):
        LanguageModel.load(write_file(tmp_path / "b.arpa", "note\n" * 210_000 + ARPA))


def test_load_rejects_kenlm_order_too_high_for_vocabulary(tmp_path):
    order, words = 44, b"<unk>\0<s>\0</s>\0a\0"
    header = kenlm._PREAMBLE + kenlm._PARAMETERS.pack(order, 1, 0, True, 0)
    header += struct.pack(f"<{order}Q4x", 4, *[0] * (order - 1))
    body = struct.pack("<4xI", 4) + bytes(5 * 12 + 5 * 8 + (order - 2) * 16 + 12)
    with expect_error("lm_order_too_high"):
        LanguageModel.load(write_file(tmp_path / "lm.bin", header + body + words))


@pytest.mark.parametrize("unit", ["word", "subword", "char"])
def test_build_accepts_very_long_word(unit):
    word = "".join(np.random.default_rng(0).choice(list("abcd"), 200_000))
    lm = LanguageModel.build([word, "a b"], unit=unit, exclude=["b a " * 50_000])
    assert lm.perplexity([word]).unknown_words == 0


def test_build_pools_texts_beyond_max_mixture_components():
    words = np.random.default_rng(0).choice([a + b for a in "abcdefgh" for b in "ijklmnop"], (500, 50, 6))
    texts = {str(n): list(map(" ".join, text)) for n, text in enumerate(words)}
    texts["0"] = ["x y z", "y z x"]
    weights = [text.weight for text in LanguageModel.build(texts, dev=["z x y"] * 99).texts]
    assert sum(weights) == pytest.approx(1)
    assert weights[0] > 0.5
    assert len(set(weights[MAX_MIXTURE_COMPONENTS:])) == 1


@pytest.mark.parametrize("rate", [1, 1_999, 768_001, 2**31 - 1])
def test_load_audio_rejects_out_of_range_sample_rate(tmp_path, rate):
    with expect_error("invalid_sample_rate"):
        load_audio(write_wav(tmp_path / "a.wav", rate))


@pytest.mark.parametrize(("rate", "channels"), [(2_000, 1), (767_999, 1), (16_000, 512)])
def test_load_audio_accepts_rates_and_channels_within_limits(tmp_path, rate, channels):
    samples = load_audio(write_wav(tmp_path / "a.wav", rate, channels, rate // 4))
    assert len(samples) == pytest.approx(4000, abs=2)


@pytest.mark.parametrize("channels", [513, 65_535])
def test_load_audio_rejects_excessive_channel_count(tmp_path, channels):
    with expect_error("audio_damaged"):
        load_audio(write_wav(tmp_path / "a.wav", 16_000, channels, 10))


def test_load_audio_rejects_many_damaged_packets(tmp_path):
    content = np.frombuffer(encode_audio(generate_noise(20), "mp3"), np.uint8).copy()
    content[len(content) // 10 :: 97] ^= 0xFF
    with expect_error("audio_damaged"):
        load_audio(write_file(tmp_path / "a.mp3", content.tobytes()))


def test_decode_rejects_excessive_beam_and_frame_count():
    decoder, frames = Decoder(["", "a"]), np.zeros((10_001, 2))
    with expect_error("invalid_beam"):
        decoder.decode(frames[:2], 10_001)
    for decode in (decoder.stream(10_000).feed, lambda frames: decoder.decode(frames, 10_000)):
        with expect_error("too_many_frames"):
            decode(frames)


def test_decoder_rejects_excessive_hotword_count():
    characters = [chr(0x4E00 + n) for n in range(10_000)]
    with expect_error("too_many_hotwords"):
        Decoder(["", *characters], hotwords=[character * 9 for character in characters])


def test_decode_accepts_hours_of_text_without_spaces():
    [word] = Decoder(["", "ก", "ข"]).decode(np.tile(np.eye(3)[1:], (100_000, 1)), 1).words
    assert (len(word.text), word.end) == (200_000, 200_000)


def test_alignment_rejects_long_unrelated_text():
    with expect_error("alignment_too_large"):
        align_characters("ab" * 100_000, np.ones(200_001, np.int64), "cd" * 100_000)


def test_read_corpus_rejects_out_of_range_time(tmp_path):
    with expect_error("invalid_time"):
        read_corpus(write_file(tmp_path / "t.csv", "audio,text,start,end\na.wav,one,0,1e9\n"))


def test_read_corpus_rejects_elan_reference_cycle(tmp_path):
    cycle_xml = "".join(build_dependent(f"c{n}", f"c{(n + 1) % 20_000}", "x") for n in range(20_000))
    with expect_error("invalid_elan_file"):
        read_corpus(
            write_file(
                tmp_path / "x.eaf",
                build_elan(build_text_tier("ref", "one"), build_tier("tx", cycle_xml, parent="ref")),
            )
        )


def test_read_corpus_parses_unclosed_markup_in_one_pass(tmp_path):
    cue = "00:00.000 --> 00:00.200\n" + "<v a" * 100_000 + "<rt>" * 100_000 + "\na" * 100_000 + "\n\n"
    assert len(read_corpus(write_file(tmp_path / "x.vtt", "WEBVTT\n\n" + cue * 2))) == 2
    grid = build_textgrid(("a", ["one"])) + "[" * 500_000
    assert read_fields(write_file(tmp_path / "y.TextGrid", grid), "text") == ["one"]


@pytest.mark.parametrize("has_table", [True, False])
def test_read_corpus_pairs_identical_names_in_many_directories(tmp_path, has_table):
    directories = [f"train {n}/wav" for n in range(2000)]
    for directory in directories:
        write_file(tmp_path / directory / "1.wav", "")
        write_file(tmp_path / directory / "1.lab", directory)
    if has_table:
        write_file(
            tmp_path / "t.csv",
            "audio,text\n" + "".join(f"D:/old/{directory}/1.wav,{directory}\n" for directory in directories),
        )
    assert sorted(read_fields(tmp_path, "audio", "text")) == sorted(
        (f"{directory}/1.wav", directory) for directory in directories
    )


def test_read_corpus_matches_very_deep_path_by_suffix(tmp_path):
    write_recordings(tmp_path, "audio/a.wav")
    table = write_file(tmp_path / "lists/t.csv", f"audio,text\n{'/x' * 50_000}/audio/a.wav,one\n")
    assert [utterance.audio for utterance in read_corpus(table)] == [tmp_path / "audio/a.wav"]
