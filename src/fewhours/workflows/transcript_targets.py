"""The inputs of `transcribe`: a recording alone, with a template, or as the audio of a file to fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fewhours.corpus import Choices
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import MediaFinder
from fewhours.corpus.layouts.sidecar_microphones import Microphone, assign_microphones
from fewhours.corpus.layouts.sidecar_pairing import PairedRecording, Sidecar, pair_recordings
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.formats import Annotation, OutputFormat, read_document
from fewhours.formats.draft_target import DraftFile, DraftTarget
from fewhours.formats.draft_target_elan import read_elan_structure, read_elan_target
from fewhours.formats.draft_target_textgrid import TextGridTarget
from fewhours.formats.registry import FORMATS_BY_SUFFIX
from fewhours.inference.recording import Recording
from fewhours.messages import format_count, format_list
from fewhours.transcript import Segment, Transcript

_TARGET_FORMATS: dict[str, OutputFormat] = {".eaf": "eaf", ".etf": "eaf", ".textgrid": "textgrid"}


@dataclass(frozen=True)
class TranscriptionInput:
    recordings: dict[Path, Recording]
    """Several only for a file to fill that links one recording for each speaker."""
    target: DraftTarget | None = None
    segment_indices: Sequence[int] = ()
    """For a file to fill, the index among its empty segments of each segment of `recordings`."""
    filling: TranscriptionInput | None = None
    """For a template, the input that fills its empty annotations. It has the same `target`."""

    def list_recordings(self) -> list[tuple[Path, Recording]]:
        """Return the items of `recordings`, and then those of `filling`."""
        return [*self.recordings.items(), *(self.filling.recordings.items() if self.filling else ())]

    def merge_transcripts(self, results: Sequence[Transcript | UserError]) -> Transcript:
        """Combine the result for each of `recordings`, or raise the first error."""
        transcripts = []
        for result in results:
            if isinstance(result, UserError):
                raise result
            transcripts.append(result)
        if not self.segment_indices:
            return transcripts[0]
        segments = (segment for transcript in transcripts for segment in transcript.segments)
        segments_by_index = dict(zip(self.segment_indices, segments, strict=True))
        return Transcript(
            tuple(segments_by_index[index] for index in range(len(segments_by_index))),
            max(transcript.seconds for transcript in transcripts),
        )

    def render_target(self, transcript: Transcript) -> DraftFile | None:
        if self.target is None:
            return None
        if not self.segment_indices:
            return self.target.insert_segments(transcript)
        texts = [segment.text for segment in transcript.segments]
        if empty_count := texts.count(""):
            logger.info(
                "%s: no speech was recognized in %s, left empty.",
                *(self.target.document.path, format_count(empty_count, "annotation")),
            )
        return self.target.fill_segments(texts)


@dataclass(frozen=True)
class InputOptions:
    template: Path | None
    tiers: Sequence[str]
    track: int | None
    channel: int | None
    speakers: int | str | None

    def __post_init__(self) -> None:
        if self.speakers is not None:
            from fewhours.diarization import parse_speaker_count

            parse_speaker_count(self.speakers)

    @property
    def has_speakers(self) -> bool:
        return self.speakers is not None

    def assign_speakers(self, source: TranscriptionInput, transcript: Transcript) -> Transcript:
        """Diarize if requested. A template's annotations of this recording name the voices."""
        if self.speakers is None:
            return transcript
        from fewhours.diarization import diarize

        [audio] = source.recordings
        return diarize(
            audio,
            transcript,
            speakers=self.speakers,
            known_speakers=source.target.list_transcribed_segments() if source.target else (),
            track=self.track,
            channel=self.channel,
        )

    def resolve_target_format(self, paths: Sequence[Path]) -> OutputFormat | None:
        """Return the format of `template` or of the files to fill; None if there are only recordings."""
        formats = {get_target_format(path) for path in paths}
        if len(formats) > 1 or (self.template and any(formats)):
            raise UserError(
                "An ELAN file or TextGrid to fill cannot be combined with another input type or with "
                "`template`. Pass it alone: its recording is found from its link or its name.",
                code="mixed_inputs",
                parameter="audio",
            )
        if self.template and not get_target_format(self.template):
            raise UserError(
                "unsupported file type. `template` must end in .eaf, .etf or .TextGrid.",
                code="unsupported_template",
                path=self.template,
                parameter="template",
            )
        target_format = get_target_format(self.template) if self.template else next(iter(formats), None)
        if self.tiers and not target_format:
            raise UserError(
                "`tiers` has no effect without `template`, or an ELAN file or TextGrid to fill.",
                code="tiers_without_target",
                parameter="tiers",
            )
        if self.has_speakers and any(formats):
            raise UserError(
                "`speakers` cannot change the tiers of existing annotations. Omit it, or pass the recording "
                "with this file as `template`.",
                code="speakers_with_annotations",
                parameter="speakers",
            )
        return target_format

    def read_input(self, path: Path, output_directory: Path) -> TranscriptionInput:
        if get_target_format(path):
            return self._read_file_to_fill(path)
        recordings = {path: Recording(path, None, self.track, self.channel)}
        if not self.template:
            return TranscriptionInput(recordings)
        own = _find_own_recording(self.template, path) if path.is_file() else None
        target, filling = self._read_template(self.template, own, path, output_directory), None
        # The empty intervals of a TextGrid are gaps, which receive new segments.
        if own and get_target_format(self.template) == "eaf" and target.list_empty_segments():
            filling = self._plan_filling(_pair_with_recordings(_read_sidecar(self.template)), target, own)
        return TranscriptionInput(recordings, target, filling=filling)

    def _read_template(
        self, template: Path, own: PairedRecording | None, audio: Path, output_directory: Path
    ) -> DraftTarget:
        """Keep the template's annotations only if they belong to `audio`, which `own` then describes."""
        if get_target_format(template) == "textgrid":
            return TextGridTarget(
                template, self.tiers, keep_annotations=own is not None, has_speakers=self.has_speakers
            )
        if own:
            target = read_elan_target(template, self.tiers, own.offset_seconds)
        else:
            target = read_elan_structure(template, self.tiers)
        target.validate_template(self.has_speakers)
        if not target.document.media_links:
            target.link_media(audio, output_directory)
        return target

    def _read_file_to_fill(self, path: Path) -> TranscriptionInput:
        sidecar = _pair_with_recordings(_read_sidecar(path))
        primary = sidecar.recordings[0] if sidecar.recordings else PairedRecording(sidecar.audio)
        target: DraftTarget = (
            read_elan_target(path, self.tiers, primary.offset_seconds)
            if get_target_format(path) == "eaf"
            else TextGridTarget(path, self.tiers)
        )
        if not target.list_empty_segments():
            raise _make_no_empty_annotation_error(target)
        if not sidecar.recordings:
            raise UserError(
                f"its recording {primary.path.name} was not found. Put the recording beside this file.",
                code="recording_not_found",
                path=path,
            )
        return self._plan_filling(sidecar, target, primary)

    def _plan_filling(
        self, sidecar: Sidecar, target: DraftTarget, primary: PairedRecording
    ) -> TranscriptionInput:
        """Assign each empty segment, whose times are those of `primary`, to its speaker's microphone."""
        sidecar.annotations = [
            Annotation(text="", start=item.start, end=item.end, speaker=item.speaker, line=1)
            for item in _shift_segments(target.list_turns(), -primary.offset_seconds)
        ]
        microphones = assign_microphones(sidecar, Choices(track=self.track, channel=self.channel))
        groups: dict[Path, dict[int, Segment]] = {}
        for index, segment in enumerate(target.list_empty_segments()):
            recording, channel = microphones.get(segment.speaker, Microphone(primary))
            [shifted] = _shift_segments([segment], recording.offset_seconds - primary.offset_seconds)
            groups.setdefault(recording.path, {})[index] = replace(shifted, channel=channel)
        recordings = {
            audio: Recording(audio, None, self.track, self.channel, list(group.values()))
            for audio, group in groups.items()
        }
        return TranscriptionInput(recordings, target, [index for group in groups.values() for index in group])


