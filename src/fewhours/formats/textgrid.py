"""Praat TextGrids. The long and short forms have the same strings and numbers; all other text is comment."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fewhours.errors import UserError
from fewhours.formats.decoding import decode_file, read_prefix
from fewhours.formats.document import Annotation, Document, Tier
from fewhours.formats.markup import sanitize_text
from fewhours.formats.output_tiers import build_output_tiers
from fewhours.formats.praat_trigraphs import decode_trigraphs
from fewhours.formats.times import compute_duration_ms
from fewhours.transcript import Transcript

MAX_NUMBER = 1e12
# The labels of pauses in EasyAlign, SPPAS, MAUS and Montreal Forced Aligner output.
PAUSE_LABELS = ("", "_", "#", "+", "<p:>", "<sil>", "<eps>")

_TOKEN = re.compile(
    r'"(?P<string>(?:[^"]|"")*+)"|!.*|\[[^\[\]\n]*\]'
    r"|(?<![^\s=])(?P<number>[-+]?\.?\d[\d.]*(?:[eE][-+]?\d+)?)(?!\S)"
)


class GridInterval(NamedTuple):
    start: float
    end: float
    text: str
    line: int = 1
    text_span: tuple[int, int] = (0, 0)
    """The character range of the quoted text in the file."""


class GridTier(NamedTuple):
    name: str
    intervals: list[GridInterval]
    has_intervals: bool = True
    """False for a point tier, whose `intervals` have no duration."""


class TextGrid(NamedTuple):
    content: str
    start: float
    end: float
    tiers: list[GridTier]


def read_textgrid(path: Path, encoding: str | None) -> Document:
    """Read the interval tiers. A point tier is returned without annotations."""
    tiers = [
        Tier(
            [
                Annotation(text=item.text, start=item.start, end=item.end, line=item.line)
                for item in tier.intervals
                if tier.has_intervals and item.text.strip() not in PAUSE_LABELS
            ],
            tier.name,
        )
        for tier in parse_textgrid(path, encoding).tiers
    ]
    return Document(path, tiers, has_named_tiers=True)


def parse_textgrid(path: Path, encoding: str | None) -> TextGrid:
    prefix = read_prefix(path)
    if not re.match(r'[^"]*"ooTextFile[^"]*"[^"]*"TextGrid"', prefix):
        raise UserError(
            "this is not a TextGrid in Praat's long or short text form. In Praat, use Save as text file.",
            code="unsupported_textgrid_form",
            path=path,
            line=1,
        )
    tokenizer = _TextGridTokenizer(path, content := decode_file(path, encoding))
    tokenizer.read_string(), tokenizer.read_string()
    grid = TextGrid(content, tokenizer.read_number(), tokenizer.read_number(), [])
    for _ in range(0 if re.search(r"\n[^\"\n]*<absent>\s*$", prefix) else int(tokenizer.read_number())):
        has_intervals, name = tokenizer.read_string() == "IntervalTier", tokenizer.read_string()
        tokenizer.read_number(), tokenizer.read_number()
        intervals = []
        for _ in range(int(tokenizer.read_number())):
            start = tokenizer.read_number()
            end = tokenizer.read_number() if has_intervals else start
            text = tokenizer.read_string()
            intervals.append(GridInterval(start, end, text, tokenizer.line, tokenizer.span))
        grid.tiers.append(GridTier(name, intervals, has_intervals))
    tokenizer.expect_end()
    return grid


class _TextGridTokenizer:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.line, self.span = path, 1, (0, 0)
        self._tokens = self._scan_tokens(text)

    def read_string(self) -> str:
        return decode_trigraphs(self._read_token("string").replace('""', '"'))

    def read_number(self) -> float:
        if (text := self._read_token("number")).count(".") > 1 or abs(float(text)) > MAX_NUMBER:
            raise self._make_error(f"{text:.40} is not a valid time or count")
        return float(text)

    def expect_end(self) -> None:
        if next(self._tokens, None):
            raise self._make_error("there are more intervals than the declared size")

    def _scan_tokens(self, text: str) -> Iterator[re.Match[str]]:
        offset = 0
        for token in _TOKEN.finditer(text):
            if token.lastgroup:
                self.line, offset = self.line + text.count("\n", offset, token.start()), token.start()
                yield token

    def _read_token(self, token_type: str) -> str:
        token = next(self._tokens, None)
        if token is None or token.lastgroup != token_type:
            raise self._make_error(f"expected a {token_type}; a tier has fewer intervals than it declares")
        self.span = token.span()
        return token[token_type]

    def _make_error(self, cause: str) -> UserError:
        return UserError(
            f"invalid TextGrid ({cause}). Save the file again from Praat.",
            code="invalid_textgrid",
            path=self.path,
            line=self.line,
        )


def render_textgrid(transcript: Transcript, _media: Path | None, _output_directory: Path | None) -> str:
    tiers = [
        GridTier(
            tier.name, [GridInterval(start / 1000, end / 1000, text) for start, end, text in tier.intervals]
        )
        for tier in build_output_tiers(transcript)
    ]
    return serialize_tiers(tiers, max(compute_duration_ms(transcript), 1) / 1000)


def serialize_tiers(tiers: Sequence[GridTier], min_end: float, start: float = 0) -> str:
    """Return a TextGrid in the long form, which extends to at least `min_end` seconds."""
    end = max([min_end, *(tier.intervals[-1].end for tier in tiers if tier.intervals)])
    time_range = [f"xmin = {start}", f"xmax = {end}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *time_range]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, tier in enumerate(tiers, 1):
        items = _fill_gaps(tier.intervals, start, end) if tier.has_intervals else tier.intervals
        class_name, key = ("IntervalTier", "intervals") if tier.has_intervals else ("TextTier", "points")
        fields = [f'class = "{class_name}"', f"name = {quote_string(tier.name)}", *time_range]
        fields.append(f"{key}: size = {len(items)}")
        for item_number, item in enumerate(items, 1):
            text = quote_string(item.text)
            if tier.has_intervals:
                values = [f"xmin = {float(item.start)}", f"xmax = {item.end}", f"text = {text}"]
            else:
                values = [f"number = {item.start}", f"mark = {text}"]
            fields += [f"{key} [{item_number}]:", *(f"    {value}" for value in values)]
        lines += [f"    item [{tier_number}]:", *(f"        {field}" for field in fields)]
    return "".join(f"{line}\n" for line in lines)


def _fill_gaps(intervals: list[GridInterval], start: float, end: float) -> list[GridInterval]:
    """Insert empty intervals, because Praat requires a tier's intervals to cover its time range."""
    contiguous: list[GridInterval] = []
    for interval in [*intervals, GridInterval(end, end, "")]:
        gap = GridInterval(contiguous[-1].end if contiguous else start, interval.start, "")
        contiguous += [item for item in (gap, interval) if item.start < item.end]
    return contiguous


def quote_string(text: str) -> str:
    escaped = sanitize_text(text).replace("\\", "\\bs").replace('"', '""')
    return f'"{escaped}"'
