"""Drafts of long recordings against their ELAN files: python benchmarks/chapters.py MODEL [DIRECTORY]

DIRECTORY holds WAV files, each beside an ELAN file in which one annotation is one sentence. Without it, two
Kichwa chapters are rebuilt from their clips, and MODEL is trained on Kichwa if it does not exist. The script
scores the sentence starts and the text of the whole recordings, and of the files refilled after emptying.
"""

import argparse
import gzip
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from harness import get_data_directory

import fewhours
from fewhours.audio import SAMPLE_RATE, encode_audio, load_audio
from fewhours.cli.printing import print_table
from fewhours.evaluation.clips import compute_orthographic_wer
from fewhours.formats import read_segments
from fewhours.formats.elan import DRAFT_PROPERTY

TOLERANCE_SECONDS = 0.5
CHAPTERS = {"dev": (17, 18), "test": (19, 20)}
NOISE_LEVEL = 60 / 32768


def rebuild_chapter(chapter, tier, directory):
    """Write the chapter's ELAN file, and a recording with each clip at its annotated time in white noise."""
    data, path = get_data_directory(), directory / f"Chapter{chapter}.eaf"
    path.write_bytes(gzip.decompress((data / f"elan/kichwa/{path.name}.gz").read_bytes()))
    spans = [
        (round(item.start * SAMPLE_RATE), round(item.end * SAMPLE_RATE))
        for item in read_segments(path, [tier])
    ]
    samples = np.random.default_rng(chapter).normal(0, NOISE_LEVEL, spans[-1][1] + SAMPLE_RATE)
    for number, (start, end) in enumerate(spans, 1):
        clip = load_audio(data / f"speech/kichwa/audio/{chapter:02}-{number:03}.opus")[: end - start]
        samples[start : start + len(clip)] = clip
    path.with_suffix(".wav").write_bytes(encode_audio(samples.astype(np.float32)))


def count_matching_starts(references, hypotheses):
    """Return the size of the largest one-to-one matching of two segment lists in time order."""
    match_count = index = 0
    for reference in references:
        while index < len(hypotheses) and hypotheses[index].start < reference.start - TOLERANCE_SECONDS:
            index += 1
        if index < len(hypotheses) and hypotheses[index].start <= reference.start + TOLERANCE_SECONDS:
            match_count, index = match_count + 1, index + 1
    return match_count


def list_elements(root):
    elements = (element for element in root.iter() if element.get("NAME") != DRAFT_PROPERTY)
    return [(element.tag, element.attrib, (element.text or "").strip()) for element in elements]


def clear_tier(path, tier):
    root = ElementTree.parse(path).getroot()
    for value in root.iterfind(f"TIER[@TIER_ID='{tier}']//ANNOTATION_VALUE"):
        value.text = ""
    return root


def refill_file(recognizer, path, tier):
    """Return the segments of `path` after emptying and filling `tier`, and verify that the rest is equal."""
    with tempfile.TemporaryDirectory() as directory:
        empty_path, filled_path = Path(directory, path.name), Path(directory, "filled.eaf")
        empty_path.with_suffix(".wav").symlink_to(path.with_suffix(".wav").resolve())
        ElementTree.ElementTree(root := clear_tier(path, tier)).write(empty_path, encoding="utf-8")
        fewhours.transcribe(recognizer, empty_path, out=filled_path)
        if list_elements(clear_tier(filled_path, tier)) != list_elements(root):
            raise SystemExit(f"{path}: filling changed an element outside the tier {tier!r}.")
        return read_segments(filled_path, [tier])


def compute_metrics(references, hypotheses, normalizer):
    """Return the segment count, the F1 of the starts, the WER and the orthographic WER."""
    reference_count, hypothesis_count = (sum(map(len, files)) for files in (references, hypotheses))
    match_count = sum(map(count_matching_starts, references, hypotheses, strict=True))
    texts = [
        [" ".join(segment.text for segment in segments) for segments in files]
        for files in (references, hypotheses)
    ]
    return (
        hypothesis_count,
        f"{2 * match_count / (reference_count + hypothesis_count):.3f}",
        fewhours.score(*texts, normalizer=normalizer).wer,
        compute_orthographic_wer(*texts, normalizer),
    )


def measure_drafts(model, directory, tier):
    recognizer, paths = fewhours.load(model), sorted(directory.glob("*.eaf"))
    references = [read_segments(path, [tier]) for path in paths]
    recordings = [path.with_suffix(".wav") for path in paths]
    transcripts = [transcript for [transcript] in recognizer.transcribe_variants(recordings, [True])]
    systems = {
        "VAD segments, normalized text": [transcript.segments for transcript in transcripts],
        "default": [recognizer.postprocess_transcript(transcript).segments for transcript in transcripts],
        "filled annotations": [refill_file(recognizer, path, tier) for path in paths],
    }
    print(f"{sum(map(len, references))} sentences in {len(paths)} recordings")
    print_table(
        ("segments", "start F1", "WER", "orthographic WER", ""),
        [
            (*compute_metrics(references, files, recognizer.normalizer), name)
            for name, files in systems.items()
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--tier", default="default")
    parser.add_argument("--split", choices=CHAPTERS, default="test", help="selects the Kichwa chapters")
    arguments = parser.parse_args()
    if arguments.directory:
        return measure_drafts(arguments.model, arguments.directory, arguments.tier)
    if not Path(arguments.model).exists():
        fewhours.train(get_data_directory() / "speech/kichwa", lang="qu", out=arguments.model)
    with tempfile.TemporaryDirectory() as directory:
        for chapter in CHAPTERS[arguments.split]:
            rebuild_chapter(chapter, arguments.tier, Path(directory))
        return measure_drafts(arguments.model, Path(directory), arguments.tier)


if __name__ == "__main__":
    main()
