"""A back-off n-gram model as a bit-packed trie with suffix links, identical in memory and on disk.

Level n has one row per n-gram, sorted by token ids, so the children of a row are contiguous. A row's suffix
is its n-gram without the first token: the back-off context. Level 0 is the root.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point, compile_inline, compile_internal, to_int64

MAX_ORDER = 12
FIELD_COUNT = 6
TOKEN, LOG_PROB, FIRST_CHILD, CHILD_MASK, SUFFIX, BACKOFF = range(FIELD_COUNT)
# A child mask has one bit for each token id below this value; this bit stands for all higher ids.
OVERFLOW_BIT = 30
# Natural logarithms are stored in fixed point, with about the precision of an ARPA file.
QUANTIZATION_STEP = 2.0**-16
MAX_LOG_MAGNITUDE = 1000.0
# A state is the longest context that can affect a score: its row, then its level in the low bits.
ROOT_STATE = 0
LEVEL_BITS = 4

# A row's value is `base` plus the bits `mask` at bit offset `start + row * stride`.
COLUMN_DTYPE = np.dtype(
    [("start", "<u8"), ("stride", "<u8"), ("mask", "<u8"), ("base", "<i8"), ("row_count", "<u8")]
)


@dataclass
class TrieLevel:
    """The unpacked n-grams of one order. `parent` and `suffix` are rows of the next lower level."""

    token: NDArray[np.int32]
    parent: NDArray[np.int32]
    suffix: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.token)


@dataclass
class ScoredLevel(TrieLevel):
    """A level with the natural logarithms of each n-gram's probability and back-off weight."""

    log_prob: NDArray[np.float32]
    backoff: NDArray[np.float32]


class Trie(NamedTuple):
    bits: NDArray[np.uint32]
    columns: NDArray[np.void]

    @property
    def order(self) -> int:
        return len(self.columns) // FIELD_COUNT - 1

    @property
    def sizes(self) -> list[int]:
        """The n-gram count of each order."""
        return self.columns["row_count"][FIELD_COUNT::FIELD_COUNT].tolist()

    def is_valid(self) -> bool:
        """Return whether the sizes are consistent and every read is in bounds, for any content of `bits`."""
        columns = self.columns
        return (
            len(columns) % FIELD_COUNT == 0
            and 1 <= self.order <= MAX_ORDER
            and all(len(set(level)) == 1 for level in columns["row_count"].reshape(-1, FIELD_COUNT).tolist())
            # Children of the highest level would index a nonexistent level.
            and not any(
                column["mask"] or column["base"]
                for column in columns[-FIELD_COUNT:][[FIRST_CHILD, CHILD_MASK, BACKOFF]]
            )
            and all(
                mask < 2**32 and row_count < 2**31 and abs(base) < 2**31
                for _, _, mask, base, row_count in columns.tolist()
            )
            and all(
                (start + row_count * stride) // 32 + 2 <= len(self.bits)
                for start, stride, _, _, row_count in columns.tolist()
            )
            # The file size does not bound the count of zero-width rows, but siblings need distinct suffixes.
            and all(
                level["row_count"] <= lower_level["row_count"] or (level["mask"] and level["stride"])
                for lower_level, level in pairwise(columns[SUFFIX::FIELD_COUNT][1:])
            )
        )


