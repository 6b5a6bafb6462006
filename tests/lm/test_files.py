import gzip
import random
import string
import struct

import numpy as np
import pytest

from fewhours import Decoder, LanguageModel, UserError
from fewhours.fileio.reading import read_text
from fewhours.lm import storage, trie

TEXT = ["the cat sat on the mat", "the dog sat on the cat", "a dog ran"]
SENTENCES = [*TEXT, "the mat ran on a zebra", "cat", ""]

# As after pruning, "a b c" lacks its suffix "b c", and "c a b" its prefix "c a". There is no <unk>.
PRUNED_ARPA = """\
\\data\\
ngram 1=5
ngram 2=2
ngram 3=2

\\1-grams:
-0.7 </s>
-99 <s> -0.3
-0.5 a -0.2
-0.6 b 0.1
-0.8 c -0.4

\\2-grams:
-0.1 <s> a
-0.2 a b -0.25

\\3-grams:
-0.05 a b c
-0.15 c a b

\\end\\
"""


def get_load_error(path):
    with pytest.raises(UserError) as error:
        LanguageModel.load(path)
    assert error.value.path == path
    return error.value


def generate_dhivehi_sentences(data):
    """Return training sentences, and copies in which 20% of the words are random or OOV."""
    rng, lines = random.Random(0), read_text(data / "lm/dv.txt").splitlines()[:150]
    words = [*" ".join(lines).split(), *["oov"] * 200]
    return lines[:30] + [
        " ".join(rng.choice(words) if rng.random() < 0.2 else word for word in line.split()) for line in lines
    ]


def score_with_arpa_definition(path, sentences):
    """Score `sentences` by the back-off recursion that defines ARPA, without any fewhours LM code."""
    rows = (line.split("\t") for line in read_text(path).splitlines())
    entries = {tuple(row[1].split()): (float(row[0]), float((*row, 0)[2])) for row in rows if row[1:]}

    def compute_log_prob(ngram):
        if ngram in entries:
            return entries[ngram][0]
        return entries.get(ngram[:-1], (0, 0))[1] + compute_log_prob(ngram[1:])

    scores = []
    for sentence in sentences:
        tokens = ("<s>", *(word if (word,) in entries else "<unk>" for word in sentence.split()), "</s>")
        scores.append(
            sum(compute_log_prob(tokens[: end + 1][-trie.MAX_ORDER :]) for end in range(1, len(tokens)))
        )
    return scores


def write_unigram_arpa(path, log_probs):
    entries = "".join(f"{log_prob}\t{token}\n" for token, log_prob in log_probs.items())
    path.write_text(
        f"\\data\\\nngram 1={len(log_probs)}\n\n\\1-grams:\n{entries}\n\\end\\\n", encoding="utf-8"
    )
    return path


@pytest.mark.parametrize("unit", ["word", "subword", "char"])
@pytest.mark.parametrize("name", ["native.lm", "lm.arpa", "lm.arpa.gz"])
def test_save_and_load_round_trip_scores(unit, name, tmp_path):
    lm = LanguageModel.build(TEXT, "en", order=4, unit=unit)
    (lm.save if name == "native.lm" else lm.save_arpa)(tmp_path / name)
    loaded_lm = LanguageModel.load(tmp_path / name)
    assert (loaded_lm.unit, loaded_lm.ngrams.sizes) == (unit, lm.ngrams.sizes)
    assert list(map(loaded_lm.score, SENTENCES)) == pytest.approx(list(map(lm.score, SENTENCES)), abs=1e-4)


def test_native_file_stores_character_model_normalizer_and_reports(tmp_path):
    expected = LanguageModel.build(["ışık yandı"], "tr")
    expected.save(tmp_path / "lm")
    actual = LanguageModel.load(tmp_path / "lm")
    assert actual.score("IŞIK yandı!") == expected.score("ışık yandı")
    assert (actual.texts, actual.singleton_rate) == (expected.texts, expected.singleton_rate)
    assert actual.character_model.sizes == expected.character_model.sizes


def test_native_file_has_version_2_and_stable_header_keys(tmp_path):
    LanguageModel.build(TEXT).save(path := tmp_path / "lm")
    assert struct.unpack_from("<I", path.read_bytes(), len(storage.MAGIC)) == (2,)
    assert list(storage.read_arrays(path)[0]) == ["unit", "novelty", "has_spelling", "normalizer", "texts"]


def test_load_memory_maps_arrays_and_decodes_no_token(tmp_path):
    LanguageModel.build(TEXT).save(tmp_path / "lm")
    ngrams = LanguageModel.load(tmp_path / "lm").ngrams
    assert not any(array.flags.owndata for array in (*ngrams.tables.trie, ngrams.vocabulary.table))
    assert "tokens" not in vars(ngrams.vocabulary)


