"""Reserving the ELAN files of `search` and `select`."""

from collections.abc import Mapping
from pathlib import Path

from fewhours.errors import UserError
from fewhours.fileio.overwrite import OutputGuard
from fewhours.workflows.transcript_files import OutputFiles, claim_outputs, get_file_format


def claim_elan_files(
    guard: OutputGuard, recordings: Mapping[Path, Path], out: Path
) -> dict[Path, OutputFiles]:
    """Reserve `out`, an ELAN file or a directory, and reject any existing file that cannot be replaced."""
    file_format = get_file_format(out)
    if file_format not in (None, "eaf"):
        raise UserError(
            "unsupported file type. `out` must be a directory or end in .eaf.",
            code="unsupported_output_suffix",
            path=out,
            parameter="out",
        )
    outputs = claim_outputs(guard, recordings, out, ["eaf"])
    for files in outputs.values():
        if not file_format and not guard.can_write(files["eaf"]):
            raise UserError(
                "already exists. Change `out`; `overwrite` replaces only this command's unedited files.",
                code="output_exists",
                path=files["eaf"],
                parameter="out",
            )
    return outputs
