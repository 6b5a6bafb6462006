import numpy as np
import pytest
from audio.media_files import (
    assert_segments_match,
    find_frequency,
    make_noise,
    make_sweep,
    make_tone,
    write_media,
)

from fewhours.audio import SAMPLE_RATE, amplify_quiet, convert_samples, is_silent, load_audio
from fewhours.errors import UserError


def write_stereo(tmp_path, left, right, codec="pcm_f32le", name="a.wav"):
    return write_media(tmp_path / name, np.stack([left, right]), SAMPLE_RATE, codec, "stereo")


@pytest.mark.parametrize(("gain", "noise_gain"), [(-1, 0), (-0.95, 0.1), (-0.6, 0)])
@pytest.mark.parametrize("codec", ["pcm_f32le", "pcm_s16le", "pcm_u8"])
def test_inverted_channel_does_not_cancel(tmp_path, codec, gain, noise_gain):
    signal = make_sweep(7)
    path = write_stereo(tmp_path, signal, gain * signal + noise_gain * make_noise(7), codec)
    np.testing.assert_allclose(load_audio(path), (1 - gain) / 2 * signal, atol=0.03)


@pytest.mark.parametrize("gain", [1, 0, -0.3])
def test_channels_that_do_not_cancel_are_averaged_exactly(tmp_path, gain):
    left, right = make_sweep(5), gain * make_sweep(5) + make_noise(5)
    assert np.array_equal(load_audio(write_stereo(tmp_path, left, right)), (left + right) / 2)


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_f32le"), ("a.flac", "flac")])
def test_segment_uses_polarities_of_complete_recording(tmp_path, name, codec):
    # Each window has a short inverted burst, then uncorrelated noise that alone would not be negated.
    time = np.arange(16 * SAMPLE_RATE) / SAMPLE_RATE
    signal = make_sweep(16) * (time % 2 < 0.3)
    left, right = signal + make_noise(16, seed=1) / 10, np.sign(time - 8) * signal + make_noise(16) / 10
    path = write_stereo(tmp_path, left, right, codec, name)
    assert np.corrcoef(load_audio(path), signal)[0, 1] > 0.99
    assert_segments_match(path, [(start, start + 1) for start in np.arange(0.1, 15, 0.3)], 0)


def test_channel_selects_one_channel(tmp_path):
    path = write_stereo(tmp_path, make_tone(5, hertz=300), make_tone(5, hertz=900))
    assert [find_frequency(load_audio(path, 3, 4, channel=channel)) for channel in (1, 2)] == [300, 900]
    for start, channel in [(0, 0), (0, 3), (3, 3)]:
        with pytest.raises(UserError) as raised:
            load_audio(path, start, channel=channel)
        assert (raised.value.code, raised.value.parameter) == ("channel_not_found", "channel")


@pytest.mark.parametrize(
    "transform",
    [
        lambda tone: tone,
        lambda tone: tone.tolist(),
        lambda tone: tone[None],
        lambda tone: np.stack([tone, -tone]),
        lambda tone: np.stack([tone, tone], axis=1).astype(np.float64),
        lambda tone: (tone * 2**15).astype(np.int16),
        lambda tone: (tone * 2**31).astype(np.int32),
    ],
)
@pytest.mark.parametrize("rate", [16_000, 48_000])
def test_convert_samples_accepts_common_types_and_shapes(transform, rate):
    samples = convert_samples(transform(make_tone(3, rate)), rate)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[100:-100], make_tone(3)[100:-100], atol=1e-3)


@pytest.mark.parametrize(
    ("array", "rate", "code"),
    [
        (make_tone(1) * 32768, 16_000, "samples_out_of_range"),
        ([0.0, np.nan], 16_000, "invalid_samples"),
        (np.zeros(9, np.int64), 16_000, "invalid_samples"),
        (np.zeros((80, 3000)), 16_000, "invalid_samples"),
        ([[0.0], [0.0, 1.0]], 16_000, "invalid_samples"),
        (None, 16_000, "invalid_samples"),
        (np.zeros(9), 44.1, "invalid_sample_rate"),
    ],
)
def test_convert_samples_rejects_invalid_input(array, rate, code):
    with pytest.raises(UserError) as raised:
        convert_samples(array, rate)
    assert raised.value.code == code


@pytest.mark.parametrize("peak_dbfs", [-65, -76, -100])
def test_quiet_modulated_signal_is_amplified(peak_dbfs):
    signal = make_sweep(3) * make_tone(3, hertz=2) ** 2 * 8 * 10 ** (peak_dbfs / 20)
    assert not is_silent(signal)
    assert np.abs(amplify_quiet(signal)).max() == pytest.approx(0.5)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(0), np.full(9000, 0.25), make_noise(3) / 3000, np.pad(make_noise(1) / 3000, 16_000)],
    ids=["empty", "offset", "dither", "padded-dither"],
)
def test_silence_is_not_amplified(samples):
    assert is_silent(samples)
    assert amplify_quiet(samples) is samples


def test_normal_level_is_not_amplified():
    samples = make_tone(1) / 100
    assert amplify_quiet(samples) is samples
