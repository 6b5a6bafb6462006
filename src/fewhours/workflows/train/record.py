"""The result of `train`, and its record in the model directory.

A model directory is shared, so the record holds no local path, clip id or speaker name.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fewhours.corpus.totals import sum_duration_seconds
from fewhours.corpus.writing import EXCLUSIONS_FILE_NAME, ExcludedRow
from fewhours.evaluation.model_metrics import ModelMetrics
from fewhours.evaluation.result import Evaluation
from fewhours.fileio.writing import write_json
from fewhours.model_store import ModelSpec
from fewhours.model_store.directory import TRAINING_RECORD_FILENAME
from fewhours.reports import write_training_report
from fewhours.training.history import History
from fewhours.training.recipe import flatten_settings
from fewhours.training.settings import Recipe
from fewhours.workflows.train.data import LanguageData, TrainingData
from fewhours.workflows.train.exclusions import write_shareable_exclusions
from fewhours.workflows.train.forecast import Forecast
from fewhours.workflows.train.summary import RECORD_KEY, FitSummary

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class TrainingResult:
    path: Path
    evaluations: dict[str, Evaluation]
    """The evaluation on the test split, by language code."""
    history: History
    recipe: Recipe
    elapsed_seconds: float
    excluded: list[ExcludedRow]
    """Every clip, row or file that was not used, with its reason."""
    summary: FitSummary = field(default_factory=FitSummary)
    """The dev error rates, the learning curves, and the outcome of retraining and self-training."""
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    """The test WER that twice the speech would give, by language code."""
    comparison: Sequence[ModelMetrics] = ()
    """After distillation, the metrics of the teacher and the student in each language."""

    @property
    def evaluation(self) -> Evaluation:
        """The evaluation of the first language."""
        return next(iter(self.evaluations.values()))

    @property
    def wer(self) -> float:
        return self.evaluation.wer

    @property
    def cer(self) -> float:
        return self.evaluation.cer

    def to_dict(self) -> dict[str, Any]:
        return self.evaluation.to_dict() | {
            "languages": {
                language_code: evaluation.to_dict() for language_code, evaluation in self.evaluations.items()
            },
            "seconds": round(self.elapsed_seconds, 1),
            "excluded": [item._asdict() for item in self.excluded],
            **self.serialize_dev_results(),
            "comparison": [metrics._asdict() for metrics in self.comparison],
        }

    def serialize_dev_results(self, includes_hashes: bool = False) -> dict[str, Any]:
        forecasts = {language_code: asdict(forecast) for language_code, forecast in self.forecasts.items()}
        summary = asdict(self.summary)
        if not includes_hashes:
            del summary["learned_examples"]
        return {RECORD_KEY: summary, "forecasts": forecasts}


def list_shareable_notes(history: History, languages: Iterable[LanguageData]) -> list[str]:
    """Return the training warnings, then the notes on the data, which give only counts."""
    return [*history.list_warnings(), *(note for language in languages for note in language.split.notes)]


def write_record(directory: Path, result: TrainingResult, data: TrainingData, base: ModelSpec) -> None:
    settings = result.recipe.model_dump() | {"model": base.name}
    analyses = {
        f"{language_code}, {name}" if len(data) > 1 else name: analysis
        for language_code, evaluation in result.evaluations.items()
        for name, analysis in evaluation.get_analyses().items()
    }
    write_training_report(
        directory / REPORT_FILE,
        result.history,
        analyses,
        title=f"Speech recognizer for {', '.join(data)}",
        settings=flatten_settings(settings),
        splits={language_code: language.split for language_code, language in data.items()},
        forecasts=[
            f"{language_code}: {forecast}" if len(data) > 1 else str(forecast)
            for language_code, forecast in result.forecasts.items()
        ],
        notes=[
            *result.summary.format_notes(),
            *(note for language in data.values() for note in language.split.notes),
        ],
        comparison=result.comparison,
    )
    write_shareable_exclusions(directory / EXCLUSIONS_FILE_NAME, data)
    record = {
        "date": datetime.now(UTC).date().isoformat(),
        "versions": {package: version(package) for package in ("fewhours", "torch", "transformers")},
        "recipe": settings,
        "data": {language_code: _summarize_splits(language) for language_code, language in data.items()},
        "texts": {language_code: list(language.lm_texts) for language_code, language in data.items()},
        "dropped_characters": {
            language_code: dict(language.orthography.dropped_characters)
            for language_code, language in data.items()
        },
        # An evaluation's own notes name clips.
        "test": {
            language_code: evaluation.to_dict()
            | {"notes": list_shareable_notes(result.history, [data[language_code]])}
            for language_code, evaluation in result.evaluations.items()
        },
        "seconds": round(result.elapsed_seconds, 1),
        "comparison": [metrics._asdict() for metrics in result.comparison],
        **result.history.to_dict(),
        **result.serialize_dev_results(includes_hashes=True),
        "files": sorted(path.name for path in directory.iterdir()),
    }
    write_json(directory / TRAINING_RECORD_FILENAME, record)


def _summarize_splits(language: LanguageData) -> dict[str, dict[str, float]]:
    return {
        split_name: {"clips": len(clips), "seconds": round(sum_duration_seconds(clips), 1)}
        for split_name, clips in language.split.clips_by_split.items()
    }
