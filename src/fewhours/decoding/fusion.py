"""Incremental CTC and n-gram scores of the texts that an attention decoder generates."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.decoder import Decoder
from fewhours.decoding.labels import Labels
from fewhours.decoding.result import EMISSION, DecodedText
from fewhours.decoding.scorer import END_SYMBOL, PREFIX, SPACE_SYMBOL, START_SYMBOL, Scorer, append_symbol
from fewhours.lm.compiled import compile_entry_point, compile_internal
from fewhours.text import Normalizer, decompose_hangul

BLANK, SPACE = 0, 1
# Two labels after the alphabet's: any character outside it, and the end of the text.
UNKNOWN_LABEL, END_LABEL = "\ufffd", "\0"
# A smaller relative probability is set to 0, which prevents underflow.
MIN_PROBABILITY = 1e-250
# Finite, so that the search always has a result.
UNALIGNABLE_LOG_PROB = -1e5
UNKNOWN_LABEL_PROBABILITY = 1e-12


class Prefixes(NamedTuple):
    """Incomplete texts, one per row.

    `records` holds the language model states and scores. `ctc_log_probs` holds the CTC prefix
    log-probabilities (Watanabe et al. 2017). `alignments` holds, per frame and relative to the prefix
    probability, the probabilities of the alignments that end in a blank and in the last label.
    """

    records: NDArray[np.void]
    alignments: NDArray[np.float64]
    ctc_log_probs: NDArray[np.float64]

    def select_rows(self, rows: list[int]) -> Prefixes:
        return Prefixes(self.records[rows], self.alignments[rows], self.ctc_log_probs[rows])


class Fusion:
    """Scores texts against one clip. `decoder` supplies the LM and weights, and has the unknown label."""

    def __init__(
        self, labels: Sequence[str], decoder: Decoder, normalizer: Normalizer, log_probs: NDArray | None
    ) -> None:
        self.scorer, self.labels = decoder.scorer, append_unknown_label(labels)
        self.label_table = _LabelTable(self.labels, normalizer)
        columns = decoder.columns
        self.symbols = np.array([0, *columns.symbols[columns.offsets[1:-1]], END_SYMBOL], np.int64)
        frames = np.zeros((0, len(self.labels))) if log_probs is None else append_unknown_column(log_probs)
        self.probabilities = np.exp(np.ascontiguousarray(frames.T, np.float64))

    def create_prefixes(self) -> Prefixes:
        records = np.zeros(1, PREFIX)
        _initialize_record(self.scorer, records)
        alignments = np.zeros((1, self.probabilities.shape[1] + 1, 2))
        alignments[0, :, 0] = np.cumprod([1, *self.probabilities[BLANK]])
        return Prefixes(records, alignments, np.zeros(1))

    def extend(self, prefixes: Prefixes, texts: Sequence[str]) -> NDArray[np.void]:
        """Append one text to each row in place, and return the most probable frame of each character."""
        encoded_texts = [text.translate(self.label_table) for text in texts]
        labels = np.frombuffer("".join(encoded_texts).encode("utf-32-le", "surrogatepass"), np.uint32)
        emissions = np.zeros(len(labels), EMISSION)
        ends = np.cumsum([len(text) for text in encoded_texts])
        _extend_prefixes(self.scorer, self.symbols, self.probabilities, *prefixes, labels, ends, emissions)
        return emissions

    def score_texts(self, texts: Sequence[str]) -> Prefixes:
        prefixes = self.create_prefixes().select_rows([0] * len(texts))
        self.extend(prefixes, [text + END_LABEL for text in texts])
        return prefixes

    def align_text(self, text: str) -> DecodedText:
        """Return the words of `text` with their frames."""
        emissions = self.extend(self.create_prefixes(), [text])
        return DecodedText(text, emissions, Labels(self.labels, BLANK))


def append_unknown_label(labels: Sequence[str]) -> tuple[str, ...]:
    return (*labels, UNKNOWN_LABEL)


def append_unknown_column(log_probs: Any) -> NDArray[np.float32]:
    """Append a column for the unknown label to a CTC head's output."""
    return np.pad(log_probs, ((0, 0), (0, 1)), constant_values=math.log(UNKNOWN_LABEL_PROBABILITY))


