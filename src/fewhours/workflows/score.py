"""The `score` command: scoring transcript files, and writing the report and the utterance table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewhours.corpus import Choices, Transcripts, read_comparable_transcripts, read_sentences
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.fileio.output_formats import CSV_SUFFIXES, REPORT_SUFFIXES
from fewhours.fileio.overwrite import OutputGuard
from fewhours.messages import format_count
from fewhours.scoring import Analysis, Comparison, Score
from fewhours.scoring.analysis import analyze_pairs
from fewhours.scoring.comparison import compare_counts
from fewhours.scoring.pairs import NormalizerSettings, Pairs, attach_hypotheses, prepare_references
from fewhours.scoring.rates import compute_score, count_errors
from fewhours.text import read_replacements


@dataclass(frozen=True)
class ScoringResult:
    """The results of each system, keyed by the path of its hypothesis file."""

    scores: dict[str, Score]
    analyses: dict[str, Analysis]
    """Empty unless `analyse` or `known` was set."""
    comparison: Comparison | None

    def to_dict(self) -> dict[str, Any]:
        first_metrics, *other_metrics = (
            score.to_dict() | ({"analysis": self.analyses[name].to_dict()} if self.analyses else {})
            for name, score in self.scores.items()
        )
        if self.comparison is None:
            return first_metrics
        return first_metrics | {"second": other_metrics[0], **self.comparison.to_dict()}


def score_files(
    reference: str | Path,
    hypothesis: str | Path,
    second: str | Path | None = None,
    *,
    lang: str = "und",
    letters: str | None = None,
    keep_case: bool = False,
    known: str | Path | None = None,
    analyse: bool = False,
    replacements: str | Path | None = None,
    report: str | Path | None = None,
    csv: str | Path | None = None,
    overwrite: bool = False,
    choices: Choices | None = None,
) -> ScoringResult:
    """Score the transcripts in `hypothesis` against `reference`, and compare them with `second` if it is set.

    `known` names the training transcripts, which split the WER into in-vocabulary and OOV words. `report`
    is the HTML report to write, and `csv` the table of utterances.
    """
    paths = {str(hypothesis): hypothesis}
    if second:
        paths[f"{second} (again)" if str(second) in paths else str(second)] = second
    report_path, csv_path = Path(report) if report else None, Path(csv) if csv else None
    with OutputGuard("scores", [reference, hypothesis, second, known, replacements], overwrite) as guard:
        guard.claim_file(report_path, "report", REPORT_SUFFIXES)
        guard.claim_file(csv_path, "csv", CSV_SUFFIXES)
        replacement_table = read_replacements(Path(replacements)) if replacements else None
        settings = NormalizerSettings(lang, None, letters, keep_case, replacement_table)
        references, *systems = read_comparable_transcripts(reference, list(paths.values()), choices)
        if report or csv:
            guard.add_inputs(
                path for transcripts in (references, *systems) for path in transcripts.used_files
            )
        training_texts = read_sentences(known, choices) if known else None

        scores, analyses, counts = {}, {}, []
        with track_progress("Scoring", len(systems)) as advance:
            reference_pairs = _prepare_references(references, settings)
            for name, system in zip(paths, systems, strict=True):
                pairs = _pair_system(reference_pairs, references, system)
                if analyse or known or report or csv:
                    analyses[name] = analysis = analyze_pairs(pairs, training_texts)
                    counts.append(analysis.counts)
                    scores[name] = analysis.score
                else:
                    counts.append(count_errors(pairs))
                    scores[name] = compute_score(pairs, counts[-1])
                advance(1)
        comparison = compare_counts(counts[0], counts[1], reference_pairs.speakers) if second else None
        if report or csv:
            _write_outputs(guard, analyses, Path(reference).name, report_path, csv_path)
    return ScoringResult(scores, analyses if analyse or known else {}, comparison)


def _prepare_references(references: Transcripts, settings: NormalizerSettings) -> Pairs:
    try:
        return prepare_references(
            references.texts, settings, references.languages, references.speakers, references.durations
        )
    except UserError as error:
        if error.parameter is None:
            error.path = error.path or references.path
        raise


def _pair_system(reference_pairs: Pairs, references: Transcripts, system: Transcripts) -> Pairs:
    try:
        if _needs_resegmentation(references, system):
            from fewhours.workflows.score_timed import attach_timed_hypotheses

            pairs = attach_timed_hypotheses(reference_pairs, references, system)
        else:
            pairs = attach_hypotheses(reference_pairs, system.texts, references.has_ids)
    except UserError as error:
        error.path = error.path or system.path
        raise
    if pairs.missing_count:
        missing_text = format_count(pairs.missing_count, "reference utterance")
        logger.warning(
            "%s has no hypothesis for %s; those words count as deletions.", system.path, missing_text
        )
    if pairs.extra_count:
        extra_text = format_count(pairs.extra_count, "utterance")
        logger.warning("%s has %s without a reference, not scored.", system.path, extra_text)
    return pairs


def _needs_resegmentation(references: Transcripts, system: Transcripts) -> bool:
    """Return whether a side is timed, unless the other side is a table that lists its segments by id."""
    if references.is_timed == system.is_timed:
        return references.is_timed
    return not (references.has_ids and system.has_ids) or set(references.texts).isdisjoint(system.texts)


def _write_outputs(
    guard: OutputGuard,
    analyses: dict[str, Analysis],
    title: str,
    report_path: Path | None,
    csv_path: Path | None,
) -> None:
    from fewhours import reports

    if report_path:
        with guard.write(report_path) as temporary_path:
            reports.write_evaluation_report(temporary_path, analyses, title=title)
        logger.info("Wrote %s.", report_path)
    if csv_path:
        with guard.write(csv_path) as temporary_path:
            reports.write_utterance_table(temporary_path, analyses)
        logger.info("Wrote %s.", csv_path)
