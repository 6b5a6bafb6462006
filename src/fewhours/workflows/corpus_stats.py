"""The job of `fewhours corpus stats`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fewhours.corpus import Choices, Utterance, inspect, read_transcripts
from fewhours.corpus.layouts.context import NoCorpusError
from fewhours.corpus.stats import CorpusStats, StatsInput, TokenCounter, compute_corpus_stats, merge_inputs
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.output_formats import REPORT_SUFFIXES
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, StrPath
from fewhours.fileio.tables import escape_surrogates
from fewhours.workflows.corpus_inputs import (
    format_title,
    infer_corpus_normalizer,
    list_corpus_paths,
    scan_corpora,
)
from fewhours.workflows.whisper_tokens import load_token_counter


@dataclass(frozen=True)
class CorpusMeasurements:
    corpora: list[CorpusStats]
    """One item for each corpus or text file."""
    inputs: list[StatsInput]
    count_tokens: TokenCounter | None = field(default=None, repr=False, compare=False)

    @cached_property
    def total(self) -> CorpusStats:
        """The statistics of all inputs combined."""
        if len(self.corpora) == 1:
            return self.corpora[0]
        return compute_corpus_stats([merge_inputs(self.inputs)], self.count_tokens)[0]


class _ParsedInput(NamedTuple):
    path: Path
    utterances: list[Utterance]
    has_audio: bool


def measure_corpora(
    corpora: Paths,
    lang: str | Sequence[str] | None = None,
    *,
    choices: Choices | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    replacements: StrPath | None = None,
    whisper_tokens: bool = True,
    report: StrPath | None = None,
    overwrite: bool = False,
) -> CorpusMeasurements:
    """Compute size and vocabulary statistics of each corpus or text file, and write the optional `report`.

    `lang` is one language code for all inputs, or one for each.
    """
    paths, report_path = list_corpus_paths(corpora), Path(report) if report else None
    with OutputGuard("corpus stats", [*paths, replacements], overwrite) as guard:
        guard.claim_file(report_path, "report", REPORT_SUFFIXES)
        parsed_inputs = [item for path in paths for item in _parse_inputs(path, choices, guard)]
        languages = [lang] if isinstance(lang, str) else list(lang or [""])
        if len(languages) not in (1, len(parsed_inputs)):
            raise UserError(
                f"`lang` has {len(languages)} values for {len(parsed_inputs)} inputs. "
                "Pass one, or one per input.",
                code="language_count_mismatch",
                parameter="lang",
            )
        inputs = []
        for index, (path, utterances, has_audio) in enumerate(parsed_inputs):
            language = languages[index % len(languages)]
            normalizer = infer_corpus_normalizer(utterances, language, letters, keep_case, replacements)
            clips = inspect(utterances, normalizer) if has_audio else []
            texts = [clip.text for clip in clips] or [
                *filter(None, normalizer.many(u.text for u in utterances))
            ]
            inputs.append(StatsInput(escape_surrogates(str(path)), normalizer.language, texts, clips))
        count_tokens = load_token_counter() if whisper_tokens else None
        stats = compute_corpus_stats(inputs, count_tokens)
        if report_path:
            from fewhours.reports import write_corpus_report

            with guard.write(report_path) as temporary_path:
                write_corpus_report(
                    temporary_path, stats, title=format_title(paths), clips=merge_inputs(inputs).clips
                )
            logger.info("Wrote %s.", report_path)
    return CorpusMeasurements(stats, inputs, count_tokens)


def _parse_inputs(path: Path, choices: Choices | None, guard: OutputGuard) -> Iterator[_ParsedInput]:
    """Yield a corpus or a text; a directory that has only text files yields each of them."""
    if path.is_dir():
        try:
            yield _ParsedInput(path, scan_corpora([path], choices, guard).utterances, True)
        except NoCorpusError:
            for file in read_transcripts(path, choices).used_files:
                yield _ParsedInput(file, read_transcripts(file, choices).utterances, False)
    elif (transcripts := read_transcripts(path, choices)).has_audio:
        yield _ParsedInput(path, scan_corpora([path], choices, guard).utterances, True)
    else:
        yield _ParsedInput(path, transcripts.utterances, False)
