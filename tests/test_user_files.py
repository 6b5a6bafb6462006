"""No command changes a user's file. A new command or path option fails here until it is classified."""

import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest
import typer.main
from tiny import synthesize_tones, write_corpus

from fewhours.audio import encode_audio
from fewhours.cli.commands import build_app
from fewhours.errors import UserError
from fewhours.fileio.output_manifest import MANIFEST_NAME
from fewhours.formats import render
from fewhours.transcript import Segment, Transcript

STORED = Path(__file__).parent / "stored" / "v1"

# Each command line writes to `{}`. The value is a valid name for that output.
INVOCATIONS = {
    "demo --out {}": "output",
    "train corpus --lang xx --model model --text text.txt --out {}": "output",
    "distill model corpus --out {}": "output",
    "study study.toml --out {}": "output",
    "export model --to onnx --out {}": "output",
    "evaluate model corpus --split all --csv {}": "output.csv",
    "evaluate model corpus --split all --report {}": "output.html",
    "transcribe model recordings --format txt --format eaf --out {}": "output",
    "transcribe model recordings/story.wav --hotwords text.txt --out {}": "output.txt",
    "align model recordings/story.wav recordings/story.txt --format eaf --format txt --out {}": "output",
    "align model recordings/story.wav recordings/story.txt --out {}": "output.txt",
    "align model recordings/story.wav recordings/story.txt --corpus {}": "output.jsonl",
    "transcribe model drafts/story.eaf --out {}": "output.eaf",
    "transcribe model recordings --template drafts/story.eaf --out {}": "output",
    "search model recordings --query amma --out {}": "output",
    "search model recordings/story.wav --query amma --out {}": "output.eaf",
    "search model recordings --query amma --report {}": "output.html",
    "select model untranscribed --out {}": "output",
    "score text.txt text.txt --csv {}": "output.csv",
    "score text.txt text.txt --report {}": "output.html",
    "corpus check corpus --lang xx --no-rank --report {}": "output.html",
    "corpus check corpus --lang xx --no-rank --draft-replacements {}": "output.csv",
    "corpus stats corpus --lang xx --report {}": "output.html",
    "corpus split corpus --lang xx --out {}": "output",
    "corpus convert corpus --to audiofolder --out {}": "output",
    "corpus convert corpus --to kaldi --out {}": "output",
    "lm build corpus text.txt --lang xx --out {}": "output.lm",
    "lm build corpus text.txt --lang xx --out model.lm --arpa {}": "output.arpa",
    "lm convert model/xx.lm --out {}": "output.arpa",
    "morph train corpus text.txt --lang xx --out {}": "output.json",
    "morph split morphs.json text.txt --out {}": "output.txt",
    "morph join text.txt --out {}": "output.txt",
}
# `app` writes only the edits that the user makes in it, which tests/projects covers.
# `shortcut` has a fixed output path, which tests/test_shortcut.py covers.
COMMANDS_WITHOUT_OUTPUT = {"app", "lm score", "serve", "shortcut"}
INPUT_OPTIONS = {"--audio-dir", "--check", "--dev", "--exclude", "--hotwords", "--known", "--lm"}
INPUT_OPTIONS |= {"--alphabet", "--replacements", "--template", "--text", "--untranscribed"}
# A complete run of these takes too long; their own tests cover replacing an edited result.
TRAINING_COMMANDS = ("demo", "train", "distill", "study")


def collect_commands(group=None, prefix=""):
    commands = {}
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        is_group = hasattr(command, "commands")
        commands |= collect_commands(command, f"{name} ") if is_group else {prefix + name: command}
    return commands


COMMANDS = collect_commands()


def get_command_name(invocation):
    return next(name for name in COMMANDS if invocation.startswith(f"{name} "))


def run_command(invocation, output, *options):
    """Return the code of the command's error, or None if it succeeds."""
    name = get_command_name(invocation)
    arguments = [*shlex.split(invocation.format(output))[len(name.split()) :], *options]
    try:
        COMMANDS[name].main(arguments, standalone_mode=False)
    except UserError as error:
        return error.code
    return None


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_NAME)
    return {path: path.read_bytes() for path in files}


