"""`distill`: from a model directory and its corpus to a small, fast model directory."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from fewhours.corpus import Choices, CorpusSource
from fewhours.errors import UserError
from fewhours.fileio.cache import trim_cache
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.messages import format_count
from fewhours.model_store import resolve_model
from fewhours.model_store.directory import ModelDirectory
from fewhours.model_store.directory_spec import DirectorySpec
from fewhours.training.distributed import is_distributed, run_on_main_process
from fewhours.training.recipe import flatten_settings
from fewhours.training.settings import Recipe
from fewhours.workflows.distill.pipeline import DistillationPipeline
from fewhours.workflows.train.data import LanguageData, load_training_data
from fewhours.workflows.train.job import list_corpora, list_strings
from fewhours.workflows.train.pipeline import find_inactive_settings, resolve_recipe
from fewhours.workflows.train.record import TrainingResult
from fewhours.workflows.train.runner import MODEL_OUTPUT_TYPE, TrainingJob, run_training_job
from fewhours.workflows.train.setting_checks import (
    InactiveRule,
    JobContext,
    match_rules,
    reject_inactive_settings,
)
from fewhours.workflows.train.untranscribed import list_recordings

RECIPE_NAME = "student"
INACTIVE_RULES = (
    InactiveRule("objective", "a student is a CTC model", ("ctc",)),
    InactiveRule("adapting.*", "a student has no LoRA stage"),
    InactiveRule("augment.consistency", "the teacher's output is the consistency target", (0,)),
    *(
        InactiveRule(pattern, "the teacher labels the untranscribed audio")
        # Of the self-training settings, only `hours` applies.
        for pattern in ("untranscribed_method", "self_training.[!h]*", "self_training.head_epochs")
    ),
    InactiveRule("language_tags", "a student has its teacher's labels"),
    InactiveRule("decoding.order", "a student has its teacher's LM"),
    InactiveRule("decoding.neural", "a student has its teacher's LM"),
    InactiveRule("decoding.lm", "a student has its teacher's LM", ("tuned", "none")),
)


def distill(
    model: str | Path,
    corpus: CorpusSource | Iterable[CorpusSource],
    lang: str | Iterable[str] = (),
    *,
    out: str | Path,
    untranscribed: Paths = (),
    settings: Mapping[str, Any] | None = None,
    choices: Choices | None = None,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a small student on the outputs of `model`, and write it to the directory `out`.

    `corpus` is the corpus that `model` was trained on, and `untranscribed` is more audio in its language.
    `settings` overrides the `student` recipe. The result's `comparison` has both models' error rates,
    speeds and sizes. After an interruption or cancellation, the same call resumes.
    """
    corpora, audio_paths = list_corpora(corpus), list_paths(untranscribed)
    inputs = [model, *(source for source in corpora if isinstance(source, Path)), *audio_paths]
    with OutputGuard(MODEL_OUTPUT_TYPE, inputs, overwrite) as guard:
        run_on_main_process(lambda: guard.claim_directory(Path(out)))
        teacher = _resolve_teacher(model)
        recipe = _resolve_student_recipe(flatten_settings(settings or {}), teacher, bool(audio_paths))
        recordings = list_recordings(audio_paths)
        data = load_training_data(corpora, list_strings(lang), choices=choices, parent=teacher.directory)
        data = {code: _adopt_orthography(teacher.directory, code, data[code]) for code in data}
        input_files = [path for language in data.values() for path in language.input_files]
        run_on_main_process(lambda: guard.add_inputs([recipe.model, *input_files]))
        if audio_paths and len(data) > 1:
            raise UserError(
                f"The corpora have {len(data)} languages, so that of `untranscribed` is unknown. "
                "Distill one language at a time.",
                code="untranscribed_language_unknown",
                parameter="untranscribed",
            )
        create_pipeline = partial(DistillationPipeline, teacher=teacher)
        job = TrainingJob(
            data,
            recipe,
            self_training_recordings=recordings,
            teacher=teacher,
            create_pipeline=create_pipeline,
        )
        result = run_training_job(job, Path(out), guard)
    run_on_main_process(trim_cache)
    return result


def _resolve_teacher(model: str | Path) -> DirectorySpec:
    spec = resolve_model(model)
    if not isinstance(spec, DirectorySpec) or spec.directory.config.pretrained or spec.model_type != "ctc":
        raise spec.make_error("unsupported_teacher", "`model` must be a CTC model that `train` created.")
    return spec


def _resolve_student_recipe(
    overrides: dict[str, Any], teacher: DirectorySpec, has_untranscribed: bool
) -> Recipe:
    # An explicit epoch count disables the default limit on the training audio.
    implied_settings = {"distillation.max_hours": 0} if "training.epochs" in overrides else {}
    recipe = resolve_recipe(RECIPE_NAME, implied_settings | overrides)
    reject_inactive_settings(match_rules(recipe, overrides, INACTIVE_RULES))
    spec = resolve_model(recipe.model)
    if spec.directory or spec.model_type != "whisper":
        message = "the setting model must be a Whisper checkpoint, such as openai/whisper-tiny."
        raise spec.make_error("unsupported_student", message, "settings")
    if recipe.encoder.count_frozen_layers(recipe.encoder.count_kept_layers(spec.encoder_layer_count)):
        rule = InactiveRule("distillation.frequency_*", "frozen layers run before augmentation", (0,))
        reject_inactive_settings(match_rules(recipe, overrides, [rule]))
    context = JobContext(
        spec.encoder_layer_count,
        {},
        has_self_training=has_untranscribed,
        is_multilingual=len(teacher.directory.config.languages) > 1,
        is_distributed=is_distributed(),
        has_teacher=True,
    )
    # A student's trained layers are quantized too.
    training_overrides = {key: value for key, value in overrides.items() if key != "encoder.int8"}
    reject_inactive_settings(find_inactive_settings(recipe, RECIPE_NAME, training_overrides, context))
    return recipe


def _adopt_orthography(teacher: ModelDirectory, language_code: str, language: LanguageData) -> LanguageData:
    """Return `language` under the teacher's normalizer, which its labels and its LM depend on."""
    normalizer, split = teacher.load_normalizer(teacher.resolve_language(language_code)), language.split
    train, dev, test = (
        [replace(clip, text=normalizer(clip.utterance.text)) for clip in clips]
        for clips in split.clips_by_split.values()
    )
    teacher_splits, notes = teacher.read_clip_splits(), list(split.notes)
    if new_count := sum(clip.digest not in teacher_splits for clip in test):
        notes.append(
            f"The teacher's corpus lacked {format_count(new_count, 'test clip')}, so its language model "
            "may contain their sentences."
        )
    return replace(
        language, normalizer=normalizer, split=replace(split, train=train, dev=dev, test=test, notes=notes)
    )
