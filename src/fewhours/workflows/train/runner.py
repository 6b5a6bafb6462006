"""Running one training job, for `train` and for each run of a study."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from fewhours.corpus import Clip, Split, SplitName, make_sentence_key
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.errors import UserError
from fewhours.evaluation.clips import evaluate_clips
from fewhours.evaluation.model_metrics import compare_with_teacher
from fewhours.execution.progress import check_cancelled, logger
from fewhours.fileio.overwrite import OutputGuard
from fewhours.inference.loading import load
from fewhours.model_store import ModelSpec, resolve_model
from fewhours.model_store.directory import ModelDirectory
from fewhours.model_store.saving import record_parity
from fewhours.models.memory import release_freed_memory
from fewhours.training.distributed import run_on_main_process
from fewhours.training.settings import Recipe
from fewhours.workflows.train.data import LanguageData, TrainingData, list_clips
from fewhours.workflows.train.disk_space import check_training_disk_space
from fewhours.workflows.train.exclusions import exclude_untrainable_clips, list_exclusions, log_data_summary
from fewhours.workflows.train.forecast import forecast_wer
from fewhours.workflows.train.options import FitOptions
from fewhours.workflows.train.pipeline import TrainingPipeline, get_pipeline_class
from fewhours.workflows.train.postprocessing import write_postprocessors
from fewhours.workflows.train.record import TrainingResult, list_shareable_notes, write_record
from fewhours.workflows.train.resource_errors import translate_resource_errors
from fewhours.workflows.train.segmentation import segment_long_clips
from fewhours.workflows.train.speech_chunks import sample_speech_chunks
from fewhours.workflows.train.untranscribed import PretrainingData, make_pretraining_data

MODEL_OUTPUT_TYPE = "model"


@dataclass(frozen=True)
class TrainingJob:
    data: TrainingData
    recipe: Recipe
    untranscribed: Sequence[Clip] = ()
    """The audio for continued pre-training."""
    scoring_runtime: Literal["torch"] | None = None
    """The runtime for the test split; None for the one that `transcribe` uses."""
    self_training_recordings: Sequence[Path] = ()
    is_standalone: bool = False
    """True for `train`, which retrains incrementally and forecasts. A study follows its recipe exactly."""
    teacher: ModelSpec | None = None
    """In distillation, the model whose splits the result inherits, and with which it is compared."""
    create_pipeline: Callable[[Recipe], TrainingPipeline] | None = None
    """None for the pipeline of the recipe's objective."""

    def make_pretraining_data(self) -> PretrainingData:
        return make_pretraining_data(
            self.untranscribed, list_clips(self.data, "dev") + list_clips(self.data, "test")
        )


def validate_recipe(
    recipe: Recipe, spec: ModelSpec, *, has_pretraining: bool, has_self_training: bool = False
) -> None:
    """Reject a recipe that the starting model cannot run, from its config alone."""
    spec.check_trainable(recipe.objective, pretraining=has_pretraining)
    pipeline_class = get_pipeline_class(recipe)
    pipeline_class.validate_beam(recipe.decoding.beam)
    if (has_pretraining or has_self_training) and not pipeline_class.SUPPORTS_UNTRANSCRIBED_AUDIO:
        raise UserError(
            f"The {recipe.objective} objective cannot use `untranscribed`. Omit it or change `recipe`.",
            code="missing_pretraining",
            parameter="untranscribed",
        )


