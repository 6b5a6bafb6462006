"""The manual's examples run, its options exist and its links resolve.

Each page runs from top to bottom in a directory with a small copy of each file that the manual names. For a
new name in an example, add it in `create_example_files`.
"""

import json
import re
import runpy
import shlex
import shutil
import sys
import threading
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import transformers
import typer.main
from tiny import (
    FAST_CTC_SETTINGS,
    WORDS,
    create_tiny_model,
    save_tiny_checkpoint,
    save_tiny_ctc_checkpoint,
    synthesize_tones,
    write_corpus,
)
from tiny_whisper import FAST_WHISPER_SETTINGS, save_tiny_whisper_checkpoint

import fewhours
from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.cli.commands import build_app
from fewhours.corpus import read_corpus
from fewhours.formats import render
from fewhours.server import running
from fewhours.training.recipe import BUILT_IN_RECIPES, flatten_settings
from fewhours.transcript import Segment, Transcript

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND_REFERENCE = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "write_command_reference.py")))
CODE_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")

SENTENCES = ["amma kai muk", "umi aki mau", "ika kum amma kai"]
# Substitutions for examples that would run too long, or that assume a manual correction.
EXAMPLE_SUBSTITUTIONS = {
    "fieldwork drafts --lang": "fieldwork drafts --accept-drafts --lang",
    "seeds = [0, 1, 2]": "seeds = [0]",
    "training.epochs=20": "training.epochs=1",
}
# Only the guide needs its trained model to recognize anything.
MINIMAL_SETTINGS = {"training.epochs": 1, "pretraining.epochs": 1, "decoding.beam": 2}

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def link_or_copy(path, target):
    if sys.platform != "win32":
        path.symlink_to(target)
    elif target.is_dir():  # A symbolic link needs a privilege on Windows.
        shutil.copytree(target, path)
    else:
        shutil.copyfile(target, path)


def create_example_files(directory):
    def write_files(names, content):
        for name in names.split():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def create_links(names, target):
        for name in names.split():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            if not (directory / name).exists():  # Some file systems are case-insensitive.
                link_or_copy(directory / name, target)

    create_links("CORPUS corpus my-recordings dhivehi corpora/dv", write_corpus(directory / "clips", 12))
    create_links("sinhala", write_corpus(directory / "other-corpus", 12, seed=1))
    corpus = write_corpus(directory / "training-corpus", 40)
    for clip in read_corpus(corpus):
        duration_seconds = len(clip.load()) / SAMPLE_RATE
        elan = render(
            Transcript((Segment(text=clip.text, start=0, end=duration_seconds),), duration_seconds),
            "eaf",
            clip.audio,
        )
        write_files(f"fieldwork/{clip.id}.eaf", elan.replace('"transcription"', '"tx"'))
        write_files(f"fieldwork/{clip.audio.name}", clip.audio.read_bytes())

    recording = encode_audio(synthesize_tones(" ".join(SENTENCES)))
    write_files("interview.mp3 interview.mp4 talk.mp3 story.wav recordings/a/x.wav", recording)
    write_files("talk.wav", recording)
    empty_segment = Segment(text="", start=0, end=2)
    write_files("talk.eaf", render(Transcript((empty_segment,), 2), "eaf", directory / "talk.wav"))
    write_files("story.txt dev.txt test.txt", "\n".join(SENTENCES))
    lm_text = "\n".join(f"{first} {second} {first}" for first in WORDS for second in WORDS)
    write_files(
        "TEXT books.txt more.txt news.txt novel.txt train.txt wikipedia.txt ml.txt ml-wikipedia.txt", lm_text
    )
    write_files("ref.tsv rnnt-lm.tsv", "u1\tamma kai\nu2\tmuk\n")
    write_files("rnnt.tsv", "u1\tamma kai\nu2\tkum\n")
    write_files("numbers.csv", "from,to\n2,mbili\n")

    # A directory with a Hub model's name takes precedence over the Hub.
    config = create_tiny_model("w2v-bert").config
    config.num_hidden_layers = 12
    transformers.Wav2Vec2BertModel(config).save_pretrained(directory / "facebook/w2v-bert-2.0")
    create_links("facebook/wav2vec2-base-960h", save_tiny_ctc_checkpoint(directory / "checkpoint"))
    whisper = save_tiny_whisper_checkpoint(directory / "whisper", max_positions=32, decoder_layers=1)
    create_links(" ".join(f"openai/whisper-{size}" for size in ("tiny", "base", "small", "medium")), whisper)

    lm = fewhours.LanguageModel.build(lm_text.splitlines(), "ml")
    lm.save(directory / "ml.lm")
    create_links("5gram.bin", directory / "ml.lm")
    lm.save_arpa(directory / "checkpoint/language_model/5gram.arpa")
    encoder = save_tiny_checkpoint("whisper", directory / "encoder")
    fewhours.train(
        corpus, "ml", out=directory / "model", model=encoder, recipe="laptop", settings=FAST_CTC_SETTINGS
    )
    create_links("my-model", directory / "model")


