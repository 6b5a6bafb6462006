"""The app's latencies in Chromium, for a 3-hour recording with 3,000 segments and for 500 recordings.

    python benchmarks/app.py [--base-model NAME]

The audio is synthetic noise. The editor is measured on an idle machine, and again while the app's own job
trains the default model, or NAME, on the demo corpus.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from harness import find_executable, measure_durations
from playwright.sync_api import Page, sync_playwright

import fewhours
from fewhours.audio import SAMPLE_RATE
from fewhours.formats import render
from fewhours.projects.project import Project
from fewhours.transcript import Segment, Transcript, Word

SEGMENT_SECONDS = 3.6
DEMO_CORPUS = Path(fewhours.__file__).parent / "workflows" / "train" / "demo_corpus"
WORD_TEXTS = "ñuka wasika urku chakipi kan chaypimi tukuy ayllu".split()  # noqa: SIM905
# The time from a key's event to the task that follows the next painted frame.
RECORD_KEY_LATENCIES = """() => {
    window.latencies = [];
    addEventListener("keydown", (event) => requestAnimationFrame(
        () => setTimeout(() => latencies.push(performance.now() - event.timeStamp))), true);
}"""
RECORD_PLAYBACK_LATENCIES = """() => {
    window.latencies = [];
    let keyTime;
    addEventListener("keydown", (event) => { keyTime = event.timeStamp; }, true);
    document.querySelector("audio").onplaying = () => latencies.push(performance.now() - keyTime);
}"""


def make_segment(index: int) -> Segment:
    start = index * SEGMENT_SECONDS
    words = tuple(
        Word(text, start + 0.4 * position, start + 0.4 * position + 0.3, 0.9 if position % 4 else 0.3)
        for position, text in enumerate(np.random.default_rng(index).permutation(WORD_TEXTS).tolist())
    )
    text = " ".join(word.text for word in words)
    return Segment(text=text, start=start, end=start + 3.2, words=words, is_draft=True)


def write_recording(path: Path, segment_count: int) -> list[Segment]:
    noise = np.random.default_rng(0).integers(-3000, 3000, int(SEGMENT_SECONDS * SAMPLE_RATE), np.int16)
    with wave.open(str(path), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for _ in range(segment_count):
            writer.writeframesraw(noise.tobytes())
    segments = [make_segment(index) for index in range(segment_count)]
    path.with_suffix(".eaf").write_text(render(Transcript(tuple(segments)), "eaf", path), "utf-8")
    return segments


@contextmanager
def run_process(*arguments: object) -> Generator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def launch_app(page: Page, directory: Path) -> Generator[str]:
    with run_process("-m", "fewhours", "app", directory, "--port=0", "--no-browser") as process:
        launch_url = process.stdout.readline().strip()
        page.request.get(launch_url)
        yield launch_url.partition("?")[0]


def print_latencies(label: str, milliseconds: list[float]) -> None:
    print(
        f"{label}: median {statistics.median(milliseconds):.0f} ms, max {max(milliseconds):.0f} ms",
        flush=True,
    )


def measure_page_load(page: Page, label: str, url: str, selector: str) -> None:
    def load_page() -> None:
        page.goto("about:blank")
        page.goto(url)
        page.wait_for_function("selector => document.querySelector(selector)", arg=selector, timeout=0)
        page.evaluate("() => new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")

    cold_seconds, *warm_seconds = measure_durations(load_page, 6)
    print_latencies(f"{label} (first time {cold_seconds:.1f} s)", [1000 * value for value in warm_seconds])


def measure_editor(page: Page, editor_url: str) -> None:
    measure_page_load(page, "open 3 hours", editor_url, "textarea:focus")
    page.evaluate(RECORD_KEY_LATENCIES)
    session, text = page.context.new_cdp_session(page), " ".join(WORD_TEXTS[1:])
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.keyboard.type(text, delay=120)
    metrics = {item["name"]: item["value"] for item in session.send("Performance.getMetrics")["metrics"]}
    label = f"key press (main thread CPU {1000 * metrics['TaskDuration'] / len(text):.0f} ms)"
    print_latencies(label, page.evaluate("latencies"))
    page.reload()
    page.wait_for_selector("textarea:focus")
    page.evaluate(RECORD_PLAYBACK_LATENCIES)
    for _ in range(10):
        for key in ("PageDown", "Escape"):
            page.keyboard.press(key)
            time.sleep(0.5)
    print_latencies("start of playback", page.evaluate("latencies"))


def read_training_stage(page: Page, url: str) -> str | None:
    job = page.request.get(f"{url}api/job").json()["job"]
    if job["state"] != "running":
        sys.exit(f"The training job ended before the measurement did: {job}")
    return job["stage"]


def measure_long_recording(page: Page, directory: Path, base_model: str | None) -> None:
    project = Project(shutil.copytree(DEMO_CORPUS, directory))
    project.update_settings({"language": "ta", "base_model": base_model})
    segments = write_recording(directory / "long.wav", 3000)
    [recording_id] = (key for key, item in project.scan().recordings.items() if item.name == "long.wav")
    project.open_words(recording_id).add_hypotheses("benchmark", segments)
    with launch_app(page, directory) as url:
        print("Idle", flush=True)
        measure_editor(page, f"{url}#/recordings/{recording_id}?time=5400")
        page.request.post(f"{url}api/jobs", data={"type": "train"})
        while (stage := read_training_stage(page, url)) in (None, "Reading audio"):
            time.sleep(0.5)
        print(f"While training, from the stage {stage!r}", flush=True)
        measure_editor(page, f"{url}#/recordings/{recording_id}?time=7200")
        print(f"Training is at the stage {read_training_stage(page, url)!r}", flush=True)
        page.request.post(f"{url}api/job/cancel")
        while page.request.get(f"{url}api/job").json()["job"]["state"] == "running":
            time.sleep(0.5)


def measure_project_page(page: Page, directory: Path) -> None:
    directory.mkdir()
    for index in range(500):
        write_recording(directory / f"{index}.wav", 5)
    with launch_app(page, directory) as url:
        measure_page_load(page, "list 500 recordings", url, ".recordings li:nth-child(500)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-model")
    base_model = parser.parse_args().base_model
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        # With cached features or checkpoints, the training job would skip its heaviest stages.
        os.environ["FEWHOURS_CACHE"] = str(directory / "cache")
        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=find_executable("chromium"), args=["--disable-gpu"]).new_page()
        measure_long_recording(page, directory / "long", base_model)
        measure_project_page(page, directory / "many")


if __name__ == "__main__":
    main()
