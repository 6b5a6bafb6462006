import io
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import av
import numpy as np
import pytest
from audio.media_files import encode_track, find_frequency, make_sweep, make_tone, write_media
from av.stream import Disposition

from fewhours.audio import SAMPLE_RATE, AudioInfo, encode_audio, load_audio, probe_audio, stream_audio
from fewhours.errors import UserError


def get_error(source, *times, **options):
    with pytest.raises(UserError) as raised:
        load_audio(source, *times, **options)
    return raised.value


@pytest.mark.parametrize(
    ("rate", "codec", "layout"),
    [
        (16_000, "pcm_s16le", "mono"),
        (8_000, "pcm_u8", "mono"),
        (8_000, "pcm_mulaw", "mono"),
        (44_100, "pcm_s16le", "stereo"),
        (48_000, "pcm_s24le", "stereo"),
        (22_050, "pcm_f64le", "5.1"),
        (96_000, "pcm_f32le", "7.1"),
    ],
)
def test_rate_bit_depth_and_layout_do_not_change_samples(tmp_path, rate, codec, layout):
    samples = load_audio(write_media(tmp_path / "a.wav", make_tone(1, rate), rate, codec, layout))
    assert (samples.dtype, len(samples)) == (np.float32, SAMPLE_RATE)
    assert np.abs(samples - make_tone(1))[100:-100].max() < 0.02


def test_eight_planar_channels_are_downmixed(tmp_path):
    path = write_media(tmp_path / "a.opus", make_tone(1, 48_000), 48_000, "libopus", "7.1")
    assert find_frequency(load_audio(path)) == pytest.approx(440, abs=2)


def test_wav_with_unset_size_fields_is_read_completely():
    content = bytearray(encode_audio(make_tone(2)))
    for offset in (4, content.index(b"data") + 4):
        content[offset : offset + 4] = b"\xff" * 4
    assert len(load_audio(content)) == 2 * SAMPLE_RATE


def test_webm_without_duration_is_read_completely(tmp_path):
    path = write_media(tmp_path / "a.webm", make_sweep(6, 48_000), 48_000, "libopus", live="1")
    assert probe_audio(path) == AudioInfo(None, 48_000, 1, 1)
    assert len(load_audio(path)) == pytest.approx(6 * SAMPLE_RATE, abs=320)


def test_rate_and_layout_can_change_mid_stream(tmp_path):
    first = write_media(tmp_path / "1.mp3", make_tone(2, 44_100, 300), 44_100, "libmp3lame")
    second = write_media(tmp_path / "2.mp3", make_tone(2, 32_000, 900), 32_000, "libmp3lame", "stereo")
    samples = load_audio(first.read_bytes() + second.read_bytes())
    assert len(samples) / SAMPLE_RATE == pytest.approx(4, abs=0.2)
    assert [find_frequency(samples[8_000:24_000]), find_frequency(samples[-24_000:-8_000])] == [300, 900]


def test_stream_audio_yields_bounded_blocks_of_load_audio(tmp_path):
    path = write_media(tmp_path / "a.wav", make_sweep(30, 44_100), 44_100, "pcm_s16le")
    blocks = list(stream_audio(path))
    assert max(map(len, blocks)) < 5 * SAMPLE_RATE
    assert np.array_equal(np.concatenate(blocks), load_audio(path))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_default_track_is_read_unless_track_is_set(tmp_path, name):
    path = tmp_path / name
    with av.open(path, "w") as container:
        streams = [container.add_stream("aac", rate=SAMPLE_RATE, layout="mono") for _ in range(3)]
        streams[1].disposition = Disposition.default
        for stream, hertz in zip(streams, (300, 600, 900), strict=True):
            container.mux(encode_track(stream, make_tone(5, hertz=hertz)))
    frequencies = [find_frequency(load_audio(path, 3, 4, track=track)) for track in (None, 1, 2, 3)]
    assert frequencies == [600, 300, 600, 900]
    assert probe_audio(path).track_count == 3
    error = get_error(path, track=4)
    assert (error.code, error.parameter, error.path) == ("track_not_found", "track", path)


