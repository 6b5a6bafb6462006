"""The model and search arguments that `transcribe`, `align`, `evaluate` and `serve` share."""

from collections.abc import Iterable
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewhours.errors import UserError
from fewhours.fileio.reading import read_text

if TYPE_CHECKING:
    from fewhours.inference.recognizer import Recognizer
    from fewhours.lm import LanguageModel

type ModelArgument = str | PathLike[str] | Recognizer[Any]
type LmArgument = LanguageModel | str | Path | None
type HotwordsArgument = Iterable[str] | Path | None


class RecognizerRequest:
    """Validates the arguments immediately, and defers loading until the job's other checks have passed.

    `model` is a name, a directory or a loaded recognizer. `hotwords` are phrases, or the `Path` of a file
    with one phrase per line.
    """

    def __init__(
        self,
        model: ModelArgument,
        lm: LmArgument = None,
        hotwords: HotwordsArgument = None,
        beam: int | None = None,
        hotword_weight: float | None = None,
    ) -> None:
        self.model, self._lm, self._beam, self._hotword_weight = model, lm, beam, hotword_weight
        self.input_paths = [path for path in (model, lm) if isinstance(path, str | PathLike)]
        if isinstance(hotwords, Path):
            self.input_paths.append(hotwords)
            hotwords = read_text(hotwords).splitlines()
        self._hotwords = [hotwords] if isinstance(hotwords, str) else list(hotwords or ())
        if isinstance(model, str | PathLike):
            # With swapped arguments, any later error would blame the other one.
            if Path(model).exists():
                from fewhours.model_store import resolve_model

                resolve_model(self.location)
            return
        if model.directory:
            self.input_paths.append(model.directory.path)
        options = {
            "lm": lm,
            "hotwords": self._hotwords or None,
            "hotword_weight": hotword_weight,
            "beam": beam,
        }
        for parameter, value in options.items():
            if value is not None:
                raise UserError(
                    f"`{parameter}` cannot change a loaded model. Pass it to fewhours.load().",
                    code="model_already_loaded",
                    parameter=parameter,
                )

    @property
    def location(self) -> str:
        """The path or Hugging Face name of the model."""
        if isinstance(self.model, str | PathLike):
            return fspath(self.model)
        return fspath(self.model.directory.path) if self.model.directory else self.model.name

    @property
    def name(self) -> str:
        return Path(self.model if isinstance(self.model, str | PathLike) else self.model.name).resolve().name

    def find_only_language(self) -> str | None:
        """Return the language code of a model that supports exactly one language."""
        if not isinstance(self.model, str | PathLike):
            return None if self.model.normalizer.language == "und" else self.model.normalizer.language
        from fewhours.model_store import resolve_model

        directory = resolve_model(self.location).directory
        language_codes = list(directory.config.languages) if directory else []
        return language_codes[0] if len(language_codes) == 1 else None

    def load(self, lang: str | None) -> Recognizer[Any]:
        if not isinstance(self.model, str | PathLike):
            return self.model.select_language(lang) if lang else self.model
        from fewhours.inference.loading import load

        return load(
            self.location,
            lang,
            lm=self._lm,
            hotwords=self._hotwords,
            hotword_weight=self._hotword_weight,
            beam=self._beam,
        )
