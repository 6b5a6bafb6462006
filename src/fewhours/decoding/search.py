"""Compiled CTC prefix beam search.

A prefix is a text and its last label. Probabilities are linear and rescaled at each frame, so that summing
alignments needs no logarithms.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.labels import Frames
from fewhours.decoding.neural_states import add_neural_score, compact_states, initialize_neural_state
from fewhours.decoding.pruning import (
    Beam,
    clear_table,
    find_or_insert,
    prune_beam,
    recombine,
    rescale,
    select_kth_largest,
)
from fewhours.decoding.scorer import END_SYMBOL, SPACE_SYMBOL, START_SYMBOL, Prefix, Scorer, append_symbol
from fewhours.lm.compiled import compile_entry_point, compile_inline, compile_internal, to_int64
from fewhours.lm.vocabulary import EMPTY_HASH, SPACE_CODE_POINT, extend_hash, find_index

# A complete text: its scores, and the end index of its emissions in `paths`.
RESULT = np.dtype([("end", "i8"), ("score", "f8"), ("lm", "f8")])
NO_LABEL = -1
# Keeps at least one prefix after a frame in which the blank has probability 0.
MIN_PROBABILITY = 1e-100
# Rescoring a very long word can add a very large score, which would overflow.
MAX_SCORE_INCREMENT = 300.0
# Bit patterns of a float32.
MAGNITUDE_MASK, INFINITY_BITS = 0x7FFFFFFF, 0x7F800000


class LabelColumns(NamedTuple):
    """The symbols of label `i` are `symbols[offsets[i]:offsets[i + 1]]`.

    `alias` maps every empty label to `blank`, and every label that is only a space to `space`.
    """

    symbols: NDArray[np.int64]
    offsets: NDArray[np.int64]
    alias: NDArray[np.int64]
    blank: int
    space: int


@compile_entry_point
def search_frames(
    scorer: Scorer,
    columns: LabelColumns,
    beam: Beam,
    frames: Frames,
    frame_maxima: NDArray[np.float32],
    clip_ends: NDArray[np.int64],
    nbest_size: int,
    results: NDArray[np.void],
    paths: NDArray[np.void],
) -> int:
    """Decode `frames`, write up to `nbest_size` results per clip, and return the result count.

    Frames after the last of `clip_ends` remain in `beam` for the next call. `frame_maxima` is scratch space.
    If a frame contains NaN or infinity, nothing is decoded and the result is -1.
    """
    for row in range(len(frames)):
        frame_maxima[row] = _find_frame_maximum(frames, row)
        if not math.isfinite(frame_maxima[row]):
            return -1
    state, row, clip_index, result_count = beam.state[0], 0, 0, 0
    while True:
        if state.size == 0:
            _initialize_beam(scorer, beam)
        if clip_index < len(clip_ends) and row == clip_ends[clip_index]:
            _finalize_prefixes(scorer, columns, beam)
            result_count = _write_results(beam, nbest_size, results, result_count, paths)
            state.size = state.emissions = 0
            clip_index += 1
        elif row < len(frames):
            candidate_count = _select_candidate_labels(columns, beam, frames, row, frame_maxima[row])
            state.log_scale += frame_maxima[row]
            blank = beam.probabilities[columns.blank]
            beam.probabilities[columns.blank] = blank * scorer.blank_factor
            if candidate_count == 0 and state.is_after_blank:
                rescale(beam, blank * scorer.blank_factor)
            else:
                _advance_frame(scorer, columns, beam, candidate_count, blank)
            for index in range(candidate_count):
                beam.probabilities[beam.labels[index]] = 0.0
            state.frame += 1
            row += 1
        else:
            return result_count


@compile_inline
def _find_frame_maximum(frames: Frames, row: int) -> np.float32:
    """Return the row's maximum, or NaN. Comparing the bits as integers lets the loop vectorize."""
    max_bits, max_magnitude = np.int32(-MAGNITUDE_MASK), np.int32(0)
    for column in range(frames.shape[1]):
        bits = np.float32(frames[row, np.uint64(column)]).view(np.int32)
        max_bits, max_magnitude = (
            max(max_bits, _to_sortable_bits(bits)),
            max(max_magnitude, np.int32(bits & MAGNITUDE_MASK)),
        )
    return (
        np.float32(math.nan)
        if max_magnitude > INFINITY_BITS
        else np.int32(_to_sortable_bits(max_bits)).view(np.float32)
    )