@pytest.mark.parametrize(
    ("value", "expected"), [(np.nan, 0), (np.inf, 1), (1e30, 1), (-1e4, -1), (3e38, 1), (2.5, 2.5)]
)
def test_invalid_float_sample_is_clipped(tmp_path, value, expected):
    samples = make_tone(1)
    samples[100] = value
    path = write_media(tmp_path / "a.wav", samples, SAMPLE_RATE, "pcm_f32le", "stereo")
    samples[100] = expected
    assert np.array_equal(load_audio(path), samples)


def test_float_file_at_integer_scale_is_not_clipped(tmp_path):
    samples = make_tone(1) * 32768
    assert np.array_equal(load_audio(write_media(tmp_path / "a.wav", samples, 16_000, "pcm_f32le")), samples)


def test_bytes_and_file_objects_decode_like_a_path(tmp_path):
    path = write_media(tmp_path / "a.m4a", make_sweep(5, 44_100), 44_100, "aac")
    with path.open("rb") as file:
        for source in (path.read_bytes(), io.BytesIO(path.read_bytes()), file):
            assert np.array_equal(load_audio(source, 3, 4), load_audio(path, 3, 4))
    assert get_error(io.StringIO("text")).code == "invalid_audio_source"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (None, "audio_missing"),
        (b"", "audio_undecodable"),
        (b"not audio at all", "audio_undecodable"),
        (b"RIFF\x00\x00\x00\x00WAVEfmt ", "audio_undecodable"),
    ],
)
def test_error_has_path_of_invalid_file(tmp_path, content, code):
    path = tmp_path / "a.wav"
    if content is not None:
        path.write_bytes(content)
    error = get_error(path)
    assert (error.code, error.path) == (code, path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlist_is_rejected(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(encode_audio(make_tone(1), "mp3"))
    (tmp_path / name).write_text(text)
    assert get_error(tmp_path / name).code == "audio_undecodable"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject these file names")
@pytest.mark.parametrize("name", [b"take:1 %d.wav", b"caf\xe9.wav", b"a.\xe9"])
def test_file_name_is_not_interpreted(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / os.fsdecode(name)).write_bytes(encode_audio(make_tone(1)))
    assert len(load_audio(os.fsdecode(name))) == SAMPLE_RATE


def test_metadata_with_invalid_utf8_is_ignored():
    assert len(load_audio(encode_audio(make_tone(1)).replace(b"Lavf", b"Caf\xe9"))) == SAMPLE_RATE


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 1), (float("nan"), None), (0, float("inf"))])
def test_invalid_time_range_is_rejected(start, end):
    assert get_error(encode_audio(make_tone(1)), start, end).code == "invalid_time_range"


@pytest.mark.parametrize("format", ["wav", "flac", "opus", "mp3"])
def test_encode_audio_round_trips_without_delay(format):
    expected = make_sweep(1)
    samples = load_audio(encode_audio(expected, format))
    assert len(samples) == SAMPLE_RATE
    assert np.corrcoef(samples, expected)[0, 1] > 0.95


@pytest.mark.parametrize("format", ["wav", "flac", "opus", "mp3"])
def test_corrupt_file_gives_finite_samples_or_user_error(format):
    rng, content = np.random.default_rng(0), encode_audio(make_sweep(4), format)
    for _ in range(40):
        corrupt = np.frombuffer(content, np.uint8)[: rng.integers(len(content) // 2, len(content))].copy()
        corrupt[rng.integers(0, rng.choice([80, len(corrupt)]), 3)] = rng.integers(0, 256, 3)
        with suppress(UserError):
            assert np.isfinite(load_audio(corrupt.tobytes(), rng.choice([0, 2.1]), 3)).all()


def test_concurrent_decoding_matches_sequential_decoding(data):
    paths = sorted((data / "speech/malayalam/audio").iterdir())[:20]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(load_audio, paths), map(load_audio, paths), strict=True))


def test_importing_the_package_does_not_import_pyav():
    program = "import sys, fewhours.audio; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_keyboard_interrupt_during_decoding_propagates(tmp_path):
    def is_decoding_interrupted():
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
            for _ in range(300):
                load_audio(path)
        except KeyboardInterrupt:
            return True
        return False

    path = write_media(tmp_path / "a.wav", make_tone(20), SAMPLE_RATE, "pcm_s16le")
    load_audio(path)
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        # PyAV itself discards about 1 interrupt in 200, inside its error check during demuxing.
        assert sum(is_decoding_interrupted() for _ in range(60)) >= 56
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
