"""The tiers of the ELAN and Praat files that fewhours writes."""

import re
from dataclasses import dataclass

from fewhours.formats.markup import sanitize_text
from fewhours.formats.times import Interval, compute_duration_ms, make_disjoint_intervals
from fewhours.transcript import Segment, Transcript

TRANSCRIPTION_TIER = re.compile(r"transcription(-overlap\d+)?(@.+)?")
WORDS_TIER = re.compile(r"words(-overlap\d+)?(@.+)?")
NATIVE_TIER = re.compile(f"{TRANSCRIPTION_TIER.pattern}|{WORDS_TIER.pattern}|notes-.*")
# A shorter overlap is a rounding error, and does not justify another tier.
MAX_TRIMMED_OVERLAP_SECONDS = 0.01


@dataclass(frozen=True)
class OutputTier:
    name: str
    intervals: list[Interval]
    speaker: str | None = None


def build_output_tiers(transcript: Transcript) -> list[OutputTier]:
    """Return a transcription tier and a words tier for each speaker, then a tier for each flag type."""
    duration_ms, tiers = compute_duration_ms(transcript), []
    for speaker, layers in _assign_layers(transcript).items():
        for index, segments in enumerate(layers):
            suffix = (f"-overlap{index}" if index else "") + (f"@{speaker}" if speaker else "")
            words = [word for segment in segments for word in segment.words]
            tiers += [
                OutputTier(f"transcription{suffix}", make_disjoint_intervals(segments, duration_ms), speaker),
                OutputTier(f"words{suffix}", make_disjoint_intervals(words, duration_ms), speaker),
            ]
    for flag_type in sorted({flag.kind for flag in transcript.flags}):
        flags = (flag for flag in transcript.flags if flag.kind == flag_type)
        tiers.append(OutputTier(f"notes-{flag_type}", make_disjoint_intervals(flags, duration_ms)))
    return tiers


def _assign_layers(transcript: Transcript) -> dict[str, list[list[Segment]]]:
    """Partition each speaker's segments into lists without overlaps, because a tier cannot have any."""
    layers_by_speaker: dict[str, list[list[Segment]]] = {}
    for segment in sorted(transcript.segments, key=lambda segment: segment.start):
        layers = layers_by_speaker.setdefault(sanitize_text(segment.speaker or "").strip(), [])
        for layer in layers:
            if layer[-1].end <= segment.start + MAX_TRIMMED_OVERLAP_SECONDS:
                layer.append(segment)
                break
        else:
            layers.append([segment])
    return layers_by_speaker or {"": [[]]}
