"""Compare the beam search with pyctcdecode and Flashlight: python benchmarks/search.py

Every decoder gets the same float32 frames and LM text, a beam of 64 and one thread. Building a decoder is
not timed, and the minimum duration of several passes is reported.
"""

import random
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import build_kenlm_model, get_data_directory, measure_durations, print_ratio, run_peer

from fewhours import Decoder, LanguageModel
from fewhours.cli.printing import print_table
from fewhours.fileio.reading import read_text
from fewhours.scoring import compute_error_rates

FRAMES_PER_SECOND = 50
FRAMES_PER_HOUR = 3600 * FRAMES_PER_SECOND
# A fewhours pass takes hundredths of a second, so a stable time needs several rounds of passes.
PASS_COUNT, ROUND_COUNT = 3, 5
PEERS = {
    "pyctcdecode": "pyctcdecode, alpha 0.5, beta 1",
    "flashlight_lexicon": "Flashlight, lexicon",
    "flashlight_letters": "Flashlight, character 6-gram",
}


def load_logits(name: str) -> tuple[list[str], list[np.ndarray], list[str]]:
    archive = np.load(get_data_directory() / f"logits/{name}.npz")
    clips = np.split(archive["log_probs"].astype(np.float32), np.cumsum(archive["lengths"])[:-1])
    return archive["labels"].tolist(), clips, archive["references"].tolist()


def prepare_peers(text: str, directory: Path) -> None:
    character_text = "".join(" ".join(line.replace(" ", "|") + "|") + "\n" for line in text.splitlines())
    (directory / "words.txt").write_text("\n".join(sorted(set(text.split()))), encoding="utf-8")
    for unit, order, content in (("word", 5, text), ("char", 6, character_text)):
        (directory / "text").write_text(content, encoding="utf-8")
        build_kenlm_model(directory / "text", order, directory / f"{unit}.bin")


def compare_decoders(language: str, directory: Path) -> None:
    labels, clips, references = load_logits(f"{language}-test")
    text = read_text(get_data_directory() / f"logits/{language}-lm.txt.gz")
    prepare_peers(text, directory)
    logits = get_data_directory() / f"logits/{language}-test.npz"
    results = {title: run_peer(peer, logits, directory, PASS_COUNT) for peer, title in PEERS.items()}

    LanguageModel.build(text, normalized=True).save(directory / "own.lm")
    lm = LanguageModel.load(directory / "own.lm")
    decoder = untuned = Decoder(labels, lm)
    decoder.decode(clips[0][:1])  # Warm up the numba cache.
    optional_jobs = {}
    if (get_data_directory() / f"logits/{language}-dev.npz").exists():
        start_time = time.perf_counter()
        decoder = decoder.tune(*load_logits(f"{language}-dev")[1:])
        print(f"Tuned in {time.perf_counter() - start_time:.1f} s to {decoder.weights}")
        optional_jobs["untuned"] = partial(untuned.decode_batch, clips, threads=1)
    hotwords = random.Random(0).sample([word for word in lm.vocabulary if set(labels) >= set(word)], 200)
    hotword_decoder = Decoder(labels, lm, weights=decoder.weights, hotwords=hotwords)
    kenlm_decoder = Decoder(labels, LanguageModel.load(directory / "word.bin"))
    jobs = {
        "": partial(decoder.decode_batch, clips, threads=1),
        "a call for each clip": lambda: [decoder.decode(clip) for clip in clips],
        "two threads": partial(decoder.decode_batch, clips, threads=2),
        "beam 256": partial(decoder.decode_batch, clips, 256, threads=1),
        "200 hotwords": partial(hotword_decoder.decode_batch, clips, threads=1),
        **optional_jobs,
        "KenLM's file, untuned": partial(kenlm_decoder.decode_batch, clips, threads=1),
        "greedy": partial(Decoder(labels).decode_batch, clips, 1),
    }
    first_pass = measure_durations(jobs[""], 1)[0]
    # Interleaved, so that transient machine load affects all jobs equally.
    rounds = [[min(measure_durations(job, PASS_COUNT)) for job in jobs.values()] for _ in range(ROUND_COUNT)]
    for (title, job), seconds in zip(jobs.items(), np.min(rounds, 0).tolist(), strict=True):
        results[f"fewhours, {title}".removesuffix(", ")] = [result.text for result in job()], seconds

    audio_seconds, pyctcdecode_seconds = (
        sum(map(len, clips)) / FRAMES_PER_SECOND,
        results[PEERS["pyctcdecode"]][1],
    )
    rows = [
        [
            title,
            *compute_error_rates(references, texts),
            round(audio_seconds / seconds),
            pyctcdecode_seconds / seconds,
        ]
        for title, (texts, seconds) in results.items()
    ]
    print_table([language, "WER", "CER", "x real time", "x pyctcdecode"], rows)
    for title in PEERS.values():
        print_ratio(f"beam search, {language}", title, results[title][1], results["fewhours"][1])
    print(f"First pass, with the model's pages not yet touched: {audio_seconds / first_pass:.0f} x real time")
    hour_log_probs = np.resize(np.concatenate(clips), (FRAMES_PER_HOUR, len(labels)))
    for minutes in (15, 60):
        seconds = min(
            measure_durations(partial(decoder.decode, hour_log_probs[: FRAMES_PER_HOUR * minutes // 60]), 3)
        )
        print(f"{minutes} minutes as one clip: {seconds:.3f} s")
    print()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        compare_decoders("malayalam", Path(temporary_directory))
        compare_decoders("english", Path(temporary_directory))
