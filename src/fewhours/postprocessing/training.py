"""Learning sentence boundaries, case and punctuation from a corpus and other texts."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, batched, chain, islice
from statistics import median, pstdev
from unicodedata import east_asian_width

import numpy as np

from fewhours.audio import Samples
from fewhours.corpus import Clip, make_sentence_key
from fewhours.execution.progress import track_progress
from fewhours.postprocessing.classifier import Example, train_classifier
from fewhours.postprocessing.features import (
    list_boundary_features,
    list_case_features,
    list_medial_features,
    list_sentence_features,
)
from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.postprocessing.prosody import train_prosody_model
from fewhours.postprocessing.restoration import CAPITALIZED, CaseModel, PunctuationModel
from fewhours.postprocessing.sentences import BOUNDARY, MAX_SENTENCE_SECONDS, SentenceModel
from fewhours.postprocessing.tokenization import Sentence, SentenceParser, WrittenWord
from fewhours.text import Normalizer

# The limit for the transcripts, and for all other texts together. It bounds time, memory and file size.
MAX_WORD_COUNT = 60_000
MAX_PROSODY_CLIPS = 3_000
RUN_LENGTH = 50
# A text has case, or punctuation, if this fraction of its sentences does.
MIN_SENTENCE_FRACTION = 0.2
# A text with shorter sentences is a word list, which shows nothing about sentences.
MIN_MEAN_SENTENCE_WORDS = 2.5
MIN_SENTENCE_COUNT = 50
MIN_LOG_DEVIATION = 0.5
LONG_CLIP_QUANTILE = 0.9
MAX_MARK_COUNT = 6
MIN_MARK_FREQUENCY = 3


def train_postprocessor(
    normalizer: Normalizer,
    transcripts: Sequence[str],
    clips: Sequence[Clip] = (),
    texts: Sequence[Sequence[str]] = (),
    exclude: Iterable[str] = (),
) -> Postprocessor:
    """Learn from raw `transcripts`, the audio of their `clips`, and other `texts`.

    No line or sentence of `exclude` is used.
    """
    parser = SentenceParser(normalizer)
    excluded_keys = {
        _make_key(words)
        for sentences in map(parser.parse_line, exclude)
        for words in (*sentences, chain.from_iterable(sentences))
    }
    sources = [
        _sample_sentences(parser, transcripts, excluded_keys, MAX_WORD_COUNT),
        *(_sample_sentences(parser, lines, excluded_keys, MAX_WORD_COUNT // len(texts)) for lines in texts),
    ]
    # Unpunctuated transcripts would otherwise outweigh a punctuated text, and the reverse.
    cased = [sentence for source in sources if _has_case(source) for sentence in source]
    punctuated = [sentence for source in sources if _has_punctuation(source) for sentence in source]
    prose = [sentence for source in sources if _is_prose(source) for sentence in source]
    sentence_clips = [
        clip
        for clip in (clips if _is_prose(sources[0]) else ())
        if 0 < clip.duration_seconds <= MAX_SENTENCE_SECONDS
        and len(parser.parse_line(clip.utterance.text)) == 1
    ]
    durations = [clip.duration_seconds for clip in clips if clip.duration_seconds]
    return Postprocessor(
        sentences=_train_sentence_model(prose, sentence_clips),
        case=_train_case_model(cased) if cased else None,
        punctuation=_train_punctuation_model(punctuated) if punctuated else None,
        long_clip_seconds=float(np.quantile(durations, LONG_CLIP_QUANTILE)) if durations else None,
    )


def _sample_sentences(
    parser: SentenceParser, lines: Sequence[str], excluded_keys: set[str], max_word_count: int
) -> list[Sentence]:
    """Use each line once, because many speakers can read one prompt."""
    sample: list[Sentence] = []
    word_count = 0
    for line in _shuffle_runs(dict.fromkeys(lines)):
        sentences = parser.parse_line(line)
        if _make_key(chain.from_iterable(sentences)) in excluded_keys:
            continue
        for sentence in sentences:
            if word_count >= max_word_count:
                return sample
            if _make_key(sentence) not in excluded_keys:
                sample.append(sentence)
                word_count += len(sentence)
    return sample


def _make_key(words: Iterable[WrittenWord]) -> str:
    return make_sentence_key("".join(word.normalized for word in words))


def _has_case(sentences: list[Sentence]) -> bool:
    count = sum(any(word.cased != word.normalized for word in sentence) for sentence in sentences)
    # A text in all capitals shows no distinction.
    upper_count = sum("".join(word.cased for word in sentence).isupper() for sentence in sentences)
    return count - upper_count >= MIN_SENTENCE_FRACTION * len(sentences)


def _has_punctuation(sentences: list[Sentence]) -> bool:
    count = sum(any(word.suffix for word in sentence) for sentence in sentences)
    return count >= MIN_SENTENCE_FRACTION * len(sentences)


def _is_prose(sentences: list[Sentence]) -> bool:
    return sum(map(len, sentences)) >= MIN_MEAN_SENTENCE_WORDS * len(sentences)


def _list_words(sentence: Sentence) -> list[str]:
    return [word.normalized for word in sentence]


def _train_sentence_model(sentences: list[Sentence], clips: list[Clip]) -> SentenceModel:
    model = SentenceModel()
    if len(sentences) >= MIN_SENTENCE_COUNT:
        words = _list_words(list(chain.from_iterable(sentences)))
        boundaries = set(accumulate(map(len, sentences)))
        model.classifier = train_classifier(
            [
                (list_boundary_features(words, index), BOUNDARY if index + 1 in boundaries else "")
                for index in range(len(words) - 1)
            ]
        )
        model.prior_logit = math.log(len(sentences) / (len(words) - len(sentences)))
    if len(clips) >= MIN_SENTENCE_COUNT:
        durations = [clip.duration_seconds for clip in clips]
        model.median_seconds = median(durations)
        model.log_deviation = max(pstdev(map(math.log, durations)), MIN_LOG_DEVIATION)
        model.prosody = train_prosody_model(_load_in_spoken_order(clips))
    return model


def _load_in_spoken_order(clips: list[Clip]) -> Iterator[Samples]:
    """Yield the audio of up to `MAX_PROSODY_CLIPS` clips, by recording and time."""
    utterances = sorted((clip.utterance for clip in clips), key=lambda item: (item.audio, item.start or 0))
    utterances = list(islice(_shuffle_runs(utterances), MAX_PROSODY_CLIPS))
    with track_progress("Learning sentence boundaries", len(utterances)) as advance:
        for utterance in utterances:
            yield utterance.load()
            advance(1)


def _shuffle_runs[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Shuffle runs of consecutive items, so that a prefix is a sample in which most keep their neighbors."""
    runs = list(batched(items, RUN_LENGTH, strict=False))
    random.Random(0).shuffle(runs)
    return chain.from_iterable(runs)


