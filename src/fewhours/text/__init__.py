"""Text normalization for labels, language models and scoring, and the alphabet of a model."""

from fewhours.text.alphabet import (
    Alphabet,
    compose_hangul,
    count_required_frames,
    decompose_hangul,
    format_for_display,
)
from fewhours.text.inference import infer_normalizer
from fewhours.text.languages import parse_language_code
from fewhours.text.normalizer import Normalizer, normalize
from fewhours.text.replacements import read_replacements
from fewhours.text.summary import OrthographySummary, summarize_orthography

__all__ = [
    "Alphabet",
    "Normalizer",
    "OrthographySummary",
    "compose_hangul",
    "count_required_frames",
    "decompose_hangul",
    "format_for_display",
    "infer_normalizer",
    "normalize",
    "parse_language_code",
    "read_replacements",
    "summarize_orthography",
]