@compile_inline
def _to_sortable_bits(bits: np.int32) -> np.int32:
    """Invert negative floats' magnitude bits, so that integers sort like floats. This is an involution."""
    return np.int32(bits ^ (bits >> 31 & MAGNITUDE_MASK))


@compile_inline
def _initialize_beam(scorer: Scorer, beam: Beam) -> None:
    state, prefix = beam.state[0], beam.prefixes[0]
    state.size, state.frame, state.emissions, state.is_after_blank = 1, 0, 0, True
    state.scale, state.log_scale = 1.0, 0.0
    prefix.blank, prefix.non_blank, prefix.text = 1.0, 0.0, EMPTY_HASH
    prefix.label, prefix.emission, prefix.has_new_emission = NO_LABEL, -1, False
    _append_boundary(scorer, prefix, to_int64(START_SYMBOL))
    if scorer.neural_weight:
        initialize_neural_state(scorer, prefix)


@compile_internal
def _append_boundary(scorer: Scorer, prefix: Prefix, symbol: int) -> None:
    """Call `append_symbol` without inlining, which shortens compilation off the hot path."""
    append_symbol(scorer, prefix, symbol)


@compile_inline
def _select_candidate_labels(columns: LabelColumns, beam: Beam, frames: Frames, row: int, peak: float) -> int:
    """List the labels within the margin, the most probable first, with probabilities relative to `peak`."""
    probabilities, labels, count = beam.probabilities, beam.labels, 0
    threshold = np.float32(peak - beam.margin)
    blank = frames[row, columns.blank] - peak
    probabilities[columns.blank] = math.exp(blank) + MIN_PROBABILITY if blank < 0 else 1.0
    # This count vectorizes, and it is usually 0, which skips the next loop.
    non_blank_count = np.int32(-1 if frames[row, columns.blank] > threshold else 0)
    for column in range(frames.shape[1]):
        non_blank_count = np.int32(non_blank_count + (frames[row, np.uint64(column)] > threshold))
    for column in range(frames.shape[1] if non_blank_count else 0):
        if frames[row, np.uint64(column)] > threshold and column != columns.blank:
            label = columns.alias[column]
            if probabilities[label] == 0:
                labels[count] = label
                count += 1
            probabilities[label] += math.exp(frames[row, column] - peak) + MIN_PROBABILITY
    for index in range(1, count):
        if probabilities[labels[index]] > probabilities[labels[0]]:
            labels[0], labels[index] = labels[index], labels[0]
    return count


