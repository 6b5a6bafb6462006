"""Word and character error rates, pooled over a corpus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from fewhours.scoring.pairs import Column, NormalizerSettings, Pairs, pair_systems
from fewhours.scoring.resampling import ConfidenceInterval, CountSample, ResamplingUnit
from fewhours.text import Normalizer


@dataclass(frozen=True)
class Score:
    """Error rates as percentages of the reference words or characters, with 95% confidence intervals.

    The field names are JSON keys.
    """

    wer: float
    cer: float
    wer_interval: ConfidenceInterval
    cer_interval: ConfidenceInterval
    interval_over: ResamplingUnit
    words: int
    characters: int
    utterances: int
    substitutions: int
    deletions: int
    insertions: int
    missing_hypotheses: int
    extra_hypotheses: int

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class ErrorCounts(NamedTuple):
    """Edit distances and reference lengths per utterance, and the total word edits of each type."""

    word_errors: list[int]
    word_counts: list[int]
    character_errors: list[int]
    character_counts: list[int]
    edit_counts: Counter[str]


def score(
    references: Column[str],
    hypotheses: Column[str],
    lang: str = "und",
    *,
    normalizer: Normalizer | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    speakers: Column[str | None] | None = None,
    languages: Column[str | None] | None = None,
) -> Score:
    """Normalize both sides and score them. Sequences are paired by position, and mappings by id.

    Without `normalizer`, the orthography is inferred from the references. `letters` overrides the inferred
    set of punctuation marks that are letters, and `keep_case` disables case folding.
    """
    settings = NormalizerSettings(lang, normalizer, letters, keep_case)
    [pairs] = pair_systems(references, [hypotheses], settings, languages, speakers)
    return compute_score(pairs, count_errors(pairs))


def compute_error_rates(references: Sequence[str], hypotheses: Sequence[str]) -> tuple[float, float]:
    """Return the WER and CER of normalized texts, without intervals, for tuning and validation."""
    word_errors = word_count = character_errors = 0
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        reference_words = reference.split()
        word_count += len(reference_words)
        word_errors += Levenshtein.distance(reference_words, hypothesis.split())
        character_errors += Levenshtein.distance(reference, hypothesis)
    character_count = sum(map(len, references))
    return compute_percentage(word_errors, word_count), compute_percentage(character_errors, character_count)


def compute_percentage(count: int, total: int) -> float:
    return 100 * count / max(total, 1)


def count_errors(pairs: Pairs) -> ErrorCounts:
    word_errors, character_errors = [0] * len(pairs.ids), [0] * len(pairs.ids)
    edit_types: list[str] = []
    for index, (reference, hypothesis) in enumerate(zip(pairs.references, pairs.hypotheses, strict=True)):
        if reference != hypothesis:
            edits = Levenshtein.editops(reference.split(), hypothesis.split()).as_list()
            edit_types += [edit[0] for edit in edits]
            word_errors[index] = len(edits)
            # With the hint, a long transcript is aligned within a narrow band.
            character_errors[index] = Levenshtein.distance(reference, hypothesis, score_hint=len(edits))
    word_counts = [text.count(" ") + 1 if text else 0 for text in pairs.references]
    character_counts = list(map(len, pairs.references))
    return ErrorCounts(word_errors, word_counts, character_errors, character_counts, Counter(edit_types))


def _widen_empty_interval(interval: ConfidenceInterval, word_count: int) -> ConfidenceInterval:
    """Replace a zero-width interval with the 95% Wilson score interval for `word_count` trials.

    The bootstrap finds no variance if every utterance has the same rate, as in a test with no errors.
    """
    low, high = interval
    if high - low > 1e-3:
        return interval
    rate, pseudocount = min(high / 100, 1), 1.96**2
    center = word_count * rate + pseudocount / 2
    margin = (pseudocount * (word_count * rate * (1 - rate) + pseudocount / 4)) ** 0.5
    scale = 100 / (word_count + pseudocount)
    return max(min(low, scale * (center - margin)), 0.0), max(high, scale * (center + margin))


def compute_score(pairs: Pairs, counts: ErrorCounts) -> Score:
    sample = CountSample.from_columns(
        [counts.word_errors, counts.word_counts, counts.character_errors, counts.character_counts],
        pairs.speakers,
    )
    wer_interval, cer_interval = (
        (max(low, 0.0), high) for low, high in sample.compute_intervals((0, 1), (2, 3))
    )
    if len(pairs.ids) == 1:
        # The bootstrap interval of a single utterance has zero width, which would imply certainty.
        wer_interval, cer_interval = (0.0, max(wer_interval[1], 100.0)), (0.0, max(cer_interval[1], 100.0))
    word_count = sum(counts.word_counts)
    wer_interval, cer_interval = (
        _widen_empty_interval(interval, word_count) for interval in (wer_interval, cer_interval)
    )
    return Score(
        wer=compute_percentage(sum(counts.word_errors), word_count),
        cer=compute_percentage(sum(counts.character_errors), sum(counts.character_counts)),
        wer_interval=wer_interval,
        cer_interval=cer_interval,
        interval_over=sample.unit,
        words=word_count,
        characters=sum(counts.character_counts),
        utterances=len(pairs.ids),
        substitutions=counts.edit_counts["replace"],
        deletions=counts.edit_counts["delete"],
        insertions=counts.edit_counts["insert"],
        missing_hypotheses=pairs.missing_count,
        extra_hypotheses=pairs.extra_count,
    )
