"""Audio that every browser can play and seek in, and its waveform peaks, for any decodable file."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from fewhours.audio import SAMPLE_RATE, Samples, stream_audio
from fewhours.audio.source import MediaFile
from fewhours.fileio.cache import (
    hash_source,
    make_cache_key,
    open_cache_entry,
    read_cached_bytes,
    write_cached_bytes,
)
from fewhours.fileio.writing import write_atomically

PEAKS_PER_SECOND = 100
_SAMPLES_PER_PEAK = SAMPLE_RATE // PEAKS_PER_SECOND
_WAV_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_BYTES_PER_SAMPLE = 2
_MAX_WAV_BYTES = 2**32 - 1


class Playback(NamedTuple):
    audio_path: Path
    """A WAV file in the cache, with the samples and times that the recognizer receives."""
    peaks: bytes
    """`PEAKS_PER_SECOND` amplitudes per second; 255 is the maximum of the recording."""
    duration_seconds: float


def prepare_playback(path: Path) -> Playback:
    """Decode `path` on first use, in constant memory apart from the peaks."""
    key = make_cache_key(
        "playback", hash_source("audio", "projects.playback"), MediaFile.from_source(path).identity
    )
    # The exclusive lock makes a concurrent request wait instead of decoding again.
    with open_cache_entry(key) as directory:
        audio_path, peaks_path = directory / "audio.wav", directory / "peaks"
        if (peaks := read_cached_bytes(peaks_path)) is None or not audio_path.exists():
            with write_atomically(audio_path) as temporary_path, temporary_path.open("wb") as stream:
                peaks = write_wav(stream, stream_audio(path))
            write_cached_bytes(peaks_path, peaks)
        sample_count = (audio_path.stat().st_size - _WAV_HEADER.size) // _BYTES_PER_SAMPLE
    return Playback(audio_path, peaks, sample_count / SAMPLE_RATE)


def write_wav(stream: IO[bytes], blocks: Iterable[Samples]) -> bytes:
    """Write `blocks` to a seekable stream as 16-bit WAV, and return their peaks."""
    stream.write(bytes(_WAV_HEADER.size))
    maxima, remainder = [], np.zeros(0, np.float32)
    for block in blocks:
        stream.write(np.rint(np.clip(block, -1, 1) * 32767).astype("<i2").tobytes())
        amplitudes = np.concatenate([remainder, np.abs(block)])
        complete, remainder = np.split(amplitudes, [len(amplitudes) - len(amplitudes) % _SAMPLES_PER_PEAK])
        maxima.append(complete.reshape(-1, _SAMPLES_PER_PEAK).max(1))
    peaks = np.concatenate([*maxima, remainder.max(initial=0, keepdims=True)[: len(remainder)]])
    file_size = min(stream.tell(), _MAX_WAV_BYTES)
    sample_format = (1, 1, SAMPLE_RATE, SAMPLE_RATE * _BYTES_PER_SAMPLE, _BYTES_PER_SAMPLE, 16)
    data_size = file_size - _WAV_HEADER.size
    stream.seek(0)
    stream.write(
        _WAV_HEADER.pack(b"RIFF", file_size - 8, b"WAVE", b"fmt ", 16, *sample_format, b"data", data_size)
    )
    return np.rint(peaks * (255 / (peaks.max(initial=0) or 1))).astype(np.uint8).tobytes()
