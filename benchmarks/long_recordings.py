"""Concatenated Malayalam clips: python benchmarks/long_recordings.py MODEL [--part dev] [--memory]

Compares the WER of one concatenated file with that of its clips, and checks where `align` puts sentence
boundaries, also when the text and the speech differ. With --memory, it compares peak memory on 10 minutes
and 3 hours.
"""

import argparse
import random
import sys
import tempfile
import wave
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import numpy as np
from harness import get_data_directory, measure_command

import fewhours
from fewhours.alignment.text_alignment import align_text
from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.cli.printing import print_table
from fewhours.corpus import read_corpus
from fewhours.transcript import Transcript

CORPUS_DIRECTORY = get_data_directory() / "speech/malayalam"
ALTERED_SENTENCE_COUNT = 8
FRAME_SAMPLES = SAMPLE_RATE // 100


def generate_pause(rng: np.random.Generator) -> Samples:
    """Return 0.3 to 3 s of white or low-pass noise at -70 to -34 dBFS."""
    noise = rng.normal(size=int(rng.uniform(0.3, 3) * SAMPLE_RATE))
    if rng.random() < 0.5:
        noise = np.convolve(noise, np.ones(20) / np.sqrt(20), "same")
    return (noise * 10 ** rng.uniform(-3.5, -1.7)).astype(np.float32)


def find_speech_span(samples: Samples) -> tuple[float, float]:
    """Return the first and last time, in seconds, at which 50 ms are within 15 dB of the peak power."""
    power = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES).var(1)
    sustained_power = np.lib.stride_tricks.sliding_window_view(power, 5).min(1)
    active_frames = np.flatnonzero(sustained_power >= sustained_power.max() / 10**1.5)
    return active_frames[0] / 100, (active_frames[-1] + 5) / 100


def write_wav(path: Path, blocks: Iterable[Samples], seconds: float = np.inf) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for block in blocks:
            file.writeframes((block.clip(-1, 1) * 32767).astype("<i2").tobytes())
            if file.getnframes() >= seconds * SAMPLE_RATE:
                return


def compute_boundary_accuracy(
    aligned: Transcript, texts: list[str], speech_spans: list[tuple[float, float]]
) -> float:
    """Return the percentage of sentence boundaries that fall in the pause next to their speech span."""
    bounds, correct_count = [(0.0, 0.0), *speech_spans, (aligned.seconds, aligned.seconds)], 0
    for text, (_, previous_end), (start, end), (next_start, _) in zip(
        texts, bounds, bounds[1:], bounds[2:], strict=False
    ):
        # The aligned segments, near this clip, that hold the text's first word and its last.
        adjacent_segments = [
            segment
            for segment in aligned.segments
            if segment.start < next_start and segment.end > previous_end
        ]
        correct_count += any(
            previous_end <= segment.start <= start
            for segment in adjacent_segments
            if text.startswith(segment.words[0].text)
        )
        correct_count += any(
            end <= segment.end <= next_start
            for segment in adjacent_segments
            if text.endswith(segment.words[-1].text)
        )
    return 100 * correct_count / (2 * sum(map(bool, texts)))


def measure_accuracy(model: str, texts: list[str], blocks: list[Samples], concatenated_path: Path) -> None:
    clips, starts = blocks[1::2], np.cumsum([len(block) for block in blocks])[::2] / SAMPLE_RATE
    recognizer, references = fewhours.load(model), [" ".join(texts)]
    transcript = recognizer.transcribe(concatenated_path, normalized=True)
    clip_hypotheses = " ".join(transcript.text for transcript in recognizer.transcribe_all(clips))
    scores = {"the clips one by one": clip_hypotheses, "one joined file": transcript.text}
    rates = {name: fewhours.score(references, [text], "ml") for name, text in scores.items()}
    print_table(("WER", "CER", ""), [(rate.wer, rate.cer, name) for name, rate in rates.items()])

    speech_spans = [
        (offset + start, offset + end)
        for offset, (start, end) in zip(starts, map(find_speech_span, clips), strict=False)
    ]
    aligned = align_text("\n".join(texts), transcript, recognizer.normalizer)
    print(
        f"\nboundaries in the correct pause: {compute_boundary_accuracy(aligned, texts, speech_spans):.1f}%; "
        f"flags: {len(aligned.flags)}"
    )

    rng = random.Random(0)
    altered_indices = rng.sample(range(0, len(texts), 2), 2 * ALTERED_SENTENCE_COUNT)
    omitted, training_sentences = (
        altered_indices[:ALTERED_SENTENCE_COUNT],
        sorted({utterance.text for utterance in read_corpus(CORPUS_DIRECTORY / "train.tsv")}),
    )
    unspoken = dict(
        zip(
            altered_indices[ALTERED_SENTENCE_COUNT:],
            rng.sample(training_sentences, ALTERED_SENTENCE_COUNT),
            strict=True,
        )
    )
    retained_texts = ["" if index in omitted else text for index, text in enumerate(texts)]
    lines = [line for index, text in enumerate(retained_texts) for line in (text, unspoken.get(index, ""))]
    aligned = align_text("\n".join(lines), transcript, recognizer.normalizer)
    omitted_flag_count = sum(
        any(
            flag.kind == "omitted"
            and flag.start < speech_spans[index][1]
            and flag.end > speech_spans[index][0]
            for flag in aligned.flags
        )
        for index in omitted
    )
    unspoken_flag_count = sum(
        any(flag.kind == "unspoken" and flag.line == 2 * index + 2 for flag in aligned.flags)
        for index in unspoken
    )
    print(
        f"with {ALTERED_SENTENCE_COUNT} sentences deleted and {ALTERED_SENTENCE_COUNT} added: "
        f"{compute_boundary_accuracy(aligned, retained_texts, speech_spans):.1f}%; "
        f"flags: {len(aligned.flags)}, of which {omitted_flag_count} on the deleted "
        f"and {unspoken_flag_count} on the added"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--part", default="test", choices=("dev", "test"))
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()

    utterances, rng = read_corpus(CORPUS_DIRECTORY / f"{arguments.part}.tsv"), np.random.default_rng(0)
    blocks = [
        generate_pause(rng),
        *(block for utterance in utterances for block in (utterance.load(), generate_pause(rng))),
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        concatenated_path = Path(temporary_directory, "joined.wav")
        if not arguments.memory:
            write_wav(concatenated_path, blocks)
            measure_accuracy(
                arguments.model, [utterance.text for utterance in utterances], blocks, concatenated_path
            )
            return
        peaks = []
        for minutes in (10, 180):
            write_wav(concatenated_path, cycle(blocks), 60 * minutes)
            options = ["--out", temporary_directory, "--overwrite", "--format", "json", "--format", "eaf"]
            usage = measure_command(
                sys.executable, "-m", "fewhours", "transcribe", arguments.model, concatenated_path, *options
            )
            peaks.append((minutes, usage.megabytes))
        print_table(("minutes", "peak MB", "ratio"), [(*peak, peak[1] / peaks[0][1]) for peak in peaks])


if __name__ == "__main__":
    main()
