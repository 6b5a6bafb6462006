"""The provenance of a model: its ancestors, with their revisions and licenses."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from fewhours.errors import UserError
from fewhours.fileio.reading import read_json
from fewhours.model_store.directory import TRAINING_RECORD_FILENAME, Ancestor, ModelDirectory
from fewhours.model_store.hub import HUB_NAME, Snapshot, find_snapshot

# These licenses allow a derived model under any other terms.
_PERMISSIVE_LICENSE = re.compile(r"mit|apache-2\.0|bsd.*|isc|unlicense|cc0-1\.0|cc-by-[\d.]+")


def get_shareable_name(path: Path, snapshot: Snapshot | None) -> str:
    """Return the Hub name, or the directory's own name without the path that contains it."""
    return snapshot.repository if snapshot else path.resolve().name


def trace_lineage(path: Path, snapshot: Snapshot | None, visited: Sequence[Path] = ()) -> list[Ancestor]:
    """Return the model at `path`, followed by every ancestor that can be determined without a request."""
    metadata = _read_card_metadata(path)
    licenses = [
        str(metadata.get("license_name", name) if name == "other" else name)
        for name in _to_list(metadata.get("license"))
    ]
    model = Ancestor(
        name=get_shareable_name(path, snapshot),
        revision=snapshot.commit_hash if snapshot else None,
        licenses=licenses,
        is_on_hub=snapshot is not None,
    )
    directory = ModelDirectory.find(path)
    if directory and directory.config.lineage:
        return [model, *directory.config.lineage]
    parent_names = _read_version_1_parent(path) if directory else _to_list(metadata.get("base_model"))
    visited = [*visited, path.resolve()]
    return [model, *(ancestor for name in parent_names for ancestor in _trace_name(str(name), visited))]


def find_inherited_licenses(lineage: Sequence[Ancestor]) -> list[str]:
    """Return the licenses in `lineage` whose conditions, such as non-commercial use, bind derived models."""
    licenses = dict.fromkeys(name.lower() for ancestor in lineage for name in ancestor.licenses)
    return [name for name in licenses if not _PERMISSIVE_LICENSE.fullmatch(name)]


def _trace_name(name: str, visited: Sequence[Path]) -> list[Ancestor]:
    """Trace a parent that is recorded only by name, so that the revision which was used is unknown."""
    snapshot = None if Path(name).is_dir() else find_snapshot(name)
    path = snapshot.path if snapshot else Path(name)
    if path.resolve() in visited:
        return []
    if path.is_dir():
        parent, *ancestors = trace_lineage(path, snapshot, visited)
        return [parent.model_copy(update={"revision": None}), *ancestors]
    # `PureWindowsPath` splits at both kinds of separator.
    return [Ancestor(name=name if HUB_NAME.fullmatch(name) else PureWindowsPath(name).name)]


def _read_version_1_parent(path: Path) -> list[str]:
    with suppress(UserError, KeyError, TypeError):
        return [read_json(path / TRAINING_RECORD_FILENAME)["recipe"]["model"]]
    return []


def _read_card_metadata(path: Path) -> dict[str, Any]:
    """Return the YAML front matter of the model card; empty if it is absent or malformed."""
    if not (path / "README.md").is_file():
        return {}
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    with suppress(OSError, ValueError, YAMLError):
        return metadata_load(path / "README.md") or {}
    return {}


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
