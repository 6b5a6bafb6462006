"""Building the n-gram model and the auxiliary character model from prepared texts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fewhours.lm.estimating import estimate_model
from fewhours.lm.preparation import PreparedTexts
from fewhours.lm.sentences import TokenStream, count_sentences, select_sentences
from fewhours.lm.tables import NgramModel
from fewhours.lm.tokenization import make_word_list_stream, tokenize_characters, tokenize_subwords
from fewhours.lm.vocabulary import SPECIAL_TOKENS, UNKNOWN

TokenUnit = Literal["word", "subword", "char"]

DEFAULT_SUBWORD_COUNT = 8000
MIN_CHARACTER_ORDER, MAX_CHARACTER_ORDER = 6, 8
WORD_LIST_ORDER = 5
# Above this size the OOV rate is near zero, so a larger character model only costs memory.
MAX_TRAINING_CHARACTERS = 30_000_000


def build_token_model(
    texts: PreparedTexts, unit: TokenUnit, order: int, prune: Sequence[int], vocabulary_size: int | None
) -> tuple[NgramModel, list[float]]:
    """Return the n-gram model over `unit`, and the interpolation weights of `estimate_model`."""
    word_streams = [*texts.streams, texts.dev_stream]
    if unit == "word":
        tokens = texts.words[: len(SPECIAL_TOKENS) + (vocabulary_size or len(texts.words))]
        *streams, dev_stream = (np.where(stream < len(tokens), stream, UNKNOWN) for stream in word_streams)
    else:
        if unit == "char":
            tokenization = tokenize_characters(texts.words)
        else:
            tokenization = tokenize_subwords(texts.words, vocabulary_size or DEFAULT_SUBWORD_COUNT)
        tokens = tokenization.tokens
        *streams, dev_stream = map(tokenization.encode_stream, word_streams)
    levels, weights = estimate_model(streams, len(tokens), order, dev_stream=dev_stream, prune=prune)
    return NgramModel.from_levels(tokens, levels, index_children=unit == "char"), weights


def build_character_model(texts: PreparedTexts, prune: Sequence[int] = ()) -> NgramModel:
    """Return a character model of running text, whose context spans a word of mean length."""
    tokenization = tokenize_characters(texts.words)
    sizes = list(map(tokenization.count_tokens, texts.streams))
    mean_word_length = sum(sizes) / sum(report.words for report in texts.reports)
    order = min(max(round(mean_word_length) + 1, MIN_CHARACTER_ORDER), MAX_CHARACTER_ORDER)
    quotas = allocate_quotas(sizes, MAX_TRAINING_CHARACTERS)
    streams = [
        tokenization.encode_stream(_sample_sentences(stream, quota / max(size, 1)))
        for stream, size, quota in zip(texts.streams, sizes, quotas, strict=True)
    ]
    dev_stream = tokenization.encode_stream(texts.dev_stream)
    levels, _ = estimate_model(streams, len(tokenization.tokens), order, dev_stream=dev_stream, prune=prune)
    return NgramModel.from_levels(tokenization.tokens, levels, index_children=True)


def build_word_list_model(words: Sequence[str]) -> NgramModel:
    """Return a character model of isolated words, for an LM whose training text is unavailable."""
    tokenization = tokenize_characters([*SPECIAL_TOKENS, *words])
    stream = tokenization.encode_stream(make_word_list_stream(len(SPECIAL_TOKENS) + len(words)))
    levels, _ = estimate_model([stream], len(tokenization.tokens), WORD_LIST_ORDER)
    return NgramModel.from_levels(tokenization.tokens, levels, index_children=True)


def allocate_quotas(sizes: list[int], total: float) -> list[float]:
    """Return each text's part of `total`, at most its size, by max-min fair allocation."""
    quotas = [0.0] * len(sizes)
    for remaining_count, index in zip(range(len(sizes), 0, -1), np.argsort(sizes), strict=True):
        quotas[index] = min(total / remaining_count, sizes[index])
        total -= quotas[index]
    return quotas


def _sample_sentences(stream: TokenStream, fraction: float) -> TokenStream:
    if fraction >= 1:
        return stream
    return select_sentences(stream, np.random.default_rng(0).random(count_sentences(stream)) < fraction)
