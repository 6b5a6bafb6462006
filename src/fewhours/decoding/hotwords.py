"""Hotwords as an Aho-Corasick automaton: one lookup per character, for any number of hotwords."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.surprisal import TYPICAL_CHARACTER_SURPRISAL
from fewhours.errors import UserError

# Most words share a short prefix with some hotword, so rewarding it would fill the beam.
UNREWARDED_PREFIX_LENGTH = 2
# There is one transition per state and symbol. This many take 400 MB.
MAX_TRANSITIONS = 100_000_000
# In nats: about the surprisal of a frequent word, which needs no bonus.
UNREWARDED_SURPRISAL = 4.0
MAX_SCALE = 2.0


class Hotwords(NamedTuple):
    """`transitions[state, symbol]` is the next state. A search starts after a space, which is symbol 0.

    `matched_lengths` is the length of the phrase that ends in each state. `partial_lengths` is that of an
    incomplete match, whose bonus keeps it in the beam and is subtracted at the next transition. Both
    are multiplied by the phrase's scale.
    """

    transitions: NDArray[np.int32]
    matched_lengths: NDArray[np.float32]
    partial_lengths: NDArray[np.float32]


def compute_scale(surprisal: float, length: int) -> float:
    """Return the factor of the bonus of a phrase with `length` characters and `surprisal` nats.

    The bonus offsets the language model's penalty. A probable spelling has little penalty and resembles many
    other words, so a full bonus would mostly cause false matches.
    """
    rewarded_length = max((surprisal - UNREWARDED_SURPRISAL) / TYPICAL_CHARACTER_SURPRISAL, 1)
    return min(rewarded_length / length, MAX_SCALE)


def build_automaton(phrases: Sequence[Sequence[int]], scales: Iterable[float], symbol_count: int) -> Hotwords:
    """Build the automaton of `phrases`, which are symbol sequences and match whole words only."""
    if (length := sum(len(phrase) + 1 for phrase in phrases)) * symbol_count > MAX_TRANSITIONS:
        raise UserError(
            f"`hotwords` has {length:,} characters, but the limit for this alphabet is "
            f"{MAX_TRANSITIONS // symbol_count:,}. Add the list to the language model text instead.",
            code="too_many_hotwords",
            parameter="hotwords",
        )
    children: list[dict[int, int]] = [{}]
    depths, max_scales, final_scales = [0], [0.0], {}
    for phrase, scale in zip(phrases, scales, strict=True):
        state = 0
        for symbol in (0, *phrase, 0):
            if symbol not in children[state]:
                children[state][symbol] = len(children)
                children.append({})
                depths.append(depths[state] + 1)
                max_scales.append(scale)
            state = children[state][symbol]
            max_scales[state] = max(max_scales[state], scale)
        final_scales[state] = scale

    transitions = np.zeros((len(children), symbol_count), np.int32)
    matched_lengths, partial_lengths = np.zeros((2, len(children)), np.float32)
    # Each entry is a state, its failure state (its longest suffix state) and the length already rewarded.
    queue = deque([(0, 0, 0)])
    while queue:
        state, failure_state, rewarded_length = queue.popleft()
        matched_lengths[state] = matched_lengths[failure_state]
        if state in final_scales:
            rewarded_length = depths[state] - 2
            matched_lengths[state] = rewarded_length * final_scales[state]
        partial_length = (
            depths[state] - 1 - max(rewarded_length, UNREWARDED_PREFIX_LENGTH) if children[state] else 0
        )
        partial_lengths[state] = max(partial_length * max_scales[state], partial_lengths[failure_state])
        transitions[state] = transitions[failure_state]
        for symbol, child in children[state].items():
            queue.append((child, transitions[state, symbol], rewarded_length))
            transitions[state, symbol] = child
    return Hotwords(transitions, matched_lengths, partial_lengths)
