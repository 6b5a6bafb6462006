"""The mapping of a model's labels, a language model and the user's word lists to common symbols."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from fewhours.decoding.hotwords import build_automaton, compute_scale
from fewhours.decoding.labels import Labels
from fewhours.decoding.scorer import CHARACTERS, END_SYMBOL, NO_MODEL, SPACE_SYMBOL, SUBWORDS, WORDS, Scorer
from fewhours.decoding.search import NO_LABEL, LabelColumns
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.errors import UserError
from fewhours.lm import LanguageModel
from fewhours.lm.tables import EMPTY_TRIE, NgramTables
from fewhours.lm.trie import ROOT_STATE
from fewhours.lm.unit_detection import is_alphabet
from fewhours.lm.vocabulary import END, SPACE_CODE_POINT, START, UNKNOWN, build_hash_table, compute_hashes
from fewhours.text import Normalizer, decompose_hangul, infer_normalizer
from fewhours.text.characters import BRACKETS, is_mark

# The minimum fraction of the language model's character probability that the labels must cover.
MIN_COVERAGE = 0.5
# In nats. Rarer characters are noise in the text, and must not get a large bonus.
MAX_SURPRISAL = 4.0
WORD_SAMPLE_SIZE = 20_000

_NO_TABLE = np.frombuffer(b"", np.uint64)
_UNITS = {"char": CHARACTERS, "subword": SUBWORDS, "word": WORDS}


class SymbolTable:
    """The labels' characters, mapped to the language model's case and numbered for the search."""

    def __init__(self, labels: Labels, lm: LanguageModel | None) -> None:
        if lm and lm.unit == "word":
            _reject_subword_vocabulary(lm.vocabulary[:WORD_SAMPLE_SIZE])
        self._labels, self._lm = labels, lm
        characters = sorted(set("".join(labels.spellings)) - {" "})
        self._normalizer = (lm.normalizer if lm else None) or _create_label_normalizer(characters)
        self._frequencies = _compute_character_frequencies(lm) if lm else {}
        recase = self._select_case_mapping(characters, self._frequencies) if lm else str
        self._characters = list(dict.fromkeys(map(recase, characters)))
        symbol_ids = {character: END_SYMBOL + 1 + index for index, character in enumerate(self._characters)}
        self._symbol_ids = {character: symbol_ids[recase(character)] for character in characters}
        self._symbol_ids[" "] = SPACE_SYMBOL
        self._code_points = np.array([SPACE_CODE_POINT, 0, 0, *map(ord, self._characters)], np.int32)

    def build_columns(self) -> LabelColumns:
        spellings = self._labels.spellings
        space = spellings.index(" ") if " " in spellings else NO_LABEL
        aliases = {"": self._labels.blank, " ": space}
        return LabelColumns(
            symbols=np.array([self._symbol_ids[character] for character in "".join(spellings)], np.int64),
            offsets=np.cumsum([0, *map(len, spellings)]),
            alias=np.array([aliases.get(spelling, label) for label, spelling in enumerate(spellings)]),
            blank=self._labels.blank,
            space=space,
        )

    def build_scorer(self, hotwords: Iterable[str], lexicon: Iterable[str] | None) -> Scorer:
        """Return the scorer with all weights set to zero."""
        phrases = [self._encode_hotword(phrase) for phrase in hotwords if phrase.strip()]
        scorer = Scorer(
            code_points=self._code_points,
            character_ids=np.zeros(0, np.int64),
            relative_surprisals=np.zeros(len(self._code_points)),
            unit=NO_MODEL,
            character_lm=EMPTY_TRIE,
            initial_character_state=ROOT_STATE,
            has_cross_word_context=False,
            ngrams=NgramTables(EMPTY_TRIE),
            vocabulary=_NO_TABLE,
            hotwords=build_automaton(
                phrases, map(self._compute_hotword_scale, phrases), len(self._code_points)
            ),
            lexicon=_NO_TABLE if lexicon is None else self._build_lexicon(lexicon, phrases),
        )
        if (lm := self._lm) is None:
            return scorer
        if lm.neural_model:
            scorer = scorer._replace(
                lstm=lm.neural_model.lstm, baseline_lm=lm.neural_model.baseline.tables.trie
            )
        ids = lm.character_model.vocabulary.ids
        space = ids.get(" ", UNKNOWN)
        entropy = -sum(frequency * math.log(frequency) for frequency in self._frequencies.values())
        # A character that the model has not seen gets no rarity bonus.
        frequencies = [self._frequencies.get(character, math.exp(-entropy)) for character in self._characters]
        return scorer._replace(
            relative_surprisals=np.concatenate(
                [[0, 0, 0], np.minimum(-np.log(frequencies) - entropy, MAX_SURPRISAL)]
            ),
            character_ids=np.array(
                [space, START, END, *(ids.get(character, UNKNOWN) for character in self._characters)]
            ),
            unit=_UNITS[lm.unit],
            character_lm=lm.character_model.tables.trie,
            initial_character_state=lm.character_model.compute_state([START, space]),
            has_cross_word_context=lm.unit == "char" or lm.text_character_model is not None,
            ngrams=lm.ngrams.tables,
            vocabulary=lm.ngrams.vocabulary.table,
        )

    def _encode_phrase(self, phrase: str) -> list[int] | None:
        """Return the symbols of the first spelling of `phrase` that the labels cover."""
        for form in _generate_spellings(phrase, self._normalizer):
            if form and self._symbol_ids.keys() >= set(decomposed := decompose_hangul(form)):
                return [self._symbol_ids[character] for character in decomposed]
        return None

    def _encode_hotword(self, phrase: str) -> list[int]:
        if symbols := self._encode_phrase(phrase):
            return symbols
        missing = min(
            (set(decompose_hangul(form)) - self._symbol_ids.keys() for form in (phrase, phrase.swapcase())),
            key=len,
        )
        raise UserError(
            f"The hotword {phrase!r} contains characters that are not labels of the model: "
            f"{' '.join(map(repr, sorted(missing)))}. Respell it or remove it from `hotwords`.",
            code="hotword_not_in_alphabet",
            parameter="hotwords",
        )

    def _decode_phrase(self, symbols: list[int]) -> str:
        return "".join(map(chr, self._code_points[symbols].tolist()))

    def _compute_hotword_scale(self, symbols: list[int]) -> float:
        if self._lm is None:
            return 1.0
        pattern = f" {self._decode_phrase(symbols)} "
        return compute_scale(
            SurprisalModel(self._lm.character_model).compute_surprisal(pattern), len(symbols)
        )

    def _build_lexicon(self, words: Iterable[str], hotwords: list[list[int]]) -> np.ndarray:
        """Return a hash table of all prefixes of `words` and `hotwords`, each word ending in a space."""
        encoded_words = [
            symbols
            for word in ([words] if isinstance(words, str) else words)
            if (symbols := self._encode_phrase(word))
        ]
        if not encoded_words:
            raise UserError(
                "No word of `lexicon` is in the model's alphabet. Use the model's script.",
                code="lexicon_not_in_alphabet",
                parameter="lexicon",
            )
        text = " ".join(map(self._decode_phrase, encoded_words + hotwords))
        return build_hash_table(
            np.unique(compute_hashes([word + " " for word in text.split()], prefixes=True))
        )

    def _select_case_mapping(
        self, characters: list[str], frequencies: dict[str, float]
    ) -> Callable[[str], str]:
        """Return the identity, unless lowercasing or uppercasing matches the language model better."""

        def to_lower(character: str) -> str:
            # The normalizer has the language-specific case rules, such as those of Turkish I.
            return (
                _keep_single_character(self._normalizer(character), character)
                if character.isupper()
                else character
            )

        def to_upper(character: str) -> str:
            return _keep_single_character(character.upper(), character)

        def compute_coverage(recase: Callable[[str], str]) -> tuple[float, int]:
            recased = [recase(character) for character in characters]
            covered_probability = math.fsum(frequencies.get(character, 0) for character in set(recased))
            return covered_probability, sum(map(frequencies.__contains__, recased))

        case_mappings: list[Callable[[str], str]] = [str, to_lower, to_upper]
        recase = max(case_mappings, key=compute_coverage)
        if compute_coverage(recase)[0] < MIN_COVERAGE:
            most_frequent = "".join(sorted(frequencies, key=frequencies.__getitem__, reverse=True)[:12])
            raise UserError(
                f"The labels ({''.join(characters[:12])!r}...) and `lm` ({most_frequent!r}...) have "
                "different alphabets. Use a language model of the same language and script.",
                code="lm_alphabet_mismatch",
                parameter="lm",
            )
        return recase


def _create_label_normalizer(characters: list[str]) -> Normalizer:
    """Return a normalizer that keeps the marks among `characters`, so that it does not split a hotword."""
    marks = "".join(mark for mark in filter(is_mark, characters) if mark not in BRACKETS)
    return infer_normalizer([], letters=marks) if marks.strip("'") else Normalizer.for_language("und")


def _reject_subword_vocabulary(tokens: list[str]) -> None:
    """Reject another toolkit's character or subword model, in which every word would be out of vocabulary."""
    spaces = {"|", "<space>", "▁"}.intersection(tokens)
    is_character_model = spaces and all(len(token) == 1 for token in set(tokens) - spaces)
    if (
        is_character_model
        or is_alphabet(tokens)
        or 10 * sum(token.startswith("▁") for token in tokens) > len(tokens)
    ):
        raise UserError(
            f"`lm` is another toolkit's character or subword model ({' '.join(tokens[:8])}...). "
            "Use a word model, or build one from the text with `fewhours lm build`.",
            code="unsupported_lm_unit",
            parameter="lm",
        )


def _generate_spellings(phrase: str, normalizer: Normalizer) -> Iterable[str]:
    phrase = " ".join(phrase.split())
    yield phrase
    yield (normalized := normalizer(phrase))
    yield normalized.upper()


def _keep_single_character(recased: str, character: str) -> str:
    return recased if len(recased) == 1 else character


def _compute_character_frequencies(lm: LanguageModel) -> dict[str, float]:
    """Return the relative frequency of each character in the language model."""
    tokens = lm.vocabulary
    if lm.unit == "char":
        counts = lm.ngrams.compute_unigram_probabilities()
    else:
        counts = dict(Counter(decompose_hangul("".join(tokens[:: 1 + len(tokens) // WORD_SAMPLE_SIZE]))))
    counts.pop(" ", None)
    total = sum(counts.values())
    return {character: count / total for character, count in counts.items() if count}
