"""Error analysis. All metrics derive from one alignment per utterance, and field names are JSON keys."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

from fewhours.scoring.alignment import AlignedSpan, WordAlignment, align_words, list_character_edits
from fewhours.scoring.pairs import Column, NormalizerSettings, Pairs, pair_systems
from fewhours.scoring.rates import ErrorCounts, Score, compute_percentage, compute_score, count_errors
from fewhours.text import Normalizer, format_for_display

MAX_CONFUSIONS = 30
MAX_CONFUSION_WORDS = 3
DURATION_BIN_EDGES = (2, 4, 8, 15, 30)
DURATION_BIN_NAMES = ("under 2 s", "2–4 s", "4–8 s", "8–15 s", "15–30 s", "30 s or more")
LENGTH_BIN_EDGES = (3, 5, 7, 9, 12, 16)
LENGTH_BIN_NAMES = ("1–2", "3–4", "5–6", "7–8", "9–11", "12–15", "16 or more")


@dataclass(frozen=True, slots=True)
class ScoredUtterance:
    id: str
    reference: str
    hypothesis: str
    alignment: WordAlignment
    word_errors: int
    word_count: int
    character_errors: int
    speaker: str | None
    language: str | None
    duration_seconds: float | None

    @property
    def wer(self) -> float:
        return compute_percentage(self.word_errors, self.word_count)

    @property
    def cer(self) -> float:
        return compute_percentage(self.character_errors, len(self.reference))


@dataclass(frozen=True)
class UtteranceGroup:
    """The pooled error rates of a subset of the utterances."""

    name: str
    utterances: int
    words: int
    wer: float
    cer: float


@dataclass(frozen=True)
class WordClass:
    """A subset of the reference words. `wer` and the fields after it are points of the total WER."""

    name: str
    words: int
    error_rate: float
    wer: float
    substitutions: float
    deletions: float
    insertions: float = 0.0


@dataclass(frozen=True)
class Confusion:
    reference: str
    hypothesis: str
    count: int

    def format_texts(self) -> tuple[str, str]:
        """Return both sides in a form that is visible in isolation."""
        return format_for_display(self.reference), format_for_display(self.hypothesis)


@dataclass(frozen=True)
class Analysis:
    score: Score
    counts: ErrorCounts
    language: str
    utterances: tuple[ScoredUtterance, ...]
    known: WordClass | None
    unknown: WordClass | None
    boundary_wer: float
    moved_boundaries: tuple[Confusion, ...]
    word_confusions: tuple[Confusion, ...]
    letter_confusions: tuple[Confusion, ...]
    by_speaker: tuple[UtteranceGroup, ...]
    by_language: tuple[UtteranceGroup, ...]
    by_duration: tuple[UtteranceGroup, ...]
    by_word_length: tuple[WordClass, ...]

    def has_same_references(self, other: Analysis) -> bool:
        references = [utterance.reference for utterance in self.utterances]
        return references == [utterance.reference for utterance in other.utterances]

    def get_groupings(self) -> dict[str, tuple[UtteranceGroup, ...]]:
        """Return the groupings of the utterances that have more than one group."""
        groupings = {"speaker": self.by_speaker, "language": self.by_language, "duration": self.by_duration}
        return {name: groups for name, groups in groupings.items() if len(groups) > 1}

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as JSON values, without the score and the individual utterances."""
        excluded_names = ("score", "counts", "utterances")
        return {
            name: _serialize_value(value) for name, value in vars(self).items() if name not in excluded_names
        }


def _serialize_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(asdict, value))
    return asdict(value) if isinstance(value, WordClass) else value


def analyse(
    references: Column[str],
    hypotheses: Column[str],
    lang: str = "und",
    *,
    normalizer: Normalizer | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    known: Iterable[str] | None = None,
    speakers: Column[str | None] | None = None,
    languages: Column[str | None] | None = None,
    seconds: Column[float | None] | None = None,
) -> Analysis:
    """Score like `score`, and categorize the errors. The texts in `known` define the vocabulary."""
    settings = NormalizerSettings(lang, normalizer, letters, keep_case)
    [pairs] = pair_systems(references, [hypotheses], settings, languages, speakers, seconds)
    return analyze_pairs(pairs, known)


