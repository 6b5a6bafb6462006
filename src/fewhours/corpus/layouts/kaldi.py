"""Kaldi data directories."""

import re
from functools import cache
from pathlib import Path

from fewhours.corpus.layouts.audio_commands import parse_conversion
from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.id_lists import read_fields
from fewhours.corpus.layouts.media import is_file, make_absolute
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.fileio.table_model import Row
from fewhours.formats.markup import remove_noise_tags
from fewhours.formats.times import parse_seconds

KALDI_FILES = ("wav.scp", "text", "segments", "utt2spk", "spk2utt", "utt2lang")

_ARCHIVE_ENTRY = re.compile(r".*\.ark:\d+")


def detect_kaldi(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    if not any(name in KALDI_FILES for name in names):
        return []
    required_names = ("wav.scp",) if context.requires_audio else ("wav.scp", "utt2spk")
    if not any(is_file(directory / name) for name in required_names):
        return []
    return [directory / name for name in KALDI_FILES if is_file(directory / name)]


class _KeyedFile:
    """A Kaldi file, indexed by the first field of each line."""

    def __init__(self, path: Path, value_count: int, context: ScanContext) -> None:
        self.path = path
        self.rows: dict[str, Row] = {}
        self.conflicting_lines: dict[str, int] = {}
        for line, (key, *values) in read_fields(path, 1 + value_count, context):
            first_row = self.rows.setdefault(key, Row(line, values))
            if first_row.cells != values:
                self.conflicting_lines.setdefault(key, line)

    def get_row(self, key: str) -> Row:
        if key in self.conflicting_lines:
            raise UserError(
                f"the id {key!r} is also on line {self.rows[key].line}. Keep one of the two lines.",
                code="duplicate_id",
                path=self.path,
                line=self.conflicting_lines[key],
            )
        if key not in self.rows:
            raise UserError(
                f"the id {key!r} is not in {self.path}. Add it, or delete this line.", code="unknown_id"
            )
        return self.rows[key]


def read_kaldi(paths: list[Path], context: ScanContext) -> list[Utterance]:
    directory = paths[0].parent
    context.mark_used(*(path for path in paths if path.name != "spk2utt"))
    texts = _KeyedFile(directory / "text", 1, context)
    recordings, speakers, languages, segments = (
        _KeyedFile(directory / name, value_count, context) if directory / name in paths else None
        for name, value_count in (("wav.scp", 1), ("utt2spk", 1), ("utt2lang", 1), ("segments", 4))
    )
    # A corpus without speaker labels lists each utterance as its own speaker.
    if speakers and all(row.cells == [key] for key, row in speakers.rows.items()):
        speakers = None
    absolute_directory = make_absolute(directory)

    @cache
    def locate_recording(recording_id: str) -> tuple[Path, int | None]:
        if not (recordings and context.requires_audio):
            return absolute_directory / f"{recording_id}.wav", None
        line, [source] = recordings.get_row(recording_id)
        try:
            name, channel = _parse_audio_source(source)
        except UserError as error:
            error.path, error.line = recordings.path, line
            raise
        return context.locate_audio(name, absolute_directory, f"{recordings.path}:{line}"), channel

    utterances = []
    for utterance_id, (line, _) in texts.rows.items():
        with context.isolate_errors(texts.path, line):
            recording_id, start, end, segment_channel = _parse_segment(segments, utterance_id)
            audio, channel = locate_recording(recording_id)
            utterance = Utterance(
                id=utterance_id,
                audio=audio,
                text=remove_noise_tags(texts.get_row(utterance_id).cells[0]),
                speaker=_get_optional_value(speakers, utterance_id),
                language=_get_optional_value(languages, utterance_id),
                start=start,
                end=end,
                channel=channel or segment_channel,
                origin=f"{texts.path}:{line}",
            )
            utterances.append(utterance)
    if listing := segments or recordings:
        for key, (line, _) in listing.rows.items():
            if key not in texts.rows:
                context.exclude(listing.path, "no_transcript", f"the id {key!r} is not in 'text'.", line)
    return utterances


def _get_optional_value(keyed_file: _KeyedFile | None, key: str) -> str | None:
    return (keyed_file.get_row(key).cells[0] or None) if keyed_file and key in keyed_file.rows else None


def _parse_audio_source(source: str) -> tuple[str, int | None]:
    if _ARCHIVE_ENTRY.fullmatch(source):
        raise UserError(
            "audio inside a Kaldi archive is not supported. Extract it to WAV files.", code="kaldi_archive"
        )
    return parse_conversion(source) if source.endswith("|") else (source, None)


def _parse_segment(
    segments: _KeyedFile | None, utterance_id: str
) -> tuple[str, float | None, float | None, int | None]:
    """Return the recording id, the start, the end and the channel, counted from 1."""
    if segments is None:
        return utterance_id, None, None, None
    line, (recording_id, *times, channel_index) = segments.get_row(utterance_id)
    if not re.fullmatch("[0-9]{0,3}", channel_index):
        raise UserError(
            f"the channel {channel_index!r} is invalid. Write an integer from 0.",
            code="invalid_channel",
            path=segments.path,
            line=line,
        )
    start, end = (parse_seconds(time, segments.path, line) for time in times)
    return recording_id, start, None if end == -1 else end, int(channel_index) + 1 if channel_index else None
