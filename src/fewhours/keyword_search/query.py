"""Parsing a query into the labels of a model."""

import re
from dataclasses import dataclass

from fewhours.decoding.labels import Labels
from fewhours.decoding.surprisal import SurprisalModel
from fewhours.errors import UserError
from fewhours.messages import format_list
from fewhours.text import Normalizer
from fewhours.text.alphabet import compose_hangul, decompose_hangul, format_for_display

WILDCARD = "*"
MAX_QUERY_LENGTH = 200


@dataclass(frozen=True)
class Query:
    raw_text: str
    pattern: str
    """The normalized text, with a space at each end that must be a word boundary."""
    label_ids: list[int]
    surprisal: float
    """The negative log-probability of `pattern`, in nats."""


def parse_query(
    raw_text: str, labels: Labels, normalizer: Normalizer, surprisal_model: SurprisalModel
) -> Query:
    """Parse a word or a phrase. A `*` at either end matches the rest of a word, as in `stem*`."""
    ids = {spelling: index for index, spelling in enumerate(labels.spellings) if spelling}
    if any(" " in spelling and len(spelling) > 1 for spelling in ids):
        raise UserError(
            "The labels of `model` are subwords, but keyword search needs characters.",
            code="subword_labels",
            parameter="model",
        )
    text = raw_text.strip()
    # In an orthography that uses `*` as a letter, it is not a wildcard.
    body = text if WILDCARD in ids else text.strip(WILDCARD)
    # A wildcard inside the query is reported as a missing character, so it is not normalized away.
    normalized = (
        WILDCARD.join(normalizer.many(body.split(WILDCARD))) if WILDCARD not in ids else normalizer(body)
    )
    if not 1 <= len(normalized) <= MAX_QUERY_LENGTH:
        raise UserError(
            f"The query {raw_text!r:.60} has {len(normalized):,} characters after normalization, but must "
            f"have from 1 to {MAX_QUERY_LENGTH}.",
            code="invalid_query_length",
            parameter="queries",
        )
    prefix = " " if " " in ids and text.startswith(body) else ""
    suffix = " " if " " in ids and text.endswith(body) else ""
    label_pattern = "|".join([*map(re.escape, sorted(ids, key=len, reverse=True)), "."])
    # Some checkpoints have uppercase labels.
    tokenizations = (
        re.findall(label_pattern, decompose_hangul(prefix + form + suffix))
        for form in (normalized, normalized.upper())
    )
    tokens = min(tokenizations, key=lambda tokens: sum(token not in ids for token in tokens))
    if missing_characters := [token for token in dict.fromkeys(tokens) if token not in ids]:
        raise UserError(
            f"The query {raw_text!r} has characters that are not in the model's alphabet: "
            f"{format_list([format_for_display(character) for character in missing_characters])}. Use the "
            "spelling of the training transcripts"
            + (f", and {WILDCARD} only at either end." if WILDCARD in missing_characters else "."),
            code="query_not_in_alphabet",
            parameter="queries",
        )
    pattern = compose_hangul("".join(tokens))
    return Query(
        raw_text, pattern, [ids[token] for token in tokens], surprisal_model.compute_surprisal(pattern)
    )
