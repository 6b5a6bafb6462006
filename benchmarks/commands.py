"""Time every command and Python call except training, on a small input and on ten times its size.

    python benchmarks/commands.py [MODEL]

A command's time is CPU time, so other processes affect it little. Start-up is included: a ratio near 1 means
that start-up dominates, and one above 10 means superlinear time.
The speech is the demo corpus, and MODEL is a model trained on it. The default uses whisper-tiny, so that
the times show the overhead of fewhours and not the cost of the network.
"""

import shlex
import subprocess
import sys
import urllib.request
from collections.abc import Generator, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import get_data_directory, measure_command, measure_durations, print_ratio

import fewhours
from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import read_corpus
from fewhours.fileio.reading import read_text
from fewhours.fileio.tables import write_table
from fewhours.formats import OUTPUT_SUFFIXES, render

FEWHOURS = (sys.executable, "-m", "fewhours")
DEMO_CORPUS = Path(fewhours.__file__).parent / "workflows" / "train" / "demo_corpus"
SCALE_FACTORS = (1, 10)
CLIP_COUNT, CONCATENATED_CLIP_COUNT, PARAGRAPH_COUNT, MORPH_WORD_COUNT = 40, 12, 2_000, 1_000
SMALL_INPUT_DESCRIPTION = (
    f"a corpus of {CLIP_COUNT} clips, a recording of {CONCATENATED_CLIP_COUNT}, "
    f"{PARAGRAPH_COUNT:,} paragraphs of text "
    f"({MORPH_WORD_COUNT:,} words to learn morphs from) and 2,939 transcripts to score"
)

# Each runs in the directory that holds its inputs.
COMMANDS = [
    "corpus check clips.tsv --lang ta --no-rank",
    "corpus check clips.tsv --lang ta --model ../model --report check.html",
    "corpus stats clips.tsv --lang ta",
    "corpus split clips.tsv --lang ta --out split",
    "corpus convert clips.tsv --to kaldi --out kaldi",
    "lm build text.txt --lang ml --out ml.lm",
    "lm score ml.lm text.txt",
    "lm convert ml.lm --out ml.arpa",
    "morph train words.txt --lang ml --out morphs.json",
    "morph split morphs.json text.txt --out morphs.txt",
    "morph join morphs.txt",
    "score ref.tsv rnnt.tsv --lang en",
    "score ref.tsv rnnt.tsv rnnt-lm.tsv --lang en --report score.html",
    "evaluate ../model clips.tsv --split all --report errors.html",
    "transcribe ../model talk.mp3 --out talk.srt",
    "transcribe ../model talk.mp3 --out drafts --format eaf --speakers 2",
    "search ../model talk.mp3 --query {word} --report search.html",
    "select ../model talk.mp3 --out selection --minutes 0.5",
    "align ../model talk.mp3 talk.txt",
    "export ../model --to onnx --out onnx --check talk.mp3",
]
CALLS = [
    "normalize(read('text.txt'), 'ml')",
    "score(read('ref.tsv').splitlines(), read('rnnt.tsv').splitlines(), 'en')",
    "LanguageModel.build(read('text.txt').splitlines(), 'ml')",
    "load('../model').transcribe('talk.mp3')",
]


def write_inputs(directory: Path, scale_factor: int) -> None:
    directory.mkdir()
    clips = [clip for clip in read_corpus(DEMO_CORPUS) if clip.split == "train"][: CLIP_COUNT * scale_factor]
    rows = [(str(clip.audio), clip.speaker, clip.text) for clip in clips]
    write_table(directory / "clips.tsv", ("audio", "speaker", "text"), rows)
    concatenated_clips, pause = (
        clips[: CONCATENATED_CLIP_COUNT * scale_factor],
        np.zeros(SAMPLE_RATE, np.float32),
    )
    recording = np.concatenate([part for clip in concatenated_clips for part in (clip.load(), pause)])
    (directory / "talk.mp3").write_bytes(encode_audio(recording, "mp3"))

    paragraphs = read_text(get_data_directory() / "text" / "ml-wikipedia.txt").splitlines()[
        : PARAGRAPH_COUNT * scale_factor
    ]
    texts = {
        "talk.txt": [clip.text for clip in concatenated_clips],
        "text.txt": paragraphs,
        "words.txt": " ".join(paragraphs).split()[: MORPH_WORD_COUNT * scale_factor],
    }
    for system in ("ref", "rnnt", "rnnt-lm"):
        lines = read_text(
            get_data_directory() / "scoring" / f"librispeech-test-other.{system}.tsv"
        ).splitlines()
        texts[f"{system}.tsv"] = [f"{copy}-{line}" for copy in range(scale_factor) for line in lines]
    for name, lines in texts.items():
        (directory / name).write_text("\n".join(lines), encoding="utf-8")


