"""Reading references and hypotheses so that their utterances correspond, by id or by position."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path

from fewhours.corpus.choices import Choices
from fewhours.corpus.layouts.context import parse_origin
from fewhours.corpus.layouts.conventions import make_segment_id
from fewhours.corpus.layouts.media import get_media_stem, is_media
from fewhours.corpus.layouts.records import NO_AUDIO, TextRecord
from fewhours.corpus.layouts.sniffing import MAX_SNIFFED_LINES
from fewhours.corpus.layouts.text_lines import MIN_ID_FRACTION, NUMBERED_LINE, has_line_ids
from fewhours.corpus.transcripts import Transcripts, read_transcripts
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.formats.markup import remove_noise_tags


def read_comparable_transcripts(
    reference: str | PathLike[str], hypotheses: Sequence[str | PathLike[str]], choices: Choices | None = None
) -> list[Transcripts]:
    """Return the references, then each hypothesis file with its ids translated to the references' ids.

    If any input is timed, nothing is paired. An invalid row raises `UserError`, because an error rate
    over the remaining rows would be wrong.
    """
    choices = choices or Choices()
    inputs = [
        _read_complete_transcripts(Path(path), choices, is_hypothesis=index > 0)
        for index, path in enumerate((reference, *hypotheses))
    ]
    if any(transcripts.is_timed for transcripts in inputs):
        return inputs
    keyed_input = next((transcripts for transcripts in inputs if transcripts.has_ids), None)
    if keyed_input is None:
        return _align_by_position(inputs)
    references, *systems = (
        item if item.has_ids else _split_leading_ids(item, keyed_input) for item in inputs
    )
    systems = [_translate_ids(system, references) for system in systems]
    return [_select_evaluated_split(references, systems), *systems]


def _read_complete_transcripts(path: Path, choices: Choices, *, is_hypothesis: bool) -> Transcripts:
    # A file is scored whole, whatever its split column contains.
    choices = choices if path.is_dir() else replace(choices, resplit=True)
    try:
        transcripts = read_transcripts(path, choices, is_hypothesis=is_hypothesis)
    except UserError as error:
        if not is_hypothesis or error.code not in ("unknown_tier", "unknown_sheet"):
            raise
        # Those options describe the references, and a system's output has its own names.
        transcripts = read_transcripts(path, replace(choices, tiers=(), sheet=None), is_hypothesis=True)
    for exclusion in transcripts.exclusions:
        if exclusion.is_error:
            raise UserError(exclusion.reason, code=exclusion.code, path=exclusion.path, line=exclusion.line)
    if not transcripts.utterances and not transcripts.is_timed:
        raise UserError(
            "this file contains no transcripts. Check that it is complete.", code="no_transcripts", path=path
        )
    return transcripts


def _align_by_position(inputs: list[Transcripts]) -> list[Transcripts]:
    if all(_may_have_numeric_ids(transcripts.sentences) for transcripts in inputs):
        raise UserError(
            "the lines start with numbers, which could be ids or words. Put a tab after each number if it "
            "is an id, and otherwise an id and a tab before it.",
            code="ambiguous_ids",
            path=inputs[0].path,
            line=1,
        )
    if draft_lines := {parse_origin(draft.origin)[1] for draft in inputs[0].excluded_drafts}:
        inputs[1:] = [
            replace(
                system,
                utterances=[
                    item for line, item in enumerate(system.utterances, 1) if line not in draft_lines
                ],
            )
            for system in inputs[1:]
        ]
    # A trailing empty line is an utterance only if another input has content on that line.
    utterance_count = max(
        (
            number
            for transcripts in inputs
            for number, utterance in enumerate(transcripts.utterances, 1)
            if utterance.text.strip() or utterance.speaker or utterance.language
        ),
        default=0,
    )
    return [replace(item, utterances=item.utterances[:utterance_count]) for item in inputs]


def _may_have_numeric_ids(texts: list[str]) -> bool:
    """Return whether the lines resemble `17 some words`. Scoring such ids as words would lower the WER."""
    lines = [text for text in texts[:MAX_SNIFFED_LINES] if text.strip()]
    has_words = any(character.isalpha() for line in lines for character in "".join(line.split()[1:]))
    return len(lines) > 2 and has_words and has_line_ids(NUMBERED_LINE, lines)


def _split_leading_ids(transcripts: Transcripts, keyed_input: Transcripts) -> Transcripts:
    """Split lines whose first words are ids of `keyed_input`, which detection could not know."""
    ids = {utterance.id for utterance in keyed_input.utterances}
    utterances = [
        replace(utterance, id=words[0], text=remove_noise_tags(" ".join(words[1:])))
        for utterance in transcripts.utterances
        if (words := utterance.text.split())
    ]
    if sum(utterance.id in ids for utterance in utterances) < max(1, MIN_ID_FRACTION * len(utterances)):
        raise UserError(
            f"this input has no ids, but {keyed_input.path} does. Write both as 'id<TAB>text' rows, or both "
            "as plain lines in the same order.",
            code="missing_id",
            path=transcripts.path,
        )
    return replace(transcripts, utterances=utterances, has_ids=True)


def _get_id(utterance: Utterance) -> str:
    return utterance.id


def _make_path_key(utterance: Utterance) -> str:
    """Return the recording's path as written, without its suffix, and the segment's start."""
    if not isinstance(utterance, TextRecord) or not utterance.audio_name:
        return utterance.id
    name = utterance.audio_name.replace("\\", "/").removeprefix("./")
    return make_segment_id(name.rpartition(".")[0] if is_media(name) else name, utterance.start)


def _make_stem_key(utterance: Utterance) -> str:
    if utterance.audio == NO_AUDIO:
        return utterance.id
    return make_segment_id(get_media_stem(utterance.audio.name), utterance.start)


def _translate_ids(system: Transcripts, references: Transcripts) -> Transcripts:
    """Match by the most specific key that is unique on both sides: id, audio path, or file name."""
    key_functions = (_get_id, _make_path_key, _make_stem_key)
    for reference_index, system_index in sorted(product(range(len(key_functions)), repeat=2), key=max):
        ids = {key_functions[reference_index](item): item.id for item in references.utterances}
        keys = list(map(key_functions[system_index], system.utterances))
        if ids.keys().isdisjoint(keys):
            continue
        if reference_index == system_index == 0:
            break
        if len(ids) == len(references.utterances) and len(set(keys)) == len(keys):
            pairs = zip(keys, system.utterances, strict=True)
            return replace(
                system, utterances=[replace(item, id=ids.get(key, item.id)) for key, item in pairs]
            )
    return system


def _select_evaluated_split(references: Transcripts, systems: list[Transcripts]) -> Transcripts:
    """Restrict a corpus directory to dev or test if all hypotheses belong to that split."""
    ids = {utterance.id for system in systems for utterance in system.utterances}
    splits = {utterance.split for utterance in references.utterances if utterance.id in ids}
    if splits not in ({"dev"}, {"test"}):
        return references
    logger.info("%s: scoring the %s split, to which all hypotheses belong.", references.path, *splits)
    return replace(references, utterances=[item for item in references.utterances if item.split in splits])
