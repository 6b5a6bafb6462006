"""Compare a student with its teacher, faster-whisper's tiny model and its own sherpa-onnx export.

    python benchmarks/distillation.py TEACHER STUDENT TABLE [--every N]

STUDENT is the result of `fewhours distill TEACHER`, and TABLE lists test clips of at most 30 s, one per file.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import measure_command, print_ratio
from inference import (
    compare_systems,
    count_reference_tokens,
    run_faster_whisper,
    run_fewhours,
    run_fewhours_greedy,
    run_sherpa_onnx,
)

from fewhours.corpus import read_corpus
from fewhours.model_store.directory import ModelDirectory
from fewhours.scoring import score

# Whisper has no token for most languages, and the token does not affect the time.
PEER_LANGUAGE = "es"


def export_model(model, target, output_directory, *options):
    command = sys.executable, "-m", "fewhours", "export", model, f"--to={target}", f"--out={output_directory}"
    measure_command(*command, *options)
    return output_directory


def measure_megabytes(directory):
    return sum(path.stat().st_size for path in directory.iterdir()) / 1e6


def run_benchmark(options, directory):
    lang = ModelDirectory(options.student).resolve_language(None)
    peer = export_model("openai/whisper-tiny", "ctranslate2", directory / "peer", f"--lang={PEER_LANGUAGE}")
    sherpa = export_model(options.student, "sherpa-onnx", directory / "sherpa")
    utterances = read_corpus(options.table)[:: options.every]
    systems = [
        ("faster-whisper tiny", run_faster_whisper, peer, []),
        ("teacher", run_fewhours, options.teacher, []),
        ("student on sherpa-onnx", run_sherpa_onnx, sherpa, []),
        ("student, greedy", run_fewhours_greedy, options.student, []),
        ("student", run_fewhours, options.student, []),
    ]
    # The peer decodes greedily and stops at each reference's length, so hallucinations add no time.
    caps = count_reference_tokens(utterances, lang, peer)
    results = compare_systems(
        systems, utterances, directory, lang=lang, peer_lang=PEER_LANGUAGE, peer_beam=1, caps=caps
    )
    print_ratio(
        "transcribing, student", "its teacher", *(results[n]["seconds"] for n in ("teacher", "student"))
    )
    rates = score(results["student, greedy"]["texts"], results["student on sherpa-onnx"]["texts"], lang)
    print(f"sherpa-onnx against the student's greedy text: CER {rates.cer:.2f}")
    for name, path in {"teacher": options.teacher, "student": options.student, "sherpa-onnx": sherpa}.items():
        print(f"{name}: {measure_megabytes(path):.1f} MB on disk")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("teacher", "student", "table"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every Nth clip")
    with tempfile.TemporaryDirectory() as directory:
        run_benchmark(parser.parse_args(), Path(directory))


if __name__ == "__main__":
    main()