@pytest.mark.parametrize(
    "content",
    [PRUNED_ARPA, "\ufeff" + PRUNED_ARPA.replace("\n", "\r\n"), "comment\n" + PRUNED_ARPA.replace(" ", "\t")],
)
def test_pruned_arpa_backs_off_through_missing_ngrams(content, tmp_path):
    (tmp_path / "lm.arpa").write_bytes(content.encode())
    lm = LanguageModel.load(tmp_path / "lm.arpa")
    assert lm.score("a b c") == pytest.approx(-0.1 - 0.2 - 0.05 - 0.4 - 0.7, abs=1e-4)
    assert lm.score("b c", eos=False) == pytest.approx(-0.3 - 0.6 + 0.1 - 0.8, abs=1e-4)
    assert lm.score("c a b", bos=False, eos=False) == pytest.approx(-0.8 - 0.4 - 0.5 - 0.15, abs=1e-4)
    assert lm.score("x", bos=False, eos=False) == pytest.approx(-100, abs=1e-3)


@pytest.mark.parametrize("space_token", ["|", "$", "_", "#", "▁", "<space>", "SIL"])
def test_character_arpa_is_detected_for_any_space_token(space_token, tmp_path):
    log_probs = dict.fromkeys(["<unk>", "<s>", "</s>", "'", *string.ascii_lowercase, space_token], -1.5)
    lm = LanguageModel.load(write_unigram_arpa(tmp_path / "lm.arpa", log_probs))
    assert (lm.unit, set(lm.vocabulary)) == ("char", {"'", " ", *string.ascii_lowercase})
    text, labels = "makolu linaso tesuri sopane", ["", " ", *string.ascii_lowercase]
    logits = 6 * np.eye(len(labels))[[label for character in text for label in (labels.index(character), 0)]]
    assert Decoder(labels, lm).decode(logits).text == text


@pytest.mark.parametrize(
    "tokens",
    [["a", "b", "$"], [*string.ascii_lowercase, "$", "cat", "dog"], ["$", *map(chr, range(0x4E00, 0x5200))]],
)
def test_word_arpa_with_single_character_words_keeps_its_unit(tokens, tmp_path):
    path = write_unigram_arpa(tmp_path / "lm.arpa", dict.fromkeys(tokens, -2))
    assert LanguageModel.load(path).unit == "word"


def test_pruned_flashlight_model_matches_kenlm_score(data):
    lm = LanguageModel.load(data / "lm/pruned-english.arpa")
    assert lm.score("the cat sat on the mat") == pytest.approx(-19.5123, abs=1e-4)


