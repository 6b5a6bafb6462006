"""Reading a built-in or custom recipe, and applying the user's overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fewhours.errors import UserError
from fewhours.fileio.reading import read_text
from fewhours.training.settings import Recipe

BUILT_IN_RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}


def read_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in recipe or a TOML file. `overrides` has dotted keys, such as `training.epochs`."""
    settings = _add_implied_settings(read_recipe_settings(name))
    return _validate_settings(settings | _add_implied_settings(flatten_settings(overrides or {})))


def read_recipe_settings(name: str | Path) -> dict[str, Any]:
    """Return the validated settings that the recipe's file lists, by dotted key."""
    path = BUILT_IN_RECIPES.get(str(name), Path(name))
    if not path.is_file():
        raise UserError(
            f"`recipe` {name} does not exist. Use a TOML file or one of: {', '.join(BUILT_IN_RECIPES)}.",
            code="recipe_not_found",
            parameter="recipe",
        )
    settings = flatten_settings(read_toml(path))
    _validate_settings(settings, path)
    return settings


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        has_backslash = "\\" in error.doc.split("\n")[error.lineno - 1]
        remedy = " Write a path that has backslashes in single quotes." if has_backslash else ""
        raise UserError(
            f"invalid TOML at column {error.colno}: {error.msg}.{remedy}",
            code="invalid_toml",
            path=path,
            line=error.lineno,
        ) from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings. A value is TOML, except that a string needs no quotes."""
    overrides = {}
    for assignment in assignments:
        key, separator, value = map(str.strip, assignment.partition("="))
        if not separator:
            raise UserError(
                f"`settings` {assignment!r} must have the form KEY=VALUE, such as training.epochs=20.",
                code="invalid_assignment",
                parameter="settings",
            )
        try:
            overrides[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = value
    return overrides


def flatten_settings(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested tables to one dictionary with dotted keys."""
    settings: dict[str, Any] = {}
    for key, value in tables.items():
        settings |= (
            flatten_settings(value, f"{prefix}{key}.")
            if isinstance(value, Mapping)
            else {prefix + key: value}
        )
    return settings


def _add_implied_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """An explicit epoch count or batch size is exact, unless the setting that varies it is explicit too."""
    implied: dict[str, Any] = {"training.least_steps": 0} if "training.epochs" in settings else {}
    if "training.batch_seconds" in settings:
        implied["training.min_batch_fraction"] = 1.0
    if settings.get("adapting.epochs"):
        implied["adapting.max_hours"] = 0
    return implied | settings


def _validate_settings(settings: dict[str, Any], path: Path | None = None) -> Recipe:
    valid_keys = list(flatten_settings(Recipe().model_dump()))
    tables: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in valid_keys:
            matches = [name for name in valid_keys if name.endswith(f".{key}")]
            matches = matches or get_close_matches(key, valid_keys, 1)
            hint = f"Did you mean {matches[0]}?" if matches else f"The settings are {', '.join(valid_keys)}."
            raise UserError(
                f"unknown setting {key}. {hint}", code="unknown_setting", path=path, parameter=key
            )
        section, _, name = key.rpartition(".")
        (tables.setdefault(section, {}) if section else tables)[name] = value
    try:
        return Recipe.model_validate(tables)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"][:2]))
        raise UserError(
            f"{key} cannot be {detail['input']!r}. {detail['msg']}.",
            code="invalid_setting",
            path=path,
            parameter=key,
        ) from None
