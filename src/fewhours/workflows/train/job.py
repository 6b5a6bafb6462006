"""`train`: from corpora to a scored model directory."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fewhours.corpus import Choices, CorpusSource, Utterance
from fewhours.errors import UserError
from fewhours.fileio.cache import trim_cache
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths
from fewhours.model_store import resolve_model
from fewhours.training.distributed import is_distributed, run_on_main_process
from fewhours.training.recipe import BUILT_IN_RECIPES, flatten_settings
from fewhours.training.settings import Recipe
from fewhours.workflows.train.budget import (
    parse_duration,
    select_recipe_for_budget,
)
from fewhours.workflows.train.data import limit_training_hours, load_training_data, resolve_language
from fewhours.workflows.train.pipeline import find_inactive_settings, resolve_recipe
from fewhours.workflows.train.record import TrainingResult
from fewhours.workflows.train.runner import MODEL_OUTPUT_TYPE, TrainingJob, run_training_job, validate_recipe
from fewhours.workflows.train.setting_checks import (
    JobContext,
    list_file_settings,
    read_inherited_settings,
    reject_inactive_settings,
)
from fewhours.workflows.train.untranscribed import list_recordings, read_untranscribed


def train(
    corpus: CorpusSource | Iterable[CorpusSource],
    lang: str | Iterable[str] = (),
    *,
    out: str | Path,
    text: Paths = (),
    untranscribed: Paths = (),
    hours: Mapping[str, float] | None = None,
    model: str | Path | None = None,
    recipe: str | Path | None = None,
    time: str | None = None,
    settings: Mapping[str, Any] | None = None,
    replacements: str | Path | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    choices: Choices | None = None,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a recognizer, score it on the test split, and write it to the directory `out`.

    `corpus` is a path, an iterable of rows with `audio` and `text`, or a list of either. `text` is extra
    text for the language model, and `untranscribed` is audio for self-training. `hours` limits the training
    audio by language. `settings` overrides the recipe, as in `{"training.epochs": 20}`. `time`, such as
    "20m", selects the recipe and model. `letters` and `keep_case` override the inferred orthography.
    After an interruption or cancellation, the same call resumes from the last checkpoint.
    """
    output_directory, corpora, audio_paths = Path(out), list_corpora(corpus), list_strings(untranscribed)
    if time is not None and (model or recipe or settings):
        raise UserError(
            "`time` selects the recipe. Omit `recipe`, `model` and `settings`.",
            code="conflicting_parameters",
            parameter="time",
        )
    budget_seconds = None if time is None else parse_duration(time)
    overrides = _merge_overrides(settings or {}, model)
    recipe_name = recipe or "laptop"
    corpus_paths = [source for source in corpora if isinstance(source, Path)]
    recipe_path = None if str(recipe_name) in BUILT_IN_RECIPES else recipe_name
    inputs = [*corpus_paths, *audio_paths, replacements, recipe_path]
    with OutputGuard(MODEL_OUTPUT_TYPE, inputs, overwrite) as guard:
        selected_recipe = _apply_implied_settings(recipe_name, overrides)
        has_pretraining = bool(audio_paths) and selected_recipe.untranscribed_method == "pretraining"
        has_self_training = bool(audio_paths) and not has_pretraining
        guard.add_inputs([selected_recipe.model])
        run_on_main_process(lambda: guard.claim_directory(output_directory))
        spec = None if time else resolve_model(selected_recipe.model)
        if spec:
            validate_recipe(
                selected_recipe, spec, has_pretraining=has_pretraining, has_self_training=has_self_training
            )

        def validate_settings(is_multilingual: bool) -> None:
            if spec:
                context = JobContext(
                    spec.encoder_layer_count,
                    read_inherited_settings(spec),
                    has_pretraining=has_pretraining,
                    has_self_training=has_self_training,
                    is_retraining=spec.directory is not None,
                    has_hours_limit=bool(hours),
                    is_multilingual=is_multilingual,
                    is_distributed=is_distributed(),
                )
                reject_inactive_settings(
                    find_inactive_settings(selected_recipe, recipe_name, overrides, context)
                )

        # Only the language count needs the corpus, so all other settings fail before it is read.
        validate_settings(is_multilingual=True)
        recordings = list_recordings(map(Path, audio_paths))
        data = load_training_data(
            corpora,
            list_strings(lang),
            texts=list_strings(text),
            replacements=Path(replacements) if replacements else None,
            letters=letters,
            keep_case=keep_case,
            choices=choices,
            parent=spec.directory if spec else None,
        )
        validate_settings(is_multilingual=len(data) > 1)
        for requested_language, max_hours in (hours or {}).items():
            language_code = resolve_language(requested_language, list(data), "hours")
            data[language_code] = limit_training_hours(
                data[language_code], max_hours, selected_recipe.subset_seed
            )
        input_files = [path for language in data.values() for path in language.input_files]
        run_on_main_process(lambda: guard.add_inputs(input_files))
        if budget_seconds is not None:
            selected_recipe = select_recipe_for_budget(budget_seconds, data, has_self_training)
        job = TrainingJob(
            data,
            selected_recipe,
            read_untranscribed(recordings) if has_pretraining else (),
            self_training_recordings=recordings if has_self_training else (),
            is_standalone=True,
        )
        result = run_training_job(job, output_directory, guard)
    run_on_main_process(trim_cache)
    return result


def _apply_implied_settings(recipe_name: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    """Return the recipe, with the method or schedule selected that the user's settings configure."""
    resolve_recipe(recipe_name, overrides)  # Raises for an invalid setting.
    keys, implied = {*overrides, *list_file_settings(recipe_name, overrides)}, dict[str, Any]()
    sections = {key.partition(".")[0] for key in keys}
    if "pretraining" in sections and sections.isdisjoint(("self_training", "untranscribed_method")):
        implied["untranscribed_method"] = "pretraining"
    sets_schedule = keys & {"training.epochs", "training.least_steps"} or overrides.get("adapting.epochs")
    if sets_schedule and "retraining" not in sections:
        implied["retraining.max_new_fraction"] = 0
    return resolve_recipe(recipe_name, implied | dict(overrides))


def _merge_overrides(settings: Mapping[str, Any], model: str | Path | None) -> dict[str, Any]:
    overrides = flatten_settings(settings)
    if model and overrides.setdefault("model", str(model)) != str(model):
        raise UserError(
            f"`model` is {model}, but `settings` sets model to {overrides['model']}. Remove one.",
            code="conflicting_parameters",
            parameter="model",
        )
    return overrides


def list_strings(values: Paths) -> list[str]:
    return [fspath(values)] if isinstance(values, str | PathLike) else [fspath(value) for value in values]


def list_corpora(corpus: Any) -> list[CorpusSource]:
    """Distinguish one corpus, which may be an iterable of rows, from a list of corpora."""
    if isinstance(corpus, str | PathLike):
        return [Path(corpus)]
    if isinstance(corpus, Mapping) or hasattr(corpus, "columns") or hasattr(corpus, "column_names"):
        return [corpus]
    items = list(corpus)
    if items and isinstance(items[0], Mapping | Utterance):
        return [items]
    return [Path(item) if isinstance(item, str | PathLike) else item for item in items]
