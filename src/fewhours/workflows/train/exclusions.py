"""Excluding the clips that a network cannot be trained on, and reporting every exclusion."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fewhours.corpus import SPLIT_NAMES, Clip, Split
from fewhours.corpus.checks import format_location
from fewhours.corpus.totals import format_clip_total
from fewhours.corpus.writing import ExcludedRow
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.cache import make_cache_key, open_cache_entry
from fewhours.fileio.tables import write_table
from fewhours.messages import format_count, format_list
from fewhours.workflows.train.data import TrainingData, list_clips

MAX_LOGGED_EXCLUSIONS = 10


def exclude_untrainable_clips(split: Split, find_reason: Callable[[Clip], str | None]) -> Split:
    """Filter the train split only: dev and test clips are scored whatever their duration."""
    reasons = [(clip, find_reason(clip)) for clip in split.train]
    excluded = [(clip, reason) for clip, reason in reasons if reason]
    if not excluded:
        return split
    if len(excluded) == len(reasons):
        clip, reason = excluded[0]
        raise UserError(
            f"No training clip is usable. For example, {clip.utterance.origin}: {reason}.",
            code="no_trainable_clips",
            parameter="corpus",
        )
    note = f"Excluded {format_clip_total([clip for clip, _ in excluded])} over this network's limits."
    train = [clip for clip, reason in reasons if not reason]
    return replace(split, train=train, left_out=[*excluded, *split.left_out], notes=[*split.notes, note])


def list_exclusions(data: TrainingData) -> list[ExcludedRow]:
    """Return all exclusions, starting with the defective clips, which the user can correct."""
    clip_reasons = sorted(_list_excluded_clips(data), key=lambda pair: not pair[0].error_message)
    items = [ExcludedRow(clip.utterance.id, clip.utterance.origin, reason) for clip, reason in clip_reasons]
    return items + [
        ExcludedRow("", format_location(exclusion), exclusion.reason)
        for language in data.values()
        for exclusion in language.read_exclusions
    ]


def log_data_summary(data: TrainingData) -> None:
    """Log the split sizes and the first exclusions; a longer list is written to the local cache."""
    for language_code, language in data.items():
        splits = language.split.clips_by_split
        sizes = ", ".join(f"{split_name} {format_clip_total(clips)}" for split_name, clips in splits.items())
        logger.info("%s: %s", language_code, sizes)
        texts = (clip.text for clips in splits.values() for clip in clips)
        if word_counts := Counter(word for text in texts for word in language.normalizer.unspoken(text)):
            logger.info(
                "  Digits or symbols represent speech in %s: %s. Spell them out with `replacements`.",
                format_count(word_counts.total(), "word"),
                format_list([word for word, _ in word_counts.most_common()]),
            )
    items = list_exclusions(data)
    for item in items[:MAX_LOGGED_EXCLUSIONS]:
        logger.info("  Excluded %s: %s", item.origin, item.reason)
    if len(items) > MAX_LOGGED_EXCLUSIONS:
        with open_cache_entry(make_cache_key("exclusions", items)) as directory:
            write_table(directory / "excluded.tsv", ExcludedRow._fields, items)
        logger.info("  All %d exclusions are listed in %s", len(items), directory / "excluded.tsv")


def write_shareable_exclusions(path: Path, data: TrainingData) -> None:
    """Write the excluded clips, if any, identified only by audio digest and duration."""
    excluded = _list_excluded_clips(data)
    digest_counts = Counter(clip.digest for clip, _ in excluded)
    digest_counts.update(clip.digest for split_name in SPLIT_NAMES for clip in list_clips(data, split_name))
    rows = []
    for clip, reason in excluded:
        # A defect's message can name a file, and a duplicate's names the other clip.
        shareable_reason = clip.error_code or (
            "duplicate audio" if digest_counts[clip.digest] > 1 else reason
        )
        rows.append((clip.digest, round(clip.duration_seconds, 2), shareable_reason))
    if rows:
        write_table(path, ("digest", "seconds", "reason"), rows)


def _list_excluded_clips(data: TrainingData) -> list[tuple[Clip, str]]:
    return [pair for language in data.values() for pair in language.split.left_out]
