"""The `lm` commands: building, scoring and converting n-gram language models."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fewhours.corpus import Choices, read_sentences
from fewhours.errors import UserError
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.fileio.tables import COMPRESSED_SUFFIXES, get_table_suffix
from fewhours.lm import LanguageModel, Perplexity
from fewhours.lm.building import TokenUnit
from fewhours.lm.model import validate_model_settings, validate_text_settings
from fewhours.text import Alphabet, infer_normalizer, parse_language_code

ARPA_SUFFIXES = (".arpa", *(f".arpa{suffix}" for suffix in COMPRESSED_SUFFIXES))
OUTPUT_TYPE = "language model"


def build_lm(
    texts: Paths,
    out: str | Path,
    *,
    lang: str = "und",
    order: int = 5,
    unit: TokenUnit = "word",
    arpa: str | Path | None = None,
    dev: str | Path | None = None,
    exclude: Paths = (),
    alphabet: str | Path | None = None,
    prune: Sequence[int] = (),
    vocabulary: int | None = None,
    distinct: bool = False,
    normalized: bool = False,
    letters: str | None = None,
    keep_case: bool = False,
    overwrite: bool = False,
    choices: Choices | None = None,
) -> LanguageModel:
    """Build a model from text files or corpora, write it to `out` and to `arpa`, and return it.

    The parameters are those of `LanguageModel.build`, with paths in place of texts.
    """
    validate_model_settings(order, unit, prune, vocabulary)
    validate_text_settings(normalized, None, letters, keep_case)
    if normalized and lang != "und":
        raise UserError(
            "`lang` has no effect with `normalized`, which uses the text verbatim. Omit one of them.",
            code="conflicting_parameters",
            parameter="lang",
        )
    text_paths, excluded_paths = list_paths(texts), list_paths(exclude)
    output_path, arpa_path = Path(out), Path(arpa) if arpa else None

    def read_all_splits(path: str | Path) -> list[str]:
        return read_sentences(path, choices, include_held_out=True)

    with OutputGuard(OUTPUT_TYPE, [*text_paths, *excluded_paths, dev, alphabet], overwrite) as guard:
        _claim_model_file(guard, output_path)
        guard.claim_file(arpa_path, "arpa", ARPA_SUFFIXES)
        sentences = {str(path): read_sentences(path, choices) for path in text_paths}
        normalizer, parsed_alphabet = None, None
        if not normalized:
            normalizer = infer_normalizer(
                chain(*sentences.values()), lang, letters=letters, keep_case=keep_case
            )
        if alphabet:
            lines = read_all_splits(alphabet)
            parsed_alphabet = Alphabet.from_texts(normalizer.many(lines) if normalizer else lines)
        lm = LanguageModel.build(
            sentences,
            order=order,
            normalizer=normalizer,
            normalized=normalized,
            dev=read_all_splits(dev) if dev else (),
            exclude=[sentence for path in excluded_paths for sentence in read_all_splits(path)],
            alphabet=parsed_alphabet,
            distinct=distinct,
            unit=unit,
            prune=prune,
            vocabulary=vocabulary,
        )
        _write_model_files(guard, lm, [output_path, *filter(None, [arpa_path])])
    return lm


def score_lm(
    model: str | Path, text: str | Path, *, lang: str | None = None, choices: Choices | None = None
) -> Perplexity:
    """Return the perplexity of `model`, a file or a model directory, on the sentences of `text`.

    A model without a normalizer scores the text verbatim, unless `lang` is set.
    """
    lm = _load_model(model, lang)
    sentences = read_sentences(text, choices, include_held_out=True)
    if lang and not lm.normalizer:
        lm = replace(lm, normalizer=infer_normalizer(sentences, lang))
    try:
        return lm.perplexity(sentences)
    except UserError as error:
        error.path = text
        raise


def convert_lm(
    model: str | Path, out: str | Path, *, lang: str | None = None, overwrite: bool = False
) -> LanguageModel:
    """Write `model` to `out`, in the format that its suffix selects, and return the model.

    `lang` selects one language of a model directory.
    """
    if lang and not Path(model).is_dir():
        raise UserError(
            "`lang` selects a language of a model directory, but this is a file. Omit `lang`.",
            code="conflicting_parameters",
            path=model,
            parameter="lang",
        )
    with OutputGuard(OUTPUT_TYPE, [model], overwrite) as guard:
        _claim_model_file(guard, Path(out))
        lm = _load_model(model, lang)
        lm.check_convertible()
        _write_model_files(guard, lm, [Path(out)])
    return lm


def _load_model(model: str | Path, lang: str | None) -> LanguageModel:
    if Path(model).is_dir():
        from fewhours.model_store.directory import ModelDirectory

        if directory := ModelDirectory.find(model):
            model = directory.get_lm_path(directory.resolve_language(lang))
            if model.name in directory.config.checksums:
                directory.verify_file(model.name)
    lm = LanguageModel.load(model)
    if lang and lm.normalizer and lm.normalizer.language != parse_language_code(lang):
        raise UserError(
            f"this model applies its stored normalizer, for {lm.normalizer.language}. Omit `lang`.",
            code="conflicting_parameters",
            path=model,
            parameter="lang",
        )
    return lm


def _claim_model_file(guard: OutputGuard, path: Path) -> None:
    guard.claim_file(path, "out", (".lm", *ARPA_SUFFIXES) if path.suffix else ())


def _write_model_files(guard: OutputGuard, lm: LanguageModel, paths: list[Path]) -> None:
    """Write all of `paths`, or none if one fails."""
    with ExitStack() as stack:
        for path in paths:
            save = lm.save_arpa if get_table_suffix(path) == ".arpa" else lm.save
            save(stack.enter_context(guard.write(path)))
