"""The `language_model/` directory of a Hugging Face checkpoint, as `Wav2Vec2ProcessorWithLM` saves it."""

from dataclasses import replace
from pathlib import Path

from fewhours.decoding.weights import Weights
from fewhours.errors import UserError
from fewhours.fileio.reading import read_json
from fewhours.lm import LanguageModel

DIRECTORY_NAME = "language_model"
PYCTCDECODE_BETA = 1.5
_SUFFIXES = (".bin", ".binary", ".arpa", ".arpa.gz")


def read_language_model_folder(directory: str | Path) -> tuple[LanguageModel, Weights]:
    """Read the model and weights from a `language_model/` directory, or from the checkpoint that has one.

    `unigrams.txt` is ignored: it repeats the model's vocabulary, which pyctcdecode cannot list.
    """
    directory = Path(directory)
    if (directory / DIRECTORY_NAME).is_dir():
        directory /= DIRECTORY_NAME
    model_paths = [path for suffix in _SUFFIXES for path in sorted(directory.glob(f"[!.]*{suffix}"))]
    if not model_paths:
        raise UserError(
            f"no {', '.join(_SUFFIXES)} file was found. Download the checkpoint again.",
            code="lm_file_not_found",
            path=directory,
        )
    # One model is often stored in two formats, and the binary loads faster.
    if len({path.name.split(".")[0] for path in model_paths}) > 1:
        names = ", ".join(path.name for path in model_paths)
        raise UserError(
            f"there are several language models ({names}). Select one with `lm`.",
            code="ambiguous_lm_file",
            path=directory,
            parameter="lm",
        )
    try:
        lm = LanguageModel.load(model_paths[0])
    except UserError:
        # A binary in an unsupported layout may have an ARPA file in the same directory.
        if len(model_paths) == 1:
            raise
        lm = LanguageModel.load(model_paths[-1])
    return lm, _read_weights(directory / "attrs.json", Weights.from_singleton_rate(lm.singleton_rate))


def _read_weights(path: Path, defaults: Weights) -> Weights:
    """Map alpha to `lm`, and the offset of beta from its default to `word`: `letter` covers the rest."""
    if not path.exists():
        return defaults
    attributes = read_json(path)
    try:
        alpha, beta = float(attributes["alpha"]), float(attributes["beta"])
        letter, word = defaults.letter * alpha / defaults.lm, defaults.word + beta - PYCTCDECODE_BETA
        return replace(defaults, lm=alpha, word=word, letter=letter)
    except KeyError, TypeError, ValueError:
        raise UserError(
            "alpha and beta must be numbers from -20 to 20. Restore the file.",
            code="invalid_lm_attributes",
            path=path,
        ) from None
