"""The job of `fewhours corpus check`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fewhours.corpus import Choices, Clip, Exclusion, checks, inspect
from fewhours.corpus.findings import Finding
from fewhours.corpus.spelling import WordIndex
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.output_formats import CSV_SUFFIXES, REPORT_SUFFIXES
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, StrPath
from fewhours.messages import format_count
from fewhours.text import Normalizer, OrthographySummary, summarize_orthography
from fewhours.workflows.corpus_inputs import (
    format_title,
    infer_corpus_normalizer,
    list_corpus_paths,
    scan_corpora,
)
from fewhours.workflows.mismatch import rank_mismatches


@dataclass(frozen=True)
class CorpusCheck:
    clips: Sequence[Clip]
    normalizer: Normalizer
    orthography: OrthographySummary
    findings: Sequence[Finding]
    exclusions: Sequence[Exclusion]
    """Every file and row that yields no clip."""
    mismatches: Sequence[tuple[Clip, float]] = ()
    """Clips with their mismatch scores, highest first."""


def check_corpus(
    corpora: Paths,
    lang: str | None = None,
    *,
    choices: Choices | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    replacements: StrPath | None = None,
    draft_replacements: StrPath | None = None,
    rank: bool = True,
    model: str | None = None,
    report: StrPath | None = None,
    overwrite: bool = False,
    on_findings: Callable[[CorpusCheck], None] | None = None,
) -> CorpusCheck:
    """Find the errors and anomalies in `corpora`, and rank the transcripts that may not match their audio.

    `draft_replacements` and `report` are output files. `on_findings` receives the result before the ranking,
    which takes minutes.
    """
    if model and not rank:
        raise UserError(
            "`model` is used only for ranking, which is disabled. Remove one of the two settings.",
            code="conflicting_parameters",
            parameter="model",
        )
    paths = list_corpus_paths(corpora)
    template_path, report_path = (Path(path) if path else None for path in (draft_replacements, report))
    with OutputGuard("corpus check", [*paths, replacements, model], overwrite) as guard:
        guard.claim_file(template_path, "draft_replacements", CSV_SUFFIXES)
        guard.claim_file(report_path, "report", REPORT_SUFFIXES)
        scan = scan_corpora(paths, choices, guard)
        normalizer = infer_corpus_normalizer(scan.utterances, lang, letters, keep_case, replacements)
        clips = inspect(scan.utterances, normalizer)
        result = CorpusCheck(
            clips,
            normalizer,
            summarize_orthography((utterance.text for utterance in scan.utterances), normalizer),
            checks.collect_findings(clips, normalizer, scan.exclusions),
            scan.exclusions,
        )
        if on_findings:
            on_findings(result)
        if template_path:
            with guard.write(template_path) as temporary_path:
                row_count = WordIndex(clips, normalizer).write_replacement_template(temporary_path)
            logger.info(
                "Wrote %s to %s. Complete its 'to' column, then pass it as `replacements`.",
                format_count(row_count, "word"),
                template_path,
            )
        if rank:
            result = replace(result, mismatches=_try_ranking(clips, normalizer, model))
        if report_path:
            with guard.write(report_path) as temporary_path:
                _write_report(temporary_path, format_title(paths), result)
            logger.info("Wrote %s.", report_path)
    return result


def _try_ranking(
    clips: Sequence[Clip], normalizer: Normalizer, model: str | None
) -> list[tuple[Clip, float]]:
    """The findings are valid without a ranking, so only a failure of the user's `model` is an error."""
    try:
        return rank_mismatches(clips, normalizer, model)
    except UserError as error:
        if model:
            raise
        logger.warning("The transcripts were not ranked. %s", error)
        return []


def _write_report(path: Path, title: str, result: CorpusCheck) -> None:
    from fewhours.corpus.stats import StatsInput, compute_corpus_stats
    from fewhours.reports import write_corpus_report

    texts = [clip.text for clip in result.clips]
    inputs = [StatsInput(title, result.normalizer.language, texts, result.clips)]
    write_corpus_report(
        path,
        compute_corpus_stats(inputs) if any(texts) else [],
        title=title,
        clips=result.clips,
        findings=result.findings,
        mismatches=result.mismatches,
        orthography=result.orthography,
        exclusions=result.exclusions,
    )