class _LabelTable(dict[int, str]):
    """A `str.translate` table from characters to label ids. It normalizes capitals and punctuation."""

    def __init__(self, labels: Sequence[str], normalizer: Normalizer) -> None:
        self._label_ids = {
            label: chr(label_id) for label_id, label in enumerate([*labels, END_LABEL]) if label
        }
        super().__init__({ord(label): label_id for label, label_id in self._label_ids.items()})
        self.normalizer = normalizer

    def __missing__(self, code_point: int) -> str:
        decomposed = decompose_hangul(self.normalizer(chr(code_point)) or " ")
        self[code_point] = encoded = "".join(
            self._label_ids.get(character, self._label_ids[UNKNOWN_LABEL]) for character in decomposed
        )
        return encoded


@compile_entry_point
def _initialize_record(scorer: Scorer, records: NDArray[np.void]) -> None:
    append_symbol(scorer, records[0], START_SYMBOL)
    records[0].label = SPACE


@compile_entry_point
def _extend_prefixes(
    scorer: Scorer,
    symbols: NDArray[np.int64],
    probabilities: NDArray[np.float64],
    records: NDArray[np.void],
    alignments: NDArray[np.float64],
    ctc_log_probs: NDArray[np.float64],
    labels: NDArray[np.uint32],
    ends: NDArray[np.int64],
    emissions: NDArray[np.void],
) -> None:
    frame_count = probabilities.shape[1]
    for row in range(len(ends)):
        record = records[row]
        for index in range(ends[row - 1] if row else 0, ends[row]):
            label = labels[index]
            emissions[index].label = label
            if symbols[label] == END_SYMBOL:
                append_symbol(scorer, record, SPACE_SYMBOL)
                if frame_count:
                    ctc_log_probs[row] += _compute_safe_log(
                        alignments[row, frame_count, 0] + alignments[row, frame_count, 1]
                    )
            elif label == SPACE and record.label == SPACE:
                continue
            elif frame_count:
                ctc_log_probs[row] += _advance_alignments(
                    probabilities, alignments[row], label == record.label, emissions[index]
                )
            append_symbol(scorer, record, symbols[label])
            record.label = label


@compile_internal
def _advance_alignments(
    probabilities: NDArray[np.float64], alignments: NDArray[np.float64], is_repeat: bool, emission: Any
) -> float:
    """Extend `alignments` by one label, and return its conditional log-probability."""
    label_row, blank_row = probabilities[emission.label], probabilities[BLANK]
    # A repeated label requires an intervening blank.
    transition_factor = 0.0 if is_repeat else 1.0
    total, peak = MIN_PROBABILITY, 0.0
    for frame in range(len(label_row)):
        onset = (alignments[frame, 0] + transition_factor * alignments[frame, 1]) * label_row[frame]
        total += onset
        if onset > peak:
            peak, emission.start, emission.end, emission.peak = onset, frame, frame + 1, label_row[frame]
    scale, blank, non_blank = 1 / total, 0.0, 0.0
    for frame in range(len(label_row)):
        incoming = (alignments[frame, 0] + transition_factor * alignments[frame, 1]) * scale
        alignments[frame, 0], alignments[frame, 1] = blank, non_blank
        blank, non_blank = (blank + non_blank) * blank_row[frame], (non_blank + incoming) * label_row[frame]
        if blank + non_blank < MIN_PROBABILITY:
            blank = non_blank = 0.0
    alignments[len(label_row), 0], alignments[len(label_row), 1] = blank, non_blank
    return _compute_safe_log(total)


@compile_internal
def _compute_safe_log(probability: float) -> float:
    return math.log(probability) if probability > MIN_PROBABILITY else UNALIGNABLE_LOG_PROB
