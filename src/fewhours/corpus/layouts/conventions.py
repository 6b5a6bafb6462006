"""The conventions that all layouts share."""

# The type under which the output manifest records a converted corpus.
CORPUS_OUTPUT_TYPE = "corpus"


def make_segment_id(stem: str, start: float | None) -> str:
    """Return `stem`, followed by `start` in milliseconds if there is one."""
    return stem if start is None else f"{stem}-{round(start * 1000):08d}"
