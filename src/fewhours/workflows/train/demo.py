"""The demo: `train` on a small packaged corpus of synthetic Tamil speech."""

from pathlib import Path

from fewhours.workflows.train.job import train
from fewhours.workflows.train.record import TrainingResult

DEMO_CORPUS = Path(__file__).parent / "demo_corpus"


def run_demo(out: str | Path = "fewhours-demo", *, overwrite: bool = False) -> TrainingResult:
    """Train and score a model on the packaged corpus, and write it to `out`."""
    return train(DEMO_CORPUS, "ta", out=out, model="openai/whisper-base", letters="", overwrite=overwrite)