def pack_trie(levels: list[ScoredLevel], *, index_children: bool) -> Trie:
    """Pack `levels`, emptying the list to release memory.

    With `index_children`, used for character models, a row stores its token and a mask of its children,
    so frequent tokens need no binary search. Otherwise a row's token is found through its suffix links.
    """
    blocks: list[NDArray[np.uint32]] = []
    columns = []
    for row_count, fields in _iter_level_fields(levels, index_children):
        bases = [int(values.min()) if len(values) else 0 for values in fields]
        widths = [
            (int(values.max(initial=base)) - base).bit_length()
            for values, base in zip(fields, bases, strict=True)
        ]
        offset, stride, start = 0, sum(widths), 32 * sum(map(len, blocks))
        # A sentinel row ends the last row's children, and every read loads two 32-bit words.
        block = np.zeros((row_count + 1) * stride // 32 + 2, np.uint32)
        for values, base, width in zip(fields, bases, widths, strict=True):
            _write_column(block, offset, stride, values, base)
            columns.append((start + offset, stride, (1 << width) - 1, base, row_count))
            offset += width
        blocks.append(block)
    trie = Trie(np.concatenate(blocks), np.array(columns, COLUMN_DTYPE))
    # Read-only like a memory-mapped trie, so that both use one numba specialization.
    trie.bits.flags.writeable = trie.columns.flags.writeable = False
    return trie


def _iter_level_fields(
    levels: list[ScoredLevel], index_children: bool
) -> Iterator[tuple[int, list[NDArray[np.int32]]]]:
    empty_field = np.zeros(0, np.int32)
    yield 1, [empty_field] * FIELD_COUNT
    while levels:
        level = levels.pop(0)
        fields = [empty_field] * FIELD_COUNT
        fields[LOG_PROB], fields[SUFFIX] = _quantize_logs(level.log_prob), level.suffix
        if levels:
            first_child, child_mask = np.zeros((2, len(level) + 1), np.int32)
            _index_children(levels[0].parent, levels[0].token, first_child, child_mask)
            fields[FIRST_CHILD], fields[BACKOFF] = first_child, _quantize_logs(level.backoff)
            fields[CHILD_MASK] = child_mask if index_children else empty_field
        fields[TOKEN] = level.token if index_children else empty_field
        yield len(level), fields


def _quantize_logs(log_values: NDArray[np.float32]) -> NDArray[np.int32]:
    scaled_values = np.clip(log_values, -MAX_LOG_MAGNITUDE, MAX_LOG_MAGNITUDE)
    scaled_values /= QUANTIZATION_STEP
    return np.rint(scaled_values, out=scaled_values).astype(np.int32)


def unpack_trie(trie: Trie) -> Iterator[ScoredLevel]:
    """Yield each level, from the unigrams up."""

    def read_column(level: int, field: int, row_count: int) -> NDArray[Any]:
        values = np.empty(row_count, np.int32)
        _read_column(trie, level, field, values)
        return values

    token = np.arange(trie.sizes[0], dtype=np.int32)
    for level, row_count in enumerate(trie.sizes, 1):
        suffix, parent = read_column(level, SUFFIX, row_count), np.zeros(row_count, np.int32)
        if level > 1:
            first_child = read_column(level - 1, FIRST_CHILD, len(token))
            parent[:] = np.searchsorted(first_child, np.arange(row_count), "right") - 1
            token = token.take(suffix, mode="clip")
        log_prob, backoff = (
            (read_column(level, field, row_count) * QUANTIZATION_STEP).astype(np.float32)
            for field in (LOG_PROB, BACKOFF)
        )
        yield ScoredLevel(token, parent, suffix, log_prob, backoff)


@compile_internal
def advance_trie_state(trie: Trie, state: int, token: int) -> tuple[float, int]:
    """Return the natural log probability of `token` in `state`, and the next state."""
    level, row = state & (2**LEVEL_BITS - 1), state >> LEVEL_BITS
    log_prob, matched_row = 0, token
    while level > 0:
        child = _find_child(trie, level, row, token)
        if child >= 0:
            matched_row = child
            break
        log_prob += _read_field(trie, level, BACKOFF, row)
        row = _read_field(trie, level, SUFFIX, row)
        level -= 1
    level, row = level + 1, matched_row
    log_prob += _read_field(trie, level, LOG_PROB, row)
    # Minimizing the state lets the beam search recombine more hypotheses.
    while level > 0 and _read_field(trie, level, BACKOFF, row) == 0:
        if _read_field(trie, level, FIRST_CHILD, row) != _read_field(trie, level, FIRST_CHILD, row + 1):
            break
        row = _read_field(trie, level, SUFFIX, row)
        level -= 1
    return log_prob * QUANTIZATION_STEP, row << LEVEL_BITS | level


@compile_inline
def _find_child(trie: Trie, level: int, row: int, token: int) -> int:
    first_row = _read_field(trie, level, FIRST_CHILD, row)
    child_mask = _read_field(trie, level, CHILD_MASK, row)
    token_bit = 1 << (token if token < OVERFLOW_BIT else OVERFLOW_BIT)
    if child_mask != 0 and child_mask & token_bit == 0:
        return -1
    if child_mask != 0 and token < OVERFLOW_BIT:
        return first_row + _count_bits(child_mask & (token_bit - 1))
    row_count = _read_field(trie, level, FIRST_CHILD, row + 1) - first_row
    if row_count <= 0:
        return -1
    while row_count > 1:
        half_count = row_count >> 1
        first_row += half_count * (_read_token(trie, level + 1, first_row + half_count) <= token)
        row_count -= half_count
    return first_row if _read_token(trie, level + 1, first_row) == token else -1


@compile_inline
def _count_bits(bits: int) -> int:
    """Return the population count. LLVM compiles this loop to one instruction."""
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@compile_inline
def _read_token(trie: Trie, level: int, row: int) -> int:
    while level > 1:
        if trie.columns[np.uint64(level * FIELD_COUNT + TOKEN)].mask:
            return _read_field(trie, level, TOKEN, row)
        row = _read_field(trie, level, SUFFIX, row)
        level -= 1
    return row


@compile_inline
def _read_field(trie: Trie, level: int, field: int, row: int) -> int:
    column = trie.columns[np.uint64(level * FIELD_COUNT + field)]
    # Row indices come from the file. This clamp and `is_valid` keep reads of a corrupt file in bounds.
    clamped_row = np.uint64(row) if np.uint64(row) < column.row_count else column.row_count
    bit_offset = column.start + clamped_row * column.stride
    index = bit_offset >> np.uint64(5)
    bits = np.uint64(trie.bits[index]) | np.uint64(trie.bits[index + np.uint64(1)]) << np.uint64(32)
    return to_int64(bits >> (bit_offset & np.uint64(31)) & column.mask) + column.base


@compile_entry_point
def _index_children(
    parent: NDArray[np.int32],
    token: NDArray[np.int32],
    first_child: NDArray[np.int32],
    child_mask: NDArray[np.int32],
) -> None:
    for row in range(len(parent)):
        first_child[parent[row] + 1] += 1
        child_mask[parent[row]] |= 1 << (token[row] if token[row] < OVERFLOW_BIT else OVERFLOW_BIT)
    for row in range(1, len(first_child)):
        first_child[row] += first_child[row - 1]


@compile_entry_point
def _read_column(trie: Trie, level: int, field: int, values: NDArray[np.int32]) -> None:
    for row in range(len(values)):
        values[row] = _read_field(trie, level, field, row)


@compile_entry_point
def _write_column(
    bits: NDArray[np.uint32], start: int, stride: int, values: NDArray[np.int32], base: int
) -> None:
    for row in range(len(values)):
        bit_offset = start + row * stride
        shifted_value = (values[row] - base) << (bit_offset & 31)
        bits[bit_offset >> 5] |= shifted_value
        bits[(bit_offset >> 5) + 1] |= shifted_value >> 32
