"""The schema of a study file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, ValidationError, model_validator

from fewhours.corpus import Choices
from fewhours.errors import UserError
from fewhours.fileio.versions import check_format_version
from fewhours.training.recipe import read_toml
from fewhours.training.settings import Beam
from fewhours.training.settings_base import Seed, Settings

FORMAT_VERSION = 1

# An arm's name becomes part of a directory name.
Identifier = Annotated[str, Field(pattern=r"^\w[\w.+-]{0,63}$")]


class CorpusConfig(Settings):
    path: str | list[str]
    lang: str
    text: list[str] = Field(default_factory=list)
    replacements: str | None = None
    letters: str | None = None
    keep_case: bool = False
    choices: Choices = Choices()


class ArmConfig(Settings):
    train: list[str] = Field(min_length=1)
    pretrain: list[str] = Field(default_factory=list)
    hours: dict[str, PositiveFloat] = Field(default_factory=dict)
    parent: str | None = Field(default=None, alias="after")
    baseline: str | None = None
    recipe: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)


class StudyConfig(Settings):
    version: int = FORMAT_VERSION
    title: str | None = None
    seeds: list[Seed] = Field(default=[0, 1, 2], min_length=1)
    beams: list[Beam] = Field(default_factory=list)
    recipe: str = "laptop"
    settings: dict[str, Any] = Field(default_factory=dict)
    corpora: dict[Identifier, CorpusConfig]
    arms: dict[Identifier, ArmConfig] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds contains a duplicate")
        arm_names = list(self.arms)
        for index, (name, arm) in enumerate(self.arms.items()):
            if undefined := {*arm.train, *arm.pretrain} - self.corpora.keys():
                raise ValueError(
                    f"arm {name} uses {min(undefined)}, but the corpora are {', '.join(self.corpora)}"
                )
            if unused := arm.hours.keys() - {*arm.train, *arm.pretrain}:
                raise ValueError(f"arm {name} sets hours for {min(unused)}, which it does not use")
            if arm.parent is not None and arm.parent not in arm_names[:index]:
                raise ValueError(f"arm {name} has after = {arm.parent!r}, which must name an earlier arm")
            if arm.baseline is not None and (arm.baseline == name or arm.baseline not in arm_names):
                raise ValueError(f"arm {name} has baseline = {arm.baseline!r}, which must name another arm")
        return self


def read_study_config(path: Path) -> StudyConfig:
    content = read_toml(path)
    check_format_version(content.get("version", FORMAT_VERSION), FORMAT_VERSION, path)
    try:
        return StudyConfig.model_validate(content)
    except ValidationError as error:
        details = [
            (".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, "))
            for detail in error.errors()
        ]
        raise UserError(
            "\n".join(f"{key}: {cause}." if key else f"{cause}." for key, cause in details),
            code="invalid_study_file",
            path=path,
            parameter=details[0][0] or None,
        ) from None


def resolve_study_path(entry: str, study_path: Path) -> Path:
    """Expand `~` and `$VARIABLES` in `entry`, and resolve it against the study file's directory."""
    expanded = os.path.expandvars(entry)
    if match := re.search(r"\$\{?(\w+)", expanded):
        raise UserError(
            f"{entry} uses the undefined environment variable {match[1]}. Set it, or write the path.",
            code="undefined_environment_variable",
            path=study_path,
            parameter=match[1],
        )
    return study_path.parent / Path(expanded).expanduser()
