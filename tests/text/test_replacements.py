import pytest

from fewhours.errors import UserError
from fewhours.text import Normalizer, read_replacements

SWAHILI = Normalizer.for_language("sw")


@pytest.mark.parametrize(
    ("table", "text", "expected"),
    [
        ({"5": "Tano"}, "5, 25 na 5.5", "tano 25 na 5.5"),
        ({"5": "tano", "5%": "asilimia tano"}, "5% ya 5", "asilimia tano ya tano"),
        ({"eh": "-", "[noise]": "-"}, "Eh noise[NOISE]ndiyo", "noise ndiyo"),
        ({"*ş*": "ș"}, "Şi as\u0327a", "și așa"),
        ({":": "ː", "'": "ʔ"}, "'a:", "ʔaː"),
    ],
)
def test_replacements_are_applied_idempotently(table, text, expected):
    normalizer = SWAHILI.with_replacements(table)
    assert normalizer(text) == expected
    assert normalizer(expected) == expected


@pytest.mark.parametrize(("lang", "expected"), [("und", "ɨs is is is"), ("tr", "ɨs is ɨs is")])
def test_substring_match_distinguishes_dotless_i(lang, expected):
    assert Normalizer.for_language(lang).with_replacements({"*ı*": "ɨ"})("ıs is Is İs") == expected


def test_replaced_number_is_not_reported_as_unspoken():
    assert SWAHILI.with_replacements({"5": "tano"}).unspoken("5 6") == ["6"]


@pytest.mark.parametrize(
    ("table", "code"),
    [({"a": "b", "b": "c"}, "chained_replacement"), ({"A": "b", "a": "c"}, "conflicting_replacements")],
)
def test_inconsistent_replacements_are_rejected(table, code):
    with pytest.raises(UserError) as error:
        SWAHILI.with_replacements(table)
    assert (error.value.code, error.value.parameter) == (code, "replacements")


def test_rows_with_empty_target_are_skipped(tmp_path):
    path = tmp_path / "draft.csv"
    path.write_text("Numbers\n\nFrom;To;count\n5;tano;3\n6;;1\n", encoding="utf-16")
    assert read_replacements(path) == {"5": "tano"}


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        ("5\ttano\n", "missing_replacement_header", 1),
        ("from\tto\n5\ta\n5\tb\n", "conflicting_replacements", 3),
        ("from\tto\n\ta\n", "empty_replacement_source", 2),
    ],
)
def test_invalid_table_error_has_path_and_line(tmp_path, content, code, line):
    (tmp_path / "table.tsv").write_text(content)
    with pytest.raises(UserError) as error:
        read_replacements(tmp_path / "table.tsv")
    assert (error.value.code, error.value.path, error.value.line) == (code, tmp_path / "table.tsv", line)
