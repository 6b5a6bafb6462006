"""Reading and writing ARPA, the standard text format of back-off n-gram models."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled, track_progress
from fewhours.fileio.reading import open_decompressed
from fewhours.fileio.writing import write_atomically
from fewhours.lm.trie import MAX_ORDER, ScoredLevel, Trie, unpack_trie
from fewhours.lm.vocabulary import SPECIAL_TOKENS, UNKNOWN

LN_10 = math.log(10)
# KenLM's log10 probability for a special token that the file omits.
MISSING_LOG10_PROB = -100.0
ROWS_PER_WRITE = 100_000

_DATA_HEADER = re.compile(rb"^[\xef\xbb\xbf \t]*\\data\\[ \t\r]*$", re.MULTILINE)

type NumberedLines = Iterator[tuple[int, bytes]]


class _ArpaSection(NamedTuple):
    ngrams: NDArray[np.int32]
    log_prob: NDArray[np.float64]
    backoff: NDArray[np.float64]


def write_arpa(path: Path, tokens: Sequence[str], trie: Trie) -> None:
    """Write `trie` as ARPA. The suffix of `path` selects the compression, as in `lm.arpa.gz`."""
    token_array = np.array(tokens, object)
    with (
        write_atomically(path) as temporary_path,
        xopen(temporary_path, "wt", encoding="utf-8", newline="\n", threads=0) as file,
    ):
        file.write("\\data\\\n")
        file.writelines(f"ngram {order}={size}\n" for order, size in enumerate(trie.sizes, 1))
        ngrams = np.zeros((1, 0), np.int32)
        for order, level in enumerate(unpack_trie(trie), 1):
            ngrams = np.column_stack([ngrams[level.parent], level.token])
            template = "%.6f\t" + " ".join(["%s"] * order) + ("\t%.6f\n" if order < trie.order else "\n")
            file.write(f"\n\\{order}-grams:\n")
            for start in range(0, len(level), ROWS_PER_WRITE):
                check_cancelled()
                rows = slice(start, start + ROWS_PER_WRITE)
                columns = [level.log_prob[rows] / LN_10, *token_array.take(ngrams[rows].T, mode="clip")]
                columns += [level.backoff[rows] / LN_10] * (order < trie.order)
                records = zip(*(column.tolist() for column in columns), strict=True)
                file.writelines(map(template.__mod__, records))
        file.write("\n\\end\\\n")


def read_arpa(path: Path) -> tuple[list[str], list[ScoredLevel]]:
    """Return the tokens, special tokens first, and the trie levels of a plain or compressed ARPA file."""
    token_ids = {token.encode(): index for index, token in enumerate(SPECIAL_TOKENS)}
    with open_decompressed(path) as stream:
        # Parsed as bytes, because only ASCII whitespace separates tokens.
        lines = enumerate(stream, 1)
        # Searching only the first block rejects a large file of another format quickly.
        if not (_DATA_HEADER.search(stream.peek()) and any(_DATA_HEADER.match(line) for _, line in lines)):
            raise UserError(
                "not a fewhours, ARPA or KenLM language model. "
                "If it is text, build a model from it with `fewhours lm build`.",
                code="unknown_lm_format",
                path=path,
            )
        sizes, sections = _read_sizes(path, lines), []
        with track_progress("Reading the ARPA file", sum(sizes)) as advance:
            for order, size in enumerate(sizes, 1):
                sections.append(_read_section(path, lines, order, sizes, token_ids))
                advance(size)
    try:
        tokens = [token.decode() for token in token_ids]
    except UnicodeDecodeError as error:
        raise UserError(
            f"the token {error.object[:80]!r} is not UTF-8. Save the file as UTF-8.",
            code="invalid_encoding",
            path=path,
        ) from None
    return tokens, _build_levels(sections, len(tokens))


def _make_syntax_error(path: Path, line_number: int, cause: str) -> UserError:
    return UserError(f"{cause}. Restore the file.", code="malformed_arpa", path=path, line=line_number)


def _make_truncation_error(path: Path, section_name: str) -> UserError:
    return UserError(
        f"the ARPA file is truncated in the {section_name}. Copy or download it again.",
        code="corrupt_lm",
        path=path,
    )


def _read_sizes(path: Path, lines: NumberedLines) -> list[int]:
    """Return the n-gram count of each order that the header declares."""
    sizes: list[int] = []
    for line_number, line in lines:
        if sizes and line.strip() == b"\\1-grams:":
            return sizes
        if match := re.fullmatch(rb"\s*ngram\s+%d\s*=\s*(\d{1,18})\s*" % (len(sizes) + 1), line):
            sizes.append(int(match[1]))
        elif line.strip():
            raise _make_syntax_error(path, line_number, f"expected `ngram {len(sizes) + 1}=COUNT`")
        if len(sizes) > MAX_ORDER:
            raise UserError(
                f"the order exceeds {MAX_ORDER}. Use a model of order 1 to {MAX_ORDER}.",
                code="lm_order_too_high",
                path=path,
                line=line_number,
            )
    raise _make_truncation_error(path, "header")


def _read_section(
    path: Path, lines: NumberedLines, order: int, sizes: list[int], token_ids: dict[bytes, int]
) -> _ArpaSection:
    """Parse the n-grams of one order. The unigram section adds its tokens to `token_ids`."""
    tokens, log_probs, backoffs = array("i"), array("d"), array("d")
    terminator = b"\\end\\" if order == len(sizes) else b"\\%d-grams:" % (order + 1)
    if order > 1:
        token_ids = {b"<UNK>": UNKNOWN} | token_ids
    for line_number, line in lines:
        fields = line.split(maxsplit=order + 2)
        if not fields:
            continue
        if fields[0] == terminator:
            break
        try:
            (backoff_field,) = fields[order + 1 :] or [b"0"]
            log_prob, backoff = float(fields[0]), float(backoff_field)
            if len(fields) <= order or not (log_prob < 1e-3 and backoff < math.inf):
                raise ValueError
            if order > 1:
                tokens.extend(map(token_ids.__getitem__, fields[1 : order + 1]))
            elif fields[1] == b"<UNK>":
                tokens.append(UNKNOWN)
            else:
                tokens.append(token_ids.setdefault(fields[1], len(token_ids)))
        except KeyError as error:
            token = error.args[0][:80].decode(errors="replace")
            raise _make_syntax_error(path, line_number, f"{token!r} is not among the 1-grams") from None
        except ValueError:
            cause = f"expected a log probability, {order} token(s) and an optional back-off weight"
            raise _make_syntax_error(path, line_number, cause) from None
        log_probs.append(log_prob)
        backoffs.append(backoff)
    else:
        raise _make_truncation_error(path, f"{order}-grams")
    if len(log_probs) != sizes[order - 1]:
        cause = f"there are {len(log_probs):,} {order}-grams, but the header declares {sizes[order - 1]:,}"
        raise _make_syntax_error(path, line_number, cause)
    ngrams = np.array(tokens, np.int32).reshape(-1, order)
    return _ArpaSection(ngrams, np.array(log_probs), np.array(backoffs))


def _build_levels(sections: list[_ArpaSection], vocabulary_size: int) -> list[ScoredLevel]:
    """Sort the n-grams into trie levels, and insert the prefixes and suffixes that pruning removed."""
    levels: list[ScoredLevel] = []
    higher_ngrams = np.zeros((0, len(sections) + 1), np.int32)
    for order, section in reversed(list(enumerate(sections, 1))):
        blocks = [section.ngrams, higher_ngrams[:, :-1], higher_ngrams[:, 1:]]
        if order == 1:
            blocks.append(np.arange(vocabulary_size, dtype=np.int32)[:, None])
        ngrams, rows = _deduplicate_ngrams(np.concatenate(blocks), vocabulary_size)
        listed_rows, parent, suffix, _ = np.split(rows, np.cumsum([len(block) for block in blocks[:3]]))
        if levels:
            levels[0].parent, levels[0].suffix = parent, suffix
        log_prob, backoff = np.full(len(ngrams), np.nan, np.float32), np.zeros(len(ngrams), np.float32)
        log10_values = np.clip([section.log_prob, section.backoff], MISSING_LOG10_PROB, 100)
        log_prob[listed_rows], backoff[listed_rows] = LN_10 * log10_values
        root_rows = np.zeros(len(ngrams), np.int32)
        levels.insert(0, ScoredLevel(ngrams[:, -1].copy(), root_rows, root_rows, log_prob, backoff))
        higher_ngrams = ngrams

    levels[0].log_prob[np.isnan(levels[0].log_prob)] = MISSING_LOG10_PROB * LN_10
    for lower_level, level in pairwise(levels):
        added_rows = np.flatnonzero(np.isnan(level.log_prob))
        level.log_prob[added_rows] = (
            lower_level.backoff[level.parent[added_rows]] + lower_level.log_prob[level.suffix[added_rows]]
        )
    return levels


def _deduplicate_ngrams(
    ngrams: NDArray[np.int32], vocabulary_size: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the sorted unique n-grams, and the row of each input n-gram among them."""
    keys = np.zeros(len(ngrams), np.int64)
    for column in ngrams.T:
        if keys.max(initial=0) >= 2**62 // vocabulary_size:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * vocabulary_size + column
    unique_keys, rows = np.unique(keys, return_inverse=True)
    unique_ngrams = np.empty((len(unique_keys), ngrams.shape[1]), np.int32)
    unique_ngrams[rows] = ngrams
    return unique_ngrams, rows.astype(np.int32)
