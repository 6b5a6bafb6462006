"""Creating the recognizer of a loaded Whisper model."""

from collections.abc import Sequence
from dataclasses import replace

from fewhours.decoding import Decoder, Weights
from fewhours.decoding.fusion import append_unknown_label
from fewhours.decoding.joint import JointSearch
from fewhours.decoding.joint_weights import JointWeights
from fewhours.execution.progress import logger
from fewhours.inference.whisper import DETECT_LANGUAGE, WhisperRecognizer
from fewhours.lm import LanguageModel
from fewhours.model_store.architectures import LoadedWhisperModel
from fewhours.model_store.directory import CONFIG_FILENAME, ModelDirectory, PretrainedSettings
from fewhours.text import Alphabet, Normalizer

# An LM or a hotword can only select among the hypotheses that the beam keeps.
MIN_BEAM_WITH_LM = 5


def create_whisper_recognizer(
    model: LoadedWhisperModel,
    directory: ModelDirectory | None,
    normalizer: Normalizer,
    lm: LanguageModel | None,
    weights: Weights | None,
    hotwords: Sequence[str],
    beam: int | None,
) -> WhisperRecognizer:
    """Use the tuned settings of `directory`, or for a checkpoint its suppressed tokens and greedy search."""
    language = model.config.languages.get(model.language_code)
    pretrained = model.config.pretrained or PretrainedSettings()
    labels = model.labels or _collect_labels(lm, hotwords)
    if beam is None:
        has_untuned_scorer = hotwords or (lm and not weights) or (lm and not language)
        beam = max(language.beam if language else 1, MIN_BEAM_WITH_LM if has_untuned_scorer else 1)
    suppressed = pretrained.suppress_tokens, pretrained.begin_suppress_tokens
    without_lm = JointSearch(
        model.runner, model.tokenizer, normalizer, labels, None, JointWeights(), beam, *suppressed
    )
    scorer = (
        Decoder(append_unknown_label(labels), lm, weights=weights, hotwords=hotwords)
        if lm or hotwords
        else None
    )
    with_lm = replace(without_lm, lm_decoder=scorer)
    if directory and language and (tuned := language.whisper):
        with directory.translate_errors(CONFIG_FILENAME):
            with_lm = replace(
                with_lm, joint_weights=JointWeights(**tuned.joint_weights), is_rescoring=tuned.rescores
            )
            without_lm = replace(
                without_lm,
                joint_weights=JointWeights(**tuned.joint_weights_without_lm),
                is_rescoring=tuned.rescores_without_lm,
            )
    prefix = model.prefix or _create_detection_prefix(model)
    return WhisperRecognizer(model.runner, prefix, with_lm, without_lm)


def _collect_labels(lm: LanguageModel | None, hotwords: Sequence[str]) -> Sequence[str]:
    """Return an alphabet for a checkpoint, which has none: the characters of the LM and the hotwords."""
    characters = (
        [token.lower() for token in lm.character_model.vocabulary.tokens if len(token) == 1] if lm else []
    )
    return Alphabet.from_texts([*characters, *hotwords]).labels


def _create_detection_prefix(model: LoadedWhisperModel) -> list[int]:
    if model.language_code != "und":
        logger.warning(
            "This Whisper model has no language token for %s, so it will detect the language of each chunk.",
            model.language_code,
        )
    start_token, _, *task_tokens = model.tokenizer.build_prefix("en")
    return [start_token, DETECT_LANGUAGE, *task_tokens]
