"""Morphological segmentation with Morfessor, and its inverse.

A morph boundary is written as `+` and a space, as in `wali+ sema`. A literal plus is escaped by doubling it.
"""

import math
import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Self

import regex

from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.fileio.reading import read_json
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_json
from fewhours.messages import format_count

# In version 2, morphs can contain uppercase letters, and punctuation marks that are letters.
FORMAT_VERSION = 2
MORPH_SEPARATOR = "+ "
SEGMENTATION_CACHE_SIZE = 100_000
# Morfessor's recursion depth is linear, and its time quadratic, in the length of a word.
MAX_WORD_GRAPHEMES = 250

# A grapheme cluster, extended by the consonant that follows an invisible stacker or a joiner.
_GRAPHEME = regex.compile(r"\X(?:(?<=\p{InSC=Invisible_Stacker}|\u200d)\X)*")
_LETTER_MARK = regex.compile(r"[[\p{P}\p{S}\p{Cf}\p{Co}]--[+]]", regex.VERSION1)
_ESCAPE_SEQUENCE = re.compile(r"\+(?:(\+)| )")


def join_morphs(text: str) -> str:
    """Invert `Morphs.split`."""
    return _ESCAPE_SEQUENCE.sub(r"\1", text)


class MorphModel:
    """A lexicon of morph counts, which segments any word into its most probable morph sequence."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = dict(counts)
        log_total = math.log(sum(counts.values()) + 1)
        self._costs = {morph: log_total - math.log(count) for morph, count in counts.items()}
        self._oov_grapheme_cost = 2 * log_total
        self._prefixes = {morph[:end] for morph in counts for end in range(1, len(morph) + 1)}
        self._characters = set().union(*counts)
        self._word_pattern = _compile_word_pattern(self._characters)
        self._segment_cached = lru_cache(SEGMENTATION_CACHE_SIZE)(self._segment_word)

    @classmethod
    def train(cls, texts: Iterable[str], seed: int = 0) -> Self:
        """Train Morfessor Baseline on the word types of normalized `texts`."""
        import morfessor

        tokens = {token for text in texts for token in text.split()}
        pattern = _compile_word_pattern(set().union(*tokens))
        words = sorted({word for token in tokens for word in pattern.findall(token)})
        sequences = [tuple(_GRAPHEME.findall(word)) for word in words]
        if long_sequences := [sequence for sequence in sequences if len(sequence) > MAX_WORD_GRAPHEMES]:
            logger.warning(
                "Skipped %s of more than %d characters in morph training; the first starts with %r.",
                format_count(len(long_sequences), "word"),
                MAX_WORD_GRAPHEMES,
                "".join(long_sequences[0][:20]),
            )
        training_data = [(1, sequence) for sequence in sequences if len(sequence) <= MAX_WORD_GRAPHEMES]
        if not training_data:
            raise UserError("the text has no words to train morphs on. Provide text.", code="empty_text")
        model = morfessor.BaselineModel()
        # Morfessor uses the global random generator, and prints progress unless this global is cleared.
        random_state, morfessor.utils.show_progress_bar = random.getstate(), False
        random.seed(seed)
        try:
            with track_progress("Training morphs", 1) as advance:
                # Starting from unsplit words, the greedy search can fail to split any word of a small text.
                model.load_data(training_data, init_rand_split=0.5)
                model.train_batch()
                advance(1)
        finally:
            random.setstate(random_state)
        return cls({"".join(morph): count for morph, count in model.get_constructions()})

    @classmethod
    def load(cls, path: Path) -> Self:
        content = read_json(path)
        if isinstance(content, dict) and "version" in content:
            check_format_version(content["version"], FORMAT_VERSION, path)
            counts = content.get("morphs")
            if isinstance(counts, dict) and all(
                type(count) is int and count > 0 for count in counts.values()
            ):
                return cls(counts)
        raise UserError(
            "not a morph model. Create one with `fewhours morph train`.",
            code="invalid_morph_model",
            path=path,
        )

    def save(self, path: Path) -> None:
        write_json(path, {"version": FORMAT_VERSION, "morphs": dict(Counter(self.counts).most_common())})

    def split(self, text: str) -> str:
        """Mark the morph boundaries in raw or normalized `text`; `join_morphs` restores it exactly."""
        return self._insert_separators(text.replace("+", "++"), MORPH_SEPARATOR)

    def split_into_tokens(self, text: str) -> str:
        """Separate the morphs of `text` with spaces, for counting. This is not invertible."""
        return self._insert_separators(text, " ")

    def _insert_separators(self, text: str, separator: str) -> str:
        return self._word_pattern.sub(lambda match: separator.join(self._segment_cached(match[0])), text)

    def _segment_word(self, word: str) -> tuple[str, ...]:
        """Return the minimum-cost segmentation, by the Viterbi algorithm."""
        graphemes = _GRAPHEME.findall(word)
        # Lookups ignore case unless the lexicon distinguishes it. The output keeps the input's case.
        keys = [grapheme if grapheme[0] in self._characters else grapheme.lower() for grapheme in graphemes]
        # For each position: the minimum cost up to it, and the start of the last morph on that path.
        paths = [(0.0, 0), *[(math.inf, 0)] * len(graphemes)]
        for start in range(len(graphemes)):
            prefix_cost, morph, end = paths[start][0], keys[start], start + 1
            if (path := (prefix_cost + self._costs.get(morph, self._oov_grapheme_cost), start)) < paths[end]:
                paths[end] = path
            while end < len(graphemes) and (morph := morph + keys[end]) in self._prefixes:
                end += 1
                if morph in self._costs and (path := (prefix_cost + self._costs[morph], start)) < paths[end]:
                    paths[end] = path
        morphs, end = [], len(graphemes)
        while end:
            start = paths[end][1]
            morphs.append("".join(graphemes[start:end]))
            end = start
        return tuple(reversed(morphs))


def _compile_word_pattern(characters: set[str]) -> regex.Pattern[str]:
    """Return the pattern of a word. A mark among `characters` survived normalization, so it is a letter."""
    marks = "".join(rf"\U{ord(mark):08x}" for mark in sorted(filter(_LETTER_MARK.match, characters)))
    return regex.compile(rf"[\p{{L}}\p{{M}}\u200c\u200d{marks}]+")
