"""The jobs of `fewhours corpus convert` and `fewhours corpus split`."""

from dataclasses import replace
from pathlib import Path

from fewhours.corpus import Choices, CorpusScan, Split, inspect, split_corpus
from fewhours.corpus.checks import format_location
from fewhours.corpus.layouts.conventions import CORPUS_OUTPUT_TYPE
from fewhours.corpus.writing import CorpusFormat, ExcludedRow, claim_corpus_output, write_corpus
from fewhours.execution.progress import logger
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, StrPath
from fewhours.messages import format_count
from fewhours.workflows.corpus_inputs import (
    infer_corpus_normalizer,
    list_corpus_paths,
    scan_corpora,
)


def convert_corpus(
    corpora: Paths,
    out: StrPath,
    to: CorpusFormat | None = None,
    *,
    choices: Choices | None = None,
    overwrite: bool = False,
) -> int:
    """Write `corpora` to the file or directory `out` in the format `to`; return the utterance count."""
    paths, out = list_corpus_paths(corpora), Path(out)
    with OutputGuard(CORPUS_OUTPUT_TYPE, paths, overwrite) as guard:
        claim_corpus_output(guard, out, to)
        scan = scan_corpora(paths, choices, guard)
        failures = write_corpus(scan.utterances, out, to, guard=guard, excluded=_list_excluded_rows(scan))
    utterance_count = len(scan.utterances) - len(failures)
    logger.info("Wrote %s to %s.", format_count(utterance_count, "utterance"), out)
    return utterance_count


def write_split(
    corpora: Paths,
    out: StrPath,
    lang: str | None = None,
    to: CorpusFormat | None = None,
    *,
    choices: Choices | None = None,
    seed: int = 0,
    letters: str | None = None,
    keep_case: bool = False,
    replacements: StrPath | None = None,
    overwrite: bool = False,
) -> Split:
    """Write the train, dev and test splits that `train` would use to `out`, in the format `to`."""
    paths, out = list_corpus_paths(corpora), Path(out)
    with OutputGuard(CORPUS_OUTPUT_TYPE, [*paths, replacements], overwrite) as guard:
        claim_corpus_output(guard, out, to)
        scan = scan_corpora(paths, choices, guard)
        normalizer = infer_corpus_normalizer(scan.utterances, lang, letters, keep_case, replacements)
        split = split_corpus(inspect(scan.utterances, normalizer), seed)
        utterances = [
            replace(clip.utterance, split=name)
            for name, clips in split.clips_by_split.items()
            for clip in clips
        ]
        excluded = [ExcludedRow(c.utterance.id, c.utterance.origin, reason) for c, reason in split.left_out]
        write_corpus(utterances, out, to, guard=guard, excluded=excluded + _list_excluded_rows(scan))
    logger.info("Wrote %s.", out)
    return split


def _list_excluded_rows(scan: CorpusScan) -> list[ExcludedRow]:
    """Return the exclusions that can be lost transcripts: invalid files, and rows."""
    return [
        ExcludedRow("", format_location(exclusion), exclusion.reason)
        for exclusion in scan.exclusions
        if exclusion.is_error or exclusion.line is not None
    ]
