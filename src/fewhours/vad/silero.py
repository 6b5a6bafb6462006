"""Speech probabilities from Silero's voice activity detector."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewhours.audio import SAMPLE_RATE, Samples, amplify_quiet, is_silent

FRAME_SAMPLES = 512  # Samples per probability.
_CONTEXT_SAMPLES = 64
_STATE_SHAPE = (1, 1, 128)
# The detector misses quiet speech, so its input is amplified to this peak.
_TARGET_PEAK, _MAX_GAIN = 0.5, 100.0

CONFIDENT_SPEECH_THRESHOLD = 0.5
# The frame power of stationary noise stays within this range; that of speech does not.
STATIONARY_RANGE_DECIBELS = 6


def compute_speech_probabilities(samples: Samples) -> NDArray[np.float32]:
    """Return the speech probability of each frame of `STEP` samples."""
    frame_count = -(-len(samples) // FRAME_SAMPLES)
    samples = amplify_quiet(samples)
    if is_silent(samples):
        return np.zeros(frame_count, np.float32)
    centered = samples - samples.mean()
    gain = float(np.clip(_TARGET_PEAK / np.abs(centered).max(), 1, _MAX_GAIN))
    padded = np.pad(centered * gain, (_CONTEXT_SAMPLES, frame_count * FRAME_SAMPLES - len(samples)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT_SAMPLES + FRAME_SAMPLES)[
        ::FRAME_SAMPLES
    ]
    state = np.zeros(_STATE_SHAPE, np.float32)
    inputs = {"input": np.ascontiguousarray(frames), "h": state, "c": state}
    return _load_session().run(None, inputs)[0].ravel()


def is_background_noise(samples: Samples) -> bool:
    """Return whether `samples` have no speech. The test is conservative, because True drops a whole clip."""
    if is_silent(samples):
        return True
    return _is_stationary(samples) and bool(
        compute_speech_probabilities(samples).max() < CONFIDENT_SPEECH_THRESHOLD
    )


def _is_stationary(samples: Samples) -> bool:
    # The first difference removes low-frequency rumble.
    frames = np.diff(samples)[: (len(samples) - 1) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(
        -1, FRAME_SAMPLES
    )
    if len(frames) < SAMPLE_RATE // FRAME_SAMPLES:
        return False
    power = frames.var(1)
    return bool(power.max() < np.quantile(power, 0.1) * 10 ** (STATIONARY_RANGE_DECIBELS / 10))


@cache
def _load_session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    # Importing the package would import torch and change its thread count, so only the file is used.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
