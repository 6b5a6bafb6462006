"""Rendering and parsing the transcripts of the page of `serve`."""

import pytest
from tiny import raises_user_error

from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.server.corrections import CorrectedSegment, parse_transcript
from fewhours.text import infer_normalizer


def test_word_separator_is_not_written_after_a_mark():
    words = [{"word": word, "start": 0, "end": 1, "probability": 1} for word in ("བཀྲ", "ཤིས།", "བདེ", "ལེགས།")]
    normalizer = infer_normalizer(["བཀྲ་ཤིས་བདེ་ལེགས།"], "bo")
    assert (
        CorrectedSegment(start=0, end=1, words=words).to_segment(Postprocessor(), normalizer).text
        == "བཀྲ་ཤིས། བདེ་ལེགས།"
    )


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [("a.docx", b"", "unsupported_format"), ("a.vtt", b"WEBVTT\n", "no_timed_segments")],
)
def test_file_that_is_no_timed_transcript_is_rejected(name, content, code):
    with raises_user_error(code):
        parse_transcript(content, name)
