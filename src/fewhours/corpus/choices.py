"""The options that resolve what a corpus's files leave ambiguous."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Choices:
    """Corpus options. Every command that reads transcripts has one option per field."""

    text_column: str | None = None
    audio_column: str | None = None
    sheet: str | None = None
    tiers: tuple[str, ...] = ()
    """The tiers that contain transcripts, by name or by a pattern such as `tx@*`."""
    audio_dir: Path | None = None
    """The directory to search for audio files whose paths do not resolve."""
    speaker_folders: bool = False
    """Use the name of a clip's directory as its speaker, if the corpus specifies none."""
    resplit: bool = False
    """Ignore the corpus's predefined split."""
    encoding: str | None = None
    """The encoding of text files without a BOM; None for UTF-8."""
    transcript_suffix: str | None = None
    """The suffix of plain-text transcripts beside the recordings, such as `.mb`."""
    track: int | None = None
    """The audio track, counted from 1, of clips for which the corpus specifies none."""
    channel: int | None = None
    """The audio channel, counted from 1, of clips for which the corpus specifies none."""
    accept_drafts: bool = False
    """Use machine text that the user has not edited as a reference."""