def measure_at_each_scale(*command: str) -> Iterator[float]:
    for scale_factor in SCALE_FACTORS:
        with chdir(str(scale_factor)):
            yield measure_command(*command).cpu_seconds


@contextmanager
def run_server() -> Generator[str]:
    command = [*FEWHOURS, "serve", "model", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(word for line in process.stderr for word in line.split() if word.startswith("http://"))
        finally:
            process.terminate()


def upload_recording(url: str, recording: Path) -> None:
    part_header = b'--boundary\r\nContent-Disposition: form-data; name="file"; filename="talk"\r\n\r\n'
    body = part_header + recording.read_bytes() + b"\r\n--boundary--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=boundary"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(f"{url}/v1/audio/transcriptions", body, headers)).close()


def print_row(job: str, small_seconds: float, large_seconds: float) -> None:
    print(
        f"{small_seconds:7.4f} s {large_seconds:7.4f} s {large_seconds / small_seconds:6.1f}  {job}",
        flush=True,
    )


def measure_startup() -> None:
    def measure_minimum(*command: str) -> float:
        return min(measure_command(*command).cpu_seconds for _ in range(5))

    baseline_seconds = measure_minimum(sys.executable, "-c", "import numpy, typer")
    print_ratio(
        "start-up of --help",
        "importing numpy and typer",
        baseline_seconds,
        measure_minimum(*FEWHOURS, "--help"),
    )
    scoring_seconds = measure_minimum(*FEWHOURS, "score", "1/talk.txt", "1/talk.txt")
    print_ratio("start-up of score", "importing numpy and typer", baseline_seconds, scoring_seconds)


def measure_commands() -> None:
    """Measure every command; the working directory must contain `model`."""
    for scale_factor in SCALE_FACTORS:
        write_inputs(Path(str(scale_factor)), scale_factor)
    recordings = [Path(str(scale_factor), "talk.mp3") for scale_factor in SCALE_FACTORS]
    # This also triggers the numba compilation of the beam search, which happens once per installation.
    transcripts = list(fewhours.load("model").transcribe_all(recordings))

    word = read_text(Path("1", "talk.txt")).split()[0]

    measure_startup()
    print(f"The small input is {SMALL_INPUT_DESCRIPTION}.\n    small  10 times  ratio")
    for command in COMMANDS:
        print_row(
            f"fewhours {command}", *measure_at_each_scale(*FEWHOURS, *shlex.split(command.format(word=word)))
        )
    for call in CALLS:
        code = f"import fewhours; read = lambda name: open(name, encoding='utf-8').read(); fewhours.{call}"
        print_row(f"fewhours.{call}", *measure_at_each_scale(sys.executable, "-c", code))
    for format in OUTPUT_SUFFIXES:
        seconds = [min(measure_durations(partial(render, item, format), 3)) for item in transcripts]
        print_row(f"a finished transcript as {format}", *seconds)
    with run_server() as url:
        upload_recording(url, recordings[0])
        print_row(
            "an upload to a running server",
            *(measure_durations(partial(upload_recording, url, t), 1)[0] for t in recordings),
        )


def main(model: str | None = None) -> None:
    with TemporaryDirectory() as directory:
        if model:
            Path(directory, "model").symlink_to(Path(model).resolve())
        else:
            short_recipe = "--recipe laptop --set training.epochs=6 --set training.least_steps=0"
            options = f"--lang ta --model openai/whisper-tiny {short_recipe}".split()
            measure_command(*FEWHOURS, "train", DEMO_CORPUS, *options, "--out", Path(directory, "model"))
        with chdir(directory):
            measure_commands()


if __name__ == "__main__":
    main(*sys.argv[1:])
