"""Fitting Whisper's vocabulary to the training languages."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from fewhours.text.alphabet import decompose_hangul
from fewhours.text.morphs import MORPH_SEPARATOR
from fewhours.text.tokenizer import (
    END_TOKEN,
    NO_TIMESTAMPS_TOKEN,
    START_TOKEN,
    TRANSCRIBE_TOKEN,
    DecoderTokenizer,
    format_language_token,
)

# Each distinct word as its subwords, with its frequency.
type SegmentedWords = list[tuple[list[str], int]]

# Rarer pretrained tokens are split into characters, which also trains the decoder to spell OOV words.
MIN_PRETRAINED_TOKEN_COUNT = 2
# A merged subword starts from an approximate embedding, and needs this many examples to improve on it.
MIN_MERGE_COUNT = 20
_FIRST_PRIVATE_USE_CODE_POINT = 0xF0000


def fit_vocabulary(pretrained: DecoderTokenizer, texts: Sequence[str], merge_count: int) -> DecoderTokenizer:
    """Return a vocabulary of the characters of `texts`, the pretrained tokens they use, and BPE merges.

    Every subword consists of complete characters. Where the pretrained tokens suit a language, most words
    keep their segmentation.
    """
    word_counts = Counter(" " + word for text in texts for word in pretrained.pretokenize(text).split())
    words = [(_segment_word(pretrained, word), count) for word, count in word_counts.items()]
    pretrained_counts = _count_subwords(words)

    def split_if_rare(subword: str) -> list[str]:
        return [subword] if pretrained_counts[subword] >= MIN_PRETRAINED_TOKEN_COUNT else list(subword)

    words = [([unit for subword in word for unit in split_if_rare(subword)], count) for word, count in words]
    counts = _count_subwords(_merge_subwords(words, merge_count))
    # Characters and tokens that occur only inside merges stay in the vocabulary, with a count of 0.5.
    base_units = {
        *decompose_hangul("".join(word_counts)),
        *_count_subwords(words),
        *(MORPH_SEPARATOR if pretrained.morphs else ""),
    }
    total = counts.total()
    scores = [(unit, math.log((counts[unit] or 0.5) / total)) for unit in sorted({*counts, *base_units})]
    return DecoderTokenizer(
        _create_unigram_tokenizer(scores, [END_TOKEN, START_TOKEN, TRANSCRIBE_TOKEN, NO_TIMESTAMPS_TOKEN]),
        pretrained.morphs,
    )


def extend_vocabulary(
    tokenizer: DecoderTokenizer, texts: Sequence[str], language_codes: Iterable[str]
) -> DecoderTokenizer:
    """Return a copy with a token for each language and for each character of `texts` that it lacks."""
    if tokenizer.is_fitted:
        scores = [tuple(entry) for entry in json.loads(tokenizer.backend.to_str())["model"]["vocab"]]
        characters = set(decompose_hangul("".join(map(tokenizer.pretokenize, texts))))
        min_score = min(score for _, score in scores)
        scores += [(character, min_score) for character in sorted(characters - tokenizer.vocabulary.keys())]
        special_tokens = [token.content for token in tokenizer.backend.get_added_tokens_decoder().values()]
        backend = _create_unigram_tokenizer(scores, special_tokens)
    else:
        backend = Tokenizer.from_str(tokenizer.backend.to_str())
    backend.add_special_tokens(list(map(format_language_token, language_codes)))
    return DecoderTokenizer(backend, tokenizer.morphs)


def map_source_tokens(new: DecoderTokenizer, old: DecoderTokenizer) -> list[list[int]]:
    """Return, for each token of `new`, the tokens of `old` whose mean embedding initializes it."""
    old_ids = {token_bytes: token for token, token_bytes in enumerate(old.token_bytes) if token_bytes}

    def find_source_tokens(name: str) -> list[int]:
        token_bytes = new.token_bytes[new.vocabulary[name]]
        if not token_bytes:
            return [old.vocabulary[name]] if name in old.vocabulary else old.language_tokens
        if token_bytes in old_ids:
            return [old_ids[token_bytes]]
        return list(old_ids.values()) if old.is_fitted else old.encode_pretokenized(name)

    return list(map(find_source_tokens, sorted(new.vocabulary, key=new.vocabulary.__getitem__)))


def _segment_word(pretrained: DecoderTokenizer, word: str) -> list[str]:
    """Return the word's pretrained tokens, with single characters where a token splits a UTF-8 sequence."""
    subwords: list[str] = []
    pending: list[bytes] = []
    for token in pretrained.encode_pretokenized(word):
        pending.append(pretrained.token_bytes[token])
        try:
            text = decompose_hangul(b"".join(pending).decode())
        except UnicodeDecodeError:
            continue
        subwords += [text] if len(pending) == 1 else text
        pending = []
    return subwords


def _count_subwords(words: SegmentedWords) -> Counter[str]:
    counts: Counter[str] = Counter()
    for subwords, count in words:
        for subword in subwords:
            counts[subword] += count
    return counts


def _merge_subwords(words: SegmentedWords, merge_count: int) -> SegmentedWords:
    """Apply BPE on top of the given subwords, each of which the trainer sees as one private-use character."""
    subwords_by_code_point = dict(enumerate(sorted(_count_subwords(words)), _FIRST_PRIVATE_USE_CODE_POINT))
    placeholders = {subword: chr(code_point) for code_point, subword in subwords_by_code_point.items()}
    encoded_words = [("".join(map(placeholders.__getitem__, subwords)), count) for subwords, count in words]
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=len(placeholders) + merge_count, min_frequency=MIN_MERGE_COUNT, show_progress=False
    )
    tokenizer.train_from_iterator((word for word, count in encoded_words for _ in range(count)), trainer)
    return [
        ([token.translate(subwords_by_code_point) for token in tokenizer.encode(word).tokens], count)
        for word, count in encoded_words
    ]


def _create_unigram_tokenizer(scores: Sequence[tuple[str, float]], special_tokens: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.Unigram(list(scores), None))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    tokenizer.add_special_tokens(special_tokens)
    return tokenizer
