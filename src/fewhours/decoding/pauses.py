"""Word boundaries at pauses, which a network that was trained on single sentences omits between sentences."""

from collections.abc import Sequence

import numpy as np

from fewhours.decoding.labels import Frames

# 0.3 s. In Kichwa, Malayalam and Swahili dev clips, about 80% of longer gaps already have a space.
MIN_PAUSE_FRAMES = 15
# Below 1, so that the language model can reject the space inside a word.
SPACE_PROBABILITY = 0.99


def insert_pause_spaces(log_probs: Frames, labels: Sequence[str], blank: int = 0) -> Frames:
    """Return a copy of `log_probs` with a probable space in the middle of each pause that lacks one."""
    frames = np.array(log_probs, np.float32)
    if " " not in labels:
        return frames
    space, best_labels = labels.index(" "), frames.argmax(1)
    emissions = np.flatnonzero(best_labels != blank)
    starts, ends = emissions[:-1], emissions[1:]
    is_pause = ends - starts >= MIN_PAUSE_FRAMES
    lacks_space = (best_labels[starts] != space) & (best_labels[ends] != space)
    indices = (starts + ends)[is_pause & lacks_space] // 2
    frames[indices] += np.log1p(-SPACE_PROBABILITY)
    frames[indices, space] = np.logaddexp(frames[indices, space], np.log(SPACE_PROBABILITY))
    return frames
