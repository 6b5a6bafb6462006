"""`load`: from a model name to a recognizer."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fewhours.decoding import Decoder, Weights
from fewhours.decoding.calibration import WordFeatures, parse_coefficients
from fewhours.decoding.decoder import DEFAULT_BEAM, MAX_BEAM, get_default_weights
from fewhours.decoding.hub import read_language_model_folder
from fewhours.decoding.weights import MAX_WEIGHT
from fewhours.errors import UserError
from fewhours.inference.ctc import CtcRecognizer, SearchConfig
from fewhours.inference.recognizer import Recognizer
from fewhours.lm import LanguageModel
from fewhours.model_store import ModelSpec, resolve_model
from fewhours.model_store.architectures import LoadedModel, LoadedWhisperModel
from fewhours.model_store.directory import CONFIG_FILENAME, ModelDirectory
from fewhours.models.devices import Device
from fewhours.postprocessing.postprocessor import Postprocessor, format_postprocessor_filename
from fewhours.text import Normalizer


def load(
    model: str | Path | ModelSpec,
    lang: str | None = None,
    *,
    lm: LanguageModel | str | Path | None = None,
    weights: Weights | Mapping[str, float] | None = None,
    hotwords: Iterable[str] = (),
    hotword_weight: float | None = None,
    beam: int | None = None,
    device: Device | None = None,
    runtime: str | None = None,
) -> Recognizer[Any]:
    """Load a model directory, a Whisper or CTC checkpoint, or a LoRA adapter, by path or Hugging Face name.

    `lm` replaces the model's LM, and `weights` the decoder weights. `hotwords` are phrases to boost, by
    `hotword_weight` nats per character. `device` is a torch device such as "cpu" or "cuda:1", and
    `runtime` is "onnx" or "torch".
    """
    if beam is not None and not 1 <= beam <= MAX_BEAM:
        raise UserError(
            f"`beam` is {beam}, but must be from 1 to {MAX_BEAM:,}.", code="invalid_beam", parameter="beam"
        )
    weights = _parse_weights(weights) if isinstance(weights, Mapping) else weights
    hotwords = [hotwords] if isinstance(hotwords, str) else list(hotwords)
    _validate_hotword_weight(hotword_weight, hotwords)
    lm, default_weights = _load_user_lm(lm)
    spec = resolve_model(model)
    loaded_model = spec.load(lang, device, runtime)
    has_user_search = bool(lm or weights)
    if lm is None:
        lm, default_weights = load_bundled_lm(spec, loaded_model.language_code)
    if weights and not (lm or hotwords):
        raise UserError(
            "`weights` has no effect, because the model has no LM. Set `lm` too.",
            code="weights_without_lm",
            parameter="weights",
        )
    if lm and lm.neural_model and isinstance(loaded_model, LoadedWhisperModel):
        # Whisper's search has no neural term, so it must not get the default weights that assume one.
        lm = replace(lm, neural_model=None)
    weights = weights or default_weights
    if hotword_weight is not None:
        weights = replace(weights or get_default_weights(lm), hotword=hotword_weight)
    # The calibration was fitted with the model's own LM and weights.
    calibration = None if has_user_search else _load_calibration(spec, loaded_model.language_code)
    recognizer = create_recognizer(spec, loaded_model, lm, weights, hotwords, beam, calibration)
    recognizer.name = spec.name if isinstance(model, ModelSpec) else str(model)
    return recognizer


def create_recognizer(
    spec: ModelSpec,
    model: LoadedModel,
    lm: LanguageModel | None = None,
    weights: Weights | None = None,
    hotwords: Iterable[str] = (),
    beam: int | None = None,
    calibration: WordFeatures | None = None,
) -> Recognizer[Any]:
    language_code = model.language_code
    language = model.config.languages.get(language_code)
    directory = spec.directory if language else None
    normalizer = (
        directory.load_normalizer(language_code) if directory else Normalizer.for_language(language_code)
    )
    written_hotwords = list(hotwords)
    hotwords = normalizer.many(written_hotwords)
    recognizer: Recognizer[Any]
    if isinstance(model, LoadedWhisperModel):
        from fewhours.inference.whisper_loading import create_whisper_recognizer

        recognizer = create_whisper_recognizer(model, directory, normalizer, lm, weights, hotwords, beam)
    else:
        search = None
        if lm or hotwords or beam:
            decoder = Decoder(model.labels, lm, blank=model.blank_index, weights=weights, hotwords=hotwords)
            search = SearchConfig(decoder, beam or (language.beam if language else DEFAULT_BEAM))
        recognizer = CtcRecognizer(model.runner, model.labels, model.blank_index, normalizer, search)
        if calibration is not None:
            recognizer.search = replace(recognizer.search, calibration=calibration)
    recognizer.runtime, recognizer.directory = model.runtime, directory
    if directory:
        recognizer.postprocessor = load_postprocessor(directory, language_code)
    if hotwords:
        vocabulary = lm.ngrams.vocabulary.ids if lm else {}
        recognizer.postprocessor = recognizer.postprocessor.with_spellings(
            written_hotwords, vocabulary, normalizer
        )
    return recognizer


def load_postprocessor(directory: ModelDirectory, language_code: str) -> Postprocessor:
    """Return the model's postprocessor. A version 1 directory has none, and gets the default."""
    filename = format_postprocessor_filename(language_code)
    if filename not in directory.config.checksums:
        return Postprocessor()
    with directory.translate_errors(filename):
        return Postprocessor.load(directory.verify_file(filename))


