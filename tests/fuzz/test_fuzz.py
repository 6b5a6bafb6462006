import json
import os
import subprocess
import sys
from pathlib import Path

from fuzz.targets import TARGETS


def test_mutated_files_are_accepted_or_rejected_without_out_of_bounds_reads(tmp_path):
    numba_environment = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_OPT": "0",
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
    }
    result = subprocess.run(
        [sys.executable, "-m", "fuzz", *TARGETS],
        cwd=Path(__file__).parents[1],
        env=os.environ | numba_environment | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    for outcomes in json.loads(result.stdout).values():
        assert min(outcomes["accepted"], outcomes["rejected"]) >= 10
