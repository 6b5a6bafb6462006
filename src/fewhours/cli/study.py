"""`fewhours study`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fewhours.cli.options import AsJson, Overrides, print_json
from fewhours.cli.printing import print_table
from fewhours.messages import remove_control_characters

if TYPE_CHECKING:
    from fewhours.scoring.experiments import ArmErrorRate, StudyResults
    from fewhours.workflows.study.plan import StudyPlan


def study(
    file: Annotated[Path, typer.Argument(metavar="STUDY.toml", description="The corpora, arms and seeds.")],
    out: Annotated[Path, typer.Option(description="The output directory. Finished runs are reused.")],
    settings: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", description="Validate all inputs and show the plan.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train several configurations with several seeds, and test their differences for significance."""
    from fewhours.training.distributed import is_main_process
    from fewhours.training.recipe import parse_overrides
    from fewhours.workflows.study import plan, run_directories, runner

    overrides = parse_overrides(settings or ())
    if dry_run:
        defaults = run_directories.select_default_settings(out)
        return _print_plan(plan.plan_study(file, overrides, defaults), out, as_json)
    results = runner.study(file, out=out, settings=overrides)
    if is_main_process() and as_json:
        print_json(asdict(results))
    elif is_main_process():
        _print_results(results)
        print(f"\nReport: {out / 'results.html'}")
    if results.failures:
        raise typer.Exit(1)


def _print_plan(plan: StudyPlan, output_directory: Path, as_json: bool) -> None:
    from fewhours.workflows.study.run_directories import is_run_finished

    header = "arm", "runs", "finished", "baseline", "encoder", "route"
    rows = [
        (
            arm_name,
            len(runs),
            sum(is_run_finished(run, output_directory) for run in runs),
            plan.baselines.get((arm_name, plan.config.arms[arm_name].train[0])),
            plan.arms[arm_name].model_name,
            plan.describe_stages(arm_name),
        )
        for arm_name, runs in plan.runs.items()
    ]
    if as_json:
        return print_json(
            {"arms": [dict(zip(header, row, strict=True)) for row in rows], "notes": plan.notes}
        )
    print_table(header, rows)
    for note in plan.notes:
        print(remove_control_characters(note))


def _print_results(results: StudyResults) -> None:
    for title, rows in results.group_rows().items():
        print(f"\n{title} ({rows[0].words:,} test words)")
        print_table(
            ("arm", "baseline", "WER", "sd", "difference", "CER", "sd", "difference"),
            ((row.arm, row.baseline, *_format_rate(row.wer), *_format_rate(row.cer)) for row in rows),
        )
    print(
        f"\nMeans over seeds, with 95% intervals; verdicts are Holm-corrected. Scored with {results.runtime}."
    )
    for note in (*results.notes, *(f"{run} failed: {reason}" for run, reason in results.failures.items())):
        print(remove_control_characters(note))


def _format_rate(rate: ArmErrorRate) -> tuple[float, float | None, str | None]:
    if not (difference := rate.difference):
        return rate.mean, rate.spread, None
    low, high = difference.interval
    return rate.mean, rate.spread, f"{difference.points:+.2f} ({low:+.2f} to {high:+.2f}), {rate.verdict}"
