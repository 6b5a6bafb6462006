"""The `whisper` recipe against plain fine-tuning of whisper-tiny on Swahili, with and without the LM.

Each gets 8 epochs, at the learning rate with the best dev score in a short trial. Finished epochs are kept in
the cache, so an interrupted run resumes.

    python benchmarks/whisper_accuracy.py OUT
"""

import logging
import sys
from dataclasses import replace
from pathlib import Path

from harness import CORPORA, get_data_directory, print_ratio

import fewhours
from fewhours.fileio.overwrite import OutputGuard
from fewhours.scoring import compare
from fewhours.training.recipe import read_recipe
from fewhours.workflows.train.data import load_training_data
from fewhours.workflows.train.exclusions import exclude_untrainable_clips
from fewhours.workflows.train.runner import MODEL_OUTPUT_TYPE, TrainingJob, run_training_job
from fewhours.workflows.train.whisper import WhisperPipeline

MODEL = "openai/whisper-tiny"
EPOCH_COUNT = 8
LEARNING_RATES = (1e-4, 3e-4)
BASELINE_OVERRIDES = {
    "whisper": {"gates": False, "feedback": False, "auxiliary_loss": 0, "morphs": False},
    # The paper's batch of 16 would make an epoch of this corpus just 12 steps.
    "training": {"batch_clips": 4, "warmup": "10%"},
    "decoding": {"lm": "tuned", "beam": 5},
}
# Recipe name, overrides and trial epoch count. One epoch is too few to evaluate a new CTC head.
SYSTEMS = {
    "whisper recipe": ("whisper", {}, 2),
    "plain fine-tuning": ("paper-whisper", BASELINE_OVERRIDES, 1),
}


def build_recipe(system, learning_rate, epochs):
    name, overrides, _ = SYSTEMS[system]
    trial_overrides = {"training.pretrained_learning_rate": learning_rate, "training.epochs": epochs}
    # Both train on the same clips: those of up to 30 s.
    return read_recipe(name, {"model": MODEL, "cut_long_clips": False, **overrides, **trial_overrides})


def measure_dev_cer(system, learning_rate, swahili):
    pipeline = WhisperPipeline(build_recipe(system, learning_rate, SYSTEMS[system][2]))
    trainable = replace(
        swahili, split=exclude_untrainable_clips(swahili.split, pipeline.find_exclusion_reason)
    )
    dev = pipeline.fit({"sw": trainable}, None).history.best.dev
    print(
        f"{system}, trial at {learning_rate}: dev WER {dev.wer:.1f}, CER {dev.cer:.1f}, loss {dev.loss:.3f}",
        flush=True,
    )
    return dev.cer


def main(output_directory):
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    languages = load_training_data(
        [get_data_directory() / "speech/swahili"],
        ["sw"],
        texts=[str(get_data_directory() / "text/sw.txt")],
    )
    results = {}
    for system in SYSTEMS:
        learning_rate = min(
            LEARNING_RATES, key=lambda learning_rate: measure_dev_cer(system, learning_rate, languages["sw"])
        )
        job = TrainingJob(languages, build_recipe(system, learning_rate, EPOCH_COUNT))
        model_directory = output_directory / system.replace(" ", "-")
        with OutputGuard(MODEL_OUTPUT_TYPE, [], overwrite=True) as guard:
            guard.claim_directory(model_directory)
            evaluation = run_training_job(job, model_directory, guard).evaluation
        for name, result in evaluation.decoding_results.items():
            results[system, name] = result
            print(
                f"{system} at {learning_rate}, {name}: "
                f"WER {result.score.wer:.1f}, CER {result.score.cer:.1f}",
                flush=True,
            )

    references = [clip.text for clip in evaluation.clips]
    recipe_system, baseline_system = SYSTEMS
    with_lm, without_lm = evaluation.decoding_results
    for recipe_decoding, baseline_decoding in (
        (with_lm, without_lm),
        (with_lm, with_lm),
        (without_lm, without_lm),
    ):
        baseline_result, recipe_result = (
            results[baseline_system, baseline_decoding],
            results[recipe_system, recipe_decoding],
        )
        difference = compare(references, baseline_result.texts, recipe_result.texts, "sw").wer_difference
        low, high = difference.interval
        print(
            f"{recipe_system} {recipe_decoding} against {baseline_system} {baseline_decoding}: "
            f"{100 * difference.points / baseline_result.score.wer:+.0f}% WER, "
            f"{difference.points:+.1f} points ({low:+.1f} to {high:+.1f})"
        )
        print_ratio(
            f"errors of the {recipe_system}, {recipe_decoding}",
            f"{baseline_system}, {baseline_decoding}",
            baseline_result.score.wer,
            recipe_result.score.wer,
            "% WER",
        )


def benchmark_malayalam(output_directory):
    """Train on Malayalam, whose few distinct sentences an attention decoder alone would memorize."""
    corpus, *texts = (get_data_directory() / name for name in CORPORA["ml"])
    settings = {"training.pretrained_learning_rate": max(LEARNING_RATES), "training.epochs": 2}
    trained = fewhours.train(
        corpus,
        "ml",
        out=output_directory,
        text=texts,
        model=MODEL,
        recipe="whisper",
        settings=settings,
        overwrite=True,
    )
    for name, score in trained.evaluation.scores.items():
        low, high = score.cer_interval
        print(f"Malayalam, {name}: WER {score.wer:.1f}, CER {score.cer:.1f} ({low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    benchmark_malayalam(Path(sys.argv[1], "whisper-ml"))
