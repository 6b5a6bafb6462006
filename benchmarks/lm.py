"""Compare building a word 5-gram with KenLM: python benchmarks/lm.py

Both run as subprocesses on the same text file. fewhours also builds the character LM.
"""

import random
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from harness import (
    ResourceUsage,
    build_kenlm_model,
    get_data_directory,
    measure_command,
    measure_durations,
    print_ratio,
)

import fewhours
from fewhours.cli.printing import print_table
from fewhours.fileio.reading import read_text

REPEAT_COUNT = 3


def build_fewhours_model(text: Path, output: Path, *options: str) -> ResourceUsage:
    return measure_command(
        sys.executable, "-m", "fewhours", "lm", "build", text, "--out", output, "--overwrite", *options
    )


def write_tenfold(text: str, path: Path) -> None:
    """Write ten copies of `text`, substituting words of similar frequency so that few n-grams repeat."""
    rng, words_by_frequency = random.Random(0), [word for word, _ in Counter(text.split()).most_common()]
    with path.open("w", encoding="utf-8") as output:
        for _ in range(10):
            shuffled = sorted(
                range(len(words_by_frequency)), key=lambda rank: (rank + 10) * rng.uniform(1, 4)
            )
            substitutions = {
                word: words_by_frequency[rank]
                for word, rank in zip(words_by_frequency, shuffled, strict=True)
            }
            output.writelines(
                " ".join(map(substitutions.__getitem__, line.split())) + "\n" for line in text.splitlines()
            )


def measure_loading(path: Path) -> str:
    # Imported late, because a subprocess's peak memory includes that of its parent.
    load = partial(fewhours.LanguageModel.load, path)
    return f"{sum(load().ngrams.sizes):,} n-grams load in {1000 * min(measure_durations(load, 5)):.2f} ms"


def main(directory: Path) -> None:
    english = read_text(get_data_directory() / "logits/english-lm.txt.gz")
    small, large, tenfold = directory / "small.txt", directory / "large.txt", directory / "tenfold.txt"
    small.write_text(read_text(get_data_directory() / "lm/dv.txt"), encoding="utf-8")
    large.write_text(english, encoding="utf-8")
    model, binary = directory / "model.lm", directory / "model.bin"
    build_fewhours_model(small, model)  # Warm up the numba cache.

    rows = []

    def append_row(text: str, tool: str, usages: list[ResourceUsage], file: Path) -> None:
        rows.append(
            [text, tool, min(usages).seconds, round(min(usages).megabytes), file.stat().st_size / 1e6]
        )

    for name, text in (("Dhivehi", small), ("English", large)):
        append_row(
            name,
            "lmplz + build_binary",
            [build_kenlm_model(text, 5, binary) for _ in range(REPEAT_COUNT)],
            binary,
        )
        append_row(
            name,
            "fewhours, normalizing",
            [build_fewhours_model(text, model) for _ in range(REPEAT_COUNT)],
            model,
        )
        append_row(
            name,
            "fewhours --normalized",
            [build_fewhours_model(text, model, "--normalized") for _ in range(REPEAT_COUNT)],
            model,
        )
        print_ratio(f"building a 5-gram, {name}", "KenLM", rows[-3][2], rows[-1][2])
    load_summaries = [measure_loading(model)]
    write_tenfold(english, tenfold)
    append_row(
        "English x 10",
        "fewhours --normalized",
        [build_fewhours_model(tenfold, model, "--normalized") for _ in range(REPEAT_COUNT)],
        model,
    )
    print_table(["text", "tool", "seconds", "peak MB", "file MB"], rows)
    print(*load_summaries, measure_loading(model), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
