"""`fewhours search`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fewhours.cli.options import AsJson, Channel, Model, ModelLanguage, Overwrite, Track, print_json
from fewhours.cli.printing import print_table
from fewhours.errors import UserError
from fewhours.keyword_search import DEFAULT_MIN_SCORE
from fewhours.messages import format_count


def search(
    model: Model,
    audio: Annotated[
        list[Path], typer.Argument(metavar="RECORDINGS", description="Audio or video files, or directories.")
    ],
    queries: Annotated[
        list[str],
        typer.Option(
            "--query", metavar="WORD", description="A word, a phrase, or a stem such as 'yacha*'. Repeatable."
        ),
    ],
    min_score: Annotated[
        float, typer.Option(description="Omit hits with a lower score, from 0 to 1.")
    ] = DEFAULT_MIN_SCORE,
    out: Annotated[
        Path | None, typer.Option(description="Write ELAN tiers: an .eaf file, or a directory for several.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(description="Write an HTML page with playable clips.")
    ] = None,
    lang: ModelLanguage = None,
    track: Track = None,
    channel: Channel = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Find a word, a phrase or a stem in untranscribed recordings.

    It uses the acoustic scores, so it also finds occurrences that a transcript gets wrong. The first search
    of a recording takes as long as transcribing it; later searches use the cache.
    """
    from fewhours.workflows.keyword_search import search

    result = search(
        model,
        audio,
        queries,
        min_score=min_score,
        out=out,
        report=report,
        lang=lang,
        track=track,
        channel=channel,
        overwrite=overwrite,
    )
    if as_json:
        print_json({"hits": [asdict(hit) | {"audio": str(hit.audio)} for hit in result.hits]})
    elif result.hits:
        rows = ((hit.score, hit.start, hit.end, hit.audio, hit.query, hit.text) for hit in result.hits)
        print_table(("score", "start (s)", "end (s)", "recording", "query", "automatic transcript"), rows)
    else:
        print(f"No hit has a score of {min_score:g} or more.")
    found_queries = {hit.query for hit in result.hits}
    if found_queries and not as_json and (missing := [text for text in queries if text not in found_queries]):
        print(f"No hit for: {', '.join(missing)}")
    if result.errors:
        failed_count = format_count(len(result.errors), "recording")
        raise UserError(f"{failed_count} could not be searched; see above.", code="recordings_failed")
