"""The mapping between tokens and ids, with an incremental hash that the beam search extends per character."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_entry_point, compile_inline, to_int64
from fewhours.text import decompose_hangul

UNKNOWN, START, END = range(3)
SPECIAL_TOKENS = ("<unk>", "<s>", "</s>")
SPACE_CODE_POINT = ord(" ")

EMPTY_HASH = np.uint64(0x243F6A8885A308D3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Tokens in id order as newline-terminated UTF-8, and a hash table from token hash to id."""

    encoded_tokens: NDArray[np.uint8]
    table: NDArray[np.uint64]

    @classmethod
    def from_tokens(cls, tokens: Sequence[str]) -> Self:
        text = "\n".join(tokens) + "\n"
        return cls(np.frombuffer(text.encode(), np.uint8), build_hash_table(compute_hashes(tokens)))

    @cached_property
    def tokens(self) -> list[str]:
        return self.encoded_tokens.tobytes().decode(errors="replace").split("\n")[:-1]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}


def encode_code_points(texts: Sequence[str]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Return the concatenated code points of `texts`, and the offsets of the boundaries between texts."""
    characters = decompose_hangul("\n".join([*texts, ""]))
    code_points = np.frombuffer(characters.encode("utf-32-le", "surrogatepass"), np.int32)
    newline_indices = np.flatnonzero(code_points == ord("\n"))
    offsets = np.concatenate([[0], newline_indices - np.arange(len(newline_indices))])
    return np.delete(code_points, newline_indices), offsets


def compute_hashes(texts: Sequence[str], *, prefixes: bool = False) -> NDArray[np.uint64]:
    """Return the hash of each text, or with `prefixes` the hash of every prefix of each text."""
    code_points, offsets = encode_code_points(texts)
    prefix_hashes = np.empty(len(code_points), np.uint64)
    _hash_prefixes(code_points, offsets, prefix_hashes)
    return prefix_hashes if prefixes else prefix_hashes[offsets[1:] - 1]


def build_hash_table(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return an open-addressing table of (key, index in `keys`) pairs, with a load factor of at most 0.5."""
    table = np.zeros(2 << (2 * len(keys)).bit_length(), np.uint64)
    _insert_keys(table, keys)
    table.flags.writeable = False
    return table


@compile_inline
def extend_hash(prefix_hash: np.uint64, code_point: int) -> np.uint64:
    product = (prefix_hash ^ np.uint64(code_point)) * _GOLDEN_RATIO
    return product ^ (product >> np.uint64(32))


@compile_inline
def find_index(table: NDArray[np.uint64], key: np.uint64) -> int:
    """Return the index that `table` stores for `key`, or -1."""
    slot = _find_slot(table, key)
    return to_int64(table[slot + 1]) if table[slot] == key else -1


@compile_inline
def _find_slot(table: NDArray[np.uint64], key: np.uint64) -> int:
    mask = len(table) - 2
    slot = to_int64(key) & mask
    # The loop is bounded, because a corrupt file may have no empty slot.
    for _ in range(len(table)):
        if table[slot] == key or table[slot] == 0:
            break
        slot = (slot + 2) & mask
    return slot


@compile_entry_point
def _hash_prefixes(
    code_points: NDArray[np.int32], offsets: NDArray[np.int64], prefix_hashes: NDArray[np.uint64]
) -> None:
    for text_index in range(len(offsets) - 1):
        prefix_hash = EMPTY_HASH
        for position in range(offsets[text_index], offsets[text_index + 1]):
            prefix_hash = extend_hash(prefix_hash, code_points[position])
            prefix_hashes[position] = prefix_hash


@compile_entry_point
def _insert_keys(table: NDArray[np.uint64], keys: NDArray[np.uint64]) -> None:
    for index in range(len(keys)):
        slot = _find_slot(table, keys[index])
        table[slot] = keys[index]
        table[slot + 1] = index
