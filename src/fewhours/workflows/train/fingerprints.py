"""Acoustic fingerprints (Haitsma and Kalker, 2002), which find a clip inside another recording.

Unlike a digest, a fingerprint survives re-encoding, a change of gain and a shift in time.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fewhours.audio import Samples

type Fingerprint = NDArray[np.uint32]

BIT_COUNT = 32
# Speech is subsampled to 8 kHz, at which a frame lasts 256 ms and a hop 12 ms.
FRAME_SAMPLES, HOP_SAMPLES = 2048, 96
# The FFT bins from 250 to 3,000 Hz, which every codec keeps.
BAND_EDGES = np.geomspace(64, 768, BIT_COUNT + 2).astype(int)
# A candidate is verified on about 1.5 s around it, and needs about 0.5 s that is not digital silence.
VERIFIED_OFFSETS, MIN_VERIFIED_FRAMES = np.arange(-64, 64), 40
# Unrelated audio differs in half of the bits.
MAX_BIT_ERROR_RATE = 0.25


def compute_fingerprint(samples: Samples) -> Fingerprint:
    """Return one code per frame: the signs of the band energies' differences over frequency and time."""
    subsampled = samples[: len(samples) // 2 * 2].reshape(-1, 2).mean(1)
    if len(subsampled) < FRAME_SAMPLES + HOP_SAMPLES:
        return np.zeros(0, np.uint32)
    frames = sliding_window_view(subsampled, FRAME_SAMPLES)[::HOP_SAMPLES]
    spectra = np.fft.rfft(frames * np.hanning(FRAME_SAMPLES).astype(np.float32))[:, : BAND_EDGES[-1]]
    energies = np.add.reduceat(np.abs(spectra) ** 2, BAND_EDGES[:-1], axis=1)
    bits = np.diff(np.diff(energies, axis=1), axis=0) > 0
    return np.packbits(bits, axis=1).view(np.uint32)[:, 0]


class FingerprintIndex:
    def __init__(self, fingerprints: Iterable[Fingerprint]) -> None:
        # Code 0 is that of digital silence. It also separates clips, so a verification never spans two.
        padding = np.zeros(len(VERIFIED_OFFSETS), np.uint32)
        self._codes = np.concatenate(
            [padding, *(part for codes in fingerprints for part in (codes, padding))]
        )
        self._order = np.argsort(self._codes, kind="stable")
        self._sorted_codes = self._codes[self._order]

    def has_match(self, fingerprint: Fingerprint) -> bool:
        """Return whether part of `fingerprint` is audio of an indexed clip."""
        codes = np.pad(fingerprint, len(VERIFIED_OFFSETS))
        ranks = np.searchsorted(self._sorted_codes, codes).clip(max=len(self._codes) - 1)
        candidates = np.flatnonzero((self._sorted_codes[ranks] == codes) & (codes != 0))
        query = codes[candidates[:, None] + VERIFIED_OFFSETS]
        indexed = self._codes[self._order[ranks[candidates], None] + VERIFIED_OFFSETS]
        mask = (query != 0) & (indexed != 0)
        frame_counts, error_counts = mask.sum(1), (np.bitwise_count(query ^ indexed) * mask).sum(1)
        is_similar = error_counts <= MAX_BIT_ERROR_RATE * BIT_COUNT * frame_counts
        return bool((is_similar & (frame_counts >= MIN_VERIFIED_FRAMES)).any())
