"""Normalizing references and hypotheses, and pairing them by id or by position."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fewhours.errors import UserError
from fewhours.execution.progress import check_cancelled
from fewhours.text import Normalizer, infer_normalizer, parse_language_code

# About eight hours of speech. Alignment time is quadratic in the length of the texts.
MAX_TEXT_CHARACTERS = 500_000

type Column[T] = Sequence[T] | Mapping[str, T]
"""One value per utterance: a sequence in reference order, or a mapping by id."""


@dataclass(frozen=True)
class NormalizerSettings:
    """An explicit normalizer, or the parameters with which one is inferred from the references."""

    lang: str = "und"
    normalizer: Normalizer | None = None
    letters: str | None = None
    keep_case: bool = False
    replacements: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if self.normalizer and (self.letters is not None or self.keep_case):
            parameter = "keep_case" if self.keep_case else "letters"
            raise UserError(
                f"`{parameter}` has no effect with `normalizer`. Omit one of them.",
                code="conflicting_parameters",
                parameter=parameter,
            )

    @property
    def language(self) -> str:
        return self.normalizer.language if self.normalizer else parse_language_code(self.lang)

    def create_normalizer(self, references: list[str], language: str | None) -> Normalizer:
        """Return the normalizer for the raw `references`, whose `language` overrides `lang` if it is set."""
        if self.normalizer and not language:
            return self.normalizer
        return infer_normalizer(
            references,
            language or self.lang,
            letters=self.letters,
            keep_case=self.keep_case,
            replacements=dict(self.normalizer.replacements) if self.normalizer else self.replacements,
        )


@dataclass(frozen=True)
class Pairs:
    """Normalized references and one system's hypotheses. Each sequence has one entry per utterance."""

    ids: list[str]
    references: list[str]
    hypotheses: list[str]
    speakers: Sequence[str | None]
    languages: Sequence[str | None]
    durations: Sequence[float | None]
    language: str
    normalizer_groups: list[tuple[Normalizer, list[int]]]
    """Each normalizer, with the indices of the utterances that it applies to."""
    missing_count: int = 0
    """The number of references without a hypothesis."""
    extra_count: int = 0
    """The number of hypotheses without a reference."""

    @property
    def normalizers(self) -> list[Normalizer]:
        return [normalizer for normalizer, _ in self.normalizer_groups]

    def normalize_texts(self, raw_texts: list[str]) -> list[str]:
        """Apply each utterance's normalizer to its entry in `raw_texts`."""
        texts = raw_texts.copy()
        for normalizer, indices in self.normalizer_groups:
            check_cancelled()
            for index, text in zip(
                indices, normalizer.many(map(raw_texts.__getitem__, indices)), strict=True
            ):
                texts[index] = text
        return texts


def pair_texts(
    references: Column[str],
    hypotheses: Column[str],
    normalizer: Normalizer,
    languages: Column[str | None] | None,
) -> Pairs:
    """Pair one system's hypotheses with the references, under an explicit `normalizer`."""
    return pair_systems(references, [hypotheses], NormalizerSettings(normalizer=normalizer), languages)[0]


def pair_systems(
    references: Column[str],
    systems: Sequence[Column[str]],
    settings: NormalizerSettings,
    languages: Column[str | None] | None = None,
    speakers: Column[str | None] | None = None,
    durations: Column[float | None] | None = None,
) -> list[Pairs]:
    """Return the pairs of each system in `systems`. The references are normalized once."""
    pairs = prepare_references(references, settings, languages, speakers, durations)
    return [attach_hypotheses(pairs, hypotheses, isinstance(references, Mapping)) for hypotheses in systems]