def load_bundled_lm(spec: ModelSpec, language_code: str) -> tuple[LanguageModel | None, Weights | None]:
    """Return the LM that comes with the model, and its decoder weights; None for both if there is none."""
    directory = spec.directory
    if directory is None:
        has_lm = (spec.path / "language_model").is_dir()
        return read_language_model_folder(spec.path) if has_lm else (None, None)
    language = directory.config.languages.get(language_code)
    if language is None or not language.decoder_weights:
        return None, None
    with directory.translate_errors(CONFIG_FILENAME):
        weights = _parse_weights(language.decoder_weights)
    return LanguageModel.load(directory.verify_file(directory.get_lm_path(language_code).name)), weights


def _load_calibration(spec: ModelSpec, language_code: str) -> WordFeatures | None:
    directory = spec.directory
    language = directory.config.languages.get(language_code) if directory else None
    if directory is None or language is None or language.calibration is None:
        return None
    with directory.translate_errors(CONFIG_FILENAME):
        return parse_coefficients(language.calibration)


def _load_user_lm(lm: LanguageModel | str | Path | None) -> tuple[LanguageModel | None, Weights | None]:
    if not isinstance(lm, str | Path):
        return lm, None
    return read_language_model_folder(lm) if Path(lm).is_dir() else (LanguageModel.load(lm), None)


def _validate_hotword_weight(hotword_weight: float | None, hotwords: list[str]) -> None:
    if hotword_weight is None:
        return
    if not 0 <= hotword_weight <= MAX_WEIGHT:
        raise UserError(
            f"`hotword_weight` is {hotword_weight}, but must be from 0 to {MAX_WEIGHT}.",
            code="invalid_hotword_weight",
            parameter="hotword_weight",
        )
    if not hotwords:
        raise UserError(
            "`hotword_weight` has no effect without hotwords. Set `hotwords` too.",
            code="weight_without_hotwords",
            parameter="hotword_weight",
        )


def _parse_weights(values: Mapping[str, float]) -> Weights:
    valid_keys = [field.name for field in fields(Weights)]
    if unknown_keys := [key for key in values if key not in valid_keys]:
        raise UserError(
            f"{unknown_keys[0]!r} is not a key of decoder_weights. The keys are: {', '.join(valid_keys)}.",
            code="unknown_decoder_weight",
            parameter="weights",
        )
    return Weights(**values)
