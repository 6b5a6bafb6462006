"""The hits of a keyword search, with playable clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fewhours.audio import load_audio
from fewhours.fileio.tables import escape_surrogates
from fewhours.reports.page import (
    MAX_ROWS,
    AudioLoader,
    embed_audio,
    interleave_groups,
    shorten_paths,
    write_page,
)

if TYPE_CHECKING:
    from fewhours.keyword_search.hits import Hit

CONTEXT_SECONDS = 0.7
LIKELY_SCORE = 0.5


@dataclass(frozen=True)
class SearchScope:
    """What was searched for, and in how much speech."""

    queries: Sequence[str]
    min_score: float
    word_counts: dict[Path, int]
    """The number of recognized words in each recording that was searched."""
    errors: Sequence[str] = ()
    """The messages of the recordings that could not be searched."""


def write_search_report(
    path: Path, scope: SearchScope, hits: Sequence[Hit], track: int | None = None, channel: int | None = None
) -> None:
    """Write a page of `hits`, which are sorted best first. The best hits of every query have audio."""
    indices_by_query: dict[str, list[int]] = {query: [] for query in scope.queries}
    for index, hit in enumerate(hits):
        indices_by_query[hit.query].append(index)

    def create_loader(hit: Hit) -> AudioLoader:
        start, end = max(hit.start - CONTEXT_SECONDS, 0), hit.end + CONTEXT_SECONDS
        return partial(load_audio, hit.audio, start, end, track=track, channel=channel)

    playable_indices = list(interleave_groups(indices_by_query.values()))[:MAX_ROWS]
    names = shorten_paths([escape_surrogates(str(recording)) for recording in scope.word_counts])
    recording_names = dict(zip(scope.word_counts, names, strict=True))
    warnings = [f"Not searched: {escape_surrogates(error)}" for error in scope.errors]
    if silent_names := [recording_names[key] for key, count in scope.word_counts.items() if not count]:
        warnings.append(f"No speech was recognized in: {', '.join(silent_names)}.")
    write_page(
        path,
        "search.html",
        title=", ".join(scope.queries),
        warnings=warnings,
        scope=scope,
        hits=hits,
        hits_by_query={query: [hits[i] for i in indices] for query, indices in indices_by_query.items()},
        likely_score=LIKELY_SCORE,
        recording_names=recording_names,
        audio=embed_audio((str(index), create_loader(hits[index])) for index in playable_indices),
    )
