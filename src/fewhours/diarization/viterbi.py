"""The best speaker sequence under a penalty for each speaker change."""

import numpy as np

from fewhours.diarization.features import Array

# Speaker changes are more probable in a pause of this duration or longer.
PAUSE_SECONDS = 0.2
PAUSE_PENALTY_RATIO = 0.3


def find_best_labels(scores: Array, starts: Array, ends: Array, change_penalty: float) -> Array:
    """Return a column index for each row of `scores`, whose rows are consecutive time spans."""
    pauses = np.r_[0, starts[1:] - ends[:-1]]
    penalties: Array = change_penalty * np.asarray(
        np.interp(pauses, [0, PAUSE_SECONDS], [1, PAUSE_PENALTY_RATIO])
    )
    totals = np.array(scores, np.float64)
    for index in range(1, len(totals)):
        totals[index] += np.maximum(totals[index - 1], totals[index - 1].max() - penalties[index])
    labels = totals.argmax(1)
    keeps_label = totals[:-1] >= (totals[:-1].max(1) - penalties[1:])[:, None]
    for index in reversed(range(len(keeps_label))):
        if keeps_label[index, labels[index + 1]]:
            labels[index] = labels[index + 1]
    return labels
