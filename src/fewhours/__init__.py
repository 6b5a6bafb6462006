"""Turn a few hours of recordings into a speech recognizer."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewhours.cli.terminal import show_progress
    from fewhours.decoding import Decoder
    from fewhours.errors import CancelledError, UserError
    from fewhours.execution.progress import Monitor, use_monitor
    from fewhours.inference.loading import load
    from fewhours.lm import LanguageModel
    from fewhours.scoring import score
    from fewhours.server.app_api.launching import launch_app
    from fewhours.server.running import serve
    from fewhours.text import normalize
    from fewhours.transcript import Segment, Transcript, Word
    from fewhours.workflows.align import align
    from fewhours.workflows.corpus_check import check_corpus
    from fewhours.workflows.corpus_conversion import convert_corpus, write_split
    from fewhours.workflows.corpus_stats import measure_corpora
    from fewhours.workflows.distill.job import distill
    from fewhours.workflows.evaluate import evaluate
    from fewhours.workflows.keyword_search import search
    from fewhours.workflows.lm import build_lm, convert_lm, score_lm
    from fewhours.workflows.morph import join_morph_file, split_morph_file, train_morphs
    from fewhours.workflows.score import score_files
    from fewhours.workflows.selection import select
    from fewhours.workflows.shortcut import create_shortcut
    from fewhours.workflows.study.plan import plan_study
    from fewhours.workflows.study.runner import study
    from fewhours.workflows.train.demo import run_demo
    from fewhours.workflows.train.job import train
    from fewhours.workflows.transcribe import transcribe

# Both libraries read these at import, and subprocesses inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# OpenMP threads that spin make training many times slower beside one other busy process.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__all__ = [
    "CancelledError",
    "Decoder",
    "LanguageModel",
    "Monitor",
    "Segment",
    "Transcript",
    "UserError",
    "Word",
    "align",
    "build_lm",
    "check_corpus",
    "convert_corpus",
    "convert_lm",
    "create_shortcut",
    "distill",
    "evaluate",
    "join_morph_file",
    "launch_app",
    "load",
    "measure_corpora",
    "normalize",
    "plan_study",
    "run_demo",
    "score",
    "score_files",
    "score_lm",
    "search",
    "select",
    "serve",
    "show_progress",
    "split_morph_file",
    "study",
    "train",
    "train_morphs",
    "transcribe",
    "use_monitor",
    "write_split",
]

# Each name is imported on first use, so that scoring a file does not import torch or numba.
_MODULES = {
    "CancelledError": "errors",
    "Decoder": "decoding",
    "LanguageModel": "lm",
    "Monitor": "execution.progress",
    "Segment": "transcript",
    "Transcript": "transcript",
    "UserError": "errors",
    "Word": "transcript",
    "align": "workflows.align",
    "build_lm": "workflows.lm",
    "check_corpus": "workflows.corpus_check",
    "convert_corpus": "workflows.corpus_conversion",
    "convert_lm": "workflows.lm",
    "create_shortcut": "workflows.shortcut",
    "distill": "workflows.distill.job",
    "evaluate": "workflows.evaluate",
    "join_morph_file": "workflows.morph",
    "launch_app": "server.app_api.launching",
    "load": "inference.loading",
    "measure_corpora": "workflows.corpus_stats",
    "normalize": "text",
    "plan_study": "workflows.study.plan",
    "run_demo": "workflows.train.demo",
    "score": "scoring",
    "score_files": "workflows.score",
    "score_lm": "workflows.lm",
    "search": "workflows.keyword_search",
    "select": "workflows.selection",
    "serve": "server.running",
    "show_progress": "cli.terminal",
    "split_morph_file": "workflows.morph",
    "study": "workflows.study.runner",
    "train": "workflows.train.job",
    "train_morphs": "workflows.morph",
    "transcribe": "workflows.transcribe",
    "use_monitor": "execution.progress",
    "write_split": "workflows.corpus_conversion",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fewhours' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fewhours.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
