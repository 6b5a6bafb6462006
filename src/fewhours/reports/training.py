"""The report of a training run, which is stored in the model directory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fewhours.corpus import Split
from fewhours.corpus.totals import collect_speakers, sum_duration_seconds
from fewhours.evaluation.model_metrics import ModelMetrics
from fewhours.reports.page import write_page
from fewhours.reports.plots import LinePlot
from fewhours.reports.summary import SystemSummary
from fewhours.scoring import Analysis
from fewhours.training.history import History


class SplitTotals(NamedTuple):
    clip_count: int
    duration_seconds: float
    speaker_count: int | None


def write_training_report(
    path: Path,
    history: History,
    systems: Mapping[str, Analysis],
    *,
    title: str,
    settings: Mapping[str, Any],
    splits: Mapping[str, Split] | None = None,
    notes: Sequence[str] = (),
    forecasts: Sequence[str] = (),
    comparison: Sequence[ModelMetrics] = (),
) -> None:
    """Write the report. A model directory is shared, so it contains no audio, word, clip id or speaker name.

    `systems` are the results on test, and each language's first is that of `transcribe`. `splits` is keyed by
    language code, and `settings` has dotted keys.
    """
    systems = {
        name: replace(analysis, by_speaker=(), word_confusions=(), moved_boundaries=())
        for name, analysis in systems.items()
    }
    systems_by_language: dict[str, dict[str, Analysis]] = defaultdict(dict)
    for name, analysis in systems.items():
        systems_by_language[analysis.language][name] = analysis
    summaries = [
        SystemSummary.from_systems(group, next(iter(group))) for group in systems_by_language.values()
    ]
    splits, epochs = splits or {}, history.epochs
    warnings = history.list_warnings()
    for summary in summaries:
        language = summary.analysis.language
        prefix = f"{language}: " if len(summaries) > 1 else ""
        split_warnings = _list_split_warnings(splits[language]) if language in splits else []
        warnings += [prefix + warning for warning in (*summary.list_warnings(), *split_warnings)]
    losses = {
        "training clips": [(epoch.number, epoch.loss) for epoch in epochs],
        "dev clips": [(epoch.number, epoch.dev.loss) for epoch in epochs],
    }
    rates = {
        "words (WER)": [(epoch.number, epoch.dev.wer) for epoch in epochs],
        "characters (CER)": [(epoch.number, epoch.dev.cer) for epoch in epochs],
    }
    best_epoch_number = history.best.number if epochs else None
    write_page(
        path,
        "training.html",
        title=title,
        warnings=warnings,
        notes=notes,
        forecasts=forecasts,
        comparison=comparison,
        history=history,
        summaries=summaries,
        systems=systems,
        split_sizes={language: _measure_split(split) for language, split in splits.items()},
        losses=LinePlot.from_series("epoch", "loss", losses, best_epoch_number),
        rates=LinePlot.from_series("epoch", "% wrong", rates, best_epoch_number),
        settings=settings,
    )


def _measure_split(split: Split) -> dict[str, SplitTotals]:
    return {
        name: SplitTotals(len(clips), sum_duration_seconds(clips), len(collect_speakers(clips)) or None)
        for name, clips in split.clips_by_split.items()
    }


def _list_split_warnings(split: Split) -> list[str]:
    warnings = []
    if split.shared_sentence_count:
        warnings.append(
            "Some test sentences are also in the training clips. Expect more errors on new speech."
        )
    if split.shared_speaker_count:
        warnings.append("Test speakers are also in the training clips. Expect more errors on new speakers.")
    return warnings
