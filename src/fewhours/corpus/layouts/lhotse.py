"""lhotse manifests: supervisions with their recordings, or cuts."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fewhours.corpus.layouts.audio_commands import parse_conversion
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import make_absolute
from fewhours.corpus.layouts.sniffing import sniff_lines
from fewhours.corpus.layouts.split_names import parse_split_name
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.fileio.reading import read_text
from fewhours.fileio.table_json import NumberedRecord, parse_json_records
from fewhours.fileio.table_model import format_cell
from fewhours.fileio.tables import JSON_SUFFIXES, get_table_suffix
from fewhours.formats.markup import remove_noise_tags
from fewhours.formats.times import parse_seconds

type Record = dict[str, Any]

# Other transforms change the timeline or the speech.
_NEUTRAL_TRANSFORMS = ("Resample", "Volume", "LoudnessNormalization")


def detect_lhotse(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    """Return the supervision manifests, or if there are none the cut manifests."""
    if context.is_single_file:  # A manifest of recordings stands for its supervisions.
        names = [
            *names,
            *(name.replace("recordings", "supervisions") for name in names if "recordings" in name),
        ]
    supervision_paths, cut_paths = [], []
    for name in names:
        if "json" in name.lower() and get_table_suffix(path := directory / name) in JSON_SUFFIXES:
            text = "".join(sniff_lines(path, context.choices.encoding))
            if '"supervisions"' in text:
                cut_paths.append(path)
            elif '"recording_id"' in text and "supervision" in name.lower():
                supervision_paths.append(path)
    return supervision_paths or cut_paths


def read_lhotse(paths: list[Path], context: ScanContext) -> list[Utterance]:
    utterances: dict[tuple[object, ...], Utterance] = {}
    for path in paths:
        with context.isolate_errors(path):
            for utterance in _read_manifest(path, context):
                # Adjacent cuts repeat a supervision that spans their boundary.
                utterances.setdefault(
                    (utterance.id, utterance.audio, utterance.start, utterance.split), utterance
                )
    return list(utterances.values())


def _read_manifest(path: Path, context: ScanContext) -> Iterator[Utterance]:
    records = _read_records(path, context)
    has_cuts = any("supervisions" in record for _, record in records)
    recordings = _read_recordings(path, context) if context.requires_audio and not has_cuts else {}
    for line, record in records:
        with context.isolate_errors(path, line), _translate_schema_errors():
            if not has_cuts:
                recording = recordings.get(record["recording_id"])
                yield _parse_supervision(record, recording, 0, path, line, context)
            elif "tracks" in record or "supervisions" not in record:
                raise UserError(
                    "mixed and padding cuts are not supported. Export the cuts that they were made from.",
                    code="unsupported_cut",
                )
            elif not record["supervisions"]:
                context.exclude(path, "no_transcript", "this cut has no supervision.", line)
            else:
                cut_start = parse_seconds(record["start"], path, line)
                for supervision in record["supervisions"]:
                    yield _parse_supervision(
                        supervision, record.get("recording"), cut_start, path, line, context
                    )


def _read_records(path: Path, context: ScanContext) -> list[NumberedRecord]:
    records, errors = parse_json_records(path, read_text(path, context.choices.encoding))
    context.mark_used(path)
    for error in errors:
        context.report_error(error, path)
    return records


def _read_recordings(supervisions_path: Path, context: ScanContext) -> dict[str, Record]:
    """Read the manifest whose name corresponds to `supervisions_path`, or else all recording manifests."""
    paths = [
        path
        for path in sorted(supervisions_path.parent.iterdir())
        if "recording" in path.name.lower()
        and get_table_suffix(path) in JSON_SUFFIXES
        and path.name[0] != "."
    ]
    expected_name = supervisions_path.name.replace("supervision", "recording")
    if not paths:
        raise UserError(
            f"its recording manifest {expected_name} is missing. Put it in the same directory.",
            code="missing_recording_manifest",
        )
    return {
        format_cell(record.get("id")): record
        for path in [path for path in paths if path.name == expected_name] or paths
        for _, record in _read_records(path, context)
    }


@contextmanager
def _translate_schema_errors() -> Generator[None]:
    try:
        yield
    except UserError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"a field of this record or of its recording is missing or invalid ({error}). Export it again.",
            code="invalid_lhotse_record",
        ) from None


def _parse_supervision(
    supervision: Record, recording: Record | None, offset: float, path: Path, line: int, context: ScanContext
) -> Utterance:
    """Convert `supervision`, whose start is relative to `offset` seconds into the recording."""
    origin, directory = f"{path}:{line}", make_absolute(path.parent)
    audio, channel = directory / f"{supervision['recording_id']}.wav", None
    if context.requires_audio:
        if recording is None:
            raise UserError(
                f"the recording {supervision['recording_id']!r} is in no manifest. Add it.", code="unknown_id"
            )
        name, channel = _select_source(recording, supervision.get("channel", "0"))
        audio = context.locate_audio(name, directory, origin)
    start = round(offset + parse_seconds(supervision["start"], path, line), 6)
    return Utterance(
        id=format_cell(supervision["id"]),
        audio=audio,
        text=remove_noise_tags(format_cell(supervision.get("text"))),
        speaker=format_cell(supervision.get("speaker")) or None,
        language=format_cell(supervision.get("language")) or None,
        start=start,
        end=round(start + parse_seconds(supervision["duration"], path, line), 6),
        channel=channel,
        split=parse_split_name(path.name),
        origin=origin,
    )


def _select_source(recording: Record, channel_ids: str | list[str]) -> tuple[str, int | None]:
    """Return the file that has the first of `channel_ids`, and its channel there; None for a downmix."""
    for transform in recording.get("transforms") or ():
        if transform["name"] not in _NEUTRAL_TRANSFORMS:
            raise UserError(
                f"the recording has the transform {transform['name']}. Export it without augmentation.",
                code="unsupported_transform",
            )
    channel_ids = channel_ids if isinstance(channel_ids, list) else [channel_ids]
    source = {channel: source for source in recording["sources"] for channel in source["channels"]}[
        channel_ids[0]
    ]
    is_downmix = set(source["channels"]) <= set(channel_ids)
    channel = None if is_downmix else source["channels"].index(channel_ids[0]) + 1
    if source["type"] == "file":
        return format_cell(source["source"]), channel
    if source["type"] == "command":
        name, selected_channel = parse_conversion(source["source"])
        return name, selected_channel or channel
    raise UserError(
        f"the audio source type {source['type']!r} is not supported. Store the audio in local files.",
        code="unsupported_audio_source",
    )
