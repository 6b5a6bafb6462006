"""Encoding samples as an audio file."""

from io import BytesIO
from typing import TYPE_CHECKING, Literal, cast

from fewhours.audio.resampling import SAMPLE_RATE, Samples, make_frame

if TYPE_CHECKING:
    import av

CODECS = {"wav": "pcm_s16le", "flac": "flac", "opus": "libopus", "mp3": "libmp3lame"}
LOSSY_BIT_RATE = 24_000


def encode_audio(samples: Samples, format: Literal["wav", "flac", "opus", "mp3"] = "wav") -> bytes:
    """Return a 16 kHz mono file: 16-bit WAV or FLAC, or Opus or MP3 small enough to embed in a page."""
    import av

    file = BytesIO()
    with av.open(file, "w", format=format) as container:
        stream = cast(av.AudioStream, container.add_stream(CODECS[format], rate=SAMPLE_RATE, layout="mono"))
        if format in ("opus", "mp3"):
            stream.cctx.bit_rate = LOSSY_BIT_RATE
        if format == "mp3":
            stream.cctx.options = {"compression_level": "7"}  # Nearly twice as fast as the default.
        container.start_encoding()
        if len(samples):
            packets = [*stream.encode(make_frame(samples, SAMPLE_RATE)), *stream.encode(None)]
            if format == "mp3":
                _set_encoder_delay(packets[0], stream.cctx.initial_padding)
            container.mux(packets)
    return file.getvalue()


def _set_encoder_delay(packet: av.Packet[av.AudioStream], sample_count: int) -> None:
    """Record the whole delay on the first packet, the only one from which FFmpeg's MP3 muxer reads it.

    Below 32 kHz the delay spans two packets, so the file would otherwise decode 529 samples late.
    """
    if packet.has_sidedata("skip_samples"):
        side_data = packet.get_sidedata("skip_samples")
        side_data.update(sample_count.to_bytes(4, "little") + bytes(side_data)[4:])
        packet.set_sidedata(side_data)
