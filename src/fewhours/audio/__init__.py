"""Decoding of recordings and arrays to 16 kHz mono samples. PyAV is imported on first use."""

from fewhours.audio.arrays import convert_samples
from fewhours.audio.level import amplify_quiet, is_silent
from fewhours.audio.reading import AudioInfo, load_audio, probe_audio, stream_audio
from fewhours.audio.resampling import SAMPLE_RATE, Samples
from fewhours.audio.source import AudioSource, buffer_file_object
from fewhours.audio.writing import encode_audio

__all__ = [
    "SAMPLE_RATE",
    "AudioInfo",
    "AudioSource",
    "Samples",
    "amplify_quiet",
    "buffer_file_object",
    "convert_samples",
    "encode_audio",
    "is_silent",
    "load_audio",
    "probe_audio",
    "stream_audio",
]
