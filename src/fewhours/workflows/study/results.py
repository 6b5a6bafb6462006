"""Computing a study's results from its runs' hypotheses, and writing them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from itertools import count
from pathlib import Path

from fewhours.errors import UserError
from fewhours.evaluation.clips import WITH_LM, WITHOUT_LM
from fewhours.execution.progress import logger
from fewhours.fileio.names import is_file_manager_metadata
from fewhours.fileio.output_manifest import MANIFEST_NAME
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.writing import write_json
from fewhours.reports import write_study_latex, write_study_markdown, write_study_report, write_study_table
from fewhours.scoring.experiments import ArmResult, StudyResults, apply_holm_correction, compute_arm_result
from fewhours.scoring.pairs import pair_texts
from fewhours.scoring.rates import ErrorCounts, count_errors
from fewhours.workflows.study.hypotheses import Hypotheses, describe_scoring_runtime, format_beam_name
from fewhours.workflows.study.plan import StudyPlan
from fewhours.workflows.study.provenance import collect_provenance
from fewhours.workflows.study.run_directories import RUNS_DIRECTORY

RESULT_WRITERS: dict[str, Callable[[Path, StudyResults], None]] = {
    "results.json": lambda path, results: write_json(path, asdict(results)),
    "results.csv": write_study_table,
    "results.md": write_study_markdown,
    "results.tex": write_study_latex,
    "results.html": write_study_report,
}


def compute_results(
    plan: StudyPlan, hypotheses: Mapping[tuple[str, int], Hypotheses], failures: dict[str, str]
) -> StudyResults:
    """`hypotheses` is keyed by arm name and seed."""
    rows: list[ArmResult] = []
    for decoding in (WITH_LM, WITHOUT_LM, *map(format_beam_name, plan.config.beams)):
        comparisons = []
        for corpus_name, language in plan.corpora.items():
            references = [clip.utterance.text for clip in language.split.test]
            speakers = [clip.utterance.speaker for clip in language.split.test]
            counts: dict[str, dict[int, ErrorCounts]] = {}
            for (arm_name, seed), run_hypotheses in hypotheses.items():
                texts = run_hypotheses.get(language.normalizer.language, {}).get(decoding)
                if texts is not None and corpus_name in plan.config.arms[arm_name].train:
                    pairs = pair_texts(references, texts, language.normalizer, None)
                    counts.setdefault(arm_name, {})[seed] = count_errors(pairs)
            for arm_name, counts_by_seed in counts.items():
                baseline = plan.baselines.get((arm_name, corpus_name))
                baseline_counts = counts.get(baseline or "", {})
                comparisons.append(
                    compute_arm_result(
                        arm_name, corpus_name, decoding, counts_by_seed, baseline, baseline_counts, speakers
                    )
                )
        rows += apply_holm_correction(comparisons)
    corpus_notes = [
        f"{name}: {note}" for name, language in plan.corpora.items() for note in language.split.notes
    ]
    return StudyResults(
        plan.title,
        {name: f"{arm.model_name}: {plan.describe_stages(name)}" for name, arm in plan.arms.items()},
        rows,
        failures,
        [*plan.notes, *corpus_notes],
        runtime=describe_scoring_runtime(),
        revisions={arm.spec.name: arm.spec.revision for arm in plan.arms.values() if arm.spec},
        provenance=collect_provenance(plan),
    )


def claim_results_directory(guard: OutputGuard, directory: Path) -> None:
    """Lock `directory`, and check before any training that its result files can be replaced."""
    guard.claim_shared_directory(directory)
    is_empty = all(is_file_manager_metadata(path.name) for path in directory.glob("*"))
    if not is_empty and not (directory / RUNS_DIRECTORY).is_dir():
        raise UserError(
            "is neither empty nor the output of a study. Set `out` to a new directory.",
            code="output_has_user_file",
            path=directory,
            parameter="out",
        )
    if _has_legacy_results(directory):
        return
    for path in (directory / name for name in RESULT_WRITERS):
        if not guard.can_write(path):
            raise UserError(
                "has been edited or was not written by a study, so it is never replaced. Move or rename it.",
                code="output_has_user_file",
                path=path,
                parameter="out",
            )


def write_results(guard: OutputGuard, directory: Path, results: StudyResults) -> None:
    paths = [directory / name for name in RESULT_WRITERS]
    if _has_legacy_results(directory):
        for path in filter(Path.exists, paths):
            backup_paths = (path.with_stem(f"{path.stem}-previous-{number}") for number in count(1))
            backup_path = path.rename(next(candidate for candidate in backup_paths if not candidate.exists()))
            logger.info("The earlier %s is kept as %s.", path.name, backup_path.name)
    for path in paths:
        with guard.write(path) as temporary_path:
            RESULT_WRITERS[path.name](temporary_path, results)


def _has_legacy_results(directory: Path) -> bool:
    """Release 0.1.0 wrote no output manifest, so edits to its results cannot be detected."""
    return not (directory / MANIFEST_NAME).exists() and any(directory.glob(f"{RUNS_DIRECTORY}/*/texts.json"))