def create_example_variables():
    """Return the variables that the Python examples assume."""
    labels = ["", " ", *"amiku"]
    scores = np.log(0.01 + 0.93 * np.eye(len(labels), dtype=np.float32))[[2, 3, 0, 3, 2, 1, 5, 2, 4]]
    sentence_lists = "references hypotheses old new training_texts sentences lines"
    return dict.fromkeys(sentence_lists.split(), SENTENCES) | {
        "fewhours": fewhours,
        "pyctcdecode": Mock(),
        "tokenizer": transformers.AutoTokenizer.from_pretrained("checkpoint"),
        "text": " ".join(SENTENCES),
        "speakers": ["anu", "biju", "anu"],
        "unigrams": WORDS,
        "labels": labels,
        "scores": scores,
        "logits": scores,
        "chunks": [scores[:4], scores[4:]],
        "list_of_scores": [scores],
        "dev_scores": [scores],
        "dev_references": ["amma kai"],
    }


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    create_example_files(directory := tmp_path_factory.mktemp("examples"))
    return directory


@pytest.fixture
def page_directory(page, example_directory, tmp_path, monkeypatch):
    """Change to a directory for the page, offline and with recipes for tiny models."""
    for entry in example_directory.iterdir():
        link_or_copy(tmp_path / entry.name, entry)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENSLR_52", str(example_directory / "sinhala"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("FEWHOURS_API_KEY", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "no-hub"))
    for name, file in BUILT_IN_RECIPES.items():
        settings = flatten_settings(tomllib.loads(file.read_text(encoding="utf-8")))
        settings |= FAST_WHISPER_SETTINGS if settings.get("objective") == "whisper" else FAST_CTC_SETTINGS
        settings |= {"model": "encoder"} if page.stem == "guide" else MINIMAL_SETTINGS
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        monkeypatch.setitem(BUILT_IN_RECIPES, name, tmp_path / file.name)
        BUILT_IN_RECIPES[name].write_text("".join(lines))


@pytest.fixture
def servers(monkeypatch):
    """Patch `serve` to run in a background thread; yield the list of running servers."""
    running_servers, create_server = [], running.create_server

    def create_background_server(app):
        def run(listeners):
            server, listener = create_server(app), listeners[0].dup()
            thread = threading.Thread(target=server.run, args=([listener],))
            running_servers.append(
                SimpleNamespace(url=running.get_url(listener), server=server, thread=thread)
            )
            thread.start()

        return SimpleNamespace(run=run)

    monkeypatch.setattr(running, "create_server", create_background_server)
    yield running_servers
    for entry in running_servers:
        entry.server.should_exit = True
        entry.thread.join()


def extract_command_lines(language, code):
    """Return the command lines of a code block, excluding file samples and `console` output."""
    lines = code.replace("\\\n", "").splitlines()
    if language == "console":
        return [line[2:] for line in lines if line.startswith("$ ")]
    return lines if language in ("sh", "bash") else [line for line in lines if "fewhours " in line]


def split_commands(line):
    """Yield each command's arguments, without environment assignments."""
    for command in line.split(" && "):
        words = shlex.split(command, comments=True)
        if words := [word for word in words if not re.match(r"[A-Z_]+=", word)]:
            yield words


