"""Content hashes of weights. A checkpoint's name or path does not identify its content."""

import hashlib
from collections.abc import Iterable

from torch import Tensor


def hash_weights(weights: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for weight in weights:
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
