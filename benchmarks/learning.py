"""Learning curves, self-training, retraining and selection: python benchmarks/learning.py OUT NAME...

Each experiment writes OUT/NAME/result.json and is skipped if that exists, so several can run in parallel.
With no NAME, the script prints the results so far. LANGUAGE is ki (Kichwa) or ml (Malayalam).

    LANGUAGE-15, -30, -60, -70, -all  a random subset of that many minutes, with its forecast
    LANGUAGE-resplit                  all clips, split at random into 80% train, 10% dev and 10% test
    LANGUAGE-retraining               60 minutes, then retraining on 70; compare with LANGUAGE-70
    LANGUAGE-supervised               the first 15 minutes of chapters or speakers
    LANGUAGE-self-training            the same, with the others as long untranscribed recordings
    LANGUAGE-pretraining              the same, with continued pre-training
    LANGUAGE-select-SEED              the same, and the sentences in 10 minutes that `select` samples
    LANGUAGE-random-SEED              the same, and random sentences of that duration
    LANGUAGE-uncertain-SEED           the same, and those of a random half of the sentences in which the
                                      model of LANGUAGE-supervised, which must exist, is least confident
"""

import argparse
import os
import random
import time
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
from harness import CORPORA, get_data_directory

import fewhours
from fewhours.audio import SAMPLE_RATE, encode_audio, probe_audio
from fewhours.cli.printing import print_table
from fewhours.corpus import read_corpus
from fewhours.fileio.reading import read_json
from fewhours.fileio.writing import write_json
from fewhours.inference.segmentation import detect_speech
from fewhours.training.recipe import parse_overrides
from fewhours.workflows.selection import sample_segments

LANGUAGES = {"ki": ("qu", *CORPORA["qu"]), "ml": ("ml", *CORPORA["ml"])}
TRANSCRIBED_SECONDS, SELECTED_SECONDS, UNTRANSCRIBED_SECONDS = 15 * 60, 10 * 60, 60 * 60
PAUSE_SECONDS_RANGE, PAUSE_NOISE_STD = (0.2, 1.2), 0.002


@cache
def get_duration_seconds(utterance_path):
    return probe_audio(utterance_path).duration_seconds


def sum_durations(utterances):
    return sum(get_duration_seconds(utterance.audio) for utterance in utterances)


def take_prefix(items, get_seconds, duration_seconds):
    """Return the shortest prefix of `items` that lasts `duration_seconds`, or all of them."""
    offsets = accumulate(map(get_seconds, items), initial=0)
    return [item for item, offset in zip(items, offsets, strict=False) if offset < duration_seconds]


def group_by_recording(utterances):
    """Group by speaker, or else by the chapter number that starts each filename."""
    groups = {}
    for utterance in sorted(utterances, key=lambda utterance: utterance.audio):
        groups.setdefault(utterance.speaker or utterance.audio.name.partition("-")[0], []).append(utterance)
    return list(groups.values())


def split_randomly(utterances):
    """Return 80% of the utterances as train, and the rest as equally large dev and test splits."""
    shuffled, count = random.Random(0).sample(utterances, len(utterances)), len(utterances) // 10
    split_names = ["dev"] * count + ["test"] * count + ["train"] * (len(shuffled) - 2 * count)
    assigned = [replace(item, split=name) for item, name in zip(shuffled, split_names, strict=True)]
    return assigned[2 * count :], assigned[: 2 * count]


def write_recordings(groups, directory):
    """Join each group's clips with synthetic pauses. Return each recording's utterances by midpoint time."""
    directory.mkdir(exist_ok=True)
    rng, recordings = np.random.default_rng(0), {}
    for index, utterances in enumerate(groups):
        path, parts, sample_count = directory / f"{index}.wav", [], 0
        recordings[path] = {}
        for utterance in utterances:
            pause = rng.normal(0, PAUSE_NOISE_STD, round(rng.uniform(*PAUSE_SECONDS_RANGE) * SAMPLE_RATE))
            parts += [pause.astype(np.float32), samples := utterance.load()]
            sample_count += len(pause) + len(samples)
            recordings[path][(sample_count - len(samples) / 2) / SAMPLE_RATE] = utterance
        path.write_bytes(encode_audio(np.concatenate(parts)))
    return recordings


def compute_confidence(recognizer, utterance):
    span = fewhours.Segment(text="", start=0, end=sum_durations([utterance]))
    words = recognizer.decode_log_probs(span, recognizer.compute_log_probs(utterance.load())).words
    return np.mean([word.confidence for word in words] or [0])


