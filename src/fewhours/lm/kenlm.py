"""Memory-mapped access to KenLM binary files in the default "probing" layout.

Such a file stores only a hash of each n-gram, so it cannot be converted to a trie or to ARPA. The header is
followed by a table of word hashes, the unigrams, one hash table per higher order, and the word list.
"""

import math
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.errors import UserError
from fewhours.fileio.mapping import map_file
from fewhours.fileio.writing import write_atomically
from fewhours.lm.compiled import compile_inline, compile_internal, to_int64
from fewhours.lm.storage import make_corrupt_file_error

MAGIC = b"mmap lm http://kheafield.com/code"
LAYOUT_NAMES = (
    "probing",
    "probing with rest costs",
    "trie",
    "quantized trie",
    "array-compressed trie",
    "quantized, array-compressed trie",
)
# The format name and version, then test values that identify the writer's number representation.
_PREAMBLE = struct.pack("<56s3f3IQ", MAGIC + b" format version 5\n", 0, 1, -0.5, 1, 2**32 - 1, 0, 1)
# Order, probing multiplier, layout, whether the word list is present, layout version.
_PARAMETERS = struct.Struct("<B3xfI?3xI")
_KEY_FACTOR, _WORD_FACTOR = np.uint64(8978948897894561157), np.uint64(17894857484156487943)
_LN_10 = math.log(10)


class ProbingTables(NamedTuple):
    """A file as 32-bit cells and a trailing word list, with each order's first cell and slot count.

    A state is two integers that pack the history as (word id + 1) in `word_bits` each, most recent lowest.
    """

    cells: NDArray[np.uint32]
    word_list: NDArray[np.uint8]
    starts: NDArray[np.int64]
    slot_counts: NDArray[np.int64]
    word_bits: int


EMPTY_PROBING_TABLES = ProbingTables(
    np.frombuffer(b"", np.uint32),
    np.frombuffer(b"", np.uint8),
    np.zeros(0, np.int64),
    np.zeros(0, np.int64),
    1,
)


