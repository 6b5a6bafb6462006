"""Synthetic signals and media files."""

import av
import numpy as np

from fewhours.audio import SAMPLE_RATE, load_audio


def make_tone(seconds, rate=SAMPLE_RATE, hertz=440.0):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def make_sweep(seconds, rate=SAMPLE_RATE):
    """Return a chirp, in which a shift of one sample is detectable."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 * time + 1100 / seconds * time**2))).astype(np.float32)


def make_noise(seconds, rate=SAMPLE_RATE, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * rate)).astype(np.float32)


def find_frequency(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE / len(samples)


def encode_track(stream, samples, start_seconds=0):
    """Return packets of `samples`, whose shape is (samples,) or (channels, samples)."""
    codec = stream.cctx
    channels = np.broadcast_to(samples, (codec.layout.nb_channels, samples.shape[-1]))
    packets = []
    for offset in range(0, samples.shape[-1], 4800):
        interleaved = np.ascontiguousarray(channels[:, offset : offset + 4800].T, np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=codec.layout)
        frame.sample_rate, frame.pts = codec.sample_rate, round(start_seconds * codec.sample_rate) + offset
        packets += stream.encode(frame)
    return [*packets, *stream.encode(None)]


def write_media(path, samples, rate, codec, layout="mono", *, video=False, start_seconds=0, **options):
    with av.open(path, "w", container_options=options) as container:
        video_stream = container.add_stream("mpeg4", rate=1, width=16, height=16) if video else None
        stream = container.add_stream(codec, rate=rate, layout=layout)
        container.start_encoding()
        packets = encode_track(stream, samples, start_seconds)
        for _ in range(int(start_seconds + samples.shape[-1] / rate) if video else 0):
            packets += video_stream.encode(av.VideoFrame(16, 16, "yuv420p"))
        container.mux(sorted(packets, key=lambda packet: float(packet.dts * packet.time_base)))
    return path


def write_delayed_packets(path, codec, get_delay, seconds=8, *, video=False):
    """Write a sweep in which packet `index` has a timestamp `get_delay(index)` seconds late."""
    regular = write_media(path.with_stem("regular"), make_sweep(seconds, 48_000), 48_000, codec, video=video)
    with av.open(regular) as source, av.open(path, "w") as target:
        streams = [target.add_stream_from_template(stream) for stream in source.streams]
        audio_index = 0
        for packet in (packet for packet in source.demux() if packet.size):
            if packet.stream.type == "audio":
                packet.pts = packet.dts = packet.pts + round(get_delay(audio_index) / float(packet.time_base))
                audio_index += 1
            packet.stream = streams[packet.stream_index]
            target.mux(packet)
    return path


def assert_segments_match(path, ranges, tolerance=0.01, **options):
    """Assert that each segment equals that slice of the complete recording."""
    complete = load_audio(path, **options)
    for start, end in ranges:
        expected = complete[round(start * SAMPLE_RATE) : end and round(end * SAMPLE_RATE)]
        np.testing.assert_allclose(load_audio(path, start, end, **options), expected, rtol=0, atol=tolerance)
