"""The models that a project has trained, and the selection of the one that writes drafts."""

from datetime import datetime

from pydantic import BaseModel, Field

from fewhours.projects.records import ProjectRecord


class WerForecast(BaseModel):
    """The expected test WER with `training_minutes` of speech."""

    training_minutes: float
    wer: float
    interval: tuple[float, float]


class TrainedModel(BaseModel):
    """Error rates are in percent."""

    id: str = Field(pattern=r"^[\w-]+$")
    time: datetime
    held_out_id: str
    """Identifies the dev and test clips."""
    verified_minutes: float
    """All verified audio of the project, including dev and test."""
    training_minutes: float
    dev_wer: float
    dev_cer: float
    test_wer: float
    test_cer: float
    forecast: WerForecast | None = None
    settings: dict[str, str | None] = {}
    """The project's settings that determine whether this model can be retrained."""
    text_digests: list[str] = []
    """The sorted hashes of the written texts that training was given."""
    is_adopted: bool = False

    @property
    def letters(self) -> str | None:
        return self.settings.get("letters")


class ModelHistory(ProjectRecord):
    models: list[TrainedModel] = []  # noqa: RUF012

    @property
    def current(self) -> TrainedModel | None:
        return next((model for model in reversed(self.models) if model.is_adopted), None)

    @property
    def comparable_models(self) -> list[TrainedModel]:
        """The models that were scored on the same clips, with the same `letters`, as the last one."""
        keys = [(model.held_out_id, model.letters) for model in self.models]
        return [model for model, key in zip(self.models, keys, strict=True) if key == keys[-1]]
