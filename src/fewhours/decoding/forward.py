"""The CTC probability of one label sequence, summed over its alignments."""

import math

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.labels import Frames
from fewhours.lm.compiled import compile_entry_point

# Alignments further than this many labels from the decoded one are ignored, so time stays linear.
BAND_WIDTH = 32


def compute_log_probability(log_probs: Frames, emissions: NDArray[np.void], blank: int) -> float:
    states = np.full(2 * len(emissions) + 1, blank, np.int64)
    states[1::2] = emissions["label"]
    centers = 2 * np.searchsorted(emissions["start"], np.arange(len(log_probs)), "right")
    return _run_forward_recursion(log_probs, states, centers, np.zeros(len(states)))


@compile_entry_point
def _run_forward_recursion(
    log_probs: Frames, states: NDArray[np.int64], centers: NDArray[np.int64], alpha: NDArray[np.float64]
) -> float:
    """The CTC forward recursion (Graves et al. 2006), in place and rescaled at each frame."""
    alpha[0], total, log_scale, min_state = 1.0, 1.0, 0.0, 0
    for frame in range(len(log_probs)):
        scale, total = 1 / total, 1e-300
        for state in range(min(centers[frame] + 2 * BAND_WIDTH, len(states) - 1), min_state - 1, -1):
            mass = alpha[state] + (alpha[state - 1] if state > min_state else 0.0)
            if state > min_state + 1 and states[state] != states[state - 2]:
                mass += alpha[state - 2]
            alpha[state] = mass * scale * math.exp(log_probs[frame, states[state]])
            total += alpha[state]
        log_scale -= math.log(scale)
        min_state = max(centers[frame] - 2 * BAND_WIDTH, 0)
    return log_scale + math.log(alpha[-2:].sum() + 1e-300)