def analyze_pairs(pairs: Pairs, training_texts: Iterable[str] | None) -> Analysis:
    """Analyze normalized `pairs`. A word is in-vocabulary if it occurs in the raw `training_texts`."""
    counts = count_errors(pairs)
    alignments = list(map(align_words, pairs.references, pairs.hypotheses, strict=True))
    utterances = tuple(
        map(
            ScoredUtterance,
            pairs.ids,
            pairs.references,
            pairs.hypotheses,
            alignments,
            counts.word_errors,
            counts.word_counts,
            counts.character_errors,
            pairs.speakers,
            pairs.languages,
            pairs.durations,
            strict=True,
        )
    )
    word_counts = _WordErrorCounts(pairs.references, alignments)
    in_vocabulary_class = oov_class = None
    if training_texts is not None:
        vocabulary = _build_vocabulary(training_texts, pairs.normalizers)
        in_vocabulary_class, oov_class = word_counts.classify_by_vocabulary(vocabulary)
    error_spans = [span for alignment in alignments for span in alignment.spans if not span.is_correct]
    boundary_error_count = sum(alignment.boundary_error_count for alignment in alignments)
    return Analysis(
        score=compute_score(pairs, counts),
        counts=counts,
        language=pairs.language,
        utterances=utterances,
        known=in_vocabulary_class,
        unknown=oov_class,
        boundary_wer=compute_percentage(boundary_error_count, sum(counts.word_counts)),
        moved_boundaries=_rank_confusions(span for span in error_spans if span.is_boundary_error),
        word_confusions=_rank_confusions(span for span in error_spans if _is_word_confusion(span)),
        letter_confusions=_rank_confusions(chain.from_iterable(map(list_character_edits, error_spans))),
        by_speaker=_group_utterances(utterances, pairs.speakers),
        by_language=_group_utterances(utterances, pairs.languages),
        by_duration=_group_by_duration(utterances),
        by_word_length=word_counts.classify_by_length(),
    )


class _WordErrorCounts:
    """The occurrences, substitutions and deletions of each reference word."""

    def __init__(self, references: list[str], alignments: list[WordAlignment]) -> None:
        self.occurrences = Counter(chain.from_iterable(map(str.split, references)))
        self.substitutions = Counter(word for alignment in alignments for word in alignment.substituted_words)
        self.deletions = Counter(word for alignment in alignments for word in alignment.deleted_words)
        self.insertion_count = sum(len(alignment.inserted_words) for alignment in alignments)

    def classify_by_vocabulary(self, vocabulary: set[str]) -> tuple[WordClass, WordClass]:
        """Return the in-vocabulary and OOV classes. The first gets all insertions, so they sum to the WER."""
        return (
            self._make_class("known", vocabulary.__contains__, self.insertion_count),
            self._make_class("unknown", lambda word: word not in vocabulary),
        )

    def classify_by_length(self) -> tuple[WordClass, ...]:
        bins = defaultdict(set)
        for word in self.occurrences:
            bins[bisect_right(LENGTH_BIN_EDGES, len(word))].add(word)
        return tuple(
            self._make_class(LENGTH_BIN_NAMES[index], bins[index].__contains__) for index in sorted(bins)
        )

    def _make_class(self, name: str, is_member: Callable[[str], bool], insertions: int = 0) -> WordClass:
        word_count, substitutions, deletions = (
            sum(count for word, count in counter.items() if is_member(word))
            for counter in (self.occurrences, self.substitutions, self.deletions)
        )
        error_counts = (substitutions + deletions + insertions, substitutions, deletions, insertions)
        percentages = (compute_percentage(count, self.occurrences.total()) for count in error_counts)
        return WordClass(
            name, word_count, compute_percentage(substitutions + deletions, word_count), *percentages
        )


def _build_vocabulary(raw_texts: Iterable[str], normalizers: Sequence[Normalizer]) -> set[str]:
    texts = [raw_texts] if isinstance(raw_texts, str) else list(raw_texts)
    return {word for normalizer in normalizers for text in normalizer.many(texts) for word in text.split()}


def _is_word_confusion(span: AlignedSpan) -> bool:
    """Return False for boundary errors, and for long spans such as a deleted sentence."""
    return not span.is_boundary_error and all(text.count(" ") < MAX_CONFUSION_WORDS for text in span)


def _rank_confusions(pairs: Iterable[tuple[str, str]]) -> tuple[Confusion, ...]:
    ranking = sorted(Counter(pairs).items(), key=lambda item: (-item[1], item[0]))
    return tuple(Confusion(*texts, count) for texts, count in ranking[:MAX_CONFUSIONS])


def _group_utterances(
    utterances: Sequence[ScoredUtterance], names: Sequence[str | None]
) -> tuple[UtteranceGroup, ...]:
    """Return one group per name, by descending word count. An utterance whose name is None is omitted."""
    members_by_name = defaultdict(list)
    for utterance, name in zip(utterances, names, strict=True):
        if name is not None:
            members_by_name[name].append(utterance)
    groups = []
    for name, members in members_by_name.items():
        word_count = sum(member.word_count for member in members)
        character_count = sum(len(member.reference) for member in members)
        wer = compute_percentage(sum(member.word_errors for member in members), word_count)
        cer = compute_percentage(sum(member.character_errors for member in members), character_count)
        groups.append(UtteranceGroup(name, len(members), word_count, wer, cer))
    return tuple(sorted(groups, key=lambda group: (-group.words, group.name)))


def _group_by_duration(utterances: Sequence[ScoredUtterance]) -> tuple[UtteranceGroup, ...]:
    durations = (utterance.duration_seconds for utterance in utterances)
    names = [
        None if duration is None else DURATION_BIN_NAMES[bisect_right(DURATION_BIN_EDGES, duration)]
        for duration in durations
    ]
    groups = _group_utterances(utterances, names)
    return tuple(sorted(groups, key=lambda group: DURATION_BIN_NAMES.index(group.name)))
