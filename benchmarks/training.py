"""Compare `fewhours train` on Malayalam, from a cold cache, with one epoch of `paper-ctc`.

The epoch is extrapolated from a few real steps on length-sorted batches, by their seconds of audio.

    python benchmarks/training.py MODEL_TO_WRITE
"""

import sys
import tempfile
import time
from pathlib import Path

from harness import get_data_directory, print_ratio, train_default_model

STEP_COUNT = 3


def estimate_paper_epoch_seconds(precision: str) -> float:
    from fewhours.corpus import inspect, read_corpus
    from fewhours.text import Alphabet, Normalizer
    from fewhours.training.ctc import CtcObjective
    from fewhours.training.frozen_cache import FrozenCache
    from fewhours.training.recipe import read_recipe
    from fewhours.training.trainer import Trainer
    from fewhours.workflows.train.ctc import build_ctc_network

    recipe = read_recipe("paper-ctc", {"training.precision": precision})
    clips = inspect(
        read_corpus(get_data_directory() / "speech/malayalam/train.tsv"), Normalizer.for_language("ml")
    )
    clips.sort(key=lambda clip: clip.sample_count)
    batch_size = recipe.training.batch_clips
    starts = [round((step + 0.5) / STEP_COUNT * (len(clips) - batch_size)) for step in range(STEP_COUNT)]
    sample = [clip for start in starts for clip in clips[start : start + batch_size]]
    alphabet = Alphabet.from_texts(clip.text for clip in clips)
    network, _ = build_ctc_network(recipe)
    network.head.remap_labels((), alphabet.labels)
    with tempfile.TemporaryDirectory() as directory:
        cache = FrozenCache(Path(directory))
        cache.fill(network, sample)
        objective = CtcObjective(network, alphabet, cache, sample, [], recipe.augment)
        trainer = Trainer(objective, recipe.training, total_steps=1000)
        start_time = time.perf_counter()
        list(
            trainer.run_steps(
                [[list(range(index, index + batch_size))] for index in range(0, len(sample), batch_size)],
                start_index=0,
            )
        )
        seconds = time.perf_counter() - start_time
    return seconds * sum(clip.duration_seconds for clip in clips) / sum(objective.durations)


def main(output_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        usage = train_default_model(
            "ml", output_directory, f"FEWHOURS_CACHE={cache}", f"NUMBA_CACHE_DIR={cache}"
        )
    print(f"fewhours train: {usage.seconds / 60:.1f} min, {usage.megabytes / 1000:.1f} GB", flush=True)

    from fewhours.models.devices import has_fast_bfloat16

    # A CPU runs the paper's fp16 as fp32. Where it has bf16, that is the peer's best case.
    for precision in ["fp16", "bf16"][: 1 + has_fast_bfloat16()]:
        peer = f"one paper-ctc epoch, {'as published' if precision == 'fp16' else 'in bf16'}"
        print_ratio(
            "all of train, Malayalam",
            peer,
            estimate_paper_epoch_seconds(precision) / 60,
            usage.seconds / 60,
            "min",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
