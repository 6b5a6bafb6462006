"""`search`: from recordings and queries to ranked hits, ELAN files and a page with playable clips."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.output_formats import REPORT_SUFFIXES
from fewhours.fileio.overwrite import OutputGuard
from fewhours.fileio.paths import Paths, list_paths
from fewhours.keyword_search import DEFAULT_MIN_SCORE
from fewhours.keyword_search.hits import Hit, find_hits
from fewhours.keyword_search.query import parse_query
from fewhours.transcript import Flag, Transcript
from fewhours.workflows.elan_outputs import claim_elan_files
from fewhours.workflows.keyword_index import IndexStore
from fewhours.workflows.recognizer_request import ModelArgument, RecognizerRequest
from fewhours.workflows.transcript_files import (
    find_recordings,
    write_outputs,
)

OUTPUT_TYPE = "search"


@dataclass(frozen=True)
class SearchResult:
    hits: list[Hit] = field(default_factory=list)
    """The hits of all queries in all recordings, the best first."""
    errors: dict[Path, UserError] = field(default_factory=dict)
    """The recordings that could not be searched."""


def search(
    model: ModelArgument,
    audio: Paths,
    queries: str | Iterable[str],
    *,
    min_score: float = DEFAULT_MIN_SCORE,
    out: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    lang: str | None = None,
    track: int | None = None,
    channel: int | None = None,
    overwrite: bool = False,
) -> SearchResult:
    """Find words, phrases and stems (`stem*`) in files and directories, from the model's acoustic scores.

    `out` is an ELAN file, or a directory for one per recording with hits; `report` is an HTML page. With one
    recording, its error is raised. Otherwise a recording that fails is logged and listed in the result.
    """
    query_texts = list(dict.fromkeys([queries] if isinstance(queries, str) else queries))
    if not query_texts:
        raise UserError("`queries` is empty. Give a word to find.", code="no_query", parameter="queries")
    if not 0 <= min_score <= 1:
        raise UserError(
            f"`min_score` is {min_score}, but must be from 0 to 1.",
            code="invalid_min_score",
            parameter="min_score",
        )
    paths = list_paths(audio)
    request, recordings, result = RecognizerRequest(model), find_recordings(paths), SearchResult()
    word_counts: dict[Path, int] = {}
    report_path = None if report is None else Path(report)
    with OutputGuard(OUTPUT_TYPE, [*recordings, *request.input_paths], overwrite) as guard:
        outputs = {} if out is None else claim_elan_files(guard, recordings, Path(out))
        guard.claim_file(report_path, "report", REPORT_SUFFIXES)
        with IndexStore(request, lang) as store:
            labels, normalizer = store.load_alphabet()
            surprisal_model = store.load_surprisal_model()
            parsed_queries = [parse_query(text, labels, normalizer, surprisal_model) for text in query_texts]
            for path, index in store.load_indexes(list(recordings), track, channel):
                if isinstance(index, UserError):
                    if len(recordings) == 1:
                        raise index
                    result.errors[path] = index
                    logger.error("error: %s", index)
                    continue
                word_counts[path] = len(index.words)
                hits = [
                    hit
                    for query in parsed_queries
                    for hit in find_hits(index, query, labels, path, min_score)
                ]
                result.hits.extend(hits)
                # An existing file is replaced even without hits, so that it shows none of an earlier search.
                files = outputs.get(path, {})
                if files and (hits or len(recordings) == 1 or files["eaf"].exists()):
                    write_outputs(guard, _convert_to_notes(hits), path, files)
        result.hits.sort(key=lambda hit: (-hit.score, hit.audio, hit.start))
        if report_path:
            from fewhours.reports.search import SearchScope, write_search_report

            scope = SearchScope(query_texts, min_score, word_counts, list(map(str, result.errors.values())))
            with guard.write(report_path) as temporary_path:
                write_search_report(temporary_path, scope, result.hits, track, channel)
    return result


def _convert_to_notes(hits: list[Hit]) -> Transcript:
    """Return a transcript with one notes tier per query. Corpus readers never take notes for a transcript."""
    flags = [
        Flag(f"search-{hit.query}", f"{hit.score:.2f} {hit.text}".strip(), hit.start, hit.end, line=0)
        for hit in sorted(hits, key=lambda hit: hit.start)
    ]
    return Transcript((), max((hit.end for hit in hits), default=0.0), tuple(flags))
