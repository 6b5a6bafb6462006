"""Inferring train, dev and test from the names of files and directories."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from fewhours.corpus.utterance import SplitName
from fewhours.execution.progress import logger

SPLIT_ALIASES: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}

_WORD = re.compile(r"[^\W\d_]+")


def parse_split_name(name: str) -> SplitName | None:
    """Return the split in a name such as `dev`, `train-clean-100`, `ml_test.tsv` or `test_data_01`."""
    splits = [SPLIT_ALIASES[word] for word in _WORD.findall(name.lower()) if word in SPLIT_ALIASES]
    # The last word takes precedence: old Common Voice has `cv-valid-train`, and Kaldi recipes `train_dev`.
    return splits[-1] if splits else None


def get_name_qualifiers(name: str) -> tuple[str, ...]:
    """Return the words of `name` other than split names: `("ml",)` for `ml_test_01`."""
    return tuple(word for word in _WORD.findall(name.lower()) if word not in SPLIT_ALIASES)


def infer_split(
    name: str, sibling_splits: Collection[SplitName | None], *, is_inside_split: bool = False
) -> SplitName | None:
    """Return the split in `name` if `sibling_splits`, which include its own, confirm it.

    `Dev`, `Val Smith` and `mic test` may be speakers or sessions; `train` or `test` alone is neither.
    """
    split = parse_split_name(name)
    if split is None or SPLIT_ALIASES.get(name.lower()) in ("train", "test"):
        return split
    has_train_and_held_out = "train" in sibling_splits and len({*sibling_splits} - {None}) > 1
    return split if has_train_and_held_out or (None not in sibling_splits and not is_inside_split) else None


def infer_directory_splits(directories: Collection[Path], root: Path) -> dict[Path, SplitName | None]:
    """Return each directory's split. The name of `root` counts only if it is exactly a split name."""
    children: dict[Path, set[str]] = defaultdict(set)
    for directory in directories:
        names = directory.relative_to(root).parts
        for depth, name in enumerate(names):
            children[root.joinpath(*names[:depth])].add(name)
    root_name = (root.resolve() if ".." in root.parts else root.absolute()).name
    splits = {root: SPLIT_ALIASES.get(root_name.lower())}
    for parent in sorted(children, key=lambda directory: len(directory.parts)):
        sibling_splits = set(map(parse_split_name, children[parent]))
        for name in sorted(children[parent]):
            split = infer_split(name, sibling_splits, is_inside_split=bool(splits[parent]))
            splits[parent / name] = split or splits[parent]
            if not splits[parent / name]:
                warn_unconfirmed_split(parent / name)
    return splits


def warn_unconfirmed_split(path: Path) -> None:
    """Warn if the name of `path`, which is not treated as a split, contains dev or test."""
    if (split := parse_split_name(path.name)) in ("dev", "test"):
        logger.warning(
            "%s is not treated as the %s split, because there is no train split beside it. If it is that "
            "split, name the remaining data 'train'.",
            path,
            split,
        )
