"""Speaker diarization: assigning a speaker to each word of a transcript."""

from fewhours.diarization.pipeline import diarize, parse_speaker_count

__all__ = ["diarize", "parse_speaker_count"]
