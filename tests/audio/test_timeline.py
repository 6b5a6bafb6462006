import av
import numpy as np
import pytest
from audio.media_files import (
    assert_segments_match,
    encode_track,
    make_noise,
    make_sweep,
    write_delayed_packets,
    write_media,
)

from fewhours.audio import SAMPLE_RATE, load_audio, stream_audio


def get_duration(source):
    return len(load_audio(source)) / SAMPLE_RATE


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.mkv", "pcm_f32le"), ("a.mov", "pcm_s16le"), ("a.ts", "mp2")],
)
def test_delayed_audio_track_follows_the_video_timeline(tmp_path, name, codec):
    path = write_media(tmp_path / name, make_sweep(4, 48_000), 48_000, codec, video=True, start_seconds=5)
    onset_seconds = np.argmax(np.abs(load_audio(path)) > 0.2) / SAMPLE_RATE
    assert onset_seconds == pytest.approx(5, abs=0.02)
    assert_segments_match(path, [(1, 2), (4, 6), (5.5, 6), (7, 8)])


def test_start_timestamp_of_audio_only_file_is_time_zero(tmp_path):
    path = write_media(tmp_path / "a.mkv", make_sweep(2, 48_000), 48_000, "flac", start_seconds=5)
    assert get_duration(path) == 2


@pytest.mark.parametrize(("jump", "silence"), [(0.207, 0), (1.5, 1.5)])
@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.mkv", "aac"), ("a.m4a", "aac")])
def test_timestamp_jump_does_not_shift_a_segment(tmp_path, name, codec, jump, silence):
    path = write_delayed_packets(tmp_path / name, codec, lambda index: (index > 50) * jump)
    assert get_duration(path) == pytest.approx(8 + silence, abs=0.05)
    assert_segments_match(path, [(2.2, 3), (3, 4), (5, 6)])


@pytest.mark.parametrize(
    ("get_delay", "expected_seconds"),
    [(lambda index: index // 60 * 0.2, 9.2), (lambda index: (index >= 100) * max(1.2 - index / 100, 0), 8)],
    ids=["dropped-packets", "jitter"],
)
def test_short_gaps_in_a_video_are_filled_but_jitter_is_not(tmp_path, get_delay, expected_seconds):
    path = write_delayed_packets(tmp_path / "a.mkv", "libopus", get_delay, video=True)
    assert get_duration(path) == pytest.approx(expected_seconds, abs=0.05)
    assert_segments_match(path, [(5, 6)])


def test_gaps_cannot_expand_a_small_file_to_days(tmp_path):
    path = write_delayed_packets(tmp_path / "a.webm", "libopus", lambda index: 590 * index)
    assert sum(map(len, stream_audio(path, 0, 60))) < 9 * SAMPLE_RATE


@pytest.mark.parametrize("bit", [0x10, 0x80], ids=["forward", "backward"])
def test_one_corrupt_timestamp_inserts_no_silence(tmp_path, bit):
    path = write_media(tmp_path / "a.webm", make_sweep(4, 48_000), 48_000, "libopus")
    content = bytearray(path.read_bytes())
    with av.open(path) as container:
        # A Matroska block starts with its track number and a two-byte timestamp.
        content[[packet.pos for packet in container.demux()][70] + 1] ^= bit
    assert get_duration(content) == pytest.approx(4, abs=0.05)


def test_concatenated_flac_files_of_two_rates_gain_no_silence(tmp_path):
    paths = [write_media(tmp_path / f"{r}.flac", make_sweep(5, r), r, "flac") for r in (44_100, 48_000)]
    assert get_duration(b"".join(path.read_bytes() for path in paths)) == pytest.approx(10, abs=0.05)


@pytest.mark.parametrize(("name", "codec"), [("a.ogg", "libopus"), ("a.flac", "flac"), ("a.webm", "libopus")])
def test_audio_after_a_damaged_range_keeps_its_time(tmp_path, name, codec):
    path = write_media(tmp_path / name, make_sweep(20, 48_000), 48_000, codec)
    intact, content = load_audio(path), bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 600] = bytes(600)
    path.write_bytes(content)
    assert len(load_audio(path)) == len(intact)
    assert np.abs(load_audio(path, 18, 19) - intact[288_000:304_000]).max() < 0.01
    assert_segments_match(path, [(18, 19)])


@pytest.mark.parametrize("is_zeroed", [True, False], ids=["zeroed", "random"])
@pytest.mark.parametrize(
    ("name", "codec", "tolerance"), [("a.mp3", "libmp3lame", 0), ("a.ac3", "ac3", 0), ("a.aac", "aac", 0.07)]
)
def test_damaged_file_without_timestamps_keeps_later_times(tmp_path, name, codec, tolerance, is_zeroed):
    samples = make_noise(8, 44_100) / 2
    samples[7 * 44_100 :] += 0.7
    path = write_media(tmp_path / name, samples, 44_100, codec)
    intact, content = load_audio(path), bytearray(path.read_bytes())
    content[20_000:28_000] = bytes(8000) if is_zeroed else np.random.default_rng(1).bytes(8000)
    path.write_bytes(content)
    onsets = [np.argmax(decoded[96_000:] > 0.5) / SAMPLE_RATE for decoded in (load_audio(path), intact)]
    assert onsets[0] == pytest.approx(onsets[1], abs=tolerance + 0.002)
    assert_segments_match(path, [(6, 7)], 1e-6)


def test_damaged_variable_bit_rate_mp3_keeps_its_duration(tmp_path):
    samples = np.concatenate([make_sweep(4, 44_100), make_noise(2, 44_100), make_sweep(4, 44_100)])
    path = tmp_path / "a.mp3"
    with av.open(path, "w") as container:
        stream = container.add_stream("libmp3lame", rate=44_100, layout="mono")
        stream.cctx.qscale, stream.cctx.global_quality = True, 2 * 118
        container.mux(encode_track(stream, samples))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 - 8000 : len(content) // 2 + 8000] = bytes(16_000)
    assert get_duration(content) == pytest.approx(10, abs=0.06)


def test_tag_between_concatenated_mp3_files_adds_no_silence(tmp_path):
    content = write_media(tmp_path / "a.mp3", make_noise(2, 44_100), 44_100, "libmp3lame").read_bytes()
    cover_art_tag = b"ID3\x04\x00\x00\x00\x02\x00\x00" + bytes(1 << 15)
    assert get_duration(content + cover_art_tag + content) == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize(
    ("magic", "speech_header", "speech_size", "noise_header"),
    [(b"#!AMR\n", b"\x3c", 31, b"\x44"), (b"#!AMR-WB\n", b"\x14", 32, b"\x4c")],
)
def test_amr_pauses_keep_their_duration(tmp_path, magic, speech_header, speech_size, noise_header):
    rng = np.random.default_rng(0)
    speech = b"".join(speech_header + rng.bytes(speech_size) for _ in range(50))
    pause = (noise_header + bytes(5) + b"\x7c" * 9) * 15
    path = tmp_path / "a.amr"
    path.write_bytes(magic + speech + pause + speech + pause + speech)
    is_audible = np.abs(load_audio(path)).reshape(-1, SAMPLE_RATE)[:, 100:-100].max(axis=1) > 0
    assert is_audible.tolist() == [True, False, False, False, True, False, False, False, True]
    segment = load_audio(path, 7, 9)
    assert (len(segment), segment[:15_900].any(), segment[16_000:].any()) == (32_000, False, True)
