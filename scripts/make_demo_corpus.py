"""Synthesize the demo corpus's audio with espeak-ng: python scripts/make_demo_corpus.py

The text is read from the corpus tables. Existing clips are skipped; delete a clip to regenerate it.
"""

import subprocess
import tempfile
from pathlib import Path

import av

from fewhours.audio import SAMPLE_RATE, Samples, load_audio
from fewhours.audio.resampling import make_frame
from fewhours.corpus import read_corpus
from fewhours.fileio.writing import write_atomically

CORPUS = Path(__file__).parents[1] / "src/fewhours/workflows/train/demo_corpus"
BITS_PER_SECOND = 10_000


def synthesize_speech(text: str, speaker: str) -> Samples:
    """Synthesize `text`. `speaker` is espeak-ng's voice variant, pitch and words per minute: `f2-50-150`."""
    variant, pitch, speed = speaker.split("-")
    with tempfile.TemporaryDirectory() as directory:
        wav_path = Path(directory) / "speech.wav"
        command = [
            "espeak-ng",
            "-v",
            f"ta+{variant}",
            "-p",
            pitch,
            "-s",
            speed,
            "-w",
            str(wav_path),
            "--stdin",
        ]
        subprocess.run(command, input=text.encode(), check=True)
        return load_audio(wav_path)


def write_opus(samples: Samples, path: Path) -> None:
    # Bit-exact output has no random stream id, so the same sentence always gives the same file.
    with (
        write_atomically(path) as temporary_path,
        av.open(str(temporary_path), "w", options={"fflags": "+bitexact"}) as container,
    ):
        stream = container.add_stream("libopus", SAMPLE_RATE, {"application": "voip"}, layout="mono")
        stream.codec_context.bit_rate = BITS_PER_SECOND
        container.mux(stream.encode(make_frame(samples, SAMPLE_RATE)))
        container.mux(stream.encode(None))


if __name__ == "__main__":
    for utterance in read_corpus(CORPUS):
        if not utterance.audio.exists():
            write_opus(synthesize_speech(utterance.text, utterance.speaker or ""), utterance.audio)
