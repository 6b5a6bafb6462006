"""Rendering a report as one self-contained HTML file."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain, takewhile, zip_longest
from pathlib import Path, PurePath
from typing import Any

import jinja2

from fewhours.audio import SAMPLE_RATE, Samples, encode_audio
from fewhours.corpus import Choices
from fewhours.errors import UserError
from fewhours.fileio.writing import write_text
from fewhours.messages import format_count
from fewhours.models.devices import map_in_threads
from fewhours.reports.differences import group_columns
from fewhours.reports.direction import detect_base_direction, isolate_rtl

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
STYLESHEET_PATHS = (Path(__file__).parents[1] / "palette.css", TEMPLATE_DIRECTORY / "report.css")
MAX_ROWS = 300
MAX_AUDIO_SECONDS = 300
MAX_EMBEDDED_CLIP_SECONDS = 60

# Only these names become options, since a message can also quote user text that contains backticks.
_PARAMETER_NAMES = (
    *(field.name for field in fields(Choices)),
    "draft_replacements",
    "keep_case",
    "letters",
    "lang",
)
_PARAMETER = re.compile(f"`({'|'.join(_PARAMETER_NAMES)})`")

type AudioLoader = Callable[[], Samples]


def write_page(path: Path, template_name: str, **context: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        detect_base_direction=detect_base_direction,
        format_count=format_count,
        format_duration=format_duration,
        format_number=format_number,
        format_timestamp=format_timestamp,
        group_columns=group_columns,
        isolate_rtl=isolate_rtl,
        split_parameters=_PARAMETER.split,
    )
    defaults: dict[str, Any] = {"max_rows": MAX_ROWS, "warnings": (), "audio": {}}
    environment.globals.update(defaults)
    style = "".join(stylesheet.read_text(encoding="utf-8") for stylesheet in STYLESHEET_PATHS)
    script = (TEMPLATE_DIRECTORY / "report.js").read_text(encoding="utf-8")
    # The content security policy allows only the script with this hash, in case escaping ever fails.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    html = environment.get_template(template_name).render(
        context, style=style, script=script, script_hash=script_hash
    )
    write_text(Path(path), html)


def format_number(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.{decimals}f}"


def format_duration(duration_seconds: float) -> str:
    if duration_seconds < 120:
        return format_count(round(duration_seconds), "second")
    if duration_seconds < 7200:
        return format_count(round(duration_seconds / 60), "minute")
    return f"{duration_seconds / 3600:,.1f} hours"


def format_timestamp(time_seconds: float) -> str:
    """Return hours, minutes and seconds, as ELAN shows them."""
    minutes, tenths = divmod(round(10 * time_seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def shorten_paths(paths: Sequence[str]) -> list[str]:
    """Remove the parent directories that all `paths` share, which would hide their differences."""
    levels = zip(*(PurePath(path).parent.parts for path in paths), strict=False)
    shared_count = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return [str(PurePath(*PurePath(path).parts[shared_count:])) for path in paths]


def interleave_groups[Item](groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """Yield the first item of each group, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*groups)) if item is not None)


def embed_audio(loaders: Iterable[tuple[str, AudioLoader]]) -> dict[str, str]:
    """Return MP3 data URLs by clip id for the first clips, up to `MAX_AUDIO_SECONDS` in total."""
    data_urls: dict[str, str] = {}
    total_seconds = 0.0
    for clip_id, data_url, duration_seconds in map_in_threads(_encode_clip, dict(loaders).items()):
        if total_seconds >= MAX_AUDIO_SECONDS:
            break
        if duration_seconds:
            data_urls[clip_id] = data_url
            # A clip counts as at least 1 s, which bounds the per-clip overhead in time and size.
            total_seconds += max(duration_seconds, 1)
    return data_urls


def _encode_clip(item: tuple[str, AudioLoader]) -> tuple[str, str, float]:
    """Return the clip id, the data URL and the duration in seconds, which is 0 if the audio is unreadable."""
    clip_id, load_samples = item
    try:
        samples = load_samples()[: MAX_EMBEDDED_CLIP_SECONDS * SAMPLE_RATE]
    except UserError:
        return clip_id, "", 0
    data_url = "data:audio/mpeg;base64," + base64.b64encode(encode_audio(samples, "mp3")).decode()
    return clip_id, data_url, len(samples) / SAMPLE_RATE
