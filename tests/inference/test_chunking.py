from itertools import pairwise

import numpy as np
import pytest
from inference.tones import generate_noise
from tiny import synthesize_tones

from fewhours.audio import SAMPLE_RATE
from fewhours.corpus import read_corpus
from fewhours.vad.chunking import generate_speech_chunks, split_audio
from fewhours.workflows.train.demo import DEMO_CORPUS


def test_short_recording_is_one_chunk():
    samples = np.concatenate([synthesize_tones("kai"), generate_noise(20), synthesize_tones("muk")])
    chunk, end_marker = generate_speech_chunks(np.array_split(samples, 7))
    assert np.array_equal(chunk.samples, samples)
    assert (end_marker.offset, len(end_marker.samples)) == (len(samples), 0)


@pytest.mark.parametrize("gain", [1, 0.01, 10 ** (-76 / 20)])
def test_vad_keeps_speech_and_drops_noise_at_any_level(gain):
    clips = [utterance.load() for utterance in read_corpus(DEMO_CORPUS)[:14]]
    pairs = [(generate_noise(2 + 40 * (index == 5), seed=index), clip) for index, clip in enumerate(clips)]
    samples = gain * np.concatenate([block for pair in pairs for block in pair])
    coverage = np.zeros(len(samples), int)
    for chunk in generate_speech_chunks(np.array_split(samples, 23)):
        assert np.array_equal(chunk.samples, samples[chunk.offset :][: len(chunk.samples)])
        coverage[chunk.offset : chunk.offset + len(chunk.samples)] += 1
    assert coverage.max() == 1
    assert coverage[np.abs(samples) > 0.03 * gain].all()
    assert coverage.sum() < sum(map(len, clips)) + 1.2 * SAMPLE_RATE * len(clips)


@pytest.mark.usefixtures("level_vad")
@pytest.mark.parametrize("seed", range(8))
def test_speech_chunks_are_independent_of_block_size(seed):
    rng = np.random.default_rng(seed)
    durations = rng.choice([0.1, 0.5, 1, 3, 12, 28.9, 45], 24) * rng.uniform(0.9, 1.1, 24)
    samples = np.concatenate(
        [generate_noise(duration, 0.2 * (index % 2), index) for index, duration in enumerate(durations)]
    )
    expected, actual = (list(generate_speech_chunks(np.array_split(samples, count))) for count in (1, 97))
    assert [(chunk.start, chunk.end) for chunk in actual] == [(chunk.start, chunk.end) for chunk in expected]
    assert all(chunk.start + 30 >= chunk.end <= following.start for chunk, following in pairwise(actual))
    assert sum(np.count_nonzero(chunk.samples) for chunk in actual) == np.count_nonzero(samples)


@pytest.mark.parametrize("seed", range(5))
def test_split_audio_is_contiguous_and_splits_in_pauses(seed):
    rng = np.random.default_rng(seed)
    bursts = [rng.normal(size=rng.integers(16_000, 160_000)) for _ in range(30)]
    samples = np.concatenate(
        [block for burst in bursts for block in (burst, np.zeros(8000))], dtype=np.float32
    )
    chunks = list(split_audio(np.array_split(samples, rng.integers(1, 50))))
    assert np.array_equal(np.concatenate([chunk.samples for chunk in chunks]), samples)
    assert all(chunk.end - chunk.start <= 30 for chunk in chunks)
    assert not any(samples[chunk.offset - 800 : chunk.offset + 800].any() for chunk in chunks[1:])
