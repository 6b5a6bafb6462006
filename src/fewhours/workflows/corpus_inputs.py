"""The input handling that the `corpus` jobs share."""

from collections.abc import Sequence
from pathlib import Path

from fewhours.corpus import Choices, CorpusScan, Utterance, assign_unique_ids, scan_corpus
from fewhours.errors import UserError
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, StrPath, list_paths
from fewhours.fileio.tables import escape_surrogates
from fewhours.text import Normalizer, infer_normalizer, read_replacements


def list_corpus_paths(corpora: Paths) -> list[Path]:
    if not (paths := list_paths(corpora)):
        raise UserError("`corpora` is empty. Pass at least one path.", code="no_corpus", parameter="corpora")
    return paths


def scan_corpora(paths: Sequence[Path], choices: Choices | None, guard: OutputGuard) -> CorpusScan:
    """Read `paths` as one corpus, and protect all of its files from `guard`'s outputs."""
    scans = [scan_corpus(path, choices) for path in paths]
    used_files = [file for scan in scans for file in scan.used_files]
    guard.add_inputs(used_files)
    return CorpusScan(
        assign_unique_ids([utterance for scan in scans for utterance in scan.utterances]),
        used_files,
        [exclusion for scan in scans for exclusion in scan.exclusions],
    )


def infer_corpus_normalizer(
    utterances: Sequence[Utterance],
    lang: str | None,
    letters: str | None,
    keep_case: bool,
    replacements: StrPath | None,
) -> Normalizer:
    """Infer the orthography of `utterances`. `lang` defaults to their language, if they have exactly one."""
    languages = {utterance.language for utterance in utterances if utterance.language}
    return infer_normalizer(
        (utterance.text for utterance in utterances),
        lang or (languages.pop() if len(languages) == 1 else "und"),
        letters=letters,
        keep_case=keep_case,
        replacements=read_replacements(Path(replacements)) if replacements else None,
    )


def format_title(paths: Sequence[Path]) -> str:
    return escape_surrogates(", ".join(path.resolve().name for path in paths))
