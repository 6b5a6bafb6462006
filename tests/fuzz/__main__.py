"""A seeded mutation fuzzer for the parsers: a corrupt file must load and work, or raise UserError.

    cd tests && python -m fuzz arpa kenlm own table --seconds 150

It prints each parser's outcome counts as JSON, and keeps one file per distinct failure. A timeout or a crash
ends the run and keeps its file. Set NUMBA_BOUNDSCHECK=1 and a new NUMBA_CACHE_DIR to check compiled code.
"""

import argparse
import faulthandler
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

from fuzz.mutations import mutate_file
from fuzz.targets import TARGETS

from fewhours import UserError

MAX_MEMORY_BYTES = 2 << 30
CASE_TIMEOUT_SECONDS = 20


def fuzz_parser(name, directory, seed, case_count, duration_seconds):
    write_samples, check_file = TARGETS[name]
    samples = []
    for path in write_samples(directory):
        check_file(path)  # Valid files must pass, and JIT compilation must precede the timeout.
        samples.append((path.name, path.read_bytes()))
    outcomes, start_time = Counter(), time.process_time()
    for case_index in count() if duration_seconds else range(case_count):
        if duration_seconds and time.process_time() - start_time > duration_seconds:
            break
        rng = random.Random(f"{seed} {case_index}")
        file_name, data = rng.choice(samples)
        (path := directory / f"{case_index}-{file_name}").write_bytes(mutate_file(data, rng))
        outcome = run_case(check_file, path)
        outcomes[outcome] += 1
        if outcome in ("accepted", "rejected") or outcomes[outcome] > 1:
            path.unlink()
        else:
            print(f"{path}: {outcome}", file=sys.stderr)
    return outcomes


def run_case(check_file, path):
    faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            check_file(path)
    except UserError:
        return "rejected"
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last_frame = [frame for frame in frames if "fewhours" in frame.filename or frame is frames[1]][-1]
        return f"{type(error).__name__} at {Path(last_frame.filename).name}:{last_frame.lineno}"
    finally:
        faulthandler.cancel_dump_traceback_later()
    return "accepted"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="+", choices=TARGETS)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seconds", type=float, help="CPU time per parser; overrides --cases")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faulthandler.enable()
    if sys.platform == "linux":  # No other system enforces RLIMIT_DATA.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    directory = Path(tempfile.mkdtemp(prefix="fuzz-"))
    print(f"Files are in {directory}.", file=sys.stderr)
    results = {
        name: fuzz_parser(name, directory, options.seed, options.cases, options.seconds)
        for name in options.parsers
    }
    print(json.dumps(results, indent=2))
    sys.exit(any(set(outcomes) - {"accepted", "rejected"} for outcomes in results.values()))


main()
