"""`study`: run a plan, resuming from its finished runs."""

import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.fileio.cache import trim_cache
from fewhours.fileio.overwrite import OutputGuard
from fewhours.scoring.experiments import StudyResults
from fewhours.training.distributed import is_distributed, run_on_main_process
from fewhours.workflows.study.hypotheses import Hypotheses, transcribe_test_splits
from fewhours.workflows.study.plan import StudyPlan, StudyRun, plan_study
from fewhours.workflows.study.results import claim_results_directory, compute_results, write_results
from fewhours.workflows.study.run_directories import (
    MODEL_DIRECTORY,
    RUNS_DIRECTORY,
    bind_run_directory,
    is_run_finished,
    locate_run_directory,
    select_default_settings,
)
from fewhours.workflows.train.resource_errors import ResourceError
from fewhours.workflows.train.runner import MODEL_OUTPUT_TYPE, run_training_job


def study(file: str | Path, *, out: str | Path, settings: Mapping[str, Any] | None = None) -> StudyResults:
    """Run every arm of the study `file` with every seed, and write the results to the directory `out`.

    Finished runs in `out` are reused. A failed run is listed in `failures`, and the others continue.
    `settings` overrides the recipe of every arm.
    """
    output_directory = Path(out)
    with OutputGuard("study", [file], overwrite=True) as guard:
        run_on_main_process(lambda: claim_results_directory(guard, output_directory))
        plan = plan_study(file, settings, select_default_settings(output_directory))
        guard.add_inputs(path for language in plan.corpora.values() for path in language.input_files)
        (output_directory / RUNS_DIRECTORY).mkdir(parents=True, exist_ok=True)
        results = compute_results(plan, *_execute_runs(plan, output_directory))
        run_on_main_process(lambda: write_results(guard, output_directory, results))
    run_on_main_process(trim_cache)
    return results


def _execute_runs(
    plan: StudyPlan, output_directory: Path
) -> tuple[dict[tuple[str, int], Hypotheses], dict[str, str]]:
    """Return the hypotheses by arm name and seed, and the error message of each failed run."""
    runs = [run for arm_runs in plan.runs.values() for run in arm_runs]
    hypotheses, failures = {}, {}
    with track_progress("Study", len(runs)) as advance:
        for run_number, run in enumerate(runs, 1):
            logger.info("\nRun %d of %d: %s, seed %d", run_number, len(runs), run.arm_name, run.seed)
            try:
                hypotheses[run.arm_name, run.seed] = _execute_run(run, plan, output_directory)
            except Exception as error:
                # After an error in only one process the others would deadlock, so the launcher must stop all.
                if is_distributed() and (
                    isinstance(error, ResourceError) or not isinstance(error, UserError)
                ):
                    raise
                logger.error("%s", error if isinstance(error, UserError) else traceback.format_exc())
                failures[f"{run.arm_name}, seed {run.seed}"] = str(error) or type(error).__name__
            advance(1)
    return hypotheses, failures


def _execute_run(run: StudyRun, plan: StudyPlan, output_directory: Path) -> Hypotheses:
    run_directory = run_on_main_process(lambda: locate_run_directory(run, output_directory))
    evaluations = {}
    if run_on_main_process(lambda: is_run_finished(run, output_directory)):
        run_on_main_process(lambda: bind_run_directory(run, run_directory))
    else:
        job, model_directory = run.job, run_directory / MODEL_DIRECTORY
        if run.parent:
            if not is_run_finished(run.parent, output_directory):
                raise UserError(
                    f"The run starts from {run.parent.arm_name}, which failed.", code="parent_run_failed"
                )
            parent_model = locate_run_directory(run.parent, output_directory) / MODEL_DIRECTORY
            job = replace(job, recipe=job.recipe.model_copy(update={"model": str(parent_model)}))
        with OutputGuard(MODEL_OUTPUT_TYPE, [], overwrite=False) as guard:
            run_on_main_process(lambda: guard.claim_directory(model_directory))
            evaluations = run_training_job(job, model_directory, guard).evaluations
    return run_on_main_process(
        lambda: transcribe_test_splits(run.job, run_directory, plan.config.beams, evaluations)
    )
