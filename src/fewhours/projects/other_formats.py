"""The transcripts of a directory that are not ELAN files, such as TextGrids, subtitles and tables."""

from pathlib import Path
from typing import Any

from fewhours.corpus import Choices
from fewhours.corpus.layouts.context import parse_origin
from fewhours.corpus.layouts.media import is_media
from fewhours.corpus.reading import create_context, scan_path
from fewhours.errors import UserError
from fewhours.projects.changes import serialize_segment
from fewhours.transcript import Segment

ELAN_SUFFIX = ".eaf"


def read_imports(source: Path, tiers: tuple[str, ...]) -> dict[str, Any]:
    """Read a directory or a recording as a corpus, and group its utterances by recording, as JSON values."""
    try:
        context = create_context(source, Choices(tiers=tiers))
        context.keeps_drafts = True
        scan, _ = scan_path(source, context)
    except UserError as error:
        return {"recordings": {}, "warnings": [] if error.code == "no_corpus" else [str(error)]}
    recordings: dict[str, Any] = {}
    for item in scan.utterances:
        is_from_elan = parse_origin(item.origin)[0].lower().endswith(ELAN_SUFFIX)
        if is_media(item.audio.name) and not is_from_elan:
            entry = recordings.setdefault(str(item.audio), {"segments": [], "split": item.split})
            entry["split"] = item.split if entry["split"] == item.split else None
            entry["segments"].append({**(serialize_segment(item) or {}), "channel": item.channel})
    return {"recordings": recordings, "warnings": [str(item) for item in scan.exclusions if item.is_error]}


def build_imported_segments(entry: dict[str, Any], duration_seconds: float | None) -> tuple[Segment, ...]:
    """Convert one recording's entry of `read_imports`. A text without times spans the recording."""
    return tuple(
        Segment(**fields | {"start": fields["start"] or 0.0, "end": end})
        for fields in entry["segments"]
        if (end := fields["end"] or duration_seconds)
    )
