import random
import unicodedata

import pytest

from fewhours.reports.differences import list_columns
from fewhours.reports.plots import LinePlot
from fewhours.scoring.alignment import align_words


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("காடு", "கூடு", ["கா"]),
        ("ބަސް", "ބިސް", ["ބަ"]),
        ("அம்மா", "அம்மை", ["மா"]),
        ("അമ്മ", "അമ്മി", ["മ്മ"]),
        ("ಅಮ್ಮ", "ಅಮ್ಮಿ", ["ಮ್ಮ"]),
        ("ශ්\u200dරීල", "ශ්\u200dරිල", ["ශ්\u200dරී"]),
        ("some thing", "something", [" "]),
    ],
)
def test_highlight_covers_complete_grapheme_clusters(reference, hypothesis, expected):
    (column,) = list_columns(align_words(reference, hypothesis))
    assert [span.text for span in column.reference if span.is_edited] == expected


def test_spans_preserve_text_and_never_start_with_combining_mark():
    rng = random.Random(0)
    syllables = ["ക", "കാ", "ക്", "മ്മ", "ބަ", "ބި", "ọ̀", "a", " ", " "]
    for _ in range(300):
        texts = [" ".join("".join(rng.choices(syllables, k=9)).split()) for _ in range(2)]
        columns = list(list_columns(align_words(*texts)))
        for text, side in zip(
            texts,
            (
                [column.reference for column in columns],
                [column.reference if column.hypothesis is None else column.hypothesis for column in columns],
            ),
            strict=True,
        ):
            assert " ".join("".join(span.text for span in spans) for spans in side).split() == text.split()
            assert all(unicodedata.category(span.text[0])[0] != "M" for spans in side for span in spans)


def test_line_plot_rounds_ticks_and_excludes_non_finite_points():
    plot = LinePlot.from_series(
        "epoch", "loss", {"train": [(1, 0.43), (2, float("nan")), (3, 0.25)], "dev": []}
    )
    assert plot.x.ticks == [0, 1, 2, 3]
    assert plot.y.ticks == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])
    assert plot.lines == {"train": [pytest.approx((1 / 3, 0.86)), (1, 0.5)]}
    assert plot.markers == {"train": (1, 0.5)}
    assert LinePlot.from_series("epoch", "loss", {"train": []}) is None
