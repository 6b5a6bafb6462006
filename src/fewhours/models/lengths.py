"""Input lengths that the torch networks and their ONNX graphs share."""

from typing import Literal

from fewhours.audio import SAMPLE_RATE

type WhisperWindow = Literal["full", "clip"]

# Samples per encoder frame.
SAMPLES_PER_FRAME = SAMPLE_RATE // 50
# The short-time Fourier transform of the spectrogram frontends.
WINDOW_SAMPLES, HOP_SAMPLES = 400, 160
# Shorter clips are padded to this length, for which every frontend produces several frames.
MIN_SAMPLES = SAMPLE_RATE // 10
# Kernels are compiled and memory is pooled per shape, so batches are padded to few distinct lengths.
FRAME_MULTIPLE = 32
# Whisper predicts the end of the text from trailing silence.
MIN_TRAILING_SILENCE_SAMPLES = SAMPLE_RATE // 10


def compute_whisper_window(sample_count: int, max_frames: int, window: WhisperWindow) -> int:
    """Return the padded length in samples. It depends only on the clip, so batching changes no result."""
    max_samples, bucket_samples = max_frames * SAMPLES_PER_FRAME, FRAME_MULTIPLE * SAMPLES_PER_FRAME
    if window == "full":
        return max_samples
    bucket_count = -(-(sample_count + MIN_TRAILING_SILENCE_SAMPLES) // bucket_samples)
    return min(bucket_count * bucket_samples, max_samples)
