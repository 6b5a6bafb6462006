"""Compare an epoch of the `whisper` recipe with the usual Seq2SeqTrainer recipe, on whisper-tiny.

The fewhours time is a complete epoch. The peer's is extrapolated from a few steps of equal cost, because
every clip is padded to 30 s. Both use bf16 where it is fast, and neither counts features or validation.

    python benchmarks/whisper_speed.py
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import get_data_directory, print_ratio

from fewhours.corpus import inspect, read_corpus
from fewhours.text import Normalizer

MODEL = "openai/whisper-tiny"
CORPORA = {"ml": "malayalam", "sw": "swahili"}
PEER_BATCH_SIZE, PEER_STEP_COUNT = 16, 2


def read_training_clips(lang):
    clips = inspect(
        read_corpus(get_data_directory() / "speech" / CORPORA[lang] / "train.tsv"),
        Normalizer.for_language(lang),
    )
    return [clip for clip in clips if clip.duration_seconds <= 30]


def build_objective(recipe, clips, lang, directory):
    """Return the objective that `fewhours train` passes to the training loop."""
    from fewhours.training.frozen_cache import FrozenCache
    from fewhours.training.whisper import WhisperObjective
    from fewhours.workflows.train.whisper import WhisperPipeline

    pipeline, cache = WhisperPipeline(recipe), FrozenCache(Path(directory))
    tokenizer, alphabet, _ = pipeline.build_vocabulary([clip.text for clip in clips], [lang])
    cache.fill(pipeline.network, clips)
    objective = WhisperObjective(pipeline.network, tokenizer, alphabet, cache, clips, [], recipe)
    objective.languages = [lang] * len(clips)
    return objective


def measure_fewhours_epoch(clips, lang):
    from fewhours.training.batching import plan_epoch
    from fewhours.training.recipe import read_recipe
    from fewhours.training.trainer import Trainer

    recipe = read_recipe("whisper", {"model": MODEL})
    with tempfile.TemporaryDirectory() as directory:
        objective = build_objective(recipe, clips, lang, directory)
        steps = plan_epoch(objective, recipe.training, 0)
        trainer = Trainer(objective, recipe.training, len(steps))
        start_time = time.perf_counter()
        list(trainer.run_steps(steps, 0))
        return time.perf_counter() - start_time


def measure_peer_epoch(clips, lang):
    import numpy as np
    import torch
    import transformers

    from fewhours.models.devices import has_fast_bfloat16

    transformers.logging.set_verbosity_error()
    processor = transformers.WhisperProcessor.from_pretrained(MODEL, language=lang, task="transcribe")
    sample = [
        clips[index]
        for index in np.random.default_rng(0).permutation(len(clips))[
            : PEER_BATCH_SIZE * (PEER_STEP_COUNT + 1)
        ]
    ]
    rows = [
        {
            "features": processor.feature_extractor(
                clip.utterance.load(), sampling_rate=16000
            ).input_features[0],
            "labels": torch.tensor(processor.tokenizer(clip.text).input_ids[1:449]),
        }
        for clip in sample
    ]

    def collate(batch):
        labels = torch.nn.utils.rnn.pad_sequence([row["labels"] for row in batch], True, -100)
        return {
            "input_features": torch.from_numpy(np.stack([row["features"] for row in batch])),
            "labels": labels,
        }

    step_end_times = []

    class StepTimer(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            step_end_times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as directory:
        settings = transformers.Seq2SeqTrainingArguments(
            directory,
            per_device_train_batch_size=PEER_BATCH_SIZE,
            learning_rate=1e-5,
            num_train_epochs=1,
            activation_checkpointing=True,
            bf16=has_fast_bfloat16(),
            use_cpu=not torch.cuda.is_available(),
            remove_unused_columns=False,
            save_strategy="no",
            report_to="none",
        )
        model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
        trainer = transformers.Seq2SeqTrainer(model, settings, collate, rows, callbacks=[StepTimer])
        trainer.remove_callback(transformers.ProgressCallback)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    # The first step, which compiles kernels, is excluded.
    return (step_end_times[-1] - step_end_times[0]) / PEER_STEP_COUNT * len(clips) / PEER_BATCH_SIZE


def measure_peak_memory(system, *arguments):
    return system(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def run_in_subprocess(*job):
    """Run `job` in a new process; return its result and its peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure_peak_memory, *job).result()


def main():
    for lang, name in CORPORA.items():
        clips = read_training_clips(lang)
        seconds, gigabytes = run_in_subprocess(measure_fewhours_epoch, clips, lang)
        print(f"{name}, whisper recipe: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)
        peer_seconds, gigabytes = run_in_subprocess(measure_peer_epoch, clips, lang)
        print(f"{name}, Seq2SeqTrainer: {peer_seconds:.0f} s, {gigabytes:.1f} GB")
        print_ratio(f"an epoch of whisper-tiny, {name}", "Seq2SeqTrainer", peer_seconds, seconds)


if __name__ == "__main__":
    main()
