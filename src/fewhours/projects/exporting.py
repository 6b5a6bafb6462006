"""A recording's current transcript in any output format."""

from dataclasses import replace
from pathlib import Path

from fewhours.formats import OutputFormat, render
from fewhours.projects.project import Project
from fewhours.transcript import Transcript


def export_transcript(project: Project, recording_id: str, format: OutputFormat) -> bytes:
    """The ELAN export is the file itself, with all of its tiers."""
    store = project.open_transcript(recording_id)
    if format == "eaf":
        return store.read_elan_file()
    recording, segments = project.get_recording(recording_id), store.read().segments
    words = project.open_words(recording_id).find_words(segments)
    exported = tuple(
        replace(item, words=words.get(key, ())) for key, item in segments.items() if item.text.strip()
    )
    duration_seconds = max([recording.duration_seconds or 0.0, *(item.end for item in exported)])
    content = render(Transcript(exported, duration_seconds), format, Path(recording.audio_path.name))
    return content.encode(errors="replace")
