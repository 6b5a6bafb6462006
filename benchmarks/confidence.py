"""Neural LM, confidence, search and hotwords: python benchmarks/confidence.py MODEL CORPUS [--split dev]

Tuning and calibration use the corpus's dev clips. All results are for its test clips, unless --split is dev.
"""

import argparse
import random
import re
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import fewhours
from fewhours.cli.printing import print_table
from fewhours.corpus import read_corpus
from fewhours.decoding.alternatives import find_replaced_range
from fewhours.decoding.confidence import calibrate_confidence, estimate_confidence, mark_correct_words
from fewhours.keyword_search import DEFAULT_MIN_SCORE
from fewhours.keyword_search.hits import find_hits
from fewhours.keyword_search.index import IndexedChunk, RecordingIndex
from fewhours.keyword_search.indexing import create_surprisal_model
from fewhours.keyword_search.query import parse_query
from fewhours.scoring import compare, compute_error_rates

FRAMES_PER_SECOND = 50
BIN_COUNT = 10
MIN_QUERY_LENGTH = 5
# Each clip gets this interval of one long recording, so that a hit's time identifies its clip.
CLIP_INTERVAL_SECONDS = 100
ABSENT_HOTWORD_COUNT = 300


def compute_auc(confidences, is_correct):
    differences = np.subtract.outer(confidences[is_correct], confidences[~is_correct])
    return float((differences > 0).mean() + (differences == 0).mean() / 2)


def compute_calibration_error(confidences, is_correct):
    bins = np.minimum(confidences * BIN_COUNT, BIN_COUNT - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(bins))


def has_correct_alternative(words, index, reference):
    """Return whether one of the word's first three alternatives consists of words that match `reference`."""
    texts = [word.text for word in words]
    for alternative in words[index].alternatives[:3]:
        indices, replacement = find_replaced_range(texts, index, alternative), alternative.split()
        is_correct = mark_correct_words(
            [*texts[: indices.start], *replacement, *texts[indices.stop :]], reference
        )
        if all(is_correct[indices.start : indices.start + len(replacement)]):
            return True
    return False


def measure_neural_model(decoder, labels, dev, clips, references):
    """Compare the decoder with one that lacks the neural model, and is also tuned on dev."""
    if not (decoder.lm and decoder.lm.neural_model):
        return
    ngram_decoder = fewhours.Decoder(labels, replace(decoder.lm, neural_model=None)).tune(*dev)
    rows, hypotheses = [], []
    for name, candidate in {"n-grams only": ngram_decoder, "with the neural model": decoder}.items():
        start_time = time.process_time()
        hypotheses.append([result.text for result in candidate.decode_batch(clips, threads=1)])
        speed = sum(map(len, clips)) / FRAMES_PER_SECOND / (time.process_time() - start_time)
        rows.append((*compute_error_rates(references, hypotheses[-1]), round(speed), name))
    print_table(("WER", "CER", "audio s per CPU s", ""), rows)
    difference = compare(references, *hypotheses).wer_difference
    print("WER difference: {:+.1f} ({:+.1f} to {:+.1f})\n".format(difference.points, *difference.interval))


def measure_confidence(decoder, calibration, clips, references):
    results = decoder.decode_batch(clips)
    start_time = time.process_time()
    calibrated = [
        estimate_confidence(decoder, *pair, calibration) for pair in zip(clips, results, strict=True)
    ]
    seconds = time.process_time() - start_time
    systems = {
        "acoustic probability": [result.words for result in results],
        "default calibration": [
            estimate_confidence(decoder, *pair) for pair in zip(clips, results, strict=True)
        ],
        "calibrated on dev": calibrated,
    }
    marks = [
        mark_correct_words(result.text.split(), text)
        for result, text in zip(results, references, strict=True)
    ]
    is_correct = np.concatenate(marks).astype(bool)
    for name, clip_words in systems.items():
        confidences = np.array([word.confidence for words in clip_words for word in words])
        auc, error = compute_auc(confidences, is_correct), compute_calibration_error(confidences, is_correct)
        print(f"{name}: AUC {auc:.3f}, expected calibration error {error:.3f}")
    corrected_count = sum(
        has_correct_alternative(words, index, reference)
        for words, reference, clip_marks in zip(calibrated, references, marks, strict=True)
        for index in range(len(words))
        if not clip_marks[index]
    )
    print(f"{corrected_count} of {(~is_correct).sum()} incorrect words: corrected by alternatives 1 to 3.")
    print(f"{len(is_correct)} words, {1000 * seconds / len(is_correct):.2f} ms of CPU time per word.\n")


def list_long_words(texts):
    return {word for text in texts for word in text.split() if len(word) >= MIN_QUERY_LENGTH}


