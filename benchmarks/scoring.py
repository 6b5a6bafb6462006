"""`score` against jiwer's WER plus CER: python benchmarks/scoring.py

fewhours also normalizes both sides and computes intervals; jiwer is given text that is already normalized.
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import jiwer
from harness import get_data_directory, print_ratio

from fewhours.cli.printing import print_table
from fewhours.corpus import read_transcripts
from fewhours.scoring import score
from fewhours.text import Normalizer

DATA_DIRECTORY = get_data_directory()
UTTERANCE_COUNTS = (3_000, 100_000)
MIN_MEASUREMENT_SECONDS = 2

# jiwer's CLI computes one rate per run, so this script computes both in one process.
JIWER_SCRIPT = """
import sys, jiwer
expected, actual = (dict(line.rstrip("\\n").split("\\t") for line in open(path)) for path in sys.argv[1:])
references, hypotheses = list(expected.values()), [actual[key] for key in expected]
print(jiwer.wer(references, hypotheses), jiwer.cer(references, hypotheses))
"""


def read_english_pairs() -> list[tuple[str, str]]:
    """Return LibriSpeech references paired with an RNN-T's hypotheses."""
    references, hypotheses = (
        read_transcripts(DATA_DIRECTORY / f"scoring/librispeech-test-other.{name}.tsv")
        for name in ("ref", "rnnt")
    )
    return [(text, hypotheses.texts[key]) for key, text in references.texts.items()]


def generate_malayalam_pairs() -> list[tuple[str, str]]:
    """Return real transcripts paired with copies in which 5% of the characters are replaced at random."""
    rng = random.Random(0)
    texts = read_transcripts(DATA_DIRECTORY / "text/kathbath/ml.txt").sentences
    return [
        (text, "".join(rng.choice(text) if rng.random() < 0.05 else character for character in text))
        for text in texts
    ]


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its finished children."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + usage.ru_utime + usage.ru_stime


def measure_minimum(job: Callable[[], object]) -> float:
    """Repeat `job` for `MIN_MEASUREMENT_SECONDS`; return its minimum CPU time in seconds."""
    durations: list[float] = []
    while sum(durations) < MIN_MEASUREMENT_SECONDS:
        start_time = get_cpu_seconds()
        job()
        durations.append(get_cpu_seconds() - start_time)
    return min(durations)


def compute_jiwer_rates(references: list[str], hypotheses: list[str]) -> tuple[float, float]:
    return 100 * jiwer.wer(references, hypotheses), 100 * jiwer.cer(references, hypotheses)


def make_python_command(*arguments: str) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def benchmark_scoring(
    lang: str, pairs: list[tuple[str, str]], size: int, directory: str
) -> list[tuple[object, ...]]:
    columns = [
        Normalizer.for_language(lang).many(islice(cycle(column), size)) for column in zip(*pairs, strict=True)
    ]
    files = [f"{directory}/references.tsv", f"{directory}/hypotheses.tsv"]
    for file, texts in zip(files, columns, strict=True):
        Path(file).write_text("".join(f"u{index}\t{text}\n" for index, text in enumerate(texts)), "utf-8")
    result = score(*columns, lang)
    wer, cer = compute_jiwer_rates(*columns)
    is_equal = "yes" if abs(result.wer - wer) + abs(result.cer - cer) < 1e-9 else "NO"
    jobs = {
        "Python": (partial(score, *columns, lang), partial(compute_jiwer_rates, *columns)),
        "command": (
            make_python_command("-m", "fewhours", "score", *files, "--lang", lang),
            make_python_command("-c", JIWER_SCRIPT, *files),
        ),
    }
    seconds = {interface: list(map(measure_minimum, commands)) for interface, commands in jobs.items()}
    for interface, (fewhours_seconds, jiwer_seconds) in seconds.items():
        print_ratio(
            f"scoring {size:,} utterances, {lang}, {interface}", "jiwer", jiwer_seconds, fewhours_seconds
        )
    return [
        (lang, size, interface, fewhours_seconds, jiwer_seconds, jiwer_seconds / fewhours_seconds, is_equal)
        for interface, (fewhours_seconds, jiwer_seconds) in seconds.items()
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        corpora = {"en": read_english_pairs(), "ml": generate_malayalam_pairs()}
        rows = [
            row
            for lang, pairs in corpora.items()
            for size in UTTERANCE_COUNTS
            for row in benchmark_scoring(lang, pairs, size, temporary_directory)
        ]
    print_table(("text", "utterances", "through", "fewhours s", "jiwer s", "ratio", "same rates"), rows)
