"""Measure the peak memory of each stage of default training, on the longest Swahili clips.

    python benchmarks/memory.py [--clips 2] [--text FILE]

The peak depends on the longest clips and the LM text, so one epoch on a few clips reaches it. Each core holds
one clip, so set `--clips` to at least the core count.
"""

import argparse
import logging
import os
import tempfile
import threading
import time
from pathlib import Path
from unittest.mock import patch

import psutil
from harness import get_data_directory

import fewhours
from fewhours.corpus import inspect, read_corpus
from fewhours.text import Normalizer
from fewhours.vad.chunking import MAX_CHUNK_SECONDS

SETTINGS = {"training.epochs": 1, "training.least_steps": 0, "adapting.epochs": 1}
SAMPLING_INTERVAL_SECONDS = 0.01


class PeakReporter(fewhours.Monitor, logging.Handler):
    """At each log message and the end of each stage, prints the peak since the previous line."""

    stage_peak_bytes = peak_bytes = 0

    def sample_forever(self):
        process = psutil.Process()
        while True:
            self.stage_peak_bytes = max(self.stage_peak_bytes, process.memory_info().rss)
            time.sleep(SAMPLING_INTERVAL_SECONDS)

    def end_stage(self, stage):
        self.stage_peak_bytes = max(self.stage_peak_bytes, psutil.Process().memory_info().rss)
        print(
            f"{self.stage_peak_bytes / 1e9:5.2f} GB, {time.process_time():4.0f} s of CPU: {stage:.70}",
            flush=True,
        )
        self.peak_bytes, self.stage_peak_bytes = max(self.peak_bytes, self.stage_peak_bytes), 0

    def emit(self, record):
        self.end_stage(f"before {record.getMessage()!r}")


def write_longest_clips(path, clip_count):
    clips = inspect(
        read_corpus(get_data_directory() / "speech/swahili" / path.name), Normalizer.for_language("sw")
    )
    clips = [clip for clip in clips if clip.duration_seconds <= MAX_CHUNK_SECONDS]
    longest = sorted(clips, key=lambda clip: clip.sample_count)[-clip_count:]
    rows = [f"{clip.utterance.audio}\t{clip.text}\n" for clip in longest]
    path.write_text("audio\ttext\n" + "".join(rows), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=2, help="the number of clips in each split")
    parser.add_argument("--text", type=Path, default=get_data_directory() / "text/sw.txt")
    options, reporter = parser.parse_args(), PeakReporter()
    logging.getLogger("fewhours").addHandler(reporter)
    logging.getLogger("fewhours").setLevel(logging.INFO)
    threading.Thread(target=reporter.sample_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as directory, fewhours.use_monitor(reporter):
        os.environ["FEWHOURS_CACHE"] = f"{directory}/cache"
        (corpus := Path(directory, "corpus")).mkdir()
        for split in ("train", "dev", "test"):
            write_longest_clips(corpus / f"{split}.tsv", options.clips)
        # After one epoch the head outputs only blanks, and `train` would skip LoRA fine-tuning.
        with patch("fewhours.training.ctc.greedy_text", return_value="a"):
            fewhours.train(corpus, "sw", out=f"{directory}/model", text=options.text, settings=SETTINGS)
    reporter.end_stage("the end")
    print(f"peak: {reporter.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
