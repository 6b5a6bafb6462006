"""Size and vocabulary statistics of corpora and texts."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fewhours.corpus.splitting import split_corpus
from fewhours.corpus.totals import collect_speakers, sum_duration_seconds
from fewhours.corpus.utterance import Clip, SplitName
from fewhours.errors import UserError

GROWTH_SAMPLE_SIZES = [mantissa * 10**exponent for exponent in range(1, 10) for mantissa in (1, 2, 5)]
JSON_KEYS = {
    "utterance_count": "utterances",
    "speaker_count": "speakers",
    "word_count": "words",
    "vocabulary_size": "distinct_words",
    "unreadable_clip_count": "unreadable_clips",
    "splits": "parts",
    "split": "part",
    "oov_percent": "unknown_word_rate",
}

type TokenCounter = Callable[[Counter[str]], int]


@dataclass(frozen=True)
class StatsInput:
    """The input of the statistics: normalized sentences and, for a corpus, their clips."""

    name: str
    language: str
    sentences: Sequence[str]
    clips: Sequence[Clip] = ()


@dataclass(frozen=True)
class SplitStats:
    split: SplitName
    utterance_count: int
    hours: float
    speaker_count: int | None
    word_count: int
    oov_percent: float | None
    """The percentage of word tokens that are not in train; None for train."""


@dataclass(frozen=True)
class CorpusStats:
    """Statistics of the normalized text. A value that the input does not determine is None."""

    name: str
    language: str
    utterance_count: int
    hours: float | None
    speaker_count: int | None
    word_count: int
    vocabulary_size: int
    mean_word_length: float
    """In code points, over word tokens."""
    mean_repetition: float
    type_token_ratio: float
    equal_size: int
    """The word count of the smallest of the inputs that were measured together."""
    type_token_ratio_at_equal_size: float
    vocabulary_growth: list[tuple[int, float]]
    """Pairs of a sample size in words and the expected vocabulary size of such a sample."""
    whisper_tokens_per_word: float | None
    unreadable_clip_count: int
    splits: list[SplitStats]
    """The splits that `train` would use; empty if the corpus is too small."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {JSON_KEYS.get(k, k): value for k, value in items})


def merge_inputs(inputs: Sequence[StatsInput]) -> StatsInput:
    languages = {item.language for item in inputs}
    sentences = [sentence for item in inputs for sentence in item.sentences]
    clips = [clip for item in inputs for clip in item.clips]
    return StatsInput("all", languages.pop() if len(languages) == 1 else "mul", sentences, clips)


def compute_corpus_stats(
    inputs: Sequence[StatsInput], count_tokens: TokenCounter | None = None
) -> list[CorpusStats]:
    """Return comparable statistics of each input; Whisper's tokens per word only with `count_tokens`."""
    vocabularies = [_count_words(item.sentences) for item in inputs]
    for item, word_counts in zip(inputs, vocabularies, strict=True):
        if not word_counts:
            raise UserError(
                "contains no words. Check `text_column` and `tiers`.", code="no_words", path=item.name
            )
    equal_size = min(word_counts.total() for word_counts in vocabularies)
    return [
        _measure_input(item, word_counts, equal_size, count_tokens)
        for item, word_counts in zip(inputs, vocabularies, strict=True)
    ]


def compute_expected_vocabulary_sizes(word_counts: Counter[str], sample_sizes: Iterable[int]) -> list[float]:
    """Return the mean vocabulary size over all samples of each size, drawn without replacement.

    A word with f of N tokens is absent from a sample of n with probability C(N - f, n) / C(N, n).
    """
    total, frequency_spectrum = word_counts.total(), Counter(word_counts.values())

    def compute_absence_probability(frequency: int, size: int) -> float:
        if total - frequency < size:
            return 0.0
        log_numerator = math.lgamma(total - frequency + 1) - math.lgamma(total - frequency + 1 - size)
        return math.exp(log_numerator - math.lgamma(total + 1) + math.lgamma(total + 1 - size))

    return [
        math.fsum(
            type_count * (1 - compute_absence_probability(frequency, size))
            for frequency, type_count in frequency_spectrum.items()
        )
        for size in sample_sizes
    ]


def _count_words(sentences: Iterable[str]) -> Counter[str]:
    return Counter(word for sentence in sentences for word in sentence.split())


def _measure_input(
    item: StatsInput, word_counts: Counter[str], equal_size: int, count_tokens: TokenCounter | None
) -> CorpusStats:
    total, clips = word_counts.total(), item.clips
    sample_sizes = [*(size for size in GROWTH_SAMPLE_SIZES if size < total), total]
    size_at_equal, *expected_sizes = compute_expected_vocabulary_sizes(
        word_counts, [equal_size, *sample_sizes]
    )
    return CorpusStats(
        name=item.name,
        language=item.language,
        utterance_count=len(item.sentences),
        hours=sum_duration_seconds(clips) / 3600 if clips else None,
        speaker_count=len(collect_speakers(clips)) or None,
        word_count=total,
        vocabulary_size=len(word_counts),
        mean_word_length=sum(len(word) * count for word, count in word_counts.items()) / total,
        mean_repetition=total / len(word_counts),
        type_token_ratio=len(word_counts) / total,
        equal_size=equal_size,
        type_token_ratio_at_equal_size=size_at_equal / equal_size,
        vocabulary_growth=[
            (size, round(expected, 1)) for size, expected in zip(sample_sizes, expected_sizes, strict=True)
        ],
        whisper_tokens_per_word=count_tokens(word_counts) / total if count_tokens else None,
        unreadable_clip_count=sum(not clip.sample_count for clip in clips),
        splits=_measure_splits(clips),
    )


def _measure_splits(clips: Sequence[Clip]) -> list[SplitStats]:
    try:
        split = split_corpus(clips)
    except UserError:
        return []  # The other statistics do not require a split.
    vocabulary, results = _count_words(clip.text for clip in split.train), []
    for name, members in split.clips_by_split.items():
        word_counts = _count_words(clip.text for clip in members)
        oov_count = sum(count for word, count in word_counts.items() if word not in vocabulary)
        results.append(
            SplitStats(
                split=name,
                utterance_count=len(members),
                hours=sum_duration_seconds(members) / 3600,
                speaker_count=len(collect_speakers(members)) or None,
                word_count=word_counts.total(),
                oov_percent=100 * oov_count / word_counts.total()
                if word_counts and name != "train"
                else None,
            )
        )
    return results