def contains_path_type(annotation):
    return annotation is Path or any(map(contains_path_type, get_args(annotation)))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "ctc", "model")
    shutil.copy(STORED / "whisper" / "morphs.json", "morphs.json")
    write_corpus(Path("corpus"), 12)
    Path("text.txt").write_text("amma kai\nkum aki\n")
    Path("study.toml").write_text(
        'seeds = [0]\nsettings = { model = "model" }\n[corpora]\nown = { path = "corpus", lang = "xx" }\n'
        '[arms]\nonly = { train = ["own"] }\n'
    )
    Path("recordings").mkdir()
    Path("recordings/story.wav").write_bytes(encode_audio(synthesize_tones("kum amma aki")))
    Path("recordings/story.txt").write_text("Kum amma aki.\n")
    Path("recordings/story.eaf").write_text("<ANNOTATION_DOCUMENT/>")
    shutil.copytree("recordings", "untranscribed", ignore=shutil.ignore_patterns("*.txt"))
    shutil.copytree("recordings", "drafts", ignore=shutil.ignore_patterns("*.txt"))
    segments = (Segment(text="kum", start=0.0, end=0.5), Segment(text="REMOVED", start=0.6, end=1.7))
    document = render(Transcript(segments, 1.8), "eaf", Path("drafts/story.wav"))
    Path("drafts/story.eaf").write_text(document.replace("REMOVED", ""), encoding="utf-8")
    # Names that the commands' own outputs also use.
    Path("archive").mkdir()
    for name in ("metadata.csv", "test.csv", "text", "wav.scp", "fewhours.json", "results.csv", "story.txt"):
        Path("archive", name).write_text("typed by the user\n")
    return tmp_path


@pytest.mark.parametrize("invocation", INVOCATIONS)
def test_command_leaves_user_files_unchanged(workspace, invocation):
    output_name = INVOCATIONS[invocation]
    is_directory = not Path(output_name).suffix
    input_paths = [
        word for word in invocation.split() if word not in ("{}", "model.lm") and Path(word).exists()
    ]
    protected = input_paths + ["corpus/clips.tsv"] * (
        "corpus" in input_paths[bool(invocation.startswith("corpus")) :]
    )
    if not invocation.startswith(TRAINING_COMMANDS):
        assert run_command(invocation, output_name) is None
        Path("model.lm").unlink(missing_ok=True)
        for file in read_files(Path(output_name)) if is_directory else [Path(output_name)]:
            file.write_bytes(file.read_bytes() + b" corrected")
    if is_directory:
        protected += ["archive", "recordings", "corpus", *[output_name] * Path(output_name).exists()]
    expected = read_files(workspace)
    has_overwrite = any(
        "--overwrite" in option.opts for option in COMMANDS[get_command_name(invocation)].params
    )

    for output in dict.fromkeys(protected + [output_name] * Path(output_name).exists()):
        # `--overwrite` may replace a single file that the user names, unless that file is an input.
        for options in [(), ("--overwrite",)][: 1 + (has_overwrite and output in protected)]:
            code = run_command(invocation, output, *options)
            assert code in (None, "conflicting_formats") or "output" in code, (output, options)
            assert expected.items() <= read_files(workspace).items(), (output, options, code)


def test_invocations_cover_every_command_and_output_option():
    covered = {(get_command_name(line), line.split()[line.split().index("{}") - 1]) for line in INVOCATIONS}
    assert {name for name, _ in covered} | COMMANDS_WITHOUT_OUTPUT == set(COMMANDS)
    path_options = {
        (name, option.opts[0])
        for name, command in COMMANDS.items()
        for option in command.params
        if option.opts[0].startswith("--") and contains_path_type(option.type_descriptor.annotation)
    }
    assert {(name, option) for name, option in path_options if option not in INPUT_OPTIONS} <= covered