@compile_inline
def _advance_frame(
    scorer: Scorer, columns: LabelColumns, beam: Beam, candidate_count: int, blank: float
) -> None:
    """Process one frame: each prefix is kept, and extended by each candidate label."""
    state, prefixes, probabilities = beam.state[0], beam.prefixes, beam.probabilities
    parent_count, size = state.size, state.size
    if scorer.neural_weight and beam.neural_states.row_count[0] > beam.neural_states.max_row_count:
        compact_states(beam.neural_states, prefixes[:size])
    frame_total = blank
    for index in range(candidate_count):
        beam.scratch[index] = probabilities[beam.labels[index]]
        frame_total += beam.scratch[index]
    min_label_probability = (
        select_kth_largest(beam.scratch, candidate_count, beam.max_labels)
        if candidate_count > beam.max_labels
        else 0.0
    )

    mask = clear_table(
        beam, parent_count * (1 + (candidate_count if candidate_count < beam.max_labels else beam.max_labels))
    )
    max_probability = _update_unextended_prefixes(columns, beam, mask, frame_total)
    expanded_count = 0
    for index in range(candidate_count):
        label = beam.labels[index]
        if probabilities[label] < min_label_probability or expanded_count == beam.max_labels:
            continue
        expanded_count += 1
        for parent_slot in range(parent_count):
            parent = prefixes[parent_slot]
            # A repeated label requires an intervening blank.
            mass = (
                probabilities[label]
                * beam.previous_probabilities[parent_slot, 0 if parent.label == label else 1]
            )
            if mass <= max_probability * beam.min_extension_ratio:
                continue
            if label == columns.space and parent.word == EMPTY_HASH:
                continue
            text = _extend_text_hash(columns, parent.text, parent.word != EMPTY_HASH, label)
            slot = find_or_insert(beam, mask, text + np.uint64(label), size)
            child = prefixes[slot]
            if slot == size:
                prefixes[slot] = parent
                child.blank, child.non_blank, child.text, child.label = 0.0, 0.0, text, label
                for position in range(columns.offsets[label], columns.offsets[label + 1]):
                    if scorer.neural_weight:
                        add_neural_score(scorer, beam.neural_states, child, columns.symbols[position])
                    append_symbol(scorer, child, columns.symbols[position])
                size += 1
            mass *= _exponentiate_score(child.fusion_score - parent.fusion_score)
            if mass >= child.blank + child.non_blank:
                # Timestamps follow the most probable alignment.
                child.emission, child.has_new_emission = beam.previous_emissions[parent_slot], True
            child.non_blank += mass
            max_probability = (
                child.blank + child.non_blank
                if child.blank + child.non_blank > max_probability
                else max_probability
            )

    state.size = size
    state.is_after_blank = candidate_count == 0
    if state.is_after_blank and beam.is_recombining:
        recombine(beam)
    prune_beam(beam, max_probability)
    _record_emissions(beam, frame_total)


@compile_inline
def _exponentiate_score(fusion_score: float) -> float:
    return math.exp(fusion_score if fusion_score < MAX_SCORE_INCREMENT else MAX_SCORE_INCREMENT)


@compile_inline
def _update_unextended_prefixes(columns: LabelColumns, beam: Beam, mask: int, frame_total: float) -> float:
    """Update each prefix for a blank or a repeated label, and return the maximum probability."""
    probabilities, max_probability = beam.probabilities, 0.0
    space = probabilities[columns.space] if columns.space != NO_LABEL else 0.0
    for slot in range(beam.state[0].size):
        prefix = beam.prefixes[slot]
        total = prefix.blank + prefix.non_blank
        beam.previous_probabilities[slot, 0], beam.previous_probabilities[slot, 1] = prefix.blank, total
        beam.previous_emissions[slot] = prefix.emission
        # Between words, a further space is equivalent to a blank.
        prefix.blank = total * (probabilities[columns.blank] + (space if prefix.word == EMPTY_HASH else 0.0))
        can_repeat = prefix.label != NO_LABEL and prefix.label != columns.space
        prefix.non_blank = prefix.non_blank * probabilities[prefix.label] if can_repeat else 0.0
        if prefix.non_blank > prefix.blank:
            emission = beam.emissions[prefix.emission]
            emission.end = beam.state[0].frame + 1
            peak = probabilities[prefix.label] / frame_total
            emission.peak = peak if peak > emission.peak else emission.peak
        find_or_insert(beam, mask, prefix.text + np.uint64(prefix.label), slot)
        max_probability = (
            prefix.blank + prefix.non_blank
            if prefix.blank + prefix.non_blank > max_probability
            else max_probability
        )
    return max_probability


