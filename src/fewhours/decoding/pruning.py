"""The buffers of the beam, and its pruning and recombination."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.neural_states import StateCache
from fewhours.decoding.result import EMISSION
from fewhours.decoding.scorer import PREFIX
from fewhours.errors import UserError
from fewhours.lm.compiled import compile_inline, compile_internal, to_int64
from fewhours.lm.neural import LstmWeights
from fewhours.lm.vocabulary import extend_hash

STATE = np.dtype(
    [
        ("size", "i8"),
        ("frame", "i8"),
        ("emissions", "i8"),
        ("scale", "f8"),  # The stored probabilities are divided by scale * exp(log_scale).
        ("log_scale", "f8"),
        ("is_after_blank", "i8"),  # The previous frame had only the blank as a candidate.
    ]
)
# In nats: approximately the minimum LM penalty of a character that is not the most probable.
MIN_LM_PENALTY = 1.4
# 2 GB, which is eight hours in one clip at the default beam.
MAX_EMISSIONS = 100_000_000


class Beam(NamedTuple):
    """The buffers of a search. The first three arrays persist between frames.

    A frame expands at most `max_labels` labels, within `margin` nats of the most probable. It keeps at most
    `width` prefixes, each with at least `min_probability_ratio` times the best probability. An extension
    below `min_extension_ratio` is discarded before the language model is queried.
    """

    state: NDArray[np.void]
    prefixes: NDArray[np.void]
    emissions: NDArray[np.void]
    probabilities: NDArray[np.float64]
    labels: NDArray[np.int64]
    previous_probabilities: NDArray[np.float64]
    previous_emissions: NDArray[np.int32]
    scratch: NDArray[np.float64]
    keys: NDArray[np.uint64]
    table: NDArray[np.int32]
    neural_states: StateCache
    width: int
    max_labels: int
    margin: float
    min_probability_ratio: float
    min_extension_ratio: float
    is_recombining: bool

    @classmethod
    def allocate(
        cls,
        spellings: Sequence[str],
        lstm: LstmWeights,
        width: int,
        margin: float,
        lm_weight: float,
        is_recombining: bool,
    ) -> Self:
        label_count, max_symbols = len(spellings), max(1, *map(len, spellings))
        max_labels = min(label_count, max(32, math.isqrt(16 * width)))
        capacity = width * (1 + max_labels)
        return cls(
            state=np.zeros(1, STATE),
            prefixes=np.empty(capacity, PREFIX),
            emissions=np.empty(0, EMISSION),
            probabilities=np.zeros(label_count),
            labels=np.empty(label_count, np.int64),
            previous_probabilities=np.empty((width, 2)),
            previous_emissions=np.empty(width, np.int32),
            scratch=np.empty(max(capacity, label_count)),
            keys=np.empty(capacity, np.uint64),
            table=np.empty(4 * capacity, np.int32),
            neural_states=StateCache.allocate(lstm, width, max_symbols, max_labels),
            width=width,
            max_labels=max_labels,
            margin=margin,
            min_probability_ratio=math.exp(-margin),
            min_extension_ratio=math.exp(min(MIN_LM_PENALTY * lm_weight, margin / 4, 10) - margin),
            is_recombining=is_recombining,
        )

    def reserve_frames(self, frame_count: int) -> Self:
        """Return a beam with capacity for `width` emissions per frame. Unwritten pages use no memory."""
        used_count = int(self.state[0]["emissions"])
        required_count = used_count + frame_count * self.width
        if required_count <= len(self.emissions):
            return self
        if required_count > MAX_EMISSIONS:
            raise UserError(
                f"{self.state[0]['frame'] + frame_count:,} frames exceed the limit for a `beam` of "
                f"{self.width:,}. Split the recording at pauses, or reduce `beam`.",
                code="too_many_frames",
                parameter="beam",
            )
        emissions = np.empty(min(used_count + required_count, MAX_EMISSIONS), EMISSION)
        emissions[:used_count] = self.emissions[:used_count]
        return self._replace(emissions=emissions)


@compile_inline
def clear_table(beam: Beam, entry_count: int) -> int:
    """Clear enough of the hash table for `entry_count` entries, and return its index mask."""
    size = 2
    while size < 2 * entry_count:
        size *= 2
    for index in range(size):
        beam.table[np.uint64(index)] = -1
    return size - 1


@compile_inline
def find_or_insert(beam: Beam, mask: int, key: np.uint64, slot: int) -> int:
    """Return the slot of the prefix with `key`, inserting `slot` if there is none."""
    index = to_int64(key) & mask
    while beam.table[index] >= 0:
        if beam.keys[beam.table[index]] == key:
            return to_int64(beam.table[index])
        index = (index + 1) & mask
    beam.table[index], beam.keys[slot] = slot, key
    return slot


@compile_inline
def recombine(beam: Beam) -> None:
    """After a blank-only frame, keep the best prefix of each language model and hotword state."""
    size = beam.state[0].size
    mask = clear_table(beam, size)
    for slot in range(size):
        prefix = beam.prefixes[slot]
        context_hash = extend_hash(extend_hash(prefix.word, prefix.character_state), prefix.ngram_state)
        existing_slot = find_or_insert(
            beam, mask, extend_hash(extend_hash(context_hash, prefix.extended_state), prefix.hotword), slot
        )
        if existing_slot != slot:
            if prefix.blank > beam.prefixes[existing_slot].blank:
                beam.prefixes[existing_slot] = prefix
            prefix.blank = 0.0


@compile_inline
def prune_beam(beam: Beam, max_probability: float) -> None:
    """Drop the prefixes below the threshold or beyond the width, and rescale the best probability to 1."""
    state, prefixes = beam.state[0], beam.prefixes
    size, threshold = state.size, max_probability * beam.min_probability_ratio
    if size > beam.width:
        candidate_count = 0
        for slot in range(size):
            beam.scratch[candidate_count] = prefixes[slot].blank + prefixes[slot].non_blank
            candidate_count += beam.scratch[candidate_count] > threshold
        if candidate_count > beam.width:
            threshold = select_kth_largest(beam.scratch, candidate_count, beam.width + 1)

    slot, best_slot, scale = 0, 0, 1 / max_probability
    while slot < size:
        prefix = prefixes[slot]
        mass = prefix.blank + prefix.non_blank
        if (mass > threshold or mass >= max_probability) and slot < beam.width:
            best_slot = slot if mass >= max_probability else best_slot
            prefix.blank *= scale
            prefix.non_blank *= scale
            slot += 1
        else:
            size -= 1
            prefixes[slot] = prefixes[size]
    state.size = size
    rescale(beam, max_probability)
    # With the best prefix first, the next frame's pruning threshold is tight from the start.
    if best_slot:
        prefixes[size] = prefixes[0]
        prefixes[0] = prefixes[best_slot]
        prefixes[best_slot] = prefixes[size]


@compile_inline
def rescale(beam: Beam, factor: float) -> None:
    state = beam.state[0]
    state.scale *= factor
    if not 1e-50 < state.scale < 1e50:
        state.log_scale += math.log(state.scale)
        state.scale = 1.0


@compile_internal
def select_kth_largest(values: NDArray[np.float64], count: int, k: int) -> float:
    """Return the `k`th largest of the first `count` values by quickselect, which reorders them."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[k - 1], low, high
        while left <= right:
            while values[left] > pivot:
                left += 1
            while values[right] < pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low = left if right < k - 1 else low
        high = right if k - 1 < left else high
    return values[k - 1]