def run_training_job(job: TrainingJob, output_directory: Path, guard: OutputGuard) -> TrainingResult:
    """Train, and write the model to `output_directory`, which `guard` has claimed on the main process."""
    start_time, job = time.monotonic(), job if job.teacher else _disable_empty_lm(job)
    with translate_resource_errors():
        spec = resolve_model(job.recipe.model)
        validate_recipe(job.recipe, spec, has_pretraining=bool(job.untranscribed))
        options = _make_fit_options(job, spec)
        logger.info("Loading %s", job.recipe.model)
        pipeline = (job.create_pipeline or get_pipeline_class(job.recipe))(job.recipe)
        parent = job.teacher or spec
        data = {
            language_code: _prepare_language(language_code, job, parent, pipeline)
            for language_code in job.data
        }
        run_on_main_process(lambda: log_data_summary(data))
        _check_disk_space(pipeline, job.recipe, data, options, output_directory)
        fit_result = pipeline.fit(data, options)
        history, summary = fit_result.history, fit_result.summary
        del pipeline

        def write_and_score() -> TrainingResult:
            nonlocal fit_result
            with guard.write(output_directory) as temporary_path:
                temporary_path.mkdir()
                directory = ModelDirectory(temporary_path)
                # `write_model` records the checksums of the files that exist by then.
                write_postprocessors(directory, data)
                fit_result.write_model(directory, spec)
                # The trained network is released before the saved copies are loaded.
                del fit_result
                release_freed_memory()
                check_cancelled()
                record_parity(directory, list_clips(data, "dev"))
                directory.write_clip_splits(_map_digests_to_splits(job.data, data, parent.directory))
                # The saved directory is scored, so the metrics are those of what `transcribe` loads.
                evaluations = {
                    language_code: evaluate_clips(
                        load(temporary_path, language_code, runtime=job.scoring_runtime),
                        language.split.test,
                        list_shareable_notes(history, [language]),
                        [clip.text for clip in language.split.train],
                    )
                    for language_code, language in data.items()
                }
                forecasts = {
                    language_code: forecast_wer(
                        evaluation.wer,
                        evaluation.score.words,
                        sum_duration_seconds(data[language_code].split.train),
                        summary.learning_curves.get(language_code, ()),
                    )
                    for language_code, evaluation in evaluations.items()
                    if job.is_standalone
                }
                elapsed_seconds = time.monotonic() - start_time
                result = TrainingResult(
                    output_directory,
                    evaluations,
                    history,
                    job.recipe,
                    elapsed_seconds,
                    list_exclusions(data),
                    summary,
                    forecasts,
                )
                if job.teacher:
                    comparison = compare_with_teacher(job.teacher, temporary_path, evaluations)
                    result = replace(result, comparison=comparison)
                write_record(temporary_path, result, data, spec)
            return result

        return run_on_main_process(write_and_score)


def _check_disk_space(
    pipeline: TrainingPipeline,
    recipe: Recipe,
    data: TrainingData,
    options: FitOptions,
    output_directory: Path,
) -> None:
    chunks = options.speech_chunks or ()
    run_on_main_process(
        lambda: check_training_disk_space(pipeline.network, recipe, data, chunks, output_directory)
    )


def _make_fit_options(job: TrainingJob, spec: ModelSpec) -> FitOptions:
    speech_chunks, max_seconds = None, 3600 * job.recipe.self_training.hours
    if recordings := job.self_training_recordings:
        speech_chunks = run_on_main_process(
            lambda: sample_speech_chunks(recordings, job.data, max_seconds, job.recipe.training.seed)
        )
    return FitOptions(
        pretraining_data=job.make_pretraining_data() if job.untranscribed else None,
        speech_chunks=speech_chunks,
        parent=spec.directory if job.is_standalone else None,
        measures_learning_curve=job.is_standalone,
    )


def _disable_empty_lm(job: TrainingJob) -> TrainingJob:
    """If all speakers read one prompt list, removing the dev and test sentences leaves no LM text."""
    for language_code, language in job.data.items():
        train, dev, test = (
            {make_sentence_key(clip.text) for clip in clips}
            for clips in language.split.clips_by_split.values()
        )
        if job.recipe.decoding.lm != "none" and not language.lm_texts and train <= dev | test:
            logger.warning(
                "Every %s sentence is in dev or test, so no language model is built. Add `text`.",
                language_code,
            )
            decoding = job.recipe.decoding.model_copy(update={"lm": "none"})
            return replace(job, recipe=job.recipe.model_copy(update={"decoding": decoding}))
    return job


def _prepare_language(
    language_code: str, job: TrainingJob, spec: ModelSpec, pipeline: TrainingPipeline
) -> LanguageData:
    """Segment the language's overlong training clips, and exclude those that `pipeline` cannot use."""
    language, max_seconds = job.data[language_code], pipeline.max_clip_seconds

    def segment_split() -> Split:
        supports_language = spec.directory and language_code in spec.directory.config.languages
        recognizer = load(spec, language_code) if supports_language else None
        return segment_long_clips(language.split, language.normalizer, max_seconds, recognizer)

    split = language.split
    if job.recipe.cut_long_clips and any(clip.duration_seconds > max_seconds for clip in split.train):
        split = run_on_main_process(segment_split)
    return replace(language, split=exclude_untrainable_clips(split, pipeline.find_exclusion_reason))


def _map_digests_to_splits(
    original_data: TrainingData, data: TrainingData, parent: ModelDirectory | None
) -> dict[str, SplitName]:
    """Map audio digests to splits. Train includes segmented recordings and the parent's training clips."""
    excluded_clips = {clip for language in data.values() for clip, _ in language.split.left_out}
    splits: dict[str, SplitName] = {
        clip.digest: "train" for clip in list_clips(original_data, "train") if clip not in excluded_clips
    }
    for language in data.values():
        splits |= {
            clip.digest: name
            for name, clips in language.split.clips_by_split.items()
            for clip in clips
            if clip.digest
        }
    parent_splits = parent.read_clip_splits() if parent else {}
    return splits | {digest: name for digest, name in parent_splits.items() if name == "train"}
