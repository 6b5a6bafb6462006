"""Train, dev and test: the corpus's predefined splits where it has them, and disjoint ones otherwise."""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import NamedTuple

from fewhours.audio import SAMPLE_RATE
from fewhours.corpus.holdout import ClipPool, hold_out_sentences, hold_out_speakers
from fewhours.corpus.totals import collect_speakers, format_clip_total
from fewhours.corpus.utterance import Clip, SplitName, make_sentence_key
from fewhours.errors import UserError
from fewhours.messages import format_count


class SplitSize(NamedTuple):
    """A split gets `target_minutes`, clamped between two fractions of the corpus and to `max_minutes`."""

    target_minutes: float
    min_fraction: float
    max_fraction: float
    max_minutes: float
    weight: float
    """The weight of this split's size in the objective, relative to that of train."""

    def compute_target_samples(self, total_samples: int) -> float:
        samples_per_minute = 60 * SAMPLE_RATE
        target = max(self.target_minutes * samples_per_minute, self.min_fraction * total_samples)
        return min(target, self.max_fraction * total_samples, self.max_minutes * samples_per_minute)


SPLIT_SIZES: dict[SplitName, SplitSize] = {
    "test": SplitSize(10, 0.10, 0.15, 60, 0.3),
    "dev": SplitSize(5, 0.05, 0.10, 20, 0.2),
}
MIN_SENTENCES_PER_SPLIT = 5
MIN_CLIPS_PER_SPLIT = 3
# Speakers are held out if that excludes at most this fraction of the audio beyond the split's own size.
MAX_EXTRA_COST_FRACTION = 0.12
# With this many speakers they are held out at a higher cost too, while train keeps this fraction.
MIN_SPEAKERS_FOR_HIGH_COST = 8
MIN_TRAINING_FRACTION = 0.35
MIN_TARGET_FRACTION_AT_LOW_COST, MIN_TARGET_FRACTION_AT_HIGH_COST = 1 / 2, 1 / 5
# Test is selected first, and can take the only speakers that dev could have at a low cost.
MAX_ATTEMPTS = 4
NEGLIGIBLE_COST_FRACTION = 0.02


@dataclass(frozen=True)
class Split:
    train: list[Clip]
    dev: list[Clip]
    test: list[Clip]
    left_out: list[tuple[Clip, str]] = field(default_factory=list)
    """Every excluded clip, with the reason."""
    notes: list[str] = field(default_factory=list)
    """Messages that state how each split was created and how many clips that excluded."""

    @property
    def clips_by_split(self) -> dict[SplitName, list[Clip]]:
        return {"train": self.train, "dev": self.dev, "test": self.test}

    @property
    def shared_sentence_count(self) -> int:
        """The number of test clips whose sentence is also in train."""
        training_sentences = _collect_sentences(self.train)
        return sum(make_sentence_key(clip.text) in training_sentences for clip in self.test)

    @property
    def shared_speaker_count(self) -> int:
        """The number of test clips whose speaker is also in train."""
        training_speakers = collect_speakers(self.train)
        return sum(clip.utterance.speaker in training_speakers for clip in self.test)


def split_corpus(clips: Sequence[Clip], seed: int = 0) -> Split:
    """Keep the corpus's predefined splits, and create the missing ones.

    A created split shares no sentence with the others and, if there are enough speakers, no speaker. The
    result depends on the clips' content and on `seed`, not on their order or their paths.
    """
    initial = _Splitter(clips)
    missing_splits = [name for name in SPLIT_SIZES if not initial.held_out[name]]
    initial.validate_size(missing_splits)
    attempts = []
    for index in range(MAX_ATTEMPTS):
        attempts.append(initial.create_splits(missing_splits, seed * MAX_ATTEMPTS + index))
        cost = sum(clip.sample_count for clip, _ in attempts[-1].excluded[len(initial.excluded) :])
        if cost <= NEGLIGIBLE_COST_FRACTION * initial.total_samples:
            break
    best = max(attempts, key=lambda attempt: (attempt.speaker_disjoint_count, attempt.pool.sample_count))
    return best.build_result()


