"""The formats that can be written. The command line imports this module instead of `formats`."""

from typing import Literal, get_args

REPORT_SUFFIXES = (".html", ".htm")
CSV_SUFFIXES = (".csv", ".tsv")

OutputFormat = Literal["txt", "json", "srt", "vtt", "eaf", "textgrid"]
OUTPUT_SUFFIXES: dict[OutputFormat, str] = {
    name: ".TextGrid" if name == "textgrid" else f".{name}" for name in get_args(OutputFormat)
}
