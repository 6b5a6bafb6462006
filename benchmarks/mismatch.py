"""Measure how `corpus check` ranks mismatched transcripts: python benchmarks/mismatch.py [MODEL]

The labels are the votes of the Malayalam Speech Corpus's reviewers, and then swapped transcripts.
"""

import random
import sys
import time
from dataclasses import replace

import numpy as np
from harness import get_data_directory

from fewhours.corpus import inspect, read_corpus
from fewhours.text import Normalizer
from fewhours.workflows.mismatch import rank_mismatches

SPEECH_DIRECTORY = get_data_directory() / "speech"
SWAPPED_COUNT, TOP_COUNT = 20, 25


def main(model: str | None = None) -> None:
    normalizer = Normalizer.for_language("ml")
    accepted, rejected = (
        inspect(read_corpus(SPEECH_DIRECTORY / name), normalizer)
        for name in ("malayalam/train.tsv", "malayalam-rejected")
    )
    start_time = time.process_time()
    scores = dict(rank_mismatches(accepted + rejected, normalizer, model))
    accepted_scores, rejected_scores = (
        np.array([scores[clip] for clip in clips if clip in scores]) for clips in (accepted, rejected)
    )
    auc = (rejected_scores[:, None] > accepted_scores).mean() + (
        rejected_scores[:, None] == accepted_scores
    ).mean() / 2
    print(
        f"area under the ROC curve: {auc:.3f}, "
        f"on {len(accepted_scores)} accepted and {len(rejected_scores)} rejected clips"
    )
    print(f"rejected clips in the top {TOP_COUNT}: {len(set(list(scores)[:TOP_COUNT]) & set(rejected))}")
    print(f"CPU seconds: {time.process_time() - start_time:.0f}", flush=True)

    shuffled = random.Random(0).sample(accepted, len(accepted))
    swapped_clips = list({clip.text: clip for clip in shuffled}.values())[:SWAPPED_COUNT]
    swapped = {
        clip: replace(clip, text=swapped_clips[index ^ 1].text) for index, clip in enumerate(swapped_clips)
    }
    ranking = rank_mismatches([swapped.get(clip, clip) for clip in accepted], normalizer, model)
    detected = {clip for clip, _ in ranking[:TOP_COUNT]} & set(swapped.values())
    print(f"swapped transcripts in the top {TOP_COUNT}: {len(detected)} of {SWAPPED_COUNT}")


if __name__ == "__main__":
    main(*sys.argv[1:])
