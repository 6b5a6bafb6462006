"""The public language model: building, saving, loading and scoring."""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from fewhours.errors import UserError
from fewhours.execution.progress import track_progress
from fewhours.lm import kenlm, storage
from fewhours.lm.arpa import read_arpa, write_arpa
from fewhours.lm.building import TokenUnit, build_character_model, build_token_model, build_word_list_model
from fewhours.lm.neural import NeuralModel
from fewhours.lm.preparation import PreparedTexts, TextReport, prepare_texts
from fewhours.lm.sentences import WordIndexer, iter_sentence_batches
from fewhours.lm.tables import EMPTY_TRIE, NgramModel, NgramTables
from fewhours.lm.tokenization import encode_word
from fewhours.lm.trie import MAX_ORDER
from fewhours.lm.unit_detection import SPACE_TOKEN, detect_unit
from fewhours.lm.vocabulary import END, SPECIAL_TOKENS, START, UNKNOWN, Vocabulary
from fewhours.text import Alphabet, Normalizer, infer_normalizer


@dataclass(frozen=True)
class Perplexity:
    """A model's perplexity on a text. `tokens` counts the model's units and each end of sentence.

    `perplexity` excludes OOV tokens, and `perplexity_with_unknown` scores them as `<unk>`.
    A word is OOV if any of its tokens is; `unknown_rate` is the percentage of OOV words.
    """

    sentences: int
    words: int
    tokens: int
    unknown_words: int
    unknown_rate: float
    perplexity: float
    perplexity_with_unknown: float
    unit: TokenUnit


