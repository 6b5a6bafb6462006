"""Selecting the clips of a corpus that give an unbiased score."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from fewhours.corpus import Clip, SplitName, Utterance, inspect
from fewhours.messages import format_count
from fewhours.model_store.directory import ModelDirectory
from fewhours.text import Normalizer

type SplitRequest = Literal["train", "dev", "test", "all"]

# Other formats, such as AAC and video, can decode to different samples than in release 0.1.0.
_STABLE_DIGEST_SUFFIXES = {".wav", ".flac", ".mp3", ".opus"}


class ClipSelection(NamedTuple):
    clips: list[Clip]
    training_texts: list[str]
    notes: list[str]


def select_clips(
    utterances: Sequence[Utterance],
    split: SplitRequest | None,
    model_splits: Mapping[str, SplitName],
    normalizer: Normalizer,
) -> ClipSelection:
    """Select `split`, by default test: the corpus's own if it has one, or else the one that `train` made.

    `model_splits` maps the audio digest of each clip that `train` used to its split.
    """
    corpus_splits = {utterance.split for utterance in utterances}
    target = split or "test"
    training_texts = [utterance.text for utterance in utterances if utterance.split == "train"]
    if target in corpus_splits:
        utterances = [utterance for utterance in utterances if utterance.split == target]
    all_clips = clips = inspect(utterances, normalizer)

    def filter_by_model_split(candidates: list[Clip], name: str) -> list[Clip]:
        return [clip for clip in candidates if model_splits.get(clip.digest) == name]

    notes = []
    if target not in (*corpus_splits, "all"):
        clips, description = filter_by_model_split(all_clips, target), f"the model's own {target} split"
        has_model_test = 2 * len(clips) > Counter(model_splits.values())["test"]
        if split is None and not has_model_test and len(corpus_splits) == 1:
            # An unsplit corpus that is not the model's. A single table, such as dev.tsv, is scored whole.
            seen_splits = ("train", "dev") if corpus_splits == {None} else ()
            clips = [clip for clip in all_clips if model_splits.get(clip.digest) not in seen_splits]
            description = "those that the model was not trained or tuned on"
        if len(clips) < len(all_clips):
            notes.append(f"Scored {len(clips)} of {len(all_clips)} clips: {description}.")
    for name, verb in (("train", "trained"), ("dev", "tuned")):
        if seen_clips := filter_by_model_split(clips, name):
            notes.append(
                f"The model was {verb} on {len(seen_clips)} of these clips, so its score is optimistic."
            )
    # A test split that `train` made lies inside the corpus's train table.
    if target not in corpus_splits:
        training_texts = [clip.text for clip in filter_by_model_split(all_clips, "train")] or training_texts
    return ClipSelection(clips, training_texts, notes)


def describe_unverifiable_clips(clips: Sequence[Clip], directory: ModelDirectory) -> list[str]:
    """Return a note if some of `clips` may be training clips whose digest has changed since training."""
    digests = [
        clip.digest
        for clip in clips
        if clip.utterance.split is None and clip.utterance.audio.suffix.lower() not in _STABLE_DIGEST_SUFFIXES
    ]
    if not digests or directory.config.version > 1:
        return []
    if not (count := len(set(digests) - directory.read_clip_splits().keys())):
        return []
    return [
        f"The model is from release 0.1.0, which decoded the format of {format_count(count, 'clip')} "
        "differently. If it was trained on them, that cannot be detected, and its score is optimistic."
    ]
