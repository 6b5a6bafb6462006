"""Time reading a large Common Voice release, and `corpus check` by core count: python benchmarks/corpus.py

The release is synthetic: real Malayalam sentences, generated speaker ids and empty audio files, which loading
never opens. Pinning to one core needs Linux.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

from harness import get_data_directory, measure_command

from fewhours.cli.printing import print_table
from fewhours.fileio.reading import read_text

DATA_DIRECTORY = get_data_directory()
ROW_COUNT, HELD_OUT_ROW_COUNT, SPEAKER_COUNT = 200_000, 10_000, 2_000
RUN_COUNT = 2
LOAD_SCRIPT = "import sys; from fewhours.corpus import read_corpus; read_corpus(sys.argv[1])"


def write_release(directory: Path) -> None:
    rng = random.Random(0)
    words = read_text(DATA_DIRECTORY / "text/kathbath/ml.txt").split()
    sentences = [
        " ".join(words[index : index + n]) for n in (6, 7, 8, 9, 10) for index in range(len(words) - n)
    ]
    (directory / "clips").mkdir()
    rows = []
    for row_index in range(ROW_COUNT):
        name = f"common_voice_ml_{row_index}.mp3"
        (directory / "clips" / name).touch()
        rows.append(
            f"{row_index * SPEAKER_COUNT // ROW_COUNT:0128x}\t{name}\t"
            f"{rng.choice(sentences)}\t2\t0\t\t\t\tml\t\n"
        )
    header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccent\tlocale\tsegment\n"
    dev, test, train = (rows[n * HELD_OUT_ROW_COUNT : (n + 1) * HELD_OUT_ROW_COUNT] for n in range(3))
    for name, lines in {"validated": rows, "dev": dev, "test": test, "train": train}.items():
        (directory / f"{name}.tsv").write_text(header + "".join(lines), encoding="utf-8")


def measure_script(*arguments: object, cores: set[int] | None = None) -> float:
    """Return the minimum wall time of `RUN_COUNT` runs in a new interpreter, start-up included."""
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or original_affinity)
    min_usage = min(measure_command(sys.executable, *arguments) for _ in range(RUN_COUNT))
    os.sched_setaffinity(0, original_affinity)
    return min_usage.seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_release(Path(temporary_directory))
        load_rows = [
            (
                measure_script("-c", LOAD_SCRIPT, Path(temporary_directory, "validated.tsv")),
                f"validated.tsv, {ROW_COUNT:,} rows",
            ),
            (
                measure_script("-c", LOAD_SCRIPT, temporary_directory),
                "the release, with leaks into dev and test removed",
            ),
        ]
    print_table(("seconds", "read_corpus"), load_rows)

    cores, check_rows = os.sched_getaffinity(0), []
    for names in (["common-voice/dv"], ["malayalam", "swahili", "kannada", "english"]):
        command = [
            "-m",
            "fewhours",
            "corpus",
            "check",
            "--no-rank",
            *(DATA_DIRECTORY / "speech" / name for name in names),
        ]
        single_core_seconds, all_core_seconds = (
            measure_script(*command, cores={min(cores)}),
            measure_script(*command),
        )
        check_rows.append(
            (single_core_seconds, all_core_seconds, single_core_seconds / all_core_seconds, " + ".join(names))
        )
    print()
    print_table(("1 core, s", f"{len(cores)} cores, s", "ratio", "corpus check"), check_rows)


if __name__ == "__main__":
    main()
