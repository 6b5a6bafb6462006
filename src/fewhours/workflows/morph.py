"""The `morph` commands: training a morph model, and splitting and joining text files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.fileio.reading import read_text
from fewhours.fileio.tables import get_table_suffix
from fewhours.fileio.writing import write_text
from fewhours.text import infer_normalizer
from fewhours.text.morphs import MorphModel, join_morphs

if TYPE_CHECKING:
    from fewhours.corpus import Choices


@dataclass(frozen=True)
class MorphStatistics:
    """Token and type counts of the training text, as words and as morphs. The field names are JSON keys."""

    words: int
    distinct_words: int
    morphs: int
    distinct_morphs: int


def train_morphs(
    sources: Paths,
    out: str | Path,
    *,
    lang: str = "und",
    letters: str | None = None,
    keep_case: bool = False,
    overwrite: bool = False,
    choices: Choices | None = None,
) -> MorphStatistics:
    """Train a morph model on text files or corpora, without their dev and test splits; write it to `out`."""
    from fewhours.corpus import read_sentences

    source_paths, output_path = list_paths(sources), Path(out)
    with OutputGuard("morph model", source_paths, overwrite) as guard:
        guard.claim_file(output_path, "out", [".json"] if output_path.suffix else [])
        sentences = [sentence for path in source_paths for sentence in read_sentences(path, choices)]
        texts = infer_normalizer(sentences, lang, letters=letters, keep_case=keep_case).many(sentences)
        model = MorphModel.train(texts)
        with guard.write(output_path) as temporary_path:
            model.save(temporary_path)
    text = " ".join(texts)
    words, morphs = text.split(), model.split_into_tokens(text).split()
    return MorphStatistics(len(words), len(set(words)), len(morphs), len(set(morphs)))


def split_morph_file(
    model: str | Path, text: str | Path, out: str | Path | None = None, *, overwrite: bool = False
) -> str:
    """Return the file `text` with its morph boundaries marked, and write that to `out` if it is set.

    `model` is a morph model, or a model directory that contains one.
    """
    model_path = Path(model)
    if model_path.is_dir():
        from fewhours.model_store.directory import MORPHS_FILENAME, ModelDirectory

        directory = ModelDirectory.find(model_path)
        if directory and directory.config.has_morphs:
            directory.verify_file(MORPHS_FILENAME)
        model_path /= MORPHS_FILENAME
    with OutputGuard("morph text", [model, text], overwrite) as guard:
        return _transform_file(guard, Path(text), out, MorphModel.load(model_path).split)


def join_morph_file(text: str | Path, out: str | Path | None = None, *, overwrite: bool = False) -> str:
    """Invert `split_morph_file`."""
    with OutputGuard("morph text", [text], overwrite) as guard:
        return _transform_file(guard, Path(text), out, join_morphs)


def _transform_file(
    guard: OutputGuard, input_path: Path, out: str | Path | None, transform: Callable[[str], str]
) -> str:
    output_path = Path(out) if out else None
    if output_path:
        # The output is plain text in the input's format.
        suffixes = sorted({".txt", get_table_suffix(input_path)} - {""})
        guard.claim_file(output_path, "out", suffixes if output_path.suffix else [])
    result = transform(read_text(input_path))
    if output_path:
        with guard.write(output_path) as temporary_path:
            write_text(temporary_path, result)
    return result