@compile_inline
def _extend_text_hash(columns: LabelColumns, text: np.uint64, is_inside_word: bool, label: int) -> np.uint64:
    for position in range(columns.offsets[label], columns.offsets[label + 1]):
        symbol = columns.symbols[position]
        if is_inside_word or symbol != SPACE_SYMBOL:
            text = extend_hash(text, symbol)
        is_inside_word = symbol != SPACE_SYMBOL
    return text


@compile_inline
def _record_emissions(beam: Beam, frame_total: float) -> None:
    """Store the labels that the remaining prefixes emitted in this frame."""
    state = beam.state[0]
    for slot in range(state.size):
        prefix = beam.prefixes[slot]
        if prefix.has_new_emission:
            emission = beam.emissions[state.emissions]
            emission.label, emission.previous = prefix.label, prefix.emission
            emission.start, emission.end = state.frame, state.frame + 1
            emission.peak = beam.probabilities[prefix.label] / frame_total
            prefix.emission, prefix.has_new_emission = state.emissions, False
            state.emissions += 1


@compile_inline
def _finalize_prefixes(scorer: Scorer, columns: LabelColumns, beam: Beam) -> None:
    """Score the end of each prefix, and sum the probability of each distinct text in one `blank` field."""
    size = beam.state[0].size
    mask = clear_table(beam, size)
    for slot in range(size):
        prefix = beam.prefixes[slot]
        fusion_score = prefix.fusion_score
        text = prefix.text if prefix.word == EMPTY_HASH else extend_hash(prefix.text, to_int64(SPACE_SYMBOL))
        if len(scorer.lexicon) and prefix.word != EMPTY_HASH:
            _drop_unfinished_word(scorer, columns, beam, prefix)
        if scorer.neural_weight:
            add_neural_score(scorer, beam.neural_states, prefix, to_int64(SPACE_SYMBOL))
        _append_boundary(scorer, prefix, to_int64(SPACE_SYMBOL))
        _append_boundary(scorer, prefix, to_int64(END_SYMBOL))
        mass = (prefix.blank + prefix.non_blank) * _exponentiate_score(
            prefix.fusion_score - fusion_score
        ) + MIN_PROBABILITY**3
        prefix.blank = 0.0
        merged = beam.prefixes[find_or_insert(beam, mask, text, slot)]
        if mass > merged.blank:
            merged.emission = prefix.emission
        merged.blank += mass


@compile_inline
def _drop_unfinished_word(scorer: Scorer, columns: LabelColumns, beam: Beam, prefix: Prefix) -> None:
    """Remove a final word that is not in the lexicon, in case every prefix ends in one."""
    if find_index(scorer.lexicon, extend_hash(prefix.word, to_int64(SPACE_CODE_POINT))) >= 0:
        return
    while prefix.emission >= 0:
        emission = beam.emissions[prefix.emission]
        prefix.emission = emission.previous
        if columns.symbols[columns.offsets[emission.label]] == SPACE_SYMBOL:
            break


@compile_inline
def _write_results(
    beam: Beam, nbest_size: int, results: NDArray[np.void], result_count: int, paths: NDArray[np.void]
) -> int:
    """Write the best finalized prefixes to `results`, and their emissions to `paths` in reverse order."""
    end = results[result_count - 1].end if result_count else 0
    for _ in range(nbest_size):
        best_prefix = beam.prefixes[0]
        for slot in range(1, beam.state[0].size):
            if beam.prefixes[slot].blank > best_prefix.blank:
                best_prefix = beam.prefixes[slot]
        if best_prefix.blank == 0:
            break
        emission = best_prefix.emission
        while emission >= 0:
            paths[end] = beam.emissions[emission]
            emission = paths[end].previous
            end += 1
        result = results[result_count]
        result.end, result.lm = end, best_prefix.lm
        result.score = math.log(best_prefix.blank) + math.log(beam.state[0].scale) + beam.state[0].log_scale
        best_prefix.blank = 0.0
        result_count += 1
    return result_count
