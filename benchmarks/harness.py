"""Shared benchmark utilities: data paths, peer programs and timing."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

RATIO_PREFIX = "ratio\t"
# Each language's corpus, and the additional texts for its language model.
CORPORA = {
    "qu": ("speech/kichwa",),
    "ml": ("speech/malayalam", "text/ml.txt", "text/ml-wikipedia.txt"),
    "sw": ("speech/swahili", "text/sw.txt"),
    "kn": ("speech/kannada", "text/kn.txt"),
    "ta": ("speech/common-voice/ta", "text/ta.txt"),
    "dv": ("speech/common-voice/dv", "text/dv.txt"),
}


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float = 0.0


def get_environment_path(name: str, description: str) -> Path:
    if not os.environ.get(name):
        sys.exit(f"Set {name} to {description}. See docs/benchmarks.md.")
    return Path(os.environ[name])


def get_data_directory() -> Path:
    return get_environment_path("FEWHOURS_DATA", "the data directory")


def get_peer_interpreter() -> Path:
    return get_environment_path(
        "FEWHOURS_PEERS", "the Python of an environment that has benchmarks/peers.txt"
    )


def find_executable(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is not on PATH. See docs/benchmarks.md.")


def print_ratio(job: str, peer: str, peer_value: float, fewhours_value: float, unit: str = "s") -> None:
    """Print a row for the summary table of `all.py`. Lower is better for both values."""
    cells = (
        job,
        peer,
        f"{peer_value:.4g} {unit}",
        f"{fewhours_value:.4g} {unit}",
        f"{peer_value / fewhours_value:.1f}",
    )
    print(RATIO_PREFIX + "\t".join(cells), flush=True)


def measure_durations(job: Callable[[], object], repeat_count: int) -> list[float]:
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        job()
        durations.append(time.perf_counter() - start_time)
    return durations


def measure_command(*command: object) -> ResourceUsage:
    """Run `command`; return its wall time, start-up included, its peak memory and its CPU time."""
    start_time = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Command failed with status {status}: {' '.join(map(str, command))}")
    return ResourceUsage(
        time.perf_counter() - start_time, usage.ru_maxrss / 1000, usage.ru_utime + usage.ru_stime
    )


def train_default_model(lang: str, output_path: Path, *environment: str) -> ResourceUsage:
    corpus, *texts = (get_data_directory() / name for name in CORPORA[lang])
    options = f"--lang={lang}", f"--out={output_path}", "--overwrite", *(f"--text={text}" for text in texts)
    return measure_command("env", *environment, sys.executable, "-m", "fewhours", "train", corpus, *options)


def run_peer(peer: str, logits_path: object, directory: object, pass_count: int) -> tuple[list[str], float]:
    """Run a decoder of `search_peers.py`; return its hypotheses and its minimum pass duration in seconds."""
    command = [
        get_peer_interpreter(),
        Path(__file__).with_name("search_peers.py"),
        peer,
        logits_path,
        directory,
        pass_count,
    ]
    result = json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)
    return result["texts"], result["seconds"]


def build_kenlm_model(text: Path, order: int, output_path: Path) -> ResourceUsage:
    """Run `lmplz` and `build_binary`. `lmplz` is slower with its default memory limit of 80%."""
    arpa_path = output_path.with_suffix(".arpa")
    options = ("-o", order, "-S", "1G", "-T", output_path.parent, "--discount_fallback")
    steps = [measure_command(find_executable("lmplz"), *options, "--text", text, "--arpa", arpa_path)]
    steps.append(measure_command(find_executable("build_binary"), arpa_path, output_path))
    arpa_path.unlink()
    return ResourceUsage(sum(step.seconds for step in steps), max(step.megabytes for step in steps))