def parse_arguments(arguments):
    group = typer.main.get_command(build_app())
    for _, command in COMMAND_REFERENCE.iterate_commands(group):
        command.callback = None
    assert not group.main(arguments, standalone_mode=False)


def validate_command(words):
    """Validate a command that installs, blocks, is slow, needs several devices or binds a public address."""
    if "fewhours" in words and "pip" not in words:
        parse_arguments(words[words.index("fewhours") + 1 :])
    elif words[0] == "make":
        assert all(f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8") for target in words[1:])
    elif words[0] == "sh" or words[0].endswith(".cmd"):
        assert (ROOT / words[words[0] == "sh"].removeprefix(".")).is_file()
    else:
        assert Path(words[0]).name in ("uv", "pip", "python", "pytest", "git", "cd"), (
            f"Unknown program {words[0]}"
        )
        assert all((ROOT / word).exists() for word in words if word.startswith(("benchmarks/", "tests/")))


def remove_example_outputs(code):
    """Delete the outputs that `code` names, because alternative examples write the same paths."""
    for name in re.findall(r'(?:--out |out="|\.save\(")([\w.-]+)', "" if "overwrite" in code else code):
        if (path := Path(name)).is_symlink() or path.is_file():
            path.unlink()
        else:
            shutil.rmtree(path, ignore_errors=True)


@parametrize_pages
@pytest.mark.usefixtures("page_directory")
def test_examples_run(page, cli, servers):
    text = page.read_text(encoding="utf-8")
    for old, new in EXAMPLE_SUBSTITUTIONS.items():
        text = text.replace(old, new)
    blocks, names = CODE_BLOCK.findall(text), create_example_variables()
    for language, code in blocks:
        if language == "toml":
            tomllib.loads(code)
            Path("transfer.toml").write_text(code, encoding="utf-8")
    for language, code in blocks:
        if language == "python":
            remove_example_outputs(code)
            exec(code.replace("http://127.0.0.1:8000", servers[-1].url) if servers else code, names)
        elif language == "json":
            json.loads(code)
        elif language != "toml":
            for words in (
                words for line in extract_command_lines(language, code) for words in split_commands(line)
            ):
                if words[0] != "fewhours" or {"app", "demo", "--host"} & set(words):
                    validate_command(words)
                    continue
                remove_example_outputs(" ".join(words))
                result = cli(*words[1:], *["--port", 0] * (words[1] == "serve"))
                assert result.status == 0, f"{shlex.join(words)}\n{result.err}"


@parametrize_pages
def test_documented_commands_and_options_exist(page):
    options = {
        name: {
            "--help",
            *(flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts),
        }
        for name, command in COMMAND_REFERENCE.iterate_commands()
    }
    scripts = "".join(
        file.read_text(encoding="utf-8")
        for file in [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tests/fuzz/*.py")]
    )
    all_options = {"--version", "--torch-backend"}.union(*options.values(), re.findall(r"--[\w-]+", scripts))
    for code in re.findall(r"`([^`]+)`", CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))):
        code, flags = " ".join(code.split()), set(re.findall(r"(?<!\S)--[a-z][\w-]*", code))
        if re.match("fewhours [a-z]", code):
            matching_commands = [
                name for name in options if code[9:].startswith(name) or name.startswith(code[9:])
            ]
            assert matching_commands, code
            assert flags <= options[matching_commands[0]], code
        elif code.startswith("--"):
            assert flags <= all_options, code


def extract_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def extract_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@parametrize_pages
def test_link_targets_exist(page):
    for target, anchor in extract_links(page):
        assert target.exists()
        assert not anchor or anchor in extract_anchors(target), f"{target.name}#{anchor}"


def test_readme_links_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in extract_links(PAGES[0])}


def test_command_reference_is_current():
    is_current = COMMAND_REFERENCE.PAGE.read_text(encoding="utf-8") == COMMAND_REFERENCE.render_reference()
    assert is_current, "Run scripts/write_command_reference.py."
