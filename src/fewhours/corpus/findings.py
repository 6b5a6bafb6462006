"""The types of finding that a corpus check reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fewhours.corpus.utterance import Clip


class FindingType(NamedTuple):
    title: str
    remedy: str
    is_error: bool = False
    """Whether the clip is excluded from training. A warning is for the user to judge."""


_SPELLING_REMEDY = "in the transcript or in a replacement table (`draft_replacements` writes one)."
_SPLIT_REMEDY = "Move the clips to one split, or set `resplit`."
# The keys are serialized.
FINDING_TYPES = {
    "invalid-input": FindingType("Invalid files and rows", "Correct or delete each one.", True),
    "missing": FindingType("Missing audio", "Correct the path, set `audio_dir`, or delete the row.", True),
    "broken": FindingType("Undecodable audio", "Restore the file, or export it again as WAV.", True),
    "bad-times": FindingType("Invalid times", "Correct the times, or the path of the recording.", True),
    "too-short": FindingType("Audio too short", "Correct the times, or delete the clip.", True),
    "silent": FindingType("Silent audio", "Check `track` and `channel`, or delete the clip.", True),
    "no-transcript": FindingType("No transcript", "Transcribe the clip, or delete it.", True),
    "unintelligible": FindingType(
        "Unintelligible speech", "Transcribe that speech, or move it to a separate segment.", True
    ),
    "duplicate": FindingType("Duplicate audio", "Keep one copy, with the correct transcript.", True),
    "draft": FindingType(
        "Unedited machine text", "Correct it, or set `accept_drafts` if you have verified it."
    ),
    "overlap": FindingType(
        "Overlapping speech", "Listen; if another speaker is audible, shorten or delete the segment."
    ),
    "long": FindingType("Very long clips", "Segment each into sentences, with start and end times."),
    "clipped": FindingType("Clipped audio", "Listen; if it is distorted, record it again at a lower level."),
    "speaking-rate": FindingType(
        "Implausible speaking rate", "Listen; correct the transcript, or trim the audio."
    ),
    "unspoken": FindingType("Digits and symbols", f"Spell each as it was pronounced, {_SPELLING_REMEDY}"),
    "foreign-letter": FindingType(
        "Letters of another script", f"Spell each in the corpus's script, {_SPELLING_REMEDY}"
    ),
    "rare-letter": FindingType("Rare letters", "Correct any typo; otherwise record more words with it."),
    "tag": FindingType("Annotator notes", "Training ignores them. If one was spoken, remove its brackets."),
    "shared-speaker": FindingType("Speakers in several splits", _SPLIT_REMEDY),
    "shared-sentence": FindingType("Sentences in several splits", _SPLIT_REMEDY),
}


@dataclass(frozen=True)
class Finding:
    finding_type: str
    """A key of `FINDING_TYPES`."""
    message: str
    clips: Sequence[Clip] = ()
    """Every affected clip. Empty for input that yields no clip."""
    terms: Sequence[str] = ()
    """The words or notes in the transcripts that the finding concerns."""
    locations: Sequence[str] = ()
    """The `file:line` of each occurrence, for a finding with no clip."""

    @property
    def origins(self) -> list[str]:
        """The `file:line` of each occurrence."""
        return [clip.utterance.origin for clip in self.clips] or list(self.locations)

    @property
    def title(self) -> str:
        return FINDING_TYPES[self.finding_type].title

    @property
    def remedy(self) -> str:
        return FINDING_TYPES[self.finding_type].remedy

    @property
    def is_error(self) -> bool:
        return FINDING_TYPES[self.finding_type].is_error
