"""The linker files of LIG-Aikuma's elicitation mode, which pair recordings with lines of a prompt file."""

import re
from pathlib import Path

from fewhours.corpus.layouts.context import ScanContext
from fewhours.corpus.layouts.media import get_media_stem, is_file, make_absolute, split_path
from fewhours.corpus.utterance import Utterance
from fewhours.errors import UserError
from fewhours.formats.decoding import decode_file, read_prefix

_ROW = re.compile(r"\s*([^;\n]+?) \(line (\d{1,9})\) *; *([^;\n]+)")


def is_linker(path: Path) -> bool:
    return (
        path.suffix.lower() == ".txt"
        and "linker" in path.name.lower()
        and bool(_ROW.match(read_prefix(path)))
    )


def read_linker(path: Path, context: ScanContext) -> list[Utterance]:
    directory, utterances = make_absolute(path.parent), []
    prompts_by_file: dict[str, list[str]] = {}
    for line_number, line in enumerate(decode_file(path, context.choices.encoding).split("\n"), 1):
        if not line.strip():
            continue
        if not (row := _ROW.fullmatch(line.strip())):
            raise _make_error("expected 'PROMPTS (line N) ; RECORDING'", path, line_number)
        if row[1] not in prompts_by_file:
            prompts_by_file[row[1]] = _read_prompts(split_path(row[1])[1], path, line_number, context)
        prompts, prompt_number = prompts_by_file[row[1]], int(row[2])
        if not 1 <= prompt_number <= len(prompts):
            raise _make_error(f"the prompt file has no line {prompt_number}", path, line_number)
        origin, name = f"{path}:{line_number}", split_path(row[3])[1]
        audio = context.media.find_in_directory(name, directory)
        if audio is None and context.requires_audio:
            audio = context.media.find_recording(row[3], directory, origin)
        # A translation follows `##`.
        text = " ".join(prompts[prompt_number - 1].partition("##")[0].split())
        utterances.append(
            Utterance(id=get_media_stem(name), audio=audio or directory / name, text=text, origin=origin)
        )
    return utterances


def _read_prompts(name: str, linker: Path, line_number: int, context: ScanContext) -> list[str]:
    for directory in (linker.parent, make_absolute(linker.parent).parent):
        if is_file(path := directory / name):
            context.mark_used(path)
            return decode_file(path, context.choices.encoding).split("\n")
    raise _make_error(f"the prompt file {name} is missing", linker, line_number)


def _make_error(cause: str, path: Path, line_number: int) -> UserError:
    return UserError(
        f"cannot resolve this LIG-Aikuma linker file: {cause}. Put the original prompt file beside it.",
        code="invalid_linker_file",
        path=path,
        line=line_number,
    )
