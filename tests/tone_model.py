"""An exact CTC model of the tone language."""

import threading

import numpy as np
from tiny import TONE_FREQUENCIES

from fewhours.audio import SAMPLE_RATE

FRAME_SIZE = SAMPLE_RATE // 50


class BlockingToneModel:
    """A CTC model of the tone language that has low confidence in `u`, and waits for `is_unblocked`."""

    def __init__(self):
        self.is_unblocked = threading.Event()
        self.is_unblocked.set()

    def compute_log_probs(self, samples):
        self.is_unblocked.wait()
        frames = samples[: len(samples) // FRAME_SIZE * FRAME_SIZE].reshape(-1, FRAME_SIZE)
        levels = abs(np.fft.rfft(frames))[:, [pitch // 50 for pitch in TONE_FREQUENCIES.values()]]
        labels = np.where(levels.max(1) > 20, levels.argmax(1) + 1, 0)
        confidences = np.where(labels == 1 + list(TONE_FREQUENCIES).index("u"), 0.4, 0.994)[:, None]
        return np.log(np.where(np.eye(7)[labels], confidences, (1 - confidences) / 6)).astype(np.float32)
