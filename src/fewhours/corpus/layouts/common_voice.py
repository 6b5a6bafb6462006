"""Mozilla Common Voice: the scripted releases and the spontaneous ones."""

import re
from dataclasses import replace
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.sniffing import sniff_lines
from fewhours.corpus.layouts.split_names import parse_split_name
from fewhours.corpus.layouts.table import parse_utterances
from fewhours.corpus.layouts.table_columns import make_cell_getter
from fewhours.corpus.layouts.table_header import open_table
from fewhours.corpus.utterance import SPLIT_NAMES, Utterance, make_sentence_key
from fewhours.execution.progress import logger
from fewhours.fileio.table_model import Table
from fewhours.formats.markup import remove_noise_tags
from fewhours.messages import format_count
from fewhours.text import Normalizer

_REJECTION_LIST = re.compile(r"(invalidated|reported|left-out|ss-reported-audios-.*)\.tsv", re.IGNORECASE)


def is_rejection_list(path: Path, context: ScanContext) -> bool:
    """Return whether `path` lists clips that Common Voice, or `corpus split`, excluded."""
    if path.name.lower() == "other.tsv":
        return _has_client_id(path, context)
    return bool(_REJECTION_LIST.fullmatch(path.name))


def _has_client_id(path: Path, context: ScanContext) -> bool:
    return any("client_id" in line.lower() for line in sniff_lines(path, context.choices.encoding))


def detect_release(directory: Path, names: list[str], context: ScanContext) -> list[Path]:
    """Return `validated.tsv`, followed by the tables of the official split."""
    paths = {name.lower(): directory / name for name in names if name.lower().endswith(".tsv")}
    if "validated.tsv" not in paths or not _has_client_id(paths["validated.tsv"], context):
        return []
    stems = ("validated", *(() if context.choices.resplit else SPLIT_NAMES))
    return [path for stem in stems if (path := paths.get(f"{stem}.tsv")) and path.stat().st_size]


def read_release(paths: list[Path], context: ScanContext) -> list[Utterance]:
    """Return the official dev and test, and as train every validated clip that leaks into neither.

    The official `train.tsv` has one recording per sentence, and so omits most of the audio.
    """
    context.mark_used(*paths)
    tables = {path.stem.lower(): parse_common_voice(open_table(path, context), context) for path in paths}
    validated, held_out = tables["validated"], tables.get("dev", []) + tables.get("test", [])
    if not held_out:
        return validated

    validated_names = {utterance.audio.name for utterance in validated}
    held_out_names = {utterance.audio.name for utterance in held_out}
    candidates = validated + [
        item for item in tables.get("train", []) if item.audio.name not in validated_names
    ]
    candidates = [utterance for utterance in candidates if utterance.audio.name not in held_out_names]
    texts = list({utterance.text for utterance in candidates + held_out})
    normalized_texts = Normalizer.for_language(held_out[0].language or "und").many(texts)
    sentence_keys = dict(zip(texts, map(make_sentence_key, normalized_texts), strict=True))
    held_out_keys = {sentence_keys[utterance.text] for utterance in held_out}
    held_out_speakers = {utterance.speaker for utterance in held_out} - {None}
    train = []
    for utterance in candidates:
        if utterance.speaker in held_out_speakers or sentence_keys[utterance.text] in held_out_keys:
            context.exclude_utterance(
                utterance, "held_out_overlap", "its speaker or sentence is in dev or test."
            )
        else:
            train.append(replace(utterance, split="train"))
    logger.info("%s: train consists of %s.", paths[0].parent, format_count(len(train), "validated clip"))
    return train + held_out


def parse_common_voice(table: Table, context: ScanContext) -> list[Utterance]:
    """Return the utterances of one table of a release."""
    is_spontaneous = bool(table.find_columns(["audio_file"]) and table.find_columns(["transcription"]))
    directory = table.path.parent / ("audios" if is_spontaneous else "clips")
    audio_directory = directory if directory.is_dir() else None
    if not is_spontaneous:
        return parse_utterances(table, context, audio_directory)
    stem = table.path.stem
    locale = stem.removeprefix("ss-corpus-") if stem.startswith("ss-corpus-") else None
    return [
        replace(utterance, text=remove_noise_tags(utterance.text), language=locale or utterance.language)
        for utterance in parse_utterances(_exclude_unvalidated_rows(table, context), context, audio_directory)
    ]


def _exclude_unvalidated_rows(table: Table, context: ScanContext) -> Table:
    """A spontaneous clip is validated if its transcription has a vote, or if it was assigned to a split."""
    if not table.find_columns(["votes"]):
        return table
    get_votes, get_split = make_cell_getter(table, ("votes",)), make_cell_getter(table, ("split",))
    rows = []
    for row in table.rows:
        if re.match("[1-9]", get_votes(row) or "") or parse_split_name(get_split(row) or ""):
            rows.append(row)
        else:
            context.exclude(
                table.path, "unvalidated", "the transcription has no votes and no split.", row.line
            )
    return replace(table, rows=rows)
