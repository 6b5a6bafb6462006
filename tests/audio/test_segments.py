from collections import Counter
from io import FileIO

import numpy as np
import psutil
import pytest
from audio.media_files import (
    assert_segments_match,
    make_noise,
    make_sweep,
    write_delayed_packets,
    write_media,
)

from fewhours.audio import SAMPLE_RATE, load_audio, source
from fewhours.audio.frames import FrameDecoder


@pytest.fixture
def work_counts(monkeypatch):
    """Count the bytes that FFmpeg reads and the seconds that it decodes."""
    counts, decode_packets = Counter(), FrameDecoder.decode_packets

    class CountingFile(FileIO):
        def read(self, size):
            data = super().read(size)
            counts["bytes"] += len(data)
            return data

    def count_seconds(decoder, packets):
        for frame in decode_packets(decoder, packets):
            counts["seconds"] += frame.samples / frame.sample_rate
            yield frame

    monkeypatch.setattr(source, "FileIO", CountingFile)
    monkeypatch.setattr(FrameDecoder, "decode_packets", count_seconds)
    return counts


@pytest.mark.parametrize(
    ("name", "rate", "codec"),
    [
        ("a.wav", 16_000, "pcm_s16le"),
        ("a.wav", 44_100, "pcm_s24le"),
        ("a.wav", 44_100, "adpcm_ms"),
        ("a.wav", 22_050, "adpcm_ima_wav"),
        ("a.mpeg", 32_000, "mp2"),
        ("a.flac", 22_050, "flac"),
        ("a.mp3", 44_100, "libmp3lame"),
        ("a.opus", 48_000, "libopus"),
        ("a.webm", 48_000, "libopus"),
        ("a.m4a", 44_100, "aac"),
        ("a.m4a", 44_100, "alac"),
        ("a.aac", 32_000, "aac"),
        ("a.mp4", 48_000, "aac"),
        ("a.mkv", 44_100, "aac"),
        ("a.avi", 44_100, "pcm_s16le"),
    ],
)
def test_segment_equals_slice_of_recording(tmp_path, name, rate, codec):
    has_video = name.endswith((".mp4", ".mkv", ".avi"))
    path = write_media(tmp_path / name, make_sweep(12, rate), rate, codec, video=has_video)
    ranges = [(0, 1), (1.5, 2.25), (10.5, 12.005), (2.001, 3), (20, 21), (5.4321, 9.87), (11, None)]
    # A shift of one sample would differ by 0.04 or more. Lossy decoders add noise of their own.
    assert_segments_match(path, ranges, 0.01 if codec in ("aac", "libopus") else 1e-6)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp3", "libmp3lame"), ("opus", "libopus"), ("flac", "flac"), ("ogg", "flac")]
)
def test_segment_of_concatenated_files_equals_slice(tmp_path, suffix, codec):
    paths = [write_media(tmp_path / f"{n}.{suffix}", make_sweep(n, 48_000), 48_000, codec) for n in (6, 7)]
    path = tmp_path / f"concatenated.{suffix}"
    path.write_bytes(b"".join(part.read_bytes() for part in paths))
    assert_segments_match(path, [(start, start + 1) for start in range(3, 12)])


def test_segments_ignore_timestamp_jitter_of_browser_recordings(data):
    for name in ("ml0004", "ml0468", "ml0558", "ml0946", "ml1068"):
        assert_segments_match(data / f"speech/malayalam/audio/{name}.webm", [(3, 4)])


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.m4a", "aac", {}), ("a.aac", "aac", {}), ("a.webm", "libopus", {"live": "1"})],
)
def test_segment_is_independent_of_earlier_reads(tmp_path, name, codec, options):
    path = write_media(tmp_path / name, make_noise(12), SAMPLE_RATE, codec, **options)
    for start in (9, 3, 6, 3, 10.5):
        # A read from bytes retains no state.
        assert np.array_equal(
            load_audio(path, start, start + 1), load_audio(path.read_bytes(), start, start + 1)
        )


def test_read_leaves_no_open_handle_and_detects_replacement(tmp_path):
    path = write_media(tmp_path / "a.wav", make_sweep(6), SAMPLE_RATE, "pcm_s16le")
    assert load_audio(path, 4, 5).any()
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    write_media(path, np.zeros(7 * SAMPLE_RATE), SAMPLE_RATE, "pcm_s16le")
    assert not load_audio(path, 4, 5).any()


@pytest.mark.parametrize(
    ("name", "codec", "repeat_count", "options"),
    [
        ("a.mp3", "libmp3lame", 10, {"write_xing": "0", "id3v2_version": "0"}),
        ("a.aac", "aac", 10, {}),
        ("a.flac", "flac", 10, {}),
        ("a.ogg", "flac", 10, {}),
        ("a.wav", "adpcm_ima_wav", 1, {}),
        ("a.mpeg", "mp2", 10, {}),
        ("a.mkv", "pcm_s16le", 1, {"video": True}),
    ],
)
def test_reading_all_segments_takes_linear_work(tmp_path, work_counts, name, codec, repeat_count, options):
    path = write_media(tmp_path / name, make_noise(300 // repeat_count), SAMPLE_RATE, codec, **options)
    path.write_bytes(path.read_bytes() * repeat_count)
    starts = np.random.default_rng(0).permutation(range(0, 290, 10))
    assert_segments_match(path, [(start, start + 5) for start in starts], 1 if codec == "aac" else 1e-6)
    # Reading from the start for each segment would cost 15 times the file.
    assert work_counts["seconds"] < 4 * 300
    assert 0 < work_counts["bytes"] < 8 * path.stat().st_size


def test_segments_between_many_gaps_are_read_by_seeking(tmp_path, work_counts):
    path = write_delayed_packets(tmp_path / "a.webm", "libopus", lambda index: index // 25 * 3, seconds=12)
    assert_segments_match(path, [(start, start + 2) for start in range(3, 80, 7)], 0.05)
    assert work_counts["seconds"] < 3 * 80


def test_corrupt_cached_block_is_recomputed(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    path = write_media(tmp_path / "a.wav", make_noise(70, 8000), 8000, "adpcm_ms")
    ranges = [(40, 41), (59, 62), (69, 75), (100, 101)]
    assert_segments_match(path, ranges, 0)
    [block_path] = (tmp_path / "cache").glob("entries/*/1")
    block_path.write_bytes(bytes(block_path.stat().st_size))
    assert_segments_match(path, ranges, 0)
