"""The arguments that take one path or several."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

type StrPath = str | PathLike[str]
type Paths = StrPath | Iterable[StrPath]


def list_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
