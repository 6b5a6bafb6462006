"""Helpers that build and read small corpora."""

import zlib
from pathlib import Path

import numpy as np
import pytest

from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import Choices, Clip, Utterance, read_corpus, scan_corpus
from fewhours.errors import UserError


def generate_noise(duration_seconds, seed=0):
    sample_count = round(duration_seconds * SAMPLE_RATE)
    return np.random.default_rng(seed).uniform(-0.3, 0.3, sample_count).astype(np.float32)


def write_file(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def write_recordings(root, *names, duration_seconds=0.3):
    """Write distinct noise to each file. Decoders detect the format by content, so every file is WAV."""
    for name in names:
        write_file(
            root / name,
            encode_audio(generate_noise(duration_seconds, zlib.crc32(name.encode(errors="surrogateescape")))),
        )


def read_fields(path, *fields, **choices):
    """Return the `fields` of each utterance, with `audio` relative to the corpus directory."""
    root = path if path.is_dir() else path.parent

    def get_field(utterance, name):
        if name == "audio":
            return utterance.audio.relative_to(root).as_posix()
        return Path(utterance.origin).name if name == "origin" else getattr(utterance, name)

    utterances = read_corpus(path, Choices(**choices))
    rows = [tuple(get_field(utterance, name) for name in fields) for utterance in utterances]
    return [row[0] for row in rows] if len(fields) == 1 else rows


def list_exclusions(path, **choices):
    """Return the file name, the line and the code of each exclusion."""
    exclusions = scan_corpus(path, Choices(**choices)).exclusions
    return [(exclusion.path.name, exclusion.line, exclusion.code) for exclusion in exclusions]


def capture_error(function, *arguments, **options):
    """Return the code, the file name and the line of the `UserError` that the call raises."""
    with pytest.raises(UserError) as raised:
        function(*arguments, **options)
    return raised.value.code, raised.value.path and Path(raised.value.path).name, raised.value.line


def make_clip(id, text, speaker=None, split=None, duration_seconds=5, digest=None, problem=None):
    """Return an inspected clip that has no file."""
    utterance = Utterance(
        id=id, audio=Path(f"{id}.wav"), text=text, speaker=speaker, split=split, origin=f"t.tsv:{id}"
    )
    digest = digest or f"{zlib.crc32(id.encode()):08x}{id}"
    return Clip(utterance, text, round(duration_seconds * SAMPLE_RATE), digest, problem)