def measure_search(recognizer, clips, references, absent_words):
    """Search for every reference word, and then for as many of `absent_words` too."""
    labels, chunks = recognizer.search.decoder.labels, []
    for index, clip in enumerate(clips):
        start = index * CLIP_INTERVAL_SECONDS
        span = fewhours.Segment(text="", start=start, end=start + len(clip) / FRAMES_PER_SECOND)
        chunks.append(IndexedChunk.from_log_probs(recognizer.decode_log_probs(span, clip), clip, labels))
    surprisal_model = create_surprisal_model(recognizer)
    index = RecordingIndex.from_chunks(chunks, surprisal_model)
    present_words = list_long_words(references)
    all_words = present_words.union(absent_words[: len(present_words)])
    # A word with a character that has no label cannot be searched, and counts as missed.
    queries = [
        parse_query(word, labels, recognizer.normalizer, surprisal_model)
        for word in sorted(all_words)
        if set(word) <= set(labels.spellings)
    ]
    hits = [hit for query in queries for hit in find_hits(index, query, labels, Path(), 0)]
    hits.sort(key=lambda hit: -hit.score)
    for words in (present_words, all_words):
        print(f"{len(words)} queries, of which {len(present_words)} occur:")
        print_search_results(words, hits, references, [chunk.hypothesis.text for chunk in chunks])


def print_search_results(queries, hits, references, hypotheses):
    """A hit is correct if its clip has an occurrence that no better hit has found."""

    def count_occurrences(texts):
        return Counter(
            (index, word) for index, text in enumerate(texts) for word in text.split() if word in queries
        )

    expected, text_hits = count_occurrences(references), count_occurrences(hypotheses)
    text_precision = (expected & text_hits).total() / text_hits.total()
    hits = [hit for hit in hits if hit.query in queries]
    remaining, is_correct = expected.copy(), []
    for hit in hits:
        key = int(hit.start // CLIP_INTERVAL_SECONDS), hit.query
        is_correct.append(remaining[key] > 0)
        remaining[key] -= 1
    scores, found_counts = np.array([hit.score for hit in hits]), np.cumsum(is_correct)
    precisions = found_counts / np.arange(1, len(hits) + 1)
    is_threshold = np.diff(scores, append=-1) != 0
    rows = [(100 * text_precision, (expected - text_hits).total(), "text search of the transcript")]
    for name, is_allowed in {
        "search, at that precision": is_threshold & (precisions >= text_precision),
        "search, score of 0.5 or more": scores >= 0.5,
        "search, default": scores >= DEFAULT_MIN_SCORE,
    }.items():
        if len(ranks := np.flatnonzero(is_allowed)):
            rows.append((100 * precisions[ranks[-1]], expected.total() - int(found_counts[ranks[-1]]), name))
    print_table(("precision %", f"misses of {expected.total()}", ""), rows)


def measure_hotwords(decoder, labels, clips, references, raw_texts, absent_words):
    """The hotwords are the words that have a capital letter inside a sentence, and then absent words too."""
    names = {
        name.lower() for text in raw_texts for name in re.findall(r"(?<=[\w,] )\w+", text) if name.istitle()
    }
    names = {name for name in names if set(name) <= set(labels)}
    if not names:
        return
    rows = []
    for hotwords in ((), names, names.union(absent_words[:ABSENT_HOTWORD_COUNT])):
        results = fewhours.Decoder(
            labels, decoder.lm, weights=decoder.weights, hotwords=hotwords
        ).decode_batch(clips)
        texts = [result.text for result in results]
        expected, actual = (
            Counter(
                (index, word) for index, text in enumerate(side) for word in text.split() if word in names
            )
            for side in (references, texts)
        )
        errors = (expected - actual).total(), (actual - expected).total()
        rows.append((len(hotwords), expected.total(), *errors, compute_error_rates(references, texts)[0]))
    print_table(("hotwords", "occurrences", "missed", "inserted", "WER"), rows)


def run_benchmarks(recognizer, dev, test, train_texts):
    """`dev` and `test` each hold the clips' log-probabilities and their transcripts as written."""
    decoder, (clips, raw_texts) = recognizer.search.decoder, test
    references = recognizer.normalizer.many(raw_texts)
    measure_neural_model(decoder, recognizer.labels, dev, clips, references)
    calibration = calibrate_confidence(decoder, dev[0], recognizer.normalizer.many(dev[1]))
    measure_confidence(decoder, calibration, clips, references)
    unspoken_words = list_long_words(recognizer.normalizer.many(train_texts)) - list_long_words(references)
    absent_words = sorted(word for word in unspoken_words if set(word) <= set(recognizer.labels))
    random.Random(0).shuffle(absent_words)
    measure_search(recognizer, clips, references, absent_words)
    measure_hotwords(decoder, recognizer.labels, clips, references, raw_texts, absent_words)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path, help="a directory with train.tsv, dev.tsv and test.tsv")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    options = parser.parse_args()
    recognizer, splits = fewhours.load(options.model), {}
    for split in {"dev", options.split}:
        utterances = read_corpus(options.corpus / f"{split}.tsv")
        clips = [recognizer.compute_log_probs(utterance.load()) for utterance in utterances]
        splits[split] = clips, [utterance.text for utterance in utterances]
    train_texts = [utterance.text for utterance in read_corpus(options.corpus / "train.tsv")]
    run_benchmarks(recognizer, splits["dev"], splits[options.split], train_texts)


if __name__ == "__main__":
    main()