def select_utterances(utterances, method, seed, directory):
    """Return what `select` samples, or the same duration in the order of another `method`."""
    recordings = write_recordings(group_by_recording(utterances), directory / "recordings")
    sample = sample_segments(list(recordings), detect_speech, SELECTED_SECONDS, seed)
    selected = [
        utterance
        for path, segments in sample.items()
        for midpoint, utterance in recordings[path].items()
        if any(segment.start <= midpoint < segment.end for segment in segments)
    ]
    if method == "select":
        return selected
    ranked = random.Random(seed).sample(utterances, len(utterances))
    if method == "uncertain":
        recognizer = fewhours.load(
            directory.with_name(directory.name.split("-")[0] + "-supervised") / "model"
        )
        ranked = sorted(ranked[: len(ranked) // 2], key=partial(compute_confidence, recognizer))
    return take_prefix(ranked, lambda utterance: sum_durations([utterance]), sum_durations(selected))


def run_experiment(name, directory, model, settings):
    language, _, experiment = name.partition("-")
    lang, corpus, *texts = LANGUAGES[language]
    utterances = read_corpus(get_data_directory() / corpus)
    held_out = [utterance for utterance in utterances if utterance.split != "train"]
    pool = [utterance for utterance in utterances if utterance.split == "train"]

    if experiment == "resplit":
        pool, held_out = split_randomly(utterances)

    def train(rows, minutes=None, model=model, overrides=(), output_name="model", **options):
        start_cpu_seconds = time.process_time()
        result = fewhours.train(
            [*rows, *held_out],
            lang,
            out=directory / output_name,
            text=[get_data_directory() / text for text in texts],
            hours=minutes and {lang: minutes / 60},
            model=model,
            settings=settings | dict(overrides),
            overwrite=True,
            **options,
        )
        return result.to_dict() | {"cpu_seconds": round(time.process_time() - start_cpu_seconds, 1)}

    if experiment.isdigit() or experiment in ("all", "resplit"):
        return train(pool, int(experiment) if experiment.isdigit() else None)
    if experiment == "retraining":
        parent = train(pool, 60, output_name="parent")
        # Without a retraining setting, an override of training.epochs would select the full schedule.
        overrides = {"retraining.repeats": 2} | settings
        return train(pool, 70, directory / "parent", overrides) | {"parent": parent}

    groups = group_by_recording(pool)
    transcribed_groups = take_prefix(groups, sum_durations, TRANSCRIBED_SECONDS)
    rows = [utterance for group in transcribed_groups for utterance in group]
    rows = take_prefix(rows, lambda utterance: sum_durations([utterance]), TRANSCRIBED_SECONDS)
    if experiment == "supervised":
        return train(rows)
    if experiment.startswith(("select-", "random-", "uncertain-")):
        method, seed = experiment.split("-")
        candidates = list(chain.from_iterable(groups[len(transcribed_groups) :]))
        return train([*rows, *select_utterances(candidates, method, int(seed), directory)])
    other_groups = take_prefix(groups[len(transcribed_groups) :], sum_durations, UNTRANSCRIBED_SECONDS)
    recordings = write_recordings(other_groups, directory / "recordings")
    return train(rows, overrides={"untranscribed_method": experiment}, untranscribed=list(recordings))


def print_results(output_directory):
    rows = []
    for path in sorted(output_directory.glob("*/result.json")):
        result = read_json(path)
        [forecast] = result["forecasts"].values()
        forecast_text = "{:.1f} ({:.1f} to {:.1f})".format(forecast["wer"], *forecast["interval"])
        metrics = result["summary"]["dev_wer"], result["wer"], result["cer"]
        times = result["seconds"] / 60, result["cpu_seconds"] / 60
        rows.append((forecast["speech_seconds"] / 120, *metrics, *times, forecast_text, path.parent.name))
    header = "speech min", "dev WER", "test WER", "test CER", "wall min", "CPU min", "forecast for twice", ""
    print_table(header, rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--model", help="the starting checkpoint")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a recipe override")
    parser.add_argument(
        "--shared-cache", action="store_true", help="faster, but the times are not comparable"
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        directory = arguments.output_directory.resolve() / name
        if not (directory / "result.json").exists():
            directory.mkdir(parents=True, exist_ok=True)
            if not arguments.shared_cache:
                os.environ["FEWHOURS_CACHE"] = str(directory / "cache")
            with fewhours.show_progress():
                result = run_experiment(name, directory, arguments.model, parse_overrides(arguments.set))
            write_json(directory / "result.json", result)
    print_results(arguments.output_directory)


if __name__ == "__main__":
    main()