def get_target_format(path: Path) -> OutputFormat | None:
    return None if path.is_dir() else _TARGET_FORMATS.get(path.suffix.lower())


def _read_sidecar(path: Path) -> Sidecar:
    file_format = FORMATS_BY_SUFFIX[f".{get_target_format(path)}"]
    return Sidecar(path, file_format, links=read_document(path, None, file_format).media_links)


def _pair_with_recordings(sidecar: Sidecar) -> Sidecar:
    """Find the recordings of a transcript file as the corpus reader does."""
    pair_recordings([sidecar], ScanContext(Choices(), MediaFinder(sidecar.path.parent)))
    return sidecar


def _find_own_recording(template: Path, audio: Path) -> PairedRecording | None:
    """Return `audio` with its offset if `template` annotates it."""
    sidecar = _read_sidecar(template)
    # Pairing prefers a linked audio file to a linked video, so each link is also tried alone.
    for links in dict.fromkeys([sidecar.links, *((link,) for link in sidecar.links)]):
        for recording in _pair_with_recordings(replace(sidecar, links=links)).recordings:
            if recording.path.samefile(audio):
                return recording
    if template.suffix.lower() != ".etf" and audio.stem in (template.stem, sidecar.audio.stem):
        logger.warning(
            "%s is not paired with %s, so its annotations are not copied. To keep them, pass the recording "
            "that it links, or put both files in one directory.",
            *(template, audio),
        )
    return None


def _shift_segments(segments: Sequence[Segment], seconds: float) -> list[Segment]:
    return [replace(item, start=item.start + seconds, end=item.end + seconds) for item in segments]


def _make_no_empty_annotation_error(target: DraftTarget) -> UserError:
    remedy = "To add segments to it, pass its recording, with this file as `template`."
    if names := [tier.name for tier in target.document.tiers if tier.blank_count]:
        remedy += f" To fill another tier, set `tiers` to one of: {format_list(names)}."
    return UserError(
        f"the transcript tier has no empty annotation to fill. {remedy}",
        code="no_empty_annotation",
        path=target.document.path,
        parameter="tiers",
    )
