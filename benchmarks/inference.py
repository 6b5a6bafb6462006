"""Compare transcription with the transformers pipeline and faster-whisper, including process start-up.

    python benchmarks/inference.py start MODEL
    python benchmarks/inference.py ctc [--every N]
    python benchmarks/inference.py whisper MODEL PLAIN TABLE [--every N] [--capped]

MODEL is a model of the `whisper` recipe, and PLAIN a plain fine-tune or a pretrained checkpoint of its size.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import get_data_directory, measure_command, print_ratio

CTC_MODEL = "facebook/wav2vec2-base-960h"
# faster-whisper's default limit.
MAX_PEER_TOKENS = 224


def run_fewhours(model, job):
    import fewhours

    recognizer = fewhours.load(model, job["lang"], beam=job.get("beam"))
    yield
    yield [transcript.text for transcript in recognizer.transcribe_all(job["files"])]


def run_fewhours_greedy(model, job):
    import fewhours

    recognizer = fewhours.load(model, job["lang"])
    yield
    yield [transcript.text for [transcript] in recognizer.transcribe_variants(job["files"], [False])]


def run_sherpa_onnx(model, job):
    """Run one clip per core, as fewhours does."""
    from concurrent.futures import ThreadPoolExecutor

    from sherpa_onnx import OfflineRecognizer

    from fewhours.audio import SAMPLE_RATE, load_audio

    recognizer = OfflineRecognizer.from_omnilingual_asr_ctc(f"{model}/model.onnx", f"{model}/tokens.txt")

    def transcribe_file(file):
        stream = recognizer.create_stream()
        stream.accept_waveform(SAMPLE_RATE, load_audio(file))
        recognizer.decode_stream(stream)
        return stream.result.text

    yield
    yield list(ThreadPoolExecutor(len(os.sched_getaffinity(0))).map(transcribe_file, job["files"]))


def run_transformers_pipeline(model, job):
    from transformers import pipeline

    from fewhours.audio import load_audio

    recognize = pipeline("automatic-speech-recognition", model)
    yield
    yield [recognize(load_audio(file))["text"] for file in job["files"]]


def run_faster_whisper(model, job):
    """Run one clip per core, as fewhours does, without temperature fallback."""
    from concurrent.futures import ThreadPoolExecutor

    # CTranslate2 imports these for its converters if installed; faster-whisper itself does not need them.
    sys.modules["torch"] = sys.modules["transformers"] = None
    from faster_whisper import WhisperModel

    # faster-whisper 1.2.1 cannot decode files with PyAV 19.
    from fewhours.audio import load_audio

    core_count = len(os.sched_getaffinity(0))
    whisper = WhisperModel(model, compute_type="int8", cpu_threads=1, num_workers=core_count)
    options = {
        "language": job.get("peer_lang") or job["lang"],
        "beam_size": job.get("peer_beam") or job["beam"],
        "temperature": 0,
        "without_timestamps": True,
    }

    def transcribe_file(file, max_tokens):
        segments, _ = whisper.transcribe(
            load_audio(file), max_new_tokens=max_tokens, condition_on_previous_text=False, **options
        )
        return " ".join(segment.text for segment in segments)

    yield
    yield list(ThreadPoolExecutor(core_count).map(transcribe_file, job["files"], job["caps"]))


def run_child(system, model, file):
    steps = globals()[system](model, json.loads(file.read_text()))
    next(steps)
    start_time = time.perf_counter()
    texts = next(steps)
    file.write_text(json.dumps({"texts": texts, "seconds": time.perf_counter() - start_time}))


def compare_systems(systems, utterances, directory, **job):
    """Time each of `systems`: tuples of name, runner, model and environment, with the peer first.

    Return each one's texts and its seconds without start-up, by name.
    """
    from fewhours.audio import SAMPLE_RATE
    from fewhours.scoring import score

    audio_seconds = sum(len(utterance.load()) for utterance in utterances) / SAMPLE_RATE
    print(f"{len(utterances)} clips, {audio_seconds:.0f} s of audio")
    file, peer, results = directory / "job.json", None, {}
    for name, system, model, environment in systems:
        file.write_text(json.dumps(job | {"files": [str(utterance.audio) for utterance in utterances]}))
        usage = measure_command(
            "env", *environment, sys.executable, __file__, "child", system.__name__, model, file
        )
        results[name] = result = json.loads(file.read_text())
        peer = peer or (usage.seconds, result["seconds"])
        rates = score([utterance.text for utterance in utterances], result["texts"], job["lang"])
        print(
            f"{name}: {usage.seconds:.1f} s ({peer[0] / usage.seconds:.1f}x), without start-up "
            f"{result['seconds']:.1f} s ({peer[1] / result['seconds']:.1f}x), {usage.megabytes:.0f} MB, "
            f"WER {rates.wer:.2f}, CER {rates.cer:.2f}",
            flush=True,
        )
    print_ratio(f"transcribing, {job['lang']}", systems[0][0], peer[0], usage.seconds)
    return results


def count_reference_tokens(utterances, lang, peer):
    """Return each reference's length in the tokenizer of the directory `peer`, up to the peer's limit."""
    from tokenizers import Tokenizer

    from fewhours.text import normalize

    tokenizer = Tokenizer.from_file(f"{peer}/tokenizer.json")
    encodings = (
        tokenizer.encode(f" {normalize(u.text, lang)}", add_special_tokens=False) for u in utterances
    )
    return [min(len(encoding), MAX_PEER_TOKENS) for encoding in encodings]


def benchmark_ctc(options, directory):
    from fewhours.corpus import read_corpus

    cache = [f"FEWHOURS_CACHE={directory}"]
    systems = [
        ("transformers pipeline", run_transformers_pipeline, CTC_MODEL, []),
        ("fewhours, first use", run_fewhours, CTC_MODEL, cache),
        ("fewhours", run_fewhours, CTC_MODEL, cache),
    ]
    compare_systems(
        systems, read_corpus(get_data_directory() / "speech/english")[:: options.every], directory, lang="en"
    )


def benchmark_whisper(options, directory):
    from fewhours.corpus import read_corpus
    from fewhours.model_store.directory import ModelDirectory

    model, peer = ModelDirectory(options.model), options.plain
    lang = model.resolve_language(None)
    if not Path(peer, "model.bin").exists():
        peer = directory / "peer"
        measure_command(
            sys.executable,
            "-m",
            "fewhours",
            "export",
            options.plain,
            "--to=ctranslate2",
            "--out",
            peer,
            "--without-lm",
            f"--lang={lang}",
        )
    utterances = read_corpus(options.table)[:: options.every]
    token_limits = (
        count_reference_tokens(utterances, lang, peer) if options.capped else [None] * len(utterances)
    )
    systems = [("faster-whisper", run_faster_whisper, peer, []), ("fewhours", run_fewhours, model.path, [])]
    compare_systems(
        systems,
        utterances,
        directory,
        lang=lang,
        beam=model.config.languages[lang].beam,
        caps=token_limits,
    )


def benchmark_start(options, directory):
    from fewhours.corpus import read_corpus

    (text := directory / "text.txt").write_text("a few words\n" * 20)
    fewhours = sys.executable, "-m", "fewhours"
    commands = {
        "import numpy, typer": (sys.executable, "-c", "import numpy, typer"),
        "fewhours --help": (*fewhours, "--help"),
        "fewhours score": (*fewhours, "score", text, text),
    }
    clip = read_corpus(get_data_directory() / "speech/malayalam/test.tsv")[0].audio
    for runtime in ("onnx", "torch"):
        command = "env", f"FEWHOURS_RUNTIME={runtime}", *fewhours, "transcribe", options.model, clip
        commands[f"fewhours transcribe, on {runtime}"] = command
    for name, command in commands.items():
        min_usage = min(measure_command(*command) for _ in range(2 if "transcribe" in name else 7))
        print(f"{name}: {min_usage.seconds:.2f} s", flush=True)


def main():
    if sys.argv[1:2] == ["child"]:
        return run_child(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    subparsers = parser.add_subparsers(dest="part", required=True)
    start_parser, ctc_parser, whisper_parser = map(subparsers.add_parser, ("start", "ctc", "whisper"))
    start_parser.add_argument("model")
    for name, argument_type in {"model": Path, "plain": str, "table": Path}.items():
        whisper_parser.add_argument(name, type=argument_type)
    whisper_parser.add_argument(
        "--capped", action="store_true", help="stop the peer at each reference's length"
    )
    for subparser in (ctc_parser, whisper_parser):
        subparser.add_argument("--every", type=int, default=1, help="use every Nth clip")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        globals()[f"benchmark_{options.part}"](options, Path(directory))


if __name__ == "__main__":
    main()
