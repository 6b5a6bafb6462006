"""The stage that builds one language's language model."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fewhours.execution.progress import logger
from fewhours.fileio.cache import hash_source, make_cache_key, read_cached_bytes, write_cached_bytes
from fewhours.fileio.output_manifest import hash_file
from fewhours.lm import LanguageModel
from fewhours.lm.building import build_character_model
from fewhours.lm.preparation import PreparedTexts, prepare_texts
from fewhours.text import Alphabet
from fewhours.training.neural_lm import train_neural_model
from fewhours.training.settings import DecodingSettings
from fewhours.workflows.train.data import LanguageData
from fewhours.workflows.train.stages import open_stage

# Drops the character n-grams of order 4 and above that occur once.
PSEUDO_LABEL_PRUNING = (0, 0, 1)


def write_language_model(
    path: Path | None, language: LanguageData, alphabet: Alphabet, settings: DecodingSettings
) -> LanguageModel | None:
    """Return an LM of the training transcripts, extra texts and pseudo-labels; None if disabled.

    It is also written to `path`, if given. Dev and test sentences are removed from every text.
    """
    if settings.lm == "none":
        return None
    train, dev, test = (
        [clip.utterance.text for clip in clips] for clips in language.split.clips_by_split.values()
    )
    texts = {"training transcripts": train} | {
        name: text.sentences for name, text in language.lm_texts.items()
    }
    inputs = (
        list(texts.items()),
        language.pseudo_labels,
        dev,
        test,
        language.normalizer.to_dict(),
        alphabet.labels,
    )
    source_hash = hash_source("lm", "text", "training.neural_lm", __name__.removeprefix("fewhours."))
    with open_stage(
        make_cache_key("lm", source_hash, *inputs, settings.model_dump(exclude={"beam"}))
    ) as directory:
        cached_path, checksum_path = directory / "model.lm", directory / "checksum"
        if not cached_path.exists() or read_cached_bytes(checksum_path) != hash_file(cached_path).encode():
            logger.info("Building the language model.")
            _build_language_model(texts, language, dev, test, alphabet, settings).save(cached_path)
            write_cached_bytes(checksum_path, hash_file(cached_path).encode())
        if path:
            shutil.copyfile(cached_path, path)
        return LanguageModel.load(cached_path)


def _build_language_model(
    texts: dict[str, list[str]],
    language: LanguageData,
    dev: list[str],
    test: list[str],
    alphabet: Alphabet,
    settings: DecodingSettings,
) -> LanguageModel:
    # The plain model counts its text as it is, with no deduplication or tuned mixture.
    is_tuned = settings.lm == "tuned"

    def prepare(named_texts: Mapping[str, Sequence[str]]) -> PreparedTexts:
        return prepare_texts(
            named_texts, language.normalizer, dev if is_tuned else (), dev + test, alphabet, is_tuned
        )

    prepared = prepare(texts)
    lm = LanguageModel.from_prepared_texts(prepared, language.normalizer, settings.order)
    if language.pseudo_labels:
        # Word n-grams and singletons would memorize each error, and then give it a high confidence.
        prepared = prepare({**texts, "pseudo-labels": language.pseudo_labels})
        lm = replace(lm, text_character_model=build_character_model(prepared, PSEUDO_LABEL_PRUNING))
    return replace(lm, neural_model=train_neural_model(prepared)) if is_tuned and settings.neural else lm