def prepare_references(
    references: Column[str],
    settings: NormalizerSettings,
    languages: Column[str | None] | None = None,
    speakers: Column[str | None] | None = None,
    durations: Column[float | None] | None = None,
) -> Pairs:
    """Return pairs with empty hypotheses. If `settings` has no language, each of `languages` is used."""
    if isinstance(references, Mapping):
        ids, raw_texts = list(references), list(references.values())
    else:
        raw_texts = _list_texts(references)
        ids = list(map(str, range(1, len(raw_texts) + 1)))
    validate_texts(ids, raw_texts, "reference")
    language_codes, indices_by_language = _order_column(languages, ids, "languages"), defaultdict(list)
    for index, code in enumerate(language_codes if settings.language == "und" else [None] * len(ids)):
        indices_by_language[code].append(index)
    pairs = Pairs(
        ids=ids,
        references=raw_texts,
        hypotheses=[""] * len(ids),
        speakers=_order_column(speakers, ids, "speakers"),
        languages=language_codes,
        durations=_order_column(durations, ids, "seconds"),
        language=settings.language,
        normalizer_groups=[
            (settings.create_normalizer([raw_texts[index] for index in indices], code), indices)
            for code, indices in indices_by_language.items()
        ],
    )
    pairs = replace(pairs, references=pairs.normalize_texts(raw_texts))
    if not any(pairs.references):
        raise UserError(
            "the references contain no words, so the error rate is undefined. Check the references.",
            code="empty_references",
        )
    return pairs


def attach_hypotheses(pairs: Pairs, hypotheses: Column[str], has_reference_ids: bool) -> Pairs:
    """Return `pairs` with normalized `hypotheses`. A missing one is empty, so its words are deletions."""
    if isinstance(hypotheses, Mapping) != has_reference_ids:
        raise UserError(
            "only one of the references and the hypotheses has ids. Provide ids for both, or for neither.",
            code="ids_on_one_side",
        )
    if isinstance(hypotheses, Mapping):
        raw_texts = [hypotheses.get(utterance_id, "") for utterance_id in pairs.ids]
        match_count = sum(map(hypotheses.__contains__, pairs.ids))
        if hypotheses and not match_count:
            raise UserError(
                f"no id matches: the first reference id is {pairs.ids[0]!r}, and the first hypothesis id is "
                f"{next(iter(hypotheses))!r}. Use the same ids for both.",
                code="no_matching_ids",
            )
        pairs = replace(
            pairs, missing_count=len(pairs.ids) - match_count, extra_count=len(hypotheses) - match_count
        )
    elif len(raw_texts := _list_texts(hypotheses)) != len(pairs.ids):
        raise UserError(
            f"the numbers of references ({len(pairs.ids)}) and hypotheses ({len(raw_texts)}) differ. Without "
            "ids they are paired by position: provide an empty hypothesis where there is no output, or ids "
            "for both.",
            code="length_mismatch",
        )
    validate_texts(pairs.ids, raw_texts, "hypothesis")
    return replace(pairs, hypotheses=pairs.normalize_texts(raw_texts))


def validate_texts(ids: Sequence[str], texts: Sequence[object], role: str) -> None:
    """Reject a text that is not a string or is too long to align. `role` is reference or hypothesis."""
    for utterance_id, text in zip(ids, texts, strict=True):
        if not isinstance(text, str):
            raise UserError(
                f"the {role} of utterance {utterance_id} is {text!r}. Provide a string, or '' for no text.",
                code="text_not_string",
            )
        if len(text) > MAX_TEXT_CHARACTERS:
            raise UserError(
                f"the {role} of utterance {utterance_id} exceeds {MAX_TEXT_CHARACTERS:,} characters. "
                "Split it into shorter utterances.",
                code="text_too_long",
            )


def _list_texts(texts: Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _order_column[T](values: Column[T] | None, ids: list[str], parameter: str) -> Sequence[T | None]:
    """Return `values` in the order of `ids`, with None for each missing value."""
    if values is None:
        return [None] * len(ids)
    if isinstance(values, Mapping):
        return [values.get(utterance_id) for utterance_id in ids]
    if len(values) != len(ids):
        raise UserError(
            f"there are {len(ids)} references but {len(values)} values in `{parameter}`. Provide one each.",
            code="length_mismatch",
            parameter=parameter,
        )
    return values
