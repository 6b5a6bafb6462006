"""Checking for free disk space before work starts."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from fewhours.errors import UserError


class DiskRequirement(NamedTuple):
    path: Path
    """The directory that will be written; it need not exist."""
    byte_count: float
    purpose: str
    remedy: str
    """How to select another disk, such as "set HF_HOME"."""


def check_disk_space(requirements: Iterable[DiskRequirement]) -> None:
    """Raise `UserError` if the requirements on any one file system exceed its free space in total."""
    groups: dict[int, tuple[Path, list[DiskRequirement]]] = {}
    for requirement in requirements:
        path = requirement.path.absolute()
        ancestor = next(filter(Path.exists, (path, *path.parents)), path)
        groups.setdefault(ancestor.stat().st_dev, (ancestor, []))[1].append(requirement)
    for ancestor, group in groups.values():
        usage, required_bytes = shutil.disk_usage(ancestor), sum(item.byte_count for item in group)
        # Some network file systems report a capacity of 0.
        if usage.total and required_bytes > usage.free:
            purposes = ", ".join(f"{_format_bytes(item.byte_count)} for {item.purpose}" for item in group)
            remedies = " or ".join(dict.fromkeys(item.remedy for item in group))
            raise UserError(
                f"the disk has {_format_bytes(usage.free)} free, but needs {purposes}. "
                f"Free {_format_bytes(required_bytes - usage.free)}, or {remedies} to use another disk.",
                code="insufficient_disk_space",
                path=group[0].path,
            )


def _format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{max(byte_count / 1e6, 0.1):.1f} MB"
