"""The clips of a training job: verified segments, and the dev and test clips fixed at the first training."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from fewhours.corpus import Choices, Utterance, inspect, read_corpus, split_corpus
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled, logger
from fewhours.formats.elan import IGNORE_MARKERS
from fewhours.projects.catalog import ProjectRecording
from fewhours.projects.changes import is_verified
from fewhours.projects.project import Project
from fewhours.projects.records import ProjectRecord
from fewhours.text import infer_normalizer
from fewhours.transcript import Segment
from fewhours.workflows.transcript_files import compute_file_fingerprint

# A shorter overlap with a held-out clip is a boundary adjustment of its neighbor.
MAX_OVERLAP_SECONDS = 0.25


class StoredClip(BaseModel):
    fingerprint: str
    """Identifies the recording by its content, so that renaming it changes nothing."""
    recording: str
    start: float
    end: float
    text: str
    channel: int | None = None
    split: Literal["train", "dev", "test"] | None = None


class ClipSet(ProjectRecord):
    id: str
    """The id of the job that selected the clips."""
    clips: list[StoredClip]


class TrainingData:
    def __init__(self, project: Project, job_id: str, language: str) -> None:
        self._project, self._held_out_path = project, project.state_directory / "held-out.json"
        self._recordings = project.scan().recordings.values()
        self._fingerprints = {
            path: compute_file_fingerprint(path)
            for item in self._recordings
            for path in (item.audio_path, *item.other_audio_paths)
            if path.is_file()
        }
        self._audio_paths = {fingerprint: path for path, fingerprint in self._fingerprints.items()}
        # A resumed job needs the same clips to match its checkpoint, although editing has continued.
        snapshot_path = project.state_directory / "job-clips.json"
        if not ((verified := ClipSet.read(snapshot_path)) and verified.id == job_id):
            verified = ClipSet(id=job_id, clips=self._list_verified_clips())
            verified.write(snapshot_path)
        self.verified_minutes = sum(clip.end - clip.start for clip in verified.clips) / 60
        held_out = ClipSet.read(self._held_out_path) or self._select_held_out(verified, language)
        self.held_out_id = held_out.id
        self.utterances = self._create_utterances(
            [*held_out.clips, *_select_training_clips(verified, held_out)]
        )

    def _list_verified_clips(self) -> list[StoredClip]:
        clips = []
        for recording in self._recordings:
            check_cancelled()
            if recording.error:
                logger.warning("%s is not used for training. %s", recording.name, recording.error["message"])
                continue
            clips += [
                StoredClip(
                    fingerprint=self._fingerprints[audio_path],
                    recording=recording.name,
                    start=segment.start,
                    end=segment.end,
                    channel=segment.channel,
                    text=" ".join(segment.text.split()),
                    split=recording.split,
                )
                for audio_path, segment in self._read_segments(recording)
                if is_verified(segment) and segment.text.strip().lower() not in IGNORE_MARKERS
            ]
        if not clips:
            raise UserError("No segment is verified. Type or correct some first.", code="no_verified_text")
        return clips

    def _read_segments(self, recording: ProjectRecording) -> list[tuple[Path, Segment[Any]]]:
        """Return each segment with its audio file."""
        if not recording.has_elan_file:
            return [(recording.audio_path, segment) for segment in recording.imported_segments]
        segments = self._project.open_transcript(recording.id).read().segments.values()
        if len({segment.speaker for segment in segments if is_verified(segment)} - {None}) > 1:
            # The corpus reader assigns each speaker to their own microphone or channel, if they have one.
            choices = Choices(
                tiers=tuple(self._project.settings.tiers), audio_dir=recording.audio_path.parent
            )
            utterances = read_corpus(recording.transcript_path, choices)
            if all(item.audio in self._fingerprints for item in utterances):
                return [(item.audio, item) for item in utterances]
        return [(recording.audio_path, segment) for segment in segments]

    def _select_held_out(self, verified: ClipSet, language: str) -> ClipSet:
        utterances = self._create_utterances(verified.clips)
        stored_clips = {item.id: clip for item, clip in zip(utterances, verified.clips, strict=True)}
        letters = self._project.settings.letters
        normalizer = infer_normalizer((item.text for item in utterances), language, letters=letters)
        split = split_corpus(inspect(utterances, normalizer))
        clips = [
            stored_clips[clip.utterance.id].model_copy(update={"split": name})
            for name, split_clips in (("dev", split.dev), ("test", split.test))
            for clip in split_clips
        ]
        held_out = ClipSet(id=verified.id, clips=clips)
        held_out.write(self._held_out_path)
        return held_out

    def _create_utterances(self, clips: list[StoredClip]) -> list[Utterance]:
        """Speakers are omitted: holding one out would exclude that speaker's corrections permanently."""
        return [
            Utterance(
                id=f"{clip.recording}@{clip.start:.3f}-{clip.end:.3f}",
                audio=self._get_audio_path(clip),
                start=clip.start,
                end=clip.end,
                text=clip.text,
                channel=clip.channel,
                split=clip.split,
                origin=clip.recording,
            )
            for clip in clips
        ]

    def _get_audio_path(self, clip: StoredClip) -> Path:
        if clip.fingerprint not in self._audio_paths:
            raise UserError(
                f"The recording {clip.recording} is missing or has changed. Restore it or, to select "
                f"new test clips and restart the error rate chart, delete {self._held_out_path}.",
                code="held_out_recording_missing",
            )
        return self._audio_paths[clip.fingerprint]


def _select_training_clips(verified: ClipSet, held_out: ClipSet) -> list[StoredClip]:
    """Return the clips that overlap no held-out clip. `train` checks the sentences of unlabeled ones."""
    held_out_clips: dict[str, list[StoredClip]] = defaultdict(list)
    for clip in held_out.clips:
        held_out_clips[clip.fingerprint].append(clip)
    return [
        clip.model_copy(update={"split": "train" if clip.split == "train" else None})
        for clip in verified.clips
        if not any(
            min(clip.end, other.end) - max(clip.start, other.start)
            > min(MAX_OVERLAP_SECONDS, (clip.end - clip.start) / 2)
            for other in held_out_clips[clip.fingerprint]
        )
    ]