@dataclass(frozen=True, eq=False, repr=False)
class LanguageModel:
    """A back-off n-gram model, with an auxiliary character model that scores OOV words.

    A model from `train` also has a neural character model, which only the CTC beam search uses.
    """

    unit: TokenUnit
    ngrams: NgramModel
    text_character_model: NgramModel | None = None
    normalizer: Normalizer | None = None
    texts: tuple[TextReport, ...] = ()
    text_singleton_rate: float | None = None
    neural_model: NeuralModel | None = None

    @classmethod
    def build(
        cls,
        sentences: Iterable[str] | Mapping[str, Iterable[str]],
        lang: str = "und",
        order: int = 5,
        *,
        normalizer: Normalizer | None = None,
        normalized: bool = False,
        letters: str | None = None,
        keep_case: bool = False,
        dev: Iterable[str] = (),
        exclude: Iterable[str] = (),
        alphabet: Alphabet | None = None,
        distinct: bool = False,
        unit: TokenUnit = "word",
        prune: Sequence[int] = (),
        vocabulary: int | None = None,
    ) -> Self:
        """Estimate a model from raw sentences or paragraphs, or from a mapping of names to such texts.

        Without `normalizer`, one is inferred from the texts, `lang`, `letters` and `keep_case`. With
        `normalized`, each line is used verbatim as one sentence.

        Several texts are interpolated with weights fitted on `dev`, or pooled if `dev` is empty. Sentences
        of `dev` and `exclude` are removed from every text, and `distinct` removes duplicates. A word with a
        character outside `alphabet` becomes `<unk>`. `prune` is the highest count to drop per order, from
        the bigrams up. `vocabulary` is the maximum number of words, or the number of subwords.
        """
        validate_model_settings(order, unit, prune, vocabulary)
        validate_text_settings(normalized, normalizer, letters, keep_case)
        named_texts = sentences if isinstance(sentences, Mapping) else {"text": sentences}
        lines_by_name = {str(name): _iter_lines(text) for name, text in named_texts.items()}
        with track_progress("Building the language model", 2) as advance:
            if not normalized and normalizer is None:
                lines_by_name = {name: list(lines) for name, lines in lines_by_name.items()}
                all_lines = chain.from_iterable(lines_by_name.values())
                normalizer = infer_normalizer(all_lines, lang, letters=letters, keep_case=keep_case)
            texts = prepare_texts(
                lines_by_name, normalizer, _iter_lines(dev), _iter_lines(exclude), alphabet, distinct
            )
            advance(1)
            model = cls.from_prepared_texts(texts, normalizer, order, unit, prune, vocabulary)
            advance(1)
        return model

    @classmethod
    def from_prepared_texts(
        cls,
        texts: PreparedTexts,
        normalizer: Normalizer | None,
        order: int,
        unit: TokenUnit = "word",
        prune: Sequence[int] = (),
        vocabulary: int | None = None,
    ) -> Self:
        with ThreadPoolExecutor(1) as executor:
            future = None if unit == "char" else executor.submit(build_character_model, texts)
            ngrams, (*weights, pooled_weight) = build_token_model(texts, unit, order, prune, vocabulary)
        word_count = sum(report.words for report in texts.reports)
        reports = tuple(
            replace(report, weight=weight + pooled_weight * report.words / word_count)
            for report, weight in zip(texts.reports, weights, strict=True)
        )
        return cls(
            unit, ngrams, future.result() if future else None, normalizer, reports, texts.singleton_rate
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a native file, an ARPA file (plain or compressed) or a KenLM probing binary."""
        path = Path(path)
        try:
            with path.open("rb") as file:
                magic = file.read(len(kenlm.MAGIC))
        except OSError as error:
            raise UserError(
                f"cannot be read ({error.strerror}). Check the path.", code="unreadable_file", path=path
            ) from None
        if magic.startswith(storage.MAGIC):
            return cls._load_native(path)
        if magic == kenlm.MAGIC:
            probing_tables, words, sizes = kenlm.read_probing_file(path)
            tables = NgramTables(EMPTY_TRIE, probing_tables, words.index("<s>"), words.index("</s>"))
            return cls("word", NgramModel(Vocabulary.from_tokens(words), tables, sizes))
        tokens, levels = read_arpa(path)
        unit, space_token = detect_unit(tokens, levels[0])
        if unit == "subword":
            tokens = [token.replace(SPACE_TOKEN, " ") for token in tokens]
        elif unit == "char":
            tokens = [" " if token == space_token else token for token in tokens]
        return cls(unit, NgramModel.from_levels(tokens, levels, index_children=unit == "char"))

    @classmethod
    def _load_native(cls, path: Path) -> Self:
        metadata, arrays = storage.read_arrays(path)
        try:
            ngrams = NgramModel.from_arrays(arrays, "ngrams")
            character_model = NgramModel.from_arrays(arrays, "spelling") if metadata["has_spelling"] else None
            neural_model = NeuralModel.from_arrays(
                arrays, None if metadata["unit"] == "char" else character_model
            )
            reports = tuple(TextReport(**fields) for fields in metadata["texts"])
            unit, rules, singleton_rate = metadata["unit"], metadata["normalizer"], metadata["novelty"]
            if unit not in get_args(TokenUnit) or not (singleton_rate is None or 0 <= singleton_rate <= 1):
                raise ValueError(metadata)
        except KeyError, TypeError, ValueError:
            raise storage.make_corrupt_file_error(path) from None
        try:
            normalizer = None if rules is None else Normalizer.from_dict(rules)
        except UserError as error:
            error.path = path
            raise
        return cls(unit, ngrams, character_model, normalizer, reports, singleton_rate, neural_model)

    def save(self, path: str | Path) -> None:
        """Write the whole model as one native file. A model loaded from a KenLM binary keeps that format."""
        if self.is_kenlm_binary:
            kenlm.write_probing_file(Path(path), self.ngrams.tables.probing)
            return
        metadata = {
            "unit": self.unit,
            "novelty": self.text_singleton_rate,
            "has_spelling": self.text_character_model is not None,
            "normalizer": self.normalizer and self.normalizer.to_dict(),
            "texts": [asdict(report) for report in self.texts],
        }
        storage.write_arrays(Path(path), metadata, self.to_arrays())

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = self.ngrams.to_arrays("ngrams")
        arrays |= self.text_character_model.to_arrays("spelling") if self.text_character_model else {}
        return arrays | (self.neural_model.to_arrays() if self.neural_model else {})

    def save_arpa(self, path: str | Path) -> None:
        """Write the n-grams as ARPA, which cannot hold the character models or the normalizer."""
        self.check_convertible()
        if self.unit != "word" and SPACE_TOKEN in self.vocabulary:
            raise UserError(
                f"the character {SPACE_TOKEN} is in the vocabulary, and a {self.unit} ARPA file uses it for "
                "the space. Write a .lm file instead.",
                code="arpa_space_conflict",
            )
        tokens = [token.replace(" ", SPACE_TOKEN) for token in self.ngrams.vocabulary.tokens]
        write_arpa(Path(path), tokens, self.ngrams.tables.trie)

    def check_convertible(self) -> None:
        """Raise `UserError` if the n-grams cannot be enumerated for writing in another format."""
        if self.is_kenlm_binary:
            raise UserError(
                "a KenLM binary stores only hashes of its n-grams, so it cannot be converted. "
                "Use its source ARPA file.",
                code="kenlm_not_convertible",
            )

    @property
    def is_kenlm_binary(self) -> bool:
        return self.ngrams.tables.trie is EMPTY_TRIE

    @property
    def order(self) -> int:
        return len(self.ngrams.sizes)

    @property
    def vocabulary(self) -> list[str]:
        """The words, subwords or characters, without the special tokens."""
        return [token for token in self.ngrams.vocabulary.tokens if token not in SPECIAL_TOKENS]

    @cached_property
    def character_model(self) -> NgramModel:
        """The character model: estimated from the training text if available, else from the vocabulary."""
        if self.unit == "char":
            return self.ngrams
        return self.text_character_model or build_word_list_model(
            [token.strip() for token in self.vocabulary]
        )

    @cached_property
    def singleton_rate(self) -> float:
        """The fraction of words that are singletons: the Good-Turing estimate of the OOV probability."""
        if self.text_singleton_rate is not None:
            return self.text_singleton_rate
        # About half of a vocabulary is singletons.
        probabilities = sorted(self.ngrams.compute_unigram_probabilities().values())
        return sum(probabilities[: (len(probabilities) + 1) // 2])

    def score(self, sentence: str, *, bos: bool = True, eos: bool = True) -> float:
        """Return the log10 probability of `sentence`, as KenLM does: an OOV word is scored as `<unk>`."""
        words = (self.normalizer(sentence) if self.normalizer else sentence).split()
        start_ids = self._start_ids * bos
        token_ids = [*start_ids, *chain.from_iterable(map(self._encode_word, words))]
        token_ids += [self.ngrams.tables.end] * eos
        log_probs = self.ngrams.compute_log_probs(np.array(token_ids, np.int32))
        return float(log_probs[len(start_ids) :].sum()) / math.log(10)

    def perplexity(self, sentences: Iterable[str]) -> Perplexity:
        """Score raw sentences or paragraphs, split and normalized like the training text."""
        indexer = WordIndexer()
        stream = indexer.encode_sentences(iter_sentence_batches(_iter_lines(sentences), self.normalizer))
        if not len(stream):
            raise UserError("the text has no words to score. Provide another text.", code="empty_text")
        encodings = [[UNKNOWN], self._start_ids, [self.ngrams.tables.end]]
        encodings += map(self._encode_word, indexer.words[len(SPECIAL_TOKENS) :])
        token_ids = np.array([token for word_id in stream.tolist() for token in encodings[word_id]], np.int32)
        log_probs = self.ngrams.compute_log_probs(token_ids)
        is_predicted = np.repeat(stream != START, np.array(list(map(len, encodings)))[stream])
        word_count = int(np.count_nonzero(stream > END))
        oov_count = int(np.array([UNKNOWN in encoding for encoding in encodings])[stream].sum())
        return Perplexity(
            sentences=(len(stream) - word_count) // 2,
            words=word_count,
            tokens=int(is_predicted.sum()),
            unknown_words=oov_count,
            unknown_rate=100 * oov_count / word_count,
            perplexity=_compute_perplexity(log_probs[is_predicted & (token_ids != UNKNOWN)]),
            perplexity_with_unknown=_compute_perplexity(log_probs[is_predicted]),
            unit=self.unit,
        )

    def __repr__(self) -> str:
        return f"<LanguageModel: {sum(self.ngrams.sizes):,} {self.unit} n-grams up to order {self.order}>"

    @property
    def _start_ids(self) -> list[int]:
        return [self.ngrams.tables.start, *(self._encode_word("") if self.unit == "char" else [])]

    def _encode_word(self, word: str) -> list[int]:
        token_ids = self.ngrams.vocabulary.ids
        return [token_ids.get(word, UNKNOWN)] if self.unit == "word" else encode_word(word, token_ids)


def _iter_lines(text: Iterable[str]) -> Iterable[str]:
    return text.splitlines() if isinstance(text, str) else text


def _compute_perplexity(log_probs: NDArray[Any]) -> float:
    return math.exp(min(-log_probs.mean(), 700))


def validate_model_settings(order: int, unit: str, prune: Sequence[int], vocabulary: int | None) -> None:
    """Reject parameters of `LanguageModel.build` that are out of range or would have no effect."""
    if not 1 <= order <= MAX_ORDER:
        parameter, requirement = "order", f"is {order}, but must be from 1 to {MAX_ORDER}"
    elif unit not in get_args(TokenUnit):
        parameter, requirement = "unit", f"is {unit!r}, but must be one of {', '.join(get_args(TokenUnit))}"
    elif list(prune) != sorted(prune) or min(prune, default=0) < 0:
        parameter, requirement = "prune", f"is {list(prune)}, but must be nonnegative and nondecreasing"
    elif len(prune) >= order:
        parameter = "prune"
        requirement = (
            f"is {list(prune)}, but with `order` {order} its maximum length is {order - 1}: "
            "the first threshold is for bigrams, and unigrams are never pruned"
        )
    elif vocabulary is not None and vocabulary < 1:
        parameter, requirement = "vocabulary", f"is {vocabulary}, but must be at least 1"
    elif vocabulary is not None and unit == "char":
        parameter, requirement = "vocabulary", "has no effect if `unit` is char. Omit it"
    else:
        return
    raise UserError(f"`{parameter}` {requirement}.", code="invalid_lm_setting", parameter=parameter)


def validate_text_settings(
    normalized: bool, normalizer: Normalizer | None, letters: str | None, keep_case: bool
) -> None:
    """Reject a combination of normalization parameters in which one would have no effect."""
    inference_parameter = "letters" if letters is not None else "keep_case" if keep_case else None
    is_set = {"normalized": normalized, "normalizer": normalizer is not None, inference_parameter: True}
    names = [name for name, value in is_set.items() if name and value]
    if len(names) > 1:
        raise UserError(
            f"`{names[1]}` has no effect with `{names[0]}`. Omit one of them.",
            code="conflicting_parameters",
            parameter=names[1],
        )
