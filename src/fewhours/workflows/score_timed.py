"""Pairing transcripts that are segmented differently: by recording, and then by resegmentation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fewhours.corpus import Transcripts, Utterance
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.messages import format_count, format_list
from fewhours.scoring.pairs import Pairs
from fewhours.scoring.resegmentation import has_times, resegment_hypotheses
from fewhours.text import Normalizer
from fewhours.transcript import Segment, exclude_overlaps


def attach_timed_hypotheses(pairs: Pairs, references: Transcripts, system: Transcripts) -> Pairs:
    """Return `pairs`, made from `references`, with the words of `system` distributed over the references.

    Excluded reference segments take part in the alignment, so that their hypothesis words are not insertions.
    """
    scored_count = len(references.utterances)
    segments = [*references.utterances, *references.excluded_drafts]
    reference_keys, hypothesis_keys = _make_recording_keys(references, segments, system)
    indices_by_key, hypotheses_by_key = defaultdict(list), defaultdict(list)
    for index, key in enumerate(reference_keys):
        indices_by_key[key].append(index)
    for key, segment in zip(hypothesis_keys, system.utterances, strict=True):
        hypotheses_by_key[key].append(segment)
    normalizers = {index: normalizer for normalizer, indices in pairs.normalizer_groups for index in indices}

    texts, missing_count, uncovered_count = [""] * scored_count, 0, 0
    for key, indices in indices_by_key.items():
        raw_hypotheses = hypotheses_by_key.pop(key, [])
        scored_indices = [index for index in indices if index < scored_count]
        if not scored_indices or not raw_hypotheses:
            missing_count += len(scored_indices)
            continue
        normalizer = normalizers[indices[0]]
        hypotheses = _normalize_segments(raw_hypotheses, normalizer)
        recording = [replace(segments[index], text=pairs.references[index]) for index in scored_indices]
        recording += _normalize_segments(
            [segments[index] for index in indices[len(scored_indices) :]], normalizer
        )
        for index, text in zip(scored_indices, resegment_hypotheses(recording, hypotheses), strict=False):
            texts[index] = text
        uncovered_count += _count_uncovered_words(recording, hypotheses)
    if uncovered_count:
        logger.warning(
            "%s has %s outside all reference segments; unless aligned, they count as insertions.",
            system.path,
            format_count(uncovered_count, "word"),
        )
    extra_count = sum(map(len, hypotheses_by_key.values()))
    return replace(pairs, hypotheses=texts, missing_count=missing_count, extra_count=extra_count)


def _make_recording_keys(
    references: Transcripts, reference_segments: list[Utterance], system: Transcripts
) -> tuple[list[tuple[str, int | None]], list[tuple[str, int | None]]]:
    """Return the (recording name, channel) of each reference segment and of each hypothesis segment."""
    sides = [(references, reference_segments), (system, system.utterances)]
    reference_names, hypothesis_names = (
        [_get_recording_name(transcripts, segment) for segment in segments] for transcripts, segments in sides
    )
    if set(reference_names).isdisjoint(hypothesis_names):
        if any(
            transcripts.is_timed and len(set(names)) > 1
            for transcripts, names in ((references, reference_names), (system, hypothesis_names))
        ):
            raise UserError(
                f"no recording matches: the references have {format_list(sorted(set(reference_names)))}, "
                f"and the hypotheses have {format_list(sorted(set(hypothesis_names)))}. Use the same names.",
                code="no_matching_recordings",
            )
        # Two files of one recording are paired whatever they call it.
        reference_names, hypothesis_names = [""] * len(reference_names), [""] * len(hypothesis_names)
    reference_channels, hypothesis_channels = (
        [segment.channel for segment in segments] for _, segments in sides
    )
    if None in reference_channels or not set(hypothesis_channels) <= set(reference_channels):
        reference_channels, hypothesis_channels = (
            [None] * len(reference_names),
            [None] * len(hypothesis_names),
        )
    return (
        list(zip(reference_names, reference_channels, strict=True)),
        list(zip(hypothesis_names, hypothesis_channels, strict=True)),
    )


def _get_recording_name(transcripts: Transcripts, segment: Utterance) -> str:
    """An untimed row with an id is a whole recording, as in a Kaldi `text` file scored against CTM."""
    if transcripts.is_timed or segment.start is not None:
        return segment.audio.stem
    return segment.id if transcripts.has_ids else ""


def _normalize_segments(segments: Sequence[Utterance], normalizer: Normalizer) -> list[Utterance]:
    texts = normalizer.many(segment.text for segment in segments)
    return [replace(segment, text=text) for segment, text in zip(segments, texts, strict=True)]


def _count_uncovered_words(references: Sequence[Segment[Any]], hypotheses: Sequence[Segment[Any]]) -> int:
    """Return the number of words in hypothesis segments that overlap no reference segment."""
    if not has_times([*references, *hypotheses]):
        return 0
    return sum(len(segment.text.split()) for segment in exclude_overlaps(hypotheses, references))
