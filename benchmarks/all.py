"""Run the benchmarks and print each ratio to its peer: python benchmarks/all.py OUT [NAME]...

OUT stores each benchmark's output and trained models. A benchmark whose output file exists is skipped, so
an interrupted run resumes; delete the file to repeat it.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from harness import RATIO_PREFIX, get_data_directory

from fewhours.cli.printing import print_table
from fewhours.fileio.reading import read_text
from fewhours.fileio.writing import write_text


def list_benchmarks(output_directory):
    """Return each benchmark's script and arguments, ordered so that models are trained before use."""
    malayalam, speech = output_directory / "ml", get_data_directory() / "speech"
    ami_directory = os.environ.get("FEWHOURS_AMI")
    return {
        "search": ["search.py"],
        "lm": ["lm.py"],
        "scoring": ["scoring.py"],
        "corpus": ["corpus.py"],
        "training": ["training.py", malayalam],
        "memory": ["memory.py"],
        "languages": ["languages.py", output_directory],
        "long-recordings": ["long_recordings.py", malayalam],
        "long-memory": ["long_recordings.py", malayalam, "--memory"],
        "confidence": ["confidence.py", malayalam, speech / "malayalam"],
        "chapters": ["chapters.py", output_directory / "qu"],
        "confidence-kichwa": ["confidence.py", output_directory / "qu", speech / "kichwa"],
        "diarization": ["diarization.py"],
        **({"meetings": ["diarization.py", "--ami", ami_directory]} if ami_directory else {}),
        "app": ["app.py"],
        "mismatch": ["mismatch.py"],
        "commands": ["commands.py"],
        "start": ["inference.py", "start", malayalam],
        "ctc-inference": ["inference.py", "ctc"],
        "whisper-additions": ["whisper_additions.py"],
        "whisper-training": ["whisper_speed.py"],
        "whisper-accuracy": ["whisper_accuracy.py", output_directory],
        "whisper-swahili": [
            *(
                "inference.py",
                "whisper",
                output_directory / "whisper-recipe",
                output_directory / "plain-fine-tuning",
            ),
            speech / "swahili/test.tsv",
        ],
        "whisper-malayalam": [
            *("inference.py", "whisper", output_directory / "whisper-ml", "openai/whisper-tiny"),
            *(speech / "malayalam/test.tsv", "--capped"),
        ],
    }


def run_benchmark(script, arguments, result_path):
    command, lines = [sys.executable, "-u", Path(__file__).with_name(script), *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if not process.returncode:
        write_text(result_path, "".join(lines))
    return not process.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", help="run only these")
    options = parser.parse_args()
    benchmarks, failed_names = list_benchmarks(options.out), []
    if unknown_names := set(options.names) - set(benchmarks):
        parser.error(f"unknown benchmark {', '.join(unknown_names)}; choose from {', '.join(benchmarks)}")
    result_paths = {name: options.out / f"{name}.txt" for name in benchmarks}
    for name, (script, *arguments) in benchmarks.items():
        if name in (options.names or benchmarks) and not result_paths[name].exists():
            print(f"\n# {name}", flush=True)
            failed_names += [] if run_benchmark(script, arguments, result_paths[name]) else [name]

    lines = [line for file in result_paths.values() if file.exists() for line in read_text(file).splitlines()]
    rows = [line.split("\t")[1:] for line in lines if line.startswith(RATIO_PREFIX)]
    print()
    print_table(("job", "peer", "peer result", "fewhours result", "ratio"), rows)
    if incomplete_names := [name for name, file in result_paths.items() if not file.exists()]:
        print(f"Incomplete: {', '.join(incomplete_names)}")
    sys.exit(bool(failed_names))


if __name__ == "__main__":
    main()
