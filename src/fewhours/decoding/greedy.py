"""Greedy decoding: the most probable label of each frame. It needs no compiled code."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fewhours.decoding.labels import Labels, compute_frame_maxima
from fewhours.decoding.result import EMISSION, DecodedText


def decode_best_path(scores: Any, labels: Labels) -> DecodedText:
    frames = labels.convert_scores(scores)
    best_probabilities = 1 / np.exp(frames - compute_frame_maxima(frames)[:, None]).sum(1)
    best_labels = frames.argmax(1)
    boundaries = np.flatnonzero(np.diff(best_labels, prepend=-1, append=-1))
    runs = np.zeros(max(len(boundaries) - 1, 0), EMISSION)
    if len(runs):
        runs["label"], runs["start"], runs["end"] = (
            best_labels[boundaries[:-1]],
            boundaries[:-1],
            boundaries[1:],
        )
        runs["peak"] = np.maximum.reduceat(best_probabilities, boundaries[:-1])
    runs = runs[runs["label"] != labels.blank]
    return DecodedText(labels.decode_ids(runs["label"].tolist()), runs, labels)


def greedy_text(log_probs: Any, labels: Sequence[str] | Mapping[str, int], blank: int | None = None) -> str:
    """Return the text of the best path through one clip's frames."""
    return decode_best_path(log_probs, Labels.from_vocabulary(labels, blank)).text
