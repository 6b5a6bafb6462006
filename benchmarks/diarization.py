"""Measure speaker diarization: python benchmarks/diarization.py [--split dev] [--ami DIRECTORY]

Conversations are assembled from read speech. Spans of detected speech take the place of recognized words.
DIRECTORY is tests/data of github.com/pyannote/pyannote-audio.
"""

import argparse
import json
import subprocess
import time
from collections import defaultdict
from itertools import pairwise, permutations
from pathlib import Path

import numpy as np
from harness import get_data_directory, get_peer_interpreter

from fewhours.audio import SAMPLE_RATE, encode_audio, load_audio
from fewhours.corpus import read_corpus
from fewhours.diarization import diarize
from fewhours.transcript import Segment, Transcript, Word
from fewhours.vad import silero

# The tables of each split, and the slice of their sorted speakers.
SPEAKER_POOLS = {
    "dev": {
        "Malayalam": (["malayalam/train.tsv", "malayalam/dev.tsv"], slice(None)),
        "English": (["english/test.tsv"], slice(0, None, 2)),
    },
    "test": {
        "Malayalam": (["malayalam/test.tsv"], slice(None)),
        "English": (["english/test.tsv"], slice(1, None, 2)),
    },
}
CONVERSATION_COUNT = 5
MIN_SPEAKER_SECONDS, MAX_SPEAKER_SECONDS = 10, 45
WORD_SECONDS, AMI_SECONDS, SCORING_RATE = 0.4, 30, 100


def detect_speech_frames(samples):
    return np.flatnonzero(silero.compute_speech_probabilities(samples) >= 0.5)


def detect_words(samples, offset=0.0):
    """Return the speech in `samples` as spans of about `WORD_SECONDS`."""
    frames, words = detect_speech_frames(samples), []
    for run in filter(len, np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)):
        start, end = (
            np.minimum(np.array([run[0], run[-1] + 1]) * silero.FRAME_SAMPLES, len(samples)) / SAMPLE_RATE
        )
        times = offset + np.linspace(start, end, max(round((end - start) / WORD_SECONDS), 1) + 1)
        words += [Word("word", float(first), float(last), 1.0) for first, last in pairwise(times)]
    return words


def load_voices(tables, speaker_slice):
    """Return each speaker's concatenated clips, trimmed and at one level."""
    clips_by_speaker, voices = defaultdict(list), []
    for table in tables:
        for clip in read_corpus(get_data_directory() / "speech" / table):
            clips_by_speaker[clip.speaker].append(clip)
    for speaker in sorted(clips_by_speaker)[speaker_slice]:
        voice = np.zeros(0, np.float32)
        for clip in clips_by_speaker[speaker]:
            if len(voice) > MAX_SPEAKER_SECONDS * SAMPLE_RATE:
                break
            samples = load_audio(clip.audio)
            if len(frames := detect_speech_frames(samples)):
                start, end = np.array([max(frames[0] - 3, 0), frames[-1] + 3]) * silero.FRAME_SAMPLES
                voice = np.concatenate([voice, samples[start:end]])
        if len(voice) >= MIN_SPEAKER_SECONDS * SAMPLE_RATE:
            voices.append(voice * (0.05 / voice.std()))
    return voices


def assemble_conversation(voices, generator):
    """Return samples, words and each word's speaker, for turns of 1 to 10 s and gaps of 0 to 0.5 s."""
    remaining, parts, words, labels, speaker = list(voices), [], [], [], None
    while candidates := [
        index for index, voice in enumerate(remaining) if index != speaker and len(voice) > SAMPLE_RATE
    ]:
        speaker = generator.choice(candidates)
        turn, remaining[speaker] = np.split(remaining[speaker], [int(generator.uniform(1, 10) * SAMPLE_RATE)])
        words += detect_words(turn, sum(map(len, parts)) / SAMPLE_RATE)
        labels += [speaker] * (len(words) - len(labels))
        parts += [turn, np.zeros(int(generator.uniform(0, 0.5) * SAMPLE_RATE))]
    samples = np.concatenate(parts)
    return (samples + generator.normal(0, 5e-4, len(samples))).astype(np.float32), words, labels


def label_words(audio, words, speakers):
    segment = Segment(
        text=" ".join(word.text for word in words), start=0.0, end=words[-1].end, words=tuple(words)
    )
    result = diarize(audio, Transcript((segment,), segment.end), speakers=speakers)
    return [segment.speaker for segment in result.segments for _ in segment.words]


def encode_one_hot(labels):
    return np.array(labels)[:, None] == np.unique(labels)


def count_matches(reference, hypothesis):
    """Return the matching cells of two (time, speaker) arrays under the best one-to-one speaker mapping."""
    overlaps = reference.T.astype(int) @ hypothesis
    overlaps = overlaps if len(overlaps) <= overlaps.shape[1] else overlaps.T
    rows = np.arange(len(overlaps))
    return max(overlaps[rows, columns].sum() for columns in permutations(range(overlaps.shape[1]), len(rows)))


