"""Diarization of conversations that are assembled from read speech."""

import io
import subprocess
import sys
import tracemalloc
import wave
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from fewhours.audio import SAMPLE_RATE, encode_audio, load_audio
from fewhours.diarization import diarize, parse_speaker_count
from fewhours.diarization.clustering import UNLABELED, cluster_blocks
from fewhours.diarization.features import SpeechBlocks
from fewhours.diarization.viterbi import find_best_labels
from fewhours.errors import UserError
from fewhours.transcript import Segment, Transcript, Word, split_by_word_labels
from fewhours.vad import silero

TURN_SECONDS, WORDS_PER_TURN, WORD_SECONDS = 4.0, 3, 1.25


@pytest.fixture(scope="module")
def voices(data):
    """Several turns of each of three speakers."""
    directory, sample_count = (
        data / "speech/english/audio",
        round(WORDS_PER_TURN * WORD_SECONDS * SAMPLE_RATE),
    )
    turns_by_speaker = []
    for speaker in (1688, 3080, 2033):
        samples = np.concatenate([load_audio(path) for path in sorted(directory.glob(f"{speaker}-*"))[:3]])
        frames = samples[: len(samples) - len(samples) % silero.FRAME_SAMPLES].reshape(
            -1, silero.FRAME_SAMPLES
        )
        speech = frames[silero.compute_speech_probabilities(frames.ravel()) > 0.5].ravel()
        turns_by_speaker.append(0.05 * speech[: 4 * sample_count].reshape(4, -1) / speech.std())
    return turns_by_speaker


@pytest.fixture
def make_conversation(voices):
    def make(turn_speakers, gains=None):
        """Return a WAV file and a transcript of one segment. `gains` has each turn's gain in each channel."""
        turns, parts, words = [iter(voice) for voice in voices], [], []
        for index, speaker in enumerate(turn_speakers):
            times = index * TURN_SECONDS + WORD_SECONDS * np.arange(WORDS_PER_TURN + 1)
            words += [Word("word", start, end, 1.0) for start, end in pairwise(times.tolist())]
            samples = next(turns[speaker])
            samples = np.pad(samples, (0, round(TURN_SECONDS * SAMPLE_RATE) - len(samples)))
            parts.append(np.outer(samples, gains[index] if gains else [1]))
        channels, stream = np.concatenate(parts), io.BytesIO()
        noise = np.random.default_rng(0).normal(0, 3, channels.shape)
        with wave.open(stream, "wb") as file:
            file.setparams((channels.shape[1], 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes((32767 * channels + noise).astype("<i2").tobytes())
        text, duration = " ".join(word.text for word in words), len(channels) / SAMPLE_RATE
        segment = Segment(text=text, start=0.0, end=duration, words=tuple(words), is_draft=True)
        return stream.getvalue(), Transcript((segment,), duration)

    return make


def get_turns(transcript):
    return [(segment.speaker, len(segment.words)) for segment in transcript.segments]


def make_turns(*names):
    return [(name, WORDS_PER_TURN) for name in names]


def label_turn(index, name):
    return Segment(text="", start=index * TURN_SECONDS, end=(index + 1) * TURN_SECONDS, speaker=name)


@pytest.mark.parametrize("speakers", [3, "auto"])
def test_segment_is_split_at_speaker_changes(make_conversation, speakers, caplog):
    audio, transcript = make_conversation([1, 0, 2, 0, 1, 2])
    result = diarize(io.BytesIO(audio), transcript, speakers=speakers)
    assert get_turns(result) == make_turns("S1", "S2", "S3", "S2", "S1", "S3")
    assert (result.text, result.words) == (transcript.text, transcript.words)
    assert (result.segments[0].start, result.segments[-1].end) == (0, transcript.seconds)
    assert all(first.end == second.start and second.is_draft for first, second in pairwise(result.segments))
    assert not caplog.records


def test_auto_detects_a_single_speaker(make_conversation):
    assert get_turns(diarize(*make_conversation([0, 0, 0]))) == [("S1", 3 * WORDS_PER_TURN)]


@pytest.mark.parametrize("speakers", [3, "auto"])
def test_known_segments_name_their_speakers(make_conversation, speakers):
    known = [label_turn(3, "S1"), label_turn(4, "Ana")]
    result = diarize(*make_conversation([1, 0, 2, 0, 1, 2]), speakers=speakers, known_speakers=known)
    assert get_turns(result) == make_turns("Ana", "S1", "S2", "S1", "Ana", "S2")


def test_known_segment_without_speech_is_reported(make_conversation, caplog):
    result = diarize(*make_conversation([0, 1]), known_speakers=[label_turn(9, "Ana")])
    assert get_turns(result) == make_turns("S1", "S2")
    assert "Ana" in caplog.text


def test_segments_without_words_keep_their_order_and_speakers(make_conversation):
    audio, _ = make_conversation([0, 1, 0, 1])
    segments = label_turn(3, None), label_turn(0, "Ana"), label_turn(2, None), label_turn(1, None)
    result = diarize(audio, Transcript(segments))
    expected = zip(segments, ["S1", "Ana", "Ana", "S1"], strict=True)
    assert result.segments == tuple(replace(segment, speaker=name) for segment, name in expected)


def test_split_false_keeps_segment_boundaries(make_conversation):
    audio, transcript = make_conversation([0, 1, 0])
    assert diarize(audio, transcript, split=False).segments == (
        replace(transcript.segments[0], speaker="S1"),
    )


@pytest.mark.parametrize("speakers", [2, "auto"])
def test_separate_channels_distinguish_identical_voices(make_conversation, speakers):
    # The microphones have crosstalk and unequal gains, and the third input has only noise.
    audio, transcript = make_conversation([0] * 4, [[1, 0.05, 0], [0.25, 0.2, 0]] * 2)
    result = diarize(audio, transcript, speakers=speakers, known_speakers=[label_turn(3, "Ben")])
    assert get_turns(result) == make_turns("S1", "Ben", "S1", "Ben")


@pytest.mark.parametrize(
    "gains",
    [[[1, 1]] * 4, [[1, 0.1]] * 4, [[1, 0]] * 4, [[1, 0.8], [1, 0.8], [0.8, 1], [0.8, 1]]],
    ids=["dual mono", "unequal gain", "unused input", "stereo image"],
)
def test_shared_channels_are_diarized_by_voice(make_conversation, gains):
    assert get_turns(diarize(*make_conversation([0, 1, 0, 1], gains))) == make_turns("S1", "S2", "S1", "S2")


def test_count_above_the_distinct_voices_is_reported(make_conversation, caplog):
    diarize(*make_conversation([0, 1, 0, 1]), speakers=4)
    [record] = caplog.records
    assert record.levelname == "WARNING" and "2 distinct voices" in record.message


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"speakers": 12}, "too_many_speakers"),
        ({"speakers": 1, "known_speakers": [label_turn(0, "Ana"), label_turn(1, "Ben")]}, "too_few_speakers"),
    ],
)
def test_impossible_count_is_rejected(make_conversation, options, code):
    with pytest.raises(UserError) as error:
        diarize(*make_conversation([0, 1]), **options)
    assert (error.value.code, error.value.parameter) == (code, "speakers")