def _train_case_model(sentences: list[Sentence]) -> CaseModel:
    examples: list[Example] = []
    for sentence in sentences:
        words = _list_words(sentence)
        examples += [
            (list_case_features(words, index), CAPITALIZED if word.cased != word.normalized else "")
            for index, word in enumerate(sentence[1:], 1)
        ]
    forms = _find_majorities((word.normalized, word.cased) for sentence in sentences for word in sentence[1:])
    capitals = _find_majorities(
        (word.normalized[0], word.cased[0])
        for word in chain.from_iterable(sentences)
        if word.cased[0] != word.normalized[0]
    )
    initial_count = sum(sentence[0].cased != sentence[0].normalized for sentence in sentences)
    return CaseModel(
        capitalizes_sentences=2 * initial_count > len(sentences),
        capitals={letter: capital for letter, capital in capitals.items() if capital != letter.title()},
        forms={word: form for word, form in forms.items() if form != word},
        classifier=train_classifier(examples),
    )


def _train_punctuation_model(sentences: list[Sentence]) -> PunctuationModel:
    medial_examples: list[Example] = []
    final_examples: list[Example] = []
    for sentence in sentences:
        words = _list_words(sentence)
        medial_examples += [
            (list_medial_features(words, index), word.suffix) for index, word in enumerate(sentence[:-1])
        ]
        final_examples.append((list_sentence_features(words), sentence[-1].suffix))
    openings = _find_majorities((sentence[-1].suffix, sentence[0].prefix) for sentence in sentences)
    # A full-width mark includes its own space.
    spacings = _find_majorities(
        (word.suffix, word.has_space and east_asian_width(word.suffix[-1]) not in ("W", "F"))
        for word in chain.from_iterable(sentences)
        if word.suffix
    )
    return PunctuationModel(
        medial_classifier=train_classifier(_drop_rare_marks(medial_examples)),
        final_classifier=train_classifier(_drop_rare_marks(final_examples)),
        opening_marks={suffix: prefix for suffix, prefix in openings.items() if prefix},
        unspaced_marks=[suffix for suffix, has_space in spacings.items() if not has_space],
    )


def _drop_rare_marks(examples: list[Example]) -> list[Example]:
    counts = Counter(label for _, label in examples).most_common(MAX_MARK_COUNT)
    labels = {"", *(label for label, count in counts if count >= min(MIN_MARK_FREQUENCY, counts[0][1]))}
    return [example for example in examples if example[1] in labels]


def _find_majorities[Value](pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Return the value of each key that has the same value in more than half of its pairs."""
    counts_by_key: dict[str, Counter[Value]] = defaultdict(Counter)
    for key, value in pairs:
        counts_by_key[key][value] += 1
    return {
        key: value
        for key, counts in counts_by_key.items()
        for value, count in counts.items()
        if 2 * count > counts.total()
    }
