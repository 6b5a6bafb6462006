"""The relative position buckets, which the torch network and the ONNX graph share."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def compute_buckets(bucket_count: int, max_distance: int) -> NDArray[np.int64]:
    """Return the bucket of each key-minus-query offset from `-max_distance` to `max_distance`.

    Each direction has half of the buckets: exact for short distances, and logarithmic for the others.
    """
    offsets = np.arange(-max_distance, max_distance + 1)
    distances, per_direction, exact_count = np.abs(offsets), bucket_count // 2, bucket_count // 4
    log_ratios = np.log(np.maximum(distances, 1) / exact_count) / np.log(max_distance / exact_count)
    log_buckets = (exact_count + log_ratios * (per_direction - exact_count)).astype(np.int64)
    buckets = np.where(distances < exact_count, distances, np.minimum(log_buckets, per_direction - 1))
    return buckets + (offsets > 0) * per_direction
