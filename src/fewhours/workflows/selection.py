"""`select`: a stratified sample of speech from untranscribed recordings, written as ELAN drafts."""

import heapq
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from fewhours.corpus import Choices
from fewhours.corpus.layouts.media import is_media, list_file_names, list_files, make_absolute
from fewhours.corpus.layouts.sidecars import read_sidecars
from fewhours.corpus.reading import create_context
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.inference.recording import Recording
from fewhours.inference.segmentation import detect_speech
from fewhours.messages import format_count
from fewhours.transcript import Segment, Transcript, exclude_annotated_speech
from fewhours.workflows.elan_outputs import claim_elan_files
from fewhours.workflows.recognizer_request import ModelArgument, RecognizerRequest
from fewhours.workflows.transcript_files import find_recordings, write_outputs

OUTPUT_TYPE = "selection"
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class SelectionResult:
    transcripts: dict[Path, Transcript] = field(default_factory=dict)
    """The drafts of the selected segments, by recording."""
    written_files: list[Path] = field(default_factory=list)
    errors: dict[Path, UserError] = field(default_factory=dict)
    """The recordings that could not be read."""

    @property
    def minutes(self) -> float:
        return sum(_sum_durations(transcript.segments) for transcript in self.transcripts.values()) / 60


def select(
    model: ModelArgument,
    audio: Paths,
    *,
    out: str | PathLike[str],
    minutes: float = 10,
    seed: int = 0,
    tiers: str | Iterable[str] | None = None,
    lang: str | None = None,
    track: int | None = None,
    channel: int | None = None,
    overwrite: bool = False,
) -> SelectionResult:
    """Sample `minutes` of speech from files and directories, and write its drafts to ELAN files in `out`.

    Every recording gets an equal duration, spread over its length. Only the sample is transcribed.
    Speech that has a transcript is skipped; `tiers` selects the transcript tiers, as in a corpus.
    """
    if not 0 < minutes < math.inf:
        raise UserError(
            f"`minutes` is {minutes}, but must be greater than 0.",
            code="invalid_minutes",
            parameter="minutes",
        )
    paths = list_paths(audio)
    request, recordings, result = RecognizerRequest(model), find_recordings(paths), SelectionResult()
    tier_patterns = (tiers,) if isinstance(tiers, str) else tuple(tiers or ())
    transcribed = _read_transcribed_segments(paths, Choices(tiers=tier_patterns))

    def find_segments(path: Path) -> list[Segment]:
        try:
            segments = detect_speech(path, track=track, channel=channel)
            return exclude_annotated_speech(segments, transcribed.get(make_absolute(path), ()))
        except UserError as error:
            if len(recordings) == 1:
                raise
            result.errors[path] = error
            logger.error("error: %s", error)
            return []

    with OutputGuard(OUTPUT_TYPE, [*recordings, *request.input_paths], overwrite) as guard:
        outputs = claim_elan_files(guard, recordings, Path(out))
        recognizer = request.load(lang)
        sample = sample_segments(list(recordings), find_segments, 60 * minutes, seed)
        if not sample:
            raise UserError(
                "No recording contains untranscribed speech. Try `track` or `channel`.", code="no_speech"
            )
        inputs = (Recording(path, None, track, channel, segments) for path, segments in sample.items())
        with track_progress("Transcribing", sum(map(_sum_durations, sample.values()))) as advance:
            hypotheses = recognizer.transcribe_each(inputs, postprocess=False)
            for path, hypothesis in zip(sample, hypotheses, strict=True):
                if isinstance(hypothesis, UserError):
                    raise hypothesis
                transcript = recognizer.postprocess_transcript(hypothesis)
                write_outputs(guard, transcript, path, outputs[path])
                result.transcripts[path] = transcript
                result.written_files.extend(outputs[path].values())
                advance(_sum_durations(sample[path]))
    if sum(map(_sum_durations, sample.values())) < 60 * minutes:
        logger.warning("The recordings have less speech than `minutes`, so all of it was selected.")
    logger.info(
        "Selected %.1f minutes from %s into %s.", result.minutes, format_count(len(sample), "recording"), out
    )
    return result


def _read_transcribed_segments(paths: Sequence[Path], choices: Choices) -> dict[Path, list[Segment]]:
    """Read the transcripts in each directory and beside each file, and group their segments by recording."""
    segments: dict[Path, list[Segment]] = {}
    for directory, is_input in dict.fromkeys(
        (path, True) if path.is_dir() else (path.parent, False) for path in filter(Path.exists, paths)
    ):
        context = create_context(directory, choices)
        files = (
            list_files(directory) if is_input else [directory / name for name in list_file_names(directory)]
        )
        # Without the recordings in its list, the reader does not warn about those that have no transcript.
        for _, utterances in read_sidecars(
            [file for file in files if not is_media(file.name)], context, set()
        ):
            for item in (item for item in utterances if item.text and not item.is_draft):
                segment = Segment(text=item.text, start=item.start or 0.0, end=item.end or math.inf)
                segments.setdefault(item.audio, []).append(segment)
        for exclusion in (item for item in context.exclusions if item.is_error):
            logger.warning("%s Its transcribed speech may be selected again.", exclusion)
    return segments


def sample_segments(
    paths: Sequence[Path], find_segments: Callable[[Path], list[Segment]], duration_seconds: float, seed: int
) -> dict[Path, list[Segment]]:
    """Add a segment of the recording with the least selected duration, until `duration_seconds` is reached.

    `find_segments` is called only for the recordings that the sample needs.
    """
    rng = random.Random(seed)

    def generate_segments(path: Path) -> Iterator[Segment]:
        # Steps of the golden ratio keep any number of positions almost evenly spaced.
        remaining, position = find_segments(path), rng.random()
        while remaining:
            yield remaining.pop(int(position * len(remaining)))
            position = (position + _GOLDEN_RATIO) % 1

    candidates = {path: generate_segments(path) for path in paths}
    queue = sorted((0.0, rng.random(), path) for path in sorted(paths))
    sample: dict[Path, list[Segment]] = {}
    remaining_seconds = duration_seconds
    with track_progress("Selecting", duration_seconds) as advance:
        while queue and remaining_seconds > 0:
            selected_seconds, tie_breaker, path = heapq.heappop(queue)
            if segment := next(candidates[path], None):
                seconds = segment.end - segment.start
                sample.setdefault(path, []).append(segment)
                heapq.heappush(queue, (selected_seconds + seconds, tie_breaker, path))
                advance(min(seconds, remaining_seconds))
                remaining_seconds -= seconds
    return {path: sorted(sample[path], key=lambda segment: segment.start) for path in paths if path in sample}


def _sum_durations(segments: Iterable[Segment]) -> float:
    return sum(segment.end - segment.start for segment in segments)
