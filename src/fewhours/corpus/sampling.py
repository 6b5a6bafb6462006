"""Deterministic subsets of clips with a given total duration."""

import hashlib
from collections.abc import Iterable
from itertools import accumulate

from fewhours.corpus.utterance import Clip


def sample_by_duration(clips: Iterable[Clip], duration_seconds: float, seed: int | None = 0) -> list[Clip]:
    """Return the shortest prefix of a shuffle of `clips` that lasts `duration_seconds`, or all of them.

    The order depends only on `seed` and each clip's audio digest, so a smaller sample is a prefix of a
    larger one, whatever the input order. With `seed` None, it is the order of the digests themselves.
    """

    def get_sort_key(clip: Clip) -> str:
        return clip.digest if seed is None else hashlib.sha256(f"{seed} {clip.digest}".encode()).hexdigest()

    shuffled = sorted(clips, key=get_sort_key)
    offsets = accumulate((clip.duration_seconds for clip in shuffled), initial=0.0)
    return [clip for clip, offset in zip(shuffled, offsets, strict=False) if offset < duration_seconds]
