"""Converting users' texts to streams of word ids over one vocabulary, without held-out sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewhours.errors import UserError
from fewhours.lm.counting import count_values
from fewhours.lm.sentences import (
    TokenStream,
    WordIndexer,
    count_sentences,
    iter_sentence_batches,
    remove_duplicates,
    remove_held_out,
)
from fewhours.lm.vocabulary import SPECIAL_TOKENS, UNKNOWN
from fewhours.messages import format_list
from fewhours.text import Alphabet, Normalizer


@dataclass(frozen=True)
class TextReport:
    """Statistics of one input text. `sentences` and `words` count only what the model was built from.

    The field names are keys of the file header and of the command's JSON.
    """

    name: str
    sentences: int
    words: int
    held_out_sentences: int
    repeated_sentences: int
    unspellable_words: int
    weight: float = 0.0


class PreparedTexts(NamedTuple):
    """Streams of indices into `words`, which holds the special tokens and then words by descending count."""

    words: list[str]
    streams: list[TokenStream]
    dev_stream: TokenStream
    reports: list[TextReport]
    singleton_rate: float


def prepare_texts(
    texts: Mapping[str, Iterable[str]],
    normalizer: Normalizer | None,
    dev: Iterable[str],
    exclude: Iterable[str],
    alphabet: Alphabet | None,
    distinct: bool,
) -> PreparedTexts:
    """Normalize and index `texts`. `LanguageModel.build` describes the parameters."""
    indexer = WordIndexer()
    streams = [indexer.encode_sentences(iter_sentence_batches(lines, normalizer)) for lines in texts.values()]
    dev, exclude = list(dev), list(exclude)
    dev_stream = indexer.encode_sentences(iter_sentence_batches(dev, normalizer))
    # A held-out transcript can contain several sentences, so it is matched both split and unsplit.
    unsplit_lines = normalizer.many(dev + exclude) if normalizer else []
    batches = [*iter_sentence_batches(exclude, normalizer), *iter_sentence_batches(unsplit_lines, None)]
    held_out_stream = np.concatenate([dev_stream, indexer.encode_sentences(batches)])
    words, special_count = indexer.words, len(SPECIAL_TOKENS)
    is_outside_alphabet = np.zeros(len(words), bool)
    if alphabet is not None:
        is_outside_alphabet[special_count:] = [
            bool(alphabet.find_missing_characters(word)) for word in words[special_count:]
        ]

    reports = []
    for index, name in enumerate(texts):
        input_count = count_sentences(streams[index])
        stream = remove_held_out(streams[index], held_out_stream)
        held_out_count = input_count - count_sentences(stream)
        streams[index] = stream = remove_duplicates(stream) if distinct else stream
        sentence_count = count_sentences(stream)
        reports.append(
            TextReport(
                name,
                sentences=sentence_count,
                words=len(stream) - 2 * sentence_count,
                held_out_sentences=held_out_count,
                repeated_sentences=input_count - held_out_count - sentence_count,
                unspellable_words=int(np.count_nonzero(is_outside_alphabet[stream])),
            )
        )

    # A word outside the alphabet becomes <unk>: deleting it would make its neighbors a false bigram.
    counts = sum((count_values(stream, len(words)) for stream in streams), np.zeros(len(words), int))
    counts[is_outside_alphabet] = counts[:special_count] = 0
    ranked_ids = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    if not ranked_ids:
        raise _make_empty_text_error(reports)
    new_ids = np.full(len(words), UNKNOWN, np.int32)
    new_ids[[*range(special_count), *ranked_ids]] = np.arange(special_count + len(ranked_ids))
    return PreparedTexts(
        words=[*SPECIAL_TOKENS, *(words[word_id] for word_id in ranked_ids)],
        streams=[new_ids[stream] for stream in streams],
        dev_stream=new_ids[dev_stream],
        reports=reports,
        singleton_rate=float(np.count_nonzero(counts == 1) / counts.sum()),
    )


def _make_empty_text_error(reports: list[TextReport]) -> UserError:
    names = format_list([report.name for report in reports])
    if any(report.unspellable_words for report in reports):
        return UserError(
            f"{names}: every word has a character outside the alphabet. "
            "Provide text in the script of the transcripts.",
            code="text_outside_alphabet",
            parameter="alphabet",
        )
    if any(report.held_out_sentences for report in reports):
        return UserError(
            f"{names}: every sentence is held out as a dev or test sentence. Provide other text.",
            code="all_text_held_out",
            parameter="exclude",
        )
    return UserError(f"{names}: no words to build a language model from. Provide text.", code="empty_text")
