"""The layout in which each recording has its own transcript file, in any format of `fewhours.formats`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.conventions import make_segment_id
from fewhours.corpus.layouts.media import get_media_stem, is_media, make_absolute
from fewhours.corpus.layouts.sidecar_linker import is_linker, read_linker
from fewhours.corpus.layouts.sidecar_microphones import Microphone, assign_microphones
from fewhours.corpus.layouts.sidecar_pairing import PairedRecording, Sidecar, pair_recordings
from fewhours.corpus.layouts.sidecar_precedence import has_references, select_sidecars
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled, logger
from fewhours.fileio.names import fold_file_name
from fewhours.formats import Annotation, Document, FileFormat, detect_format, extract_segments, read_document
from fewhours.formats.document import MediaLink
from fewhours.formats.registry import FORMATS_BY_SUFFIX, GENERIC_SUFFIXES, PLAIN_TEXT
from fewhours.formats.tiers import find_unmatched_patterns
from fewhours.messages import format_count, format_list

# Files with these suffixes accompany recordings, but are never plain-text transcripts.
_NON_TRANSCRIPT_SUFFIX = re.compile(
    r"\.(pfsx?|xml|meta|imdi|cmdi|md5|sha\d*|bak|pkf|sfk|aup3?|npy|pt|png|jpe?g|pdf|docx?|xlsx?|[ct]sv)"
)
_DOCUMENTATION_NAME = re.compile(r"readme|licen[cs]e|copying|changelog", re.IGNORECASE)

type Source = tuple[Path, list[Utterance]]


def is_sidecar(path: Path, context: ScanContext) -> bool:
    """Return whether `path` has a timed format, or is plain text for which a recording exists."""
    sidecar = Sidecar(path, PLAIN_TEXT)
    # This is the most frequent case, and it needs no file access.
    if (
        context.requires_audio
        and path.suffix == ".txt"
        and context.media.find_in_directory(path.stem, sidecar.directory)
    ):
        return True
    try:
        file_format = _detect_sidecar_format(path, context)
        if file_format is not PLAIN_TEXT or is_linker(path):
            return file_format is not None
    except UserError:
        return False
    if not context.requires_audio:
        return False
    pair_recordings([sidecar], context)
    return bool(sidecar.recordings)


def read_sidecars(files: list[Path], context: ScanContext, claimed_audio: set[Path]) -> list[Source]:
    """Read the transcript files among `files`, except those of the recordings in `claimed_audio`."""
    sources: list[Source] = []
    sidecars: list[Sidecar] = []
    documents: list[Document] = []
    for path in (path for path in files if not is_media(path.name)):
        check_cancelled()
        with context.isolate_errors(path):
            if (file_format := _detect_sidecar_format(path, context)) is None:
                continue
            if file_format.is_timed:
                documents.append(read_document(path, context.choices.encoding, file_format))
                sidecars += _split_document(documents[-1], file_format, context)
            elif is_linker(path):
                sources.append((path, read_linker(path, context)))
            else:
                sidecars.append(Sidecar(path, file_format))
    _validate_tiers(documents, context)
    pair_recordings(sidecars, context)

    claimed_audio = claimed_audio | {item.audio for _, utterances in sources for item in utterances}
    groups: dict[Path, list[Sidecar]] = defaultdict(list)
    for sidecar in _filter_transcripts(sidecars, context, has_other_sources=bool(claimed_audio)):
        if sidecar.audio in claimed_audio:
            context.exclude(sidecar.path, "superseded_transcript", f"a table lists {sidecar.audio.name}.")
        else:
            groups[sidecar.audio].append(sidecar)
    selected = [
        item for group in groups.values() for item in select_sidecars(_load_group(group, context), context)
    ]
    for sidecar in selected:
        check_cancelled()
        with context.isolate_errors(sidecar.path):
            sources.append((sidecar.path, _build_utterances(sidecar, context)))
            context.mark_used(*(recording.path for recording in sidecar.recordings))
    if context.requires_audio:
        _warn_overlaps(selected)
        sources += _list_untranscribed(files, selected, {*claimed_audio, *groups})
    return sources


def suggest_transcript_suffix(files: Iterable[Path]) -> str | None:
    """Return the most frequent unknown suffix among the files that have the name of a recording."""
    files = list(files)
    stems = {fold_file_name(file.stem) for file in files if is_media(file.name)}
    counts = Counter(
        suffix
        for file in files
        if fold_file_name(file.stem) in stems
        and not is_media(file.name)
        and (suffix := file.suffix.lower()) not in (*FORMATS_BY_SUFFIX, *GENERIC_SUFFIXES, "")
        and not _NON_TRANSCRIPT_SUFFIX.fullmatch(suffix)
    )
    return max(sorted(counts), key=counts.__getitem__, default=None)


def _detect_sidecar_format(path: Path, context: ScanContext) -> FileFormat | None:
    if not (suffix := context.choices.transcript_suffix):
        return detect_format(path)
    # An explicit suffix replaces the plain-text defaults, which can be translations.
    if path.name.lower().endswith("." + suffix.lower().lstrip("*.")):
        return detect_format(path) or PLAIN_TEXT
    return None if path.suffix.lower() in GENERIC_SUFFIXES else detect_format(path)


def _split_document(document: Document, file_format: FileFormat, context: ScanContext) -> list[Sidecar]:
    """Return one sidecar for each recording that `document` covers."""
    path = document.path
    if file_format.name == "ctm" and context.requires_audio:
        raise UserError(
            "a CTM file has single words, so it can be scored but is not a corpus. Use an STM file.",
            code="word_level_transcript",
            path=path,
        )
    annotations_by_recording: dict[str | None, list[Annotation]] = defaultdict(list)
    for annotation in extract_segments(document, context.choices.tiers):
        if annotation.text or not context.requires_audio:
            annotations_by_recording[annotation.recording].append(annotation)
    if not annotations_by_recording:
        context.exclude(path, "empty_transcript", "it has no transcribed segment.")
    return [
        Sidecar(
            path,
            file_format,
            annotations,
            links=(MediaLink((recording,)),) if recording else document.media_links,
            drafts=document.drafts,
            has_other_parts=len(annotations_by_recording) > 1,
        )
        for recording, annotations in annotations_by_recording.items()
    ]


def _validate_tiers(documents: list[Document], context: ScanContext) -> None:
    """Reject a `tiers` value that is wrong for the corpus, as opposed to a few of its files."""
    if unmatched := find_unmatched_patterns(documents, context.choices.tiers):
        logger.warning("No file of this corpus has the tier %s, which `tiers` names.", format_list(unmatched))
    errors = [error for error in context.errors if error.code == "ambiguous_tier"]
    if 2 * len(errors) > len(documents):
        raise errors[0]


def _filter_transcripts(
    sidecars: list[Sidecar], context: ScanContext, has_other_sources: bool
) -> list[Sidecar]:
    """Omit text files that never had a recording: `README.txt`, but not `7.txt` beside `1.txt`."""

    def get_name_pattern(sidecar: Sidecar) -> str:
        return re.sub(r"\d+", "0", fold_file_name(sidecar.path.stem))

    patterns = {get_name_pattern(sidecar) for sidecar in sidecars if sidecar.recordings}
    transcripts = [
        sidecar
        for sidecar in sidecars
        if sidecar.file_format.is_timed or sidecar.expected_path or get_name_pattern(sidecar) in patterns
    ]
    if transcripts or has_other_sources:
        return transcripts
    texts = [sidecar for sidecar in sidecars if not _DOCUMENTATION_NAME.match(sidecar.path.name)]
    if not context.requires_audio:
        return texts
    # With no usable file, an unsupported format such as Toolbox is the likely cause.
    for sidecar in texts:
        _load_plain_text(sidecar, context)
    return []


def _load_group(group: list[Sidecar], context: ScanContext) -> list[Sidecar]:
    """Read the plain-text files of one recording, unless a timed file supersedes them."""
    loaded = [sidecar for sidecar in group if sidecar.file_format.is_timed]
    primary = next(filter(has_references, loaded), None)
    for sidecar in (sidecar for sidecar in group if not sidecar.file_format.is_timed):
        if primary and primary.annotations[0].start is not None:
            reason = f"{primary.path.name} is used as the transcript of {sidecar.audio.name}."
            context.exclude(sidecar.path, "superseded_transcript", reason)
        elif _load_plain_text(sidecar, context):
            loaded.append(sidecar)
    return loaded


def _load_plain_text(sidecar: Sidecar, context: ScanContext) -> bool:
    with context.isolate_errors(sidecar.path):
        document = read_document(sidecar.path, context.choices.encoding, PLAIN_TEXT)
        sidecar.annotations, sidecar.drafts = extract_segments(document), document.drafts
        return True
    return False


def _build_utterances(sidecar: Sidecar, context: ScanContext) -> list[Utterance]:
    path, annotations, is_timed = sidecar.path, sidecar.annotations, sidecar.file_format.is_timed
    if not is_timed or (context.requires_audio and all(item.start is None for item in annotations)):
        return [_join_annotations(sidecar)]
    microphones = assign_microphones(sidecar, context.choices) if context.requires_audio else {}
    default = Microphone(sidecar.recordings[0] if sidecar.recordings else _get_missing_recording(sidecar))
    stem = sidecar.audio.stem if sidecar.has_other_parts else path.stem
    utterances = []
    for item in annotations:
        if item.start is None and context.requires_audio:
            context.exclude(path, "untimed_segment", "the segment has no start and end time.", item.line)
            continue
        (audio, offset_seconds), channel = microphones.get(item.speaker, default)
        start, end = (
            round(time + offset_seconds, 3) if time is not None and offset_seconds else time
            for time in (item.start, item.end)
        )
        utterances.append(
            Utterance(
                id=make_segment_id(stem, start),
                audio=audio,
                text=item.text,
                start=start,
                end=end,
                speaker=item.speaker,
                channel=item.channel or channel,
                is_draft=item.is_draft,
                origin=f"{path}:{item.line}",
            )
        )
    return utterances


def _get_missing_recording(sidecar: Sidecar) -> PairedRecording:
    return PairedRecording(sidecar.audio, sidecar.links[0].offset_seconds if sidecar.links else 0.0)


def _join_annotations(sidecar: Sidecar) -> Utterance:
    """Return a transcript without times as one utterance that spans its recording."""
    if sidecar.file_format.is_timed and not sidecar.recordings:
        raise UserError(
            f"the text has no times, and its recording {sidecar.audio.name} was not found. Put the recording "
            "beside this file, or set `audio_dir`. For a language model, no recording is needed.",
            code="untimed_without_recording",
            path=sidecar.path,
        )
    speakers = {annotation.speaker for annotation in sidecar.annotations}
    return Utterance(
        id=sidecar.audio.stem if sidecar.recordings else get_media_stem(sidecar.path.stem),
        audio=sidecar.audio,
        text=" ".join(annotation.text for annotation in sidecar.annotations),
        speaker=speakers.pop() if len(speakers) == 1 else None,
        is_draft=any(annotation.is_draft for annotation in sidecar.annotations),
        origin=f"{sidecar.path}:1",
    )


def _warn_overlaps(sidecars: list[Sidecar]) -> None:
    origins = [
        f"{sidecar.path}:{current.line}"
        for sidecar in sidecars
        for previous, current in pairwise(sidecar.annotations)
        if previous.speaker != current.speaker
        and current.start is not None
        and current.start < (previous.end or 0)
    ]
    if origins:
        logger.warning(
            "Speakers overlap at the start of %s, so their clips can contain untranscribed speech. The first "
            "is at %s.",
            *(format_count(len(origins), "segment"), origins[0]),
        )


def _list_untranscribed(files: list[Path], selected: list[Sidecar], paired_audio: set[Path]) -> list[Source]:
    """Return an utterance without text for each unpaired recording among plain-text pairs."""
    directories = {sidecar.audio.parent for sidecar in selected if not sidecar.file_format.is_timed}
    paired_stems = {
        (audio.parent, fold_file_name(audio.stem)) for audio in paired_audio if audio.parent in directories
    }
    recordings = [
        file
        for file in (files if directories else ())
        if is_media(file.name)
        and file not in paired_audio
        and (directory := make_absolute(file.parent)) in directories
        and (directory, fold_file_name(file.stem)) not in paired_stems
    ]
    if recordings:
        logger.warning(
            "No transcript was found for %s: %s.",
            format_count(len(recordings), "recording"),
            format_list(recordings),
        )
    return [
        (file, [Utterance(id=file.stem, audio=make_absolute(file), text="", origin=str(file))])
        for file in recordings
    ]
