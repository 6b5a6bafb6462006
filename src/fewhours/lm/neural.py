"""A character LSTM, and its compiled step. It complements the n-grams on words that a small text lacks.

Its score is relative to a baseline trigram model of the training transcripts. The acoustic model has already
learned those short patterns, so without the baseline they would count twice.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.lm.compiled import compile_inline, compile_internal
from fewhours.lm.tables import NgramModel

type FloatArray = NDArray[np.float32]

GATE_COUNT = 4
# The number of inputs that one pass over a layer's outputs accumulates. It divides the hidden size.
UNROLL_COUNT = 4
# `_approximate_tanh` reaches 1 at this argument.
_TANH_LIMIT = np.float32(4.97)
_BASELINE_PREFIX, _LSTM_PREFIX = "baseline", "lstm"


class LstmWeights(NamedTuple):
    """One layer, with the gates in torch's order: input, forget, cell, output. Field names are serialized."""

    token_gates: FloatArray
    """Each token's contribution to the gates, with the biases. Its shape is (tokens, 4 * hidden size)."""
    recurrent: FloatArray
    """Its shape is (hidden size, 4 * hidden size)."""
    output: FloatArray
    """Its shape is (hidden size, tokens)."""
    output_bias: FloatArray

    @classmethod
    def from_arrays(cls, arrays: list[NDArray[Any]]) -> Self:
        """Return read-only views of float32 data. Raise ValueError if the sizes are inconsistent."""
        token_gates, recurrent, output, bias = (
            np.frombuffer(array.tobytes(), np.float32) for array in arrays
        )
        token_count, hidden_size = len(bias), math.isqrt(len(recurrent) // GATE_COUNT)
        weights = cls(
            token_gates.reshape(token_count, GATE_COUNT * hidden_size),
            recurrent.reshape(hidden_size, GATE_COUNT * hidden_size),
            output.reshape(hidden_size, token_count),
            bias,
        )
        if hidden_size % UNROLL_COUNT or not all(np.isfinite(array).all() for array in weights):
            raise ValueError(_LSTM_PREFIX)
        return weights

    @property
    def state_size(self) -> int:
        """The length of a state: the hidden vector, the cell, and each token's log-probability."""
        return 2 * len(self.recurrent) + len(self.output_bias)


EMPTY_LSTM = LstmWeights.from_arrays([np.zeros(0)] * len(LstmWeights._fields))


@dataclass(frozen=True, eq=False)
class NeuralModel:
    """Both components have the token ids of the language model's character model."""

    lstm: LstmWeights
    baseline: NgramModel

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[np.uint8]], characters: NgramModel | None) -> Self | None:
        """Invert `to_arrays`. Raise ValueError if compiled code could read outside the arrays."""
        if not any(name.startswith(_LSTM_PREFIX) for name in arrays):
            return None
        lstm = LstmWeights.from_arrays([arrays[f"{_LSTM_PREFIX}.{name}"] for name in LstmWeights._fields])
        if characters is None or len(lstm.output_bias) != len(characters.vocabulary.tokens):
            raise ValueError(_LSTM_PREFIX)
        return cls(lstm, NgramModel.from_arrays(arrays, _BASELINE_PREFIX))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        weights = {f"{_LSTM_PREFIX}.{name}": array.ravel() for name, array in self.lstm._asdict().items()}
        return weights | self.baseline.to_arrays(_BASELINE_PREFIX)


@compile_internal
def advance_lstm_state(
    lstm: LstmWeights, state: FloatArray, token: int, gates: FloatArray, next_state: FloatArray
) -> None:
    """Write the state after `token` to `next_state`. `gates` is scratch space."""
    size = len(lstm.recurrent)
    _apply_linear_layer(lstm.recurrent, lstm.token_gates[token], state, gates)
    # Separate loops over whole slices vectorize.
    _apply_sigmoid(gates[: 2 * size])
    _apply_tanh(gates[2 * size : 3 * size])
    _apply_sigmoid(gates[3 * size :])
    input_gate, forget_gate, update = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size]
    output_gate, cell, next_cell = gates[3 * size :], state[size : 2 * size], next_state[size : 2 * size]
    for index in range(size):
        next_cell[index] = forget_gate[index] * cell[index] + input_gate[index] * update[index]
    for index in range(size):
        next_state[index] = output_gate[index] * _approximate_tanh(next_cell[index])
    log_probs = next_state[2 * size :]
    _apply_linear_layer(lstm.output, lstm.output_bias, next_state, log_probs)
    _apply_log_softmax(log_probs)


@compile_internal
def _apply_linear_layer(
    weights: FloatArray, bias: FloatArray, inputs: FloatArray, outputs: FloatArray
) -> None:
    for column in range(len(outputs)):
        outputs[column] = bias[column]
    for row in range(0, len(weights), UNROLL_COUNT):
        x0, x1, x2, x3 = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        w0, w1, w2, w3 = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
        for column in range(len(outputs)):
            outputs[column] += (x0 * w0[column] + x1 * w1[column]) + (x2 * w2[column] + x3 * w3[column])


@compile_inline
def _apply_sigmoid(values: FloatArray) -> None:
    half = np.float32(0.5)
    for index in range(len(values)):
        values[index] = half + half * _approximate_tanh(half * values[index])


@compile_inline
def _apply_tanh(values: FloatArray) -> None:
    for index in range(len(values)):
        values[index] = _approximate_tanh(values[index])


@compile_inline
def _approximate_tanh(value: np.float32) -> np.float32:
    """A Padé approximant with an error under 1e-4. Unlike `math.tanh`, it vectorizes."""
    value = value if value < _TANH_LIMIT else _TANH_LIMIT
    value = value if value > -_TANH_LIMIT else -_TANH_LIMIT
    square, constant = value * value, np.float32(135135)
    numerator = constant + square * (np.float32(17325) + square * (np.float32(378) + square))
    denominator = constant + square * (
        np.float32(62370) + square * (np.float32(3150) + square * np.float32(28))
    )
    return value * numerator / denominator


@compile_inline
def _apply_log_softmax(values: FloatArray) -> None:
    maximum, total = values[0], 0.0
    for index in range(len(values)):
        maximum = values[index] if values[index] > maximum else maximum
    for index in range(len(values)):
        total += math.exp(values[index] - maximum)
    log_total = maximum + math.log(total)
    for index in range(len(values)):
        values[index] -= log_total