def read_probing_file(path: Path) -> tuple[ProbingTables, list[str], list[int]]:
    """Return the tables, the words in id order, and the n-gram count of each order."""
    data = map_file(path)
    counts_offset = len(_PREAMBLE) + _PARAMETERS.size
    if len(data) < counts_offset:
        raise make_corrupt_file_error(path)
    if data[: len(_PREAMBLE)].tobytes() != _PREAMBLE:
        raise _make_unsupported_error(path, "is incomplete, or is not of format version 5")
    order, multiplier, layout, has_words, version = _PARAMETERS.unpack_from(data.data, len(_PREAMBLE))
    if 0 < layout < len(LAYOUT_NAMES):
        raise _make_unsupported_error(
            path, f"has the {LAYOUT_NAMES[layout]} layout; only probing is supported"
        )
    if layout or version or order < 2 or not 1 <= multiplier < 1000 or len(data) < counts_offset + 8 * order:
        raise make_corrupt_file_error(path)
    if not has_words:
        raise _make_unsupported_error(path, "was built without its word list")

    counts = list(struct.unpack_from(f"<{order}Q", data.data, counts_offset))
    slot_counts = [max(count + 1, int(np.float32(multiplier) * np.float32(count))) for count in counts]
    header_size = -(-(counts_offset + 8 * order) // 8) * 8
    starts = [(header_size + 8 + 12 * slot_counts[0]) // 4]
    slot_counts[0] = counts[0] + 1
    for slot_count, slot_width in zip(slot_counts, [2, *[4] * (order - 2), 3], strict=True):
        starts.append(starts[-1] + slot_count * slot_width)
    end = 4 * starts.pop()
    if end >= len(data):
        raise make_corrupt_file_error(path)
    *words, remainder = data[end:].tobytes().decode(errors="replace").replace("\n", "\ufffd").split("\0")
    word_count = struct.unpack_from("<I", data.data, header_size + 4)[0]
    if remainder or words[:1] != ["<unk>"] or not len(words) == word_count <= slot_counts[0]:
        raise make_corrupt_file_error(path)
    if not all(words) or "<s>" not in words or "</s>" not in words:
        raise make_corrupt_file_error(path)
    word_bits = len(words).bit_length()
    if order - 1 > 2 * (63 // word_bits):
        raise UserError(
            f"order {order} is too high for a KenLM binary of {len(words):,} words. Use its ARPA file.",
            code="lm_order_too_high",
            path=path,
        )
    cells = data[:end].view(np.uint32)
    return ProbingTables(cells, data[end:], np.array(starts), np.array(slot_counts), word_bits), words, counts


def write_probing_file(path: Path, tables: ProbingTables) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines([tables.cells.data, tables.word_list.data])


def _make_unsupported_error(path: Path, cause: str) -> UserError:
    return UserError(
        f"this KenLM file {cause}. Use its source ARPA file, or run `build_binary` on that with no options.",
        code="unsupported_kenlm_file",
        path=path,
    )


@compile_internal
def advance_probing_state(
    tables: ProbingTables, state_low: int, state_high: int, word: int
) -> tuple[float, int, int]:
    """Return the natural log probability of `word` in the given state, and both halves of the next state."""
    word_bits, order = tables.word_bits, len(tables.starts)
    low_bits = 63 // word_bits * word_bits
    # KenLM stores a flag in the sign bit of a probability.
    log_prob = -abs(_read_float(tables, tables.starts[0] + 2 * word))
    ngram_key, context_key, matched_order = np.uint64(word), np.uint64(0), 1
    for length in range(1, order):
        shift = (length - 1) * word_bits
        history = state_low >> shift if shift < low_bits else state_high >> (shift - low_bits)
        previous_word = (history & ((1 << word_bits) - 1)) - 1
        if previous_word < 0:
            break
        context_key = _extend_key(context_key, previous_word) if length > 1 else np.uint64(previous_word)
        ngram_key = _extend_key(ngram_key, previous_word)
        cell = _find_cell(tables, length + 1, ngram_key) if matched_order == length else -1
        if cell >= 0:
            log_prob, matched_order = -abs(_read_float(tables, cell)), length + 1
        else:
            cell = (
                _find_cell(tables, length, context_key)
                if length > 1
                else tables.starts[0] + 2 * previous_word
            )
            log_prob += _read_float(tables, cell + 1) if cell >= 0 else 0.0

    state_bits = word_bits * (matched_order if matched_order < order else order - 1)
    high_mask = (1 << (state_bits - low_bits)) - 1 if state_bits > low_bits else 0
    low_mask = (1 << (state_bits if state_bits < low_bits else low_bits)) - 1
    state_high = (state_high << word_bits | state_low >> (low_bits - word_bits)) & high_mask
    state_low = (state_low << word_bits | word + 1) & low_mask
    return log_prob * _LN_10, state_low, state_high


@compile_inline
def _extend_key(key: np.uint64, previous_word: int) -> np.uint64:
    return (key * _KEY_FACTOR) ^ (np.uint64(previous_word + 1) * _WORD_FACTOR)


@compile_inline
def _read_float(tables: ProbingTables, cell: int) -> float:
    value = np.float64(np.uint32(tables.cells[cell]).view(np.float32))
    # The comparison is also false for NaN.
    return value if abs(value) < 99 else -99.0


@compile_inline
def _find_cell(tables: ProbingTables, order: int, key: np.uint64) -> int:
    """Return the cell index of the n-gram's probability, or -1. The next cell is its back-off weight."""
    slot_count, slot_width = tables.slot_counts[order - 1], 3 if order == len(tables.starts) else 4
    slot = to_int64(key % np.uint64(slot_count))
    for _ in range(slot_count):
        cell = tables.starts[order - 1] + slot * slot_width
        stored_key = np.uint64(tables.cells[cell]) | np.uint64(tables.cells[cell + 1]) << np.uint64(32)
        if stored_key == key:
            return cell + 2
        if stored_key == 0:
            break
        slot = slot + 1 if slot + 1 < slot_count else 0
    return -1