class _Splitter:
    """Moves clips from `pool` to dev and test. The clips that remain are train."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self.speaker_disjoint_count = 0
        self.notes: list[str] = []
        self.excluded: list[tuple[Clip, str]] = []
        labels = {clip.utterance.split for clip in clips}
        self.has_predefined_split = len(labels) > 1
        if labels in ({"dev"}, {"test"}):
            self.notes.append(f"Every clip is labeled {labels.pop()}, so the split labels were ignored.")
        usable = self._select_usable_clips(clips)
        self.held_out = {name: [c for c in usable if self._get_label(c) == name] for name in SPLIT_SIZES}
        if predefined := [name for name in reversed(SPLIT_SIZES) if self.held_out[name]]:
            self.notes.append(f"The corpus's predefined {' and '.join(predefined)} clips were kept.")
        remaining = [clip for clip in usable if self._get_label(clip) not in SPLIT_SIZES]
        self.pool = ClipPool(remaining, [make_sentence_key(clip.text) for clip in remaining])
        self._exclude_leaking_clips()
        self.total_samples = self.pool.sample_count
        self.speaker_count = len(collect_speakers(self.pool.clips))

    def validate_size(self, missing_splits: list[SplitName]) -> None:
        sentence_count = len(set(self.pool.sentences))
        required_count = MIN_SENTENCES_PER_SPLIT * len(missing_splits)
        if sentence_count >= max(required_count, 1):
            return
        code, parameter = "no_training_clips", None
        message = "There is no usable clip to train on. Add training clips."
        if self.pool.clips:
            code = "corpus_too_small"
            message = (
                f"The corpus is too small to split: creating {' and '.join(reversed(missing_splits))} "
                f"requires {required_count} distinct sentences, and it has {sentence_count}. "
                "Record more, or provide train, dev and test tables."
            )
        elif self.has_predefined_split:
            message, parameter = f"{message} To ignore the corpus's split labels, set `resplit`.", "resplit"
        if self.excluded:
            clip, reason = min(self.excluded, key=lambda entry: entry[0].utterance.id)
            message += (
                f" Excluded: {format_count(len(self.excluded), 'clip')}, such as {clip.utterance.origin} "
                f"({reason}); `fewhours corpus check` lists all of them."
            )
        raise UserError(message, code=code, parameter=parameter)

    def create_splits(self, names: list[SplitName], seed: int) -> _Splitter:
        """Return a copy in which the splits `names` are filled."""
        result = copy(self)
        result.held_out, result.notes = copy(self.held_out), copy(self.notes)
        result.excluded = copy(self.excluded)
        for name in names:
            result._create_split(name, seed)
        return result

    def build_result(self) -> Split:
        def get_sort_key(clip: Clip) -> tuple[str, str]:
            return clip.utterance.id, clip.digest

        groups = self.pool.clips, self.held_out["dev"], self.held_out["test"]
        train, dev, test = (sorted(clips, key=get_sort_key) for clips in groups)
        excluded = sorted(self.excluded, key=lambda entry: get_sort_key(entry[0]))
        split = Split(train, dev, test, excluded, self.notes)
        if any(self._get_label(clip) == "test" for clip in test):
            for count, noun in (
                (split.shared_sentence_count, "sentence"),
                (split.shared_speaker_count, "speaker"),
            ):
                if count:
                    split.notes.append(f"Train has the {noun} of {count} of the {len(test)} test clips.")
        if error_counts := Counter(clip.error_code or "unusable" for clip in test if clip.error_message):
            summary = ", ".join(f"{count} {code}" for code, count in sorted(error_counts.items()))
            total = format_count(error_counts.total(), "clip")
            split.notes.append(f"Test keeps {total} with an error ({summary}).")
        return split

    def _get_label(self, clip: Clip) -> SplitName | None:
        return clip.utterance.split if self.has_predefined_split else None

    def _select_usable_clips(self, clips: Sequence[Clip]) -> list[Clip]:
        """Return every predefined test clip, and one copy of each other clip that has no error."""
        priorities = {"test": 0, "dev": 1, "train": 2, None: 3}

        def get_sort_key(clip: Clip) -> tuple[str, int, str, str, str]:
            priority = priorities[self._get_label(clip)]
            return clip.digest, priority, clip.text, clip.utterance.speaker or "", clip.utterance.id

        ordered = sorted(clips, key=get_sort_key)
        invalid = [(c, c.error_message) for c in ordered if c.error_message and self._get_label(c) != "test"]
        candidates = (c for c in ordered if not c.error_message or self._get_label(c) == "test")
        usable, duplicates = [], []
        for _, group in groupby(candidates, lambda clip: clip.digest):
            copies = list(group)
            has_conflict = len(copies) > 1 and len(_collect_sentences(copies)) > 1
            for clip in copies:
                if self._get_label(clip) == "test" or (clip is copies[0] and not has_conflict):
                    usable.append(clip)
                else:
                    other_id = copies[1 if clip is copies[0] else 0].utterance.id
                    suffix = ", with another transcript" if has_conflict else ""
                    duplicates.append((clip, f"the same audio as {other_id}{suffix}"))
        self._exclude_clips(invalid, "with an error")
        self._exclude_clips(duplicates, "with duplicate audio")
        return usable

    def _exclude_leaking_clips(self) -> None:
        """Exclude unlabeled clips that share a sentence or speaker with the predefined dev or test."""
        held_out = list(chain.from_iterable(self.held_out.values()))
        sentences, speakers = _collect_sentences(held_out), collect_speakers(held_out)
        same_speaker = [clip for clip in self.pool.clips if clip.utterance.speaker in speakers]
        if any(map(self._get_label, same_speaker)) or 2 * len(same_speaker) > len(self.pool.clips):
            speakers = set()  # The predefined split is not speaker-disjoint.
        reasons = {
            index: f"its {'sentence' if sentence in sentences else 'speaker'} is in dev or test"
            for index, (clip, sentence) in enumerate(zip(self.pool.clips, self.pool.sentences, strict=True))
            if not self._get_label(clip) and (sentence in sentences or clip.utterance.speaker in speakers)
        }
        self._exclude_clips(
            [(self.pool.clips[index], reason) for index, reason in reasons.items()],
            "with no split label and with a sentence or speaker that is in dev or test",
        )
        self.pool = self.pool.select_clips(index not in reasons for index in range(len(self.pool.clips)))

    def _exclude_clips(self, entries: list[tuple[Clip, str]], description: str) -> None:
        if entries:
            self.excluded += entries
            self.notes.append(f"Excluded {format_count(len(entries), 'clip')} {description}.")

    def _create_split(self, name: SplitName, seed: int) -> None:
        pool, target_samples = self.pool, SPLIT_SIZES[name].compute_target_samples(self.total_samples)
        ineligible = _collect_sentences(chain.from_iterable(self.held_out.values()))
        if ineligible.issuperset(pool.sentences):
            ineligible = set()
        if self.speaker_count > 1 and self._try_speaker_split(name, target_samples, ineligible, seed):
            self.speaker_disjoint_count += 1
            return
        sentences = hold_out_sentences(pool, target_samples, ineligible, seed)
        self.held_out[name] = list(pool.select_clips(key in sentences for key in pool.sentences).clips)
        self.pool = pool.select_clips(key not in sentences for key in pool.sentences)
        speaker_warning = {
            0: "The corpus names no speakers, so its speakers may be in train too. To separate them, add a "
            "speaker column or set `speaker_folders`.",
            1: "The corpus has one speaker, so its error rates do not apply to other speakers.",
        }.get(
            self.speaker_count, "Its speakers are in train too: holding one out would exclude too much audio."
        )
        total = format_clip_total(self.held_out[name])
        note = f"Created {name} from {total}, with no sentence in train."
        is_repeated = any(speaker_warning in earlier_note for earlier_note in self.notes)
        self.notes.append(note if is_repeated else f"{note} {speaker_warning}")

    def _try_speaker_split(
        self, name: SplitName, target_samples: float, ineligible: set[str], seed: int
    ) -> bool:
        """Create a speaker-disjoint split if its cost is acceptable; return whether it was created."""
        pool = self.pool
        if not collect_speakers(pool.clips):
            return False
        weight = SPLIT_SIZES[name].weight
        speakers, sentences = hold_out_speakers(pool, target_samples, ineligible, weight, seed)
        memberships = [
            (clip.utterance.speaker in speakers, sentence in sentences)
            for clip, sentence in zip(pool.clips, pool.sentences, strict=True)
        ]
        held_out = pool.select_clips(map(all, memberships))
        remaining = pool.select_clips(not any(membership) for membership in memberships)
        if not self._is_acceptable(held_out, remaining, target_samples):
            return False
        excluded = [
            (clip, f"its {'speaker' if has_speaker else 'sentence'} is in {name}")
            for clip, (has_speaker, has_sentence) in zip(pool.clips, memberships, strict=True)
            if has_speaker != has_sentence
        ]
        self.held_out[name], self.pool = list(held_out.clips), remaining
        self.excluded += excluded
        excluded_clips = [clip for clip, _ in excluded]
        fraction = sum(clip.sample_count for clip in excluded_clips) / self.total_samples
        cost = f"{format_clip_total(excluded_clips)}, {fraction:.0%} of the audio" if excluded else "no clip"
        speaker_total = format_count(len(collect_speakers(held_out.clips)), "speaker")
        self.notes.append(
            f"Created {name} from {format_clip_total(held_out.clips)} by {speaker_total}, with no "
            f"sentence or speaker in train. This excluded {cost}."
        )
        return True

    def _is_acceptable(self, held_out: ClipPool, remaining: ClipPool, target_samples: float) -> bool:
        removed_samples = self.pool.sample_count - remaining.sample_count
        extra_samples = removed_samples - min(held_out.sample_count, target_samples)
        is_high_cost = extra_samples / self.pool.sample_count > MAX_EXTRA_COST_FRACTION
        allows_high_cost = (
            self.speaker_count >= MIN_SPEAKERS_FOR_HIGH_COST
            and remaining.sample_count >= MIN_TRAINING_FRACTION * self.total_samples
        )
        min_fraction = MIN_TARGET_FRACTION_AT_HIGH_COST if is_high_cost else MIN_TARGET_FRACTION_AT_LOW_COST
        return (
            (allows_high_cost or not is_high_cost)
            and held_out.sample_count >= target_samples * min_fraction
            and len(held_out.clips) >= MIN_CLIPS_PER_SPLIT
            and len(set(remaining.sentences)) >= MIN_SENTENCES_PER_SPLIT
        )


def _collect_sentences(clips: Iterable[Clip]) -> set[str]:
    return {make_sentence_key(clip.text) for clip in clips}
