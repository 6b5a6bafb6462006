"""Runs a study without interruption, then with SIGKILLs. Prints each attempt's result as a JSON line."""

import json
import os
import random
import re
import signal
import sys
import tempfile
from pathlib import Path

# Imported before forking, so that no child pays for the imports.
import tensorboardX  # noqa: F401
import torch._dynamo  # noqa: F401

import fewhours.models.whisper.encoder
import fewhours.workflows.study.runner
import fewhours.workflows.train.ctc

KILL_COUNT = 20


def run_in_child(study_path, root, kill_event=None):
    """Run the study in a child that is killed at `kill_event`; return its exit status and its events.

    An event immediately precedes or follows an atomic rename, where a crash could corrupt state.
    """
    root.mkdir(exist_ok=True)
    with tempfile.TemporaryFile("w+", buffering=1) as event_log:

        def handle_audit_event(name, arguments):
            if name in ("os.rename", "shutil.rmtree") and (path := str(arguments[0])).startswith(str(root)):
                if name == "os.rename":
                    path = str(arguments[1])
                event = name + re.sub(r"(partial|old)-[\w-]+", r"\1", path.removeprefix(str(root)))
                print(event, file=event_log)
                if event == kill_event:
                    os.kill(os.getpid(), signal.SIGKILL)

        if not (child_pid := os.fork()):
            os.environ["FEWHOURS_CACHE"] = str(root / "cache")
            sys.addaudithook(handle_audit_event)
            fewhours.study(study_path, out=root / "out")
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        event_log.seek(0)
        return status, list(dict.fromkeys(event_log.read().splitlines()))


def get_output_mtimes(root):
    patterns = "out/runs/*/model/*", "cache/entries/frozen-*/*.safetensors"
    return {str(path): path.stat().st_mtime_ns for pattern in patterns for path in root.glob(pattern)}


if __name__ == "__main__":
    study_path, directory = map(Path, sys.argv[1:])
    # Workers of a killed process would keep this script's stdout open for minutes.
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    _, events = run_in_child(study_path, directory / "uninterrupted")
    # Unless they are subsampled, the feature files account for most events.
    events = [event for index, event in enumerate(events) if "frozen" not in event or index % 10 == 0]
    for kill_event in [*sorted(random.Random(0).sample(events, KILL_COUNT), key=events.index), None]:
        status, _ = run_in_child(study_path, directory / "killed", kill_event)
        print(json.dumps({"status": status, "mtimes": get_output_mtimes(directory / "killed")}), flush=True)
