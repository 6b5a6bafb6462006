"""Compare the default recognizer in six languages with pyctcdecode and pretrained whisper-small.

    python benchmarks/languages.py OUT

pyctcdecode gets the fewhours network's output and word 5-gram, and its weights are tuned on the same dev
clips. A model that is already in OUT is not trained again.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import CORPORA, get_data_directory, print_ratio, run_peer, train_default_model

import fewhours
from fewhours.corpus import inspect, read_corpus
from fewhours.evaluation.clips import evaluate_clips
from fewhours.model_store.directory import ModelDirectory
from fewhours.models.devices import map_in_threads
from fewhours.scoring import compare
from fewhours.vad.chunking import generate_speech_chunks

PRETRAINED_MODEL = "openai/whisper-small"


def save_log_probs(recognizer, labels, clips, file):
    """Save the log-probabilities of `clips` in the format of the data directory's `logits/`."""

    def compute_log_probs(clip):
        chunks = [chunk for chunk in generate_speech_chunks([clip.utterance.load()]) if len(chunk.samples)]
        space = np.log(np.eye(1, len(labels), labels.index(" ")) + 1e-9)
        return np.vstack(
            [space, *(part for chunk in chunks for part in (recognizer.encode(chunk.samples), space))]
        )

    frames, references = list(map_in_threads(compute_log_probs, clips)), [clip.text for clip in clips]
    np.savez(
        file,
        labels=labels,
        log_probs=np.vstack(frames),
        lengths=list(map(len, frames)),
        references=references,
    )


def decode_with_pyctcdecode(recognizer, directory, lang, dev, test):
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, clips in (("dev", dev), ("test", test)):
            save_log_probs(recognizer, directory.config.labels, clips, f"{temporary_directory}/{name}.npz")
        fewhours.LanguageModel.load(directory.get_lm_path(lang)).save_arpa(f"{temporary_directory}/word.arpa")
        return run_peer("tuned_pyctcdecode", f"{temporary_directory}/test.npz", temporary_directory, 1)[0]


def format_rates(score):
    rates = ("WER", score.wer, *score.wer_interval), ("CER", score.cer, *score.cer_interval)
    return ", ".join("{} {:.1f} ({:.1f} to {:.1f})".format(*rate) for rate in rates)


def benchmark_language(lang, model):
    if not model.exists():
        with tempfile.TemporaryDirectory() as cache:
            usage = train_default_model(lang, model, f"FEWHOURS_CACHE={cache}")
        print(f"{lang}: trained in {usage.seconds / 60:.1f} min and {usage.megabytes / 1000:.1f} GB")
    directory, recognizer = ModelDirectory(model), fewhours.load(model)
    clips, clip_splits = (
        inspect(read_corpus(get_data_directory() / CORPORA[lang][0]), recognizer.normalizer),
        directory.read_clip_splits(),
    )
    dev, test = ([clip for clip in clips if clip_splits.get(clip.digest) == part] for part in ("dev", "test"))
    evaluation = evaluate_clips(recognizer, test, [], [])
    print(f"{lang}, {evaluation.score.words} test words: {format_rates(evaluation.score)}")
    print(f"  without the LM: {format_rates(evaluation.without_lm)}")

    references, speakers = [clip.text for clip in test], [clip.utterance.speaker for clip in test]
    peers = {
        "pyctcdecode": decode_with_pyctcdecode(recognizer, directory, lang, dev, test),
        PRETRAINED_MODEL: evaluate_clips(fewhours.load(PRETRAINED_MODEL, lang), test, [], []).texts,
    }
    for name, texts in peers.items():
        peer_score = fewhours.score(references, texts, lang, speakers=speakers)
        difference = compare(references, evaluation.texts, texts, lang, speakers=speakers).wer_difference
        low, high = difference.interval
        print(
            f"  {name}: {format_rates(peer_score)}; "
            f"WER {difference.points:+.1f} ({low:+.1f} to {high:+.1f}) relative to fewhours"
        )
        print_ratio(f"errors of the default, {lang}", name, peer_score.wer, evaluation.wer, "% WER")


if __name__ == "__main__":
    for language_code in CORPORA:
        benchmark_language(language_code, Path(sys.argv[1], language_code))