def measure_conversations(split):
    generator, cpu_seconds, audio_seconds = np.random.default_rng(2), 0.0, 0.0
    for language, pool in SPEAKER_POOLS[split].items():
        voices, totals = load_voices(*pool), np.zeros(4)
        for speaker_count in (2, 3, 4):
            counts = np.zeros(4)
            for _ in range(CONVERSATION_COUNT):
                selected = [voices[index] for index in generator.permutation(len(voices))[:speaker_count]]
                samples, words, labels = assemble_conversation(selected, generator)
                audio, start_time = encode_audio(samples), time.process_time()
                given, auto = (
                    encode_one_hot(label_words(audio, words, value)) for value in (speaker_count, "auto")
                )
                cpu_seconds += time.process_time() - start_time
                audio_seconds += 2 * len(samples) / SAMPLE_RATE
                matches = [count_matches(encode_one_hot(labels), hypothesis) for hypothesis in (given, auto)]
                counts += [len(words), *matches, auto.shape[1] == speaker_count]
            print_accuracy(f"{language}, {speaker_count} speakers", counts)
            totals += counts
        print_accuracy(f"{language}, {len(voices)} voices in all", totals)
    print(f"CPU seconds for each minute of audio: {60 * cpu_seconds / audio_seconds:.2f}")


def print_accuracy(title, counts):
    word_count, given, auto, exact_count = counts
    print(
        f"{title}: {word_count:.0f} words; {given / word_count:.1%} correct with the count, "
        f"{auto / word_count:.1%} with auto; count estimated exactly {exact_count:.0f} times",
        flush=True,
    )


def rasterize_turns(spans, labels):
    activity = np.zeros((AMI_SECONDS * SCORING_RATE, len(set(labels))), bool)
    for (start, end), row in zip(spans, encode_one_hot(labels), strict=True):
        activity[round(start * SCORING_RATE) : round(end * SCORING_RATE)] |= row
    return activity


def count_speakers(turns, words):
    """Return the number of speakers in `turns`, limited to what `diarize` accepts for the detected speech."""
    speech_seconds = sum(word.end - word.start for word in words)
    return min(len({speaker for _, speaker in turns}), max(int(speech_seconds) - 1, 1))


def measure_meetings(directory):
    """Print the diarization error rate (no collar, overlap included). All systems label the same words."""
    turns, jobs = defaultdict(list), {}
    for path in sorted(directory.glob("*.rttm")):
        for fields in map(str.split, path.read_text(encoding="utf-8").splitlines()):
            turns[fields[1]].append(((float(fields[3]), float(fields[3]) + float(fields[4])), fields[7]))
    for name in turns:
        # One file has a non-ASCII letter in its name.
        [path] = directory.glob(f"{name[:2]}?{name[3:]}.wav")
        jobs[name] = path, detect_words(load_audio(path, 0, AMI_SECONDS))
    spans = {name: [(word.start, word.end) for word in words] for name, (_, words) in jobs.items()}
    peer_output = subprocess.check_output(
        [get_peer_interpreter(), Path(__file__).with_name("diarization_peer.py")],
        input=json.dumps({str(jobs[name][0]): spans[name] for name in jobs}).encode(),
    )
    systems = {
        "fewhours, auto": [
            label_words(path, words, "auto") if words else [] for path, words in jobs.values()
        ],
        "fewhours, count given": [
            label_words(path, words, count_speakers(turns[name], words)) if words else []
            for name, (path, words) in jobs.items()
        ],
        "Resemblyzer and SpectralCluster": json.loads(peer_output),
        "one speaker": [[0] * len(words) for _, words in jobs.values()],
    }
    for system, labels_by_file in systems.items():
        totals = defaultdict(lambda: np.zeros(3))
        for name, labels in zip(jobs, labels_by_file, strict=True):
            reference = rasterize_turns(*zip(*turns[name], strict=True))
            hypothesis = rasterize_turns(spans[name], labels)
            match_count = count_matches(reference, hypothesis) if labels else 0
            speaker_counts = np.stack([reference.sum(1), hypothesis.sum(1)])
            errors = speaker_counts.max(0).sum() - match_count, speaker_counts.min(0).sum() - match_count
            for subset in ("all", "test" if name.startswith("tst") else "train and dev"):
                totals[subset] += [*errors, reference.sum()]
        for subset, (errors, confusion, total) in totals.items():
            print(f"AMI, {subset}, {system}: DER {errors / total:.1%}, confusion {confusion / total:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SPEAKER_POOLS, default="test")
    parser.add_argument("--ami", type=Path, help="measure the AMI excerpts instead of the conversations")
    arguments = parser.parse_args()
    if arguments.ami:
        measure_meetings(arguments.ami)
    else:
        measure_conversations(arguments.split)