@pytest.mark.parametrize("speakers", [0, -1, 33, 2.5, True, "two", ""])
def test_invalid_count_is_rejected(speakers):
    with pytest.raises(UserError) as error:
        parse_speaker_count(speakers)
    assert error.value.code == "invalid_speaker_count"


@pytest.mark.parametrize("sample_count", [100, 600, 3000, 20000])
def test_very_short_recording_has_one_speaker(voices, sample_count):
    samples = voices[0][0][:sample_count].astype(np.float32)
    assert get_turns(diarize(encode_audio(samples), Transcript((label_turn(0, None),)))) == [("S1", 0)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a b, ¿a c?", ["a b,", "¿a c?"]), ("a፡b፡a፡c", ["a፡b፡", "a፡c"]), ("A B A C", ["a b", "a c"])],
)
def test_split_keeps_punctuation_and_separators(text, expected):
    words = tuple(Word(word, index, index + 0.5, 1.0) for index, word in enumerate("abac"))
    parts = [
        part for _, part in split_by_word_labels(Segment(text=text, start=0, end=4, words=words), "1122")
    ]
    assert [part.text for part in parts] == expected
    assert [(part.start, part.end) for part in parts] == [(0, 1.75), (1.75, 4)]


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_matches_exhaustive_search(seed):
    scores, times = np.random.default_rng(seed).normal(size=(6, 3)), np.arange(7.0)
    expected = max(
        product(range(3), repeat=6),
        key=lambda labels: scores[range(6), labels].sum() - 0.8 * np.count_nonzero(np.diff(labels)),
    )
    assert tuple(find_best_labels(scores, times[:-1], times[1:], 0.8)) == expected


def test_clustering_memory_is_linear():
    def measure_peak_bytes(block_count):
        times, labels = np.arange(block_count + 1) / 4, np.arange(block_count) // 20 % 2
        embeddings = np.random.default_rng(0).normal(size=(block_count, 16)) + labels[:, None]
        tracemalloc.start()
        result = cluster_blocks(
            SpeechBlocks(times[:-1], times[1:], embeddings), None, np.full(block_count, UNLABELED)
        )
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert result.distinct_count == 2
        return peak_bytes

    assert measure_peak_bytes(1000) < 5 * measure_peak_bytes(250)


def test_diarization_does_not_import_torch():
    code = "import sys, fewhours.diarization; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_brief_speaker_is_kept_when_the_main_voice_varies():
    block_seconds, dimension_count, block_counts = 0.25, 100, [12, 400, 400]
    centroids = np.zeros((3, dimension_count))
    centroids[0, 0], centroids[1, 1] = 1.6, 0.55
    starts = np.arange(sum(block_counts)) * block_seconds
    noise = np.random.default_rng(0).normal(size=(len(starts), dimension_count))
    embeddings = centroids.repeat(block_counts, axis=0) + noise / np.sqrt(dimension_count * block_seconds)
    blocks = SpeechBlocks(starts, starts + block_seconds, embeddings)
    scores = cluster_blocks(blocks, 2, np.full(len(starts), UNLABELED)).scores
    brief, first_half, second_half = (part.sum(0).argmax() for part in np.split(scores, [12, 412]))
    assert brief != first_half == second_half