def test_scores_match_lmplz_and_build_binary_outputs(data):
    sentences = [*generate_dhivehi_sentences(data), *SENTENCES]
    expected = score_with_arpa_definition(data / "lm/dv.arpa", sentences)
    built_lm = LanguageModel.build(read_text(data / "lm/dv.txt"), normalized=True)
    for lm in (
        built_lm,
        LanguageModel.load(data / "lm/dv.arpa"),
        LanguageModel.load(data / "lm/dv.probing.bin"),
    ):
        assert list(map(lm.score, sentences)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("variant", ["pruned", "interpolated"])
def test_scores_match_arpa_definition_of_saved_model(variant, data, tmp_path):
    lines, sentences = read_text(data / "lm/dv.txt").splitlines(), generate_dhivehi_sentences(data)
    if variant == "pruned":
        lm = LanguageModel.build(lines, order=3, normalized=True, prune=(0, 1), vocabulary=2000)
    else:
        lm = LanguageModel.build({"a": lines[:50], "b": lines[50:]}, normalized=True, dev=lines[:5])
    lm.save_arpa(tmp_path / "lm.arpa")
    expected = score_with_arpa_definition(tmp_path / "lm.arpa", sentences)
    assert list(map(lm.score, sentences)) == pytest.approx(expected, abs=1e-3)


def test_kenlm_binary_decodes_like_its_arpa_file(data, tmp_path):
    LanguageModel.load(data / "lm/dv.probing.bin").save(tmp_path / "copy")
    binary_lm, arpa_lm = LanguageModel.load(tmp_path / "copy"), LanguageModel.load(data / "lm/dv.arpa")
    sentences = generate_dhivehi_sentences(data)
    labels = ["", *sorted(set("".join(sentences[:30])))]
    label_ids = [label for character in sentences[0] for label in (labels.index(character), 0)]
    logits = 8 * np.eye(len(labels))[label_ids]
    expected, actual = (Decoder(labels, lm).nbest(logits, 1)[0] for lm in (arpa_lm, binary_lm))
    assert actual.text == expected.text == sentences[0]
    assert actual.lm_score == pytest.approx(expected.lm_score, abs=1e-3)
    with pytest.raises(UserError) as error:
        binary_lm.save_arpa(tmp_path / "lm.arpa")
    assert error.value.code == "kenlm_not_convertible"


def test_kenlm_trie_layout_is_rejected(data):
    assert get_load_error(data / "lm/dv.trie.bin").code == "unsupported_kenlm_file"


@pytest.mark.parametrize("file_format", ["native", "arpa", "gzip", "kenlm"])
def test_truncated_file_is_rejected(file_format, tmp_path, request):
    lm, path = LanguageModel.build(TEXT), tmp_path / "model"
    (lm.save if file_format == "native" else lm.save_arpa)(path)
    if file_format == "kenlm":
        content = (request.getfixturevalue("data") / "lm/dv.probing.bin").read_bytes()
    else:
        content = (
            gzip.compress(path.read_bytes()) if file_format == "gzip" else path.read_bytes().rstrip(b"\n")
        )
    expected_codes = {"corrupt_lm", "malformed_arpa", "unknown_lm_format", "unreadable_file"}
    for length in [*range(0, 200, 7), *random.Random(0).sample(range(len(content)), 40), len(content) - 1]:
        (truncated_path := tmp_path / f"truncated{length}").write_bytes(content[:length])
        assert get_load_error(truncated_path).code in expected_codes


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        ("-0.2 a b -0.25", "-0.2 a", "malformed_arpa", 15),
        ("-0.2 a b -0.25", "nan a b", "malformed_arpa", 15),
        ("-0.2 a b -0.25", "0.2 a b", "malformed_arpa", 15),
        ("-0.2 a b -0.25", "-0,2 a b", "malformed_arpa", 15),
        ("-0.2 a b -0.25", "-0.2 a z", "malformed_arpa", 15),
        ("ngram 2=2", "ngram 2=3", "malformed_arpa", 17),
        ("ngram 2=2", "ngram two", "malformed_arpa", 3),
        ("\\data\\", "", "unknown_lm_format", None),
    ],
)
def test_malformed_arpa_is_rejected_with_line_number(old, new, code, line, tmp_path):
    (path := tmp_path / "lm.arpa").write_text(PRUNED_ARPA.replace(old, new))
    error = get_load_error(path)
    assert (error.code, error.line) == (code, line)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_corrupt_compressed_file_is_rejected(suffix, tmp_path):
    LanguageModel.build(TEXT).save_arpa(path := tmp_path / f"lm.arpa.{suffix}")
    content = path.read_bytes()
    for start in range(24, 124, 10):
        path.write_bytes(content[:start] + b"\xff" * 40 + content[start + 40 :])
        assert get_load_error(path).code in {"unreadable_file", "unknown_lm_format", "malformed_arpa"}


@pytest.fixture
def stored_model(tmp_path):
    """The metadata and arrays of a native file, and a writable view of its trie columns by level."""
    LanguageModel.build(TEXT).save(tmp_path / "lm")
    metadata, arrays = storage.read_arrays(tmp_path / "lm")
    arrays["ngrams.columns"] = columns = arrays["ngrams.columns"].view(trie.COLUMN_DTYPE).copy()
    return metadata, arrays, columns.reshape(-1, trie.FIELD_COUNT)


@pytest.mark.parametrize(
    ("field", "attribute"),
    [
        (trie.FIRST_CHILD, "mask"),
        (trie.CHILD_MASK, "base"),
        (trie.BACKOFF, "base"),
        (trie.TOKEN, "row_count"),
    ],
)
def test_inconsistent_highest_level_is_rejected(field, attribute, stored_model, tmp_path):
    metadata, arrays, columns = stored_model
    columns[attribute][-1, field] = 1
    storage.write_arrays(tmp_path / "corrupt", metadata, arrays)
    assert get_load_error(tmp_path / "corrupt").code == "corrupt_lm"


@pytest.mark.parametrize("level", [1, 2])
def test_excessive_count_of_zero_width_rows_is_rejected(level, stored_model, tmp_path):
    metadata, arrays, columns = stored_model
    columns[level] = (0, 0, 0, 0, 2_000_000_000)
    storage.write_arrays(tmp_path / "corrupt", metadata, arrays)
    assert get_load_error(tmp_path / "corrupt").code == "corrupt_lm"


@pytest.mark.parametrize(
    ("key", "value", "code"),
    [
        ("unit", "syllable", "corrupt_lm"),
        ("novelty", "0.1", "corrupt_lm"),
        ("normalizer", 8, "corrupt_normalizer"),
    ],
)
def test_invalid_header_value_is_rejected(key, value, code, stored_model, tmp_path):
    metadata, arrays, _ = stored_model
    storage.write_arrays(tmp_path / "corrupt", metadata | {key: value}, arrays)
    assert get_load_error(tmp_path / "corrupt").code == code


def test_newer_format_version_is_rejected(tmp_path):
    (tmp_path / "lm").write_bytes(storage.MAGIC + struct.pack("<III", storage.FORMAT_VERSION + 1, 0, 0))
    assert get_load_error(tmp_path / "lm").code == "newer_format_version"
