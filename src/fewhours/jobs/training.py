"""The `train` job: train on the verified text, compare on dev, and redraft if the new model is adopted."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fewhours.corpus import Utterance, inspect
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.reading import read_json
from fewhours.jobs.drafting import draft_recordings
from fewhours.jobs.request import JobRequest
from fewhours.jobs.training_data import TrainingData
from fewhours.model_store.directory import TRAINING_RECORD_FILENAME, ModelDirectory
from fewhours.projects.model_history import TrainedModel, WerForecast
from fewhours.projects.project import Project
from fewhours.text import Normalizer
from fewhours.workflows.evaluate import evaluate
from fewhours.workflows.train.dev_search import has_worse_rates
from fewhours.workflows.train.job import train
from fewhours.workflows.train.record import TrainingResult

# The current model is retrained only while these settings are unchanged.
MODEL_SETTINGS = {"language", "letters", "base_model", "recipe"}


def run_job(project: Project, request: JobRequest) -> dict[str, Any]:
    history = project.read_model_history()
    # A job that was interrupted while redrafting has already recorded its model.
    if not (history.models and history.models[-1].id == request.id):
        history.models.append(_train_model(project, request.id))
        history.write(project.models_path)
    is_adopted = history.models[-1].is_adopted
    return {"is_adopted": is_adopted} | (draft_recordings(project) if is_adopted else {})


def _train_model(project: Project, model_id: str) -> TrainedModel:
    settings, directory = project.settings, project.get_model_directory(model_id)
    if not settings.language:
        raise UserError("Set the project's `language` first.", code="language_required", parameter="language")
    data, current = TrainingData(project, model_id, settings.language), project.find_current_model()
    model_settings = settings.model_dump(include=MODEL_SETTINGS)
    starting_model: str | Path | None = settings.base_model
    # A model with other held-out clips may have trained on the present ones.
    if current and (current.held_out_id, current.settings) == (data.held_out_id, model_settings):
        starting_model = project.get_model_directory(current.id)
    # Text that is added during training must still count as a change afterwards.
    text_digests = project.texts.list_digests()
    result = train(
        data.utterances,
        settings.language,
        out=directory,
        text=project.texts.list_paths(),
        untranscribed=_list_untranscribed(project) if settings.self_training else (),
        model=starting_model,
        recipe=settings.recipe,
        letters=settings.letters,
        overwrite=True,
    )
    dev_wer, dev_cer = result.summary.dev_wer, result.summary.dev_cer
    if dev_wer is None or dev_cer is None:
        evaluation = evaluate(directory, data.utterances, "dev", settings.language, letters=settings.letters)
        dev_wer, dev_cer = evaluation.wer, evaluation.cer
    [splits] = read_json(directory / TRAINING_RECORD_FILENAME)["data"].values()
    model = TrainedModel(
        id=model_id,
        time=datetime.now(UTC),
        held_out_id=data.held_out_id,
        verified_minutes=round(data.verified_minutes, 2),
        training_minutes=round(splits["train"]["seconds"] / 60, 2),
        dev_wer=dev_wer,
        dev_cer=dev_cer,
        test_wer=result.wer,
        test_cer=result.cer,
        forecast=_get_forecast(result),
        settings=model_settings,
        text_digests=text_digests,
    )
    # Retraining scores its starting model again, with the orthography that the new text implies.
    retraining = result.summary.retraining
    if retraining and retraining.parent_dev_wer is not None and starting_model != settings.base_model:
        model.is_adopted = retraining.kept_from_parent != "network and language model"
    else:
        model.is_adopted = is_improvement(project, model, data.utterances)
    return model


def is_improvement(project: Project, model: TrainedModel, utterances: Sequence[Utterance]) -> bool:
    """Return False if `model` is worse on dev than the one that writes drafts."""
    # The current model would keep writing an orthography that the user has replaced.
    if (current := project.find_current_model()) and current.letters != model.letters:
        return True
    if current and current.held_out_id == model.held_out_id:
        return not has_worse_rates((model.dev_wer, model.dev_cer), (current.dev_wer, current.dev_cer))
    if not (draft_model := project.find_draft_model()):
        return True
    language, letters = project.settings.language, project.settings.letters
    dev_clips = inspect([item for item in utterances if item.split == "dev"], Normalizer.for_language("und"))
    try:
        draft_directory = ModelDirectory.find(Path(draft_model.location))
        splits = draft_directory.read_clip_splits() if draft_directory else {}
        if not (unseen := [clip.utterance for clip in dev_clips if splits.get(clip.digest) != "train"]):
            return True
        previous = evaluate(draft_model.location, unseen, "all", language, letters=letters)
    except UserError as error:
        logger.warning("The previous model could not be scored, so the new one replaces it. %s", error)
        return True
    new = evaluate(project.get_model_directory(model.id), unseen, "all", language, letters=letters)
    return not has_worse_rates((new.wer, new.cer), (previous.wer, previous.cer))


def _list_untranscribed(project: Project) -> list[Path]:
    """`train` excludes the spans of these recordings that are in train, dev or test."""
    return [
        item.audio_path
        for item in project.select_recordings(None)
        if item.summary.compute_verified_fraction(item.duration_seconds) < 1
    ]


def _get_forecast(result: TrainingResult) -> WerForecast | None:
    if not (forecast := next(iter(result.forecasts.values()), None)):
        return None
    return WerForecast(
        training_minutes=round(forecast.speech_seconds / 60, 2), wer=forecast.wer, interval=forecast.interval
    )
