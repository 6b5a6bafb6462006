"""A recognizer for the tone language of `tiny`, which needs no training and no torch."""

from pathlib import Path

import numpy as np
from tiny import TONE_FREQUENCIES, synthesize_tones

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.inference.ctc import CtcRecognizer
from fewhours.text import Normalizer
from fewhours.vad import silero


class ToneModel:
    """Maps each tone to its label. Like a real feature extractor, it is invariant to the overall level."""

    def __init__(self, frame_size):
        self.frame_size = frame_size

    def compute_log_probs(self, samples):
        frames = samples[: len(samples) // self.frame_size * self.frame_size].reshape(-1, self.frame_size)
        frequencies = np.abs(np.fft.rfft(frames)).argmax(1) * SAMPLE_RATE / self.frame_size
        labels = 1 + np.abs(frequencies[:, None] - np.array([*TONE_FREQUENCIES.values()])).argmin(1)
        is_loud = frames.var(1) > 0.6 * frames.var(1).max()
        return 20 * np.eye(len(TONE_FREQUENCIES) + 1, dtype=np.float32)[labels * is_loud] - 20


def make_tone_recognizer(frame_size=320, normalizer=None, labels=TONE_FREQUENCIES):
    normalizer = normalizer or Normalizer.for_language("und")
    return CtcRecognizer(ToneModel(frame_size), ["", *labels], 0, normalizer, None)


def detect_speech_by_level(samples):
    frames = np.pad(samples, (0, -len(samples) % silero.FRAME_SAMPLES)).reshape(-1, silero.FRAME_SAMPLES)
    return (frames.std(1) > 0.05).astype(np.float32)


def generate_noise(duration_seconds, level=0.003, seed=0):
    sample_count = round(duration_seconds * SAMPLE_RATE)
    return np.random.default_rng(seed).normal(0, level, sample_count).astype(np.float32)


def write_recording(path, *sentences):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    blocks = [
        block for sentence in sentences for block in (synthesize_tones(f" {sentence} "), generate_noise(1.5))
    ]
    Path(path).write_bytes(encode_audio(np.concatenate(blocks)))


def write_wav(path, channels, sampling_rate=SAMPLE_RATE):
    """Write 32-bit float samples, which keep any level."""
    data = np.stack(channels, 1).astype("<f4").tobytes()
    block_size = 4 * len(channels)
    fields = [
        (3, 2),
        (len(channels), 2),
        (sampling_rate, 4),
        (sampling_rate * block_size, 4),
        (block_size, 2),
        (32, 2),
    ]
    header = b"".join(value.to_bytes(size, "little") for value, size in fields)
    body = b"WAVEfmt \x10\0\0\0" + header + b"data" + len(data).to_bytes(4, "little") + data
    Path(path).write_bytes(b"RIFF" + len(body).to_bytes(4, "little") + body)
    return path
