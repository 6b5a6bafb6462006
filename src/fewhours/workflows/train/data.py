"""Reading, normalizing and splitting each language's corpora and LM texts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fewhours.corpus import (
    Choices,
    Clip,
    CorpusSource,
    Exclusion,
    Split,
    SplitName,
    Utterance,
    assign_unique_ids,
    inspect,
    make_sentence_key,
    read_sentences,
    scan_corpus,
    split_corpus,
)
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.totals import format_clip_total, sum_duration_seconds
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.model_store.directory import ModelDirectory
from fewhours.text import (
    Normalizer,
    OrthographySummary,
    infer_normalizer,
    parse_language_code,
    read_replacements,
    summarize_orthography,
)


@dataclass(frozen=True)
class LmText:
    path: Path
    sentences: list[str]


@dataclass(frozen=True)
class LanguageData:
    normalizer: Normalizer
    orthography: OrthographySummary
    split: Split
    lm_texts: dict[str, LmText]
    """Extra text for the language model, by file name."""
    input_files: list[Path]
    read_exclusions: list[Exclusion]
    """The files and rows that the corpus reader excluded."""
    pseudo_labels: Sequence[str] = ()
    """Self-training's transcripts of untranscribed speech, for the language model alone."""

    def list_transcripts(self) -> list[list[tuple[str, str]]]:
        """Return the audio digest and raw transcript of each clip, by split."""
        return [
            [(clip.digest, clip.utterance.text) for clip in clips]
            for clips in self.split.clips_by_split.values()
        ]


type TrainingData = Mapping[str, LanguageData]


@dataclass
class _LanguageSources:
    utterances: list[Utterance] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)


def list_clips(data: TrainingData, split_name: SplitName) -> list[Clip]:
    return [clip for language in data.values() for clip in language.split.clips_by_split[split_name]]


def load_training_data(
    corpora: Sequence[CorpusSource],
    langs: Sequence[str] = (),
    *,
    texts: Sequence[str] = (),
    replacements: Path | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    choices: Choices | None = None,
    parent: ModelDirectory | None = None,
) -> dict[str, LanguageData]:
    """Return the data by language code. Every text input is read before any audio is decoded.

    The orthography is inferred from the transcripts alone, starting from that of `parent`.
    """
    parent_languages = list(parent.config.languages) if parent else []
    default_language = parent_languages[0] if len(parent_languages) == 1 else None
    sources_by_language = _read_corpora(corpora, langs, choices, default_language)
    lm_texts = _read_lm_texts(texts, list(sources_by_language), choices)
    replacement_rules = read_replacements(replacements) if replacements else None
    parent_splits = parent.read_clip_splits() if parent else {}
    data = {}
    for language_code, sources in sources_by_language.items():
        transcripts = [utterance.text for utterance in sources.utterances]
        base = parent.load_normalizer(language_code) if parent and language_code in parent_languages else None
        normalizer = infer_normalizer(
            transcripts,
            language_code,
            letters=letters,
            keep_case=keep_case,
            replacements=replacement_rules,
            base=base,
        )
        orthography = summarize_orthography(transcripts, normalizer)
        lines = orthography.format_lines(suggests_letters=letters is None)
        logger.info("%s", "\n  ".join([f"Orthography of {language_code}:", *lines]))
        split = _split_clips(inspect(sources.utterances, normalizer), parent_splits)
        if not any(utterance.split for utterance in sources.utterances):
            # Any split label then comes from `parent`.
            split.notes[:] = [note.replace("corpus's predefined", "starting model's") for note in split.notes]
        if leaked_count := sum(parent_splits.get(clip.digest) == "train" for clip in split.test):
            split.notes.append(
                f"The starting model was trained on {leaked_count} test clips, which biases the score."
            )
        if code_counts := Counter(exclusion.code for exclusion in sources.exclusions):
            counts = ", ".join(f"{count} {code}" for code, count in code_counts.most_common())
            split.notes.append(f"Files or rows excluded while reading: {counts}.")
        files = [*sources.files, *(text.path for text in lm_texts[language_code].values())]
        data[language_code] = LanguageData(
            normalizer, orthography, split, lm_texts[language_code], files, sources.exclusions
        )
    return data


def limit_training_hours(language: LanguageData, hours: float, seed: int) -> LanguageData:
    """Subsample the train split. For one `seed`, a smaller subset is contained in every larger one."""
    if not hours > 0:
        raise UserError(f"`hours` must be above 0, not {hours}.", code="invalid_hours", parameter="hours")
    split = language.split
    selected_digests = {clip.digest for clip in sample_by_duration(split.train, 3600 * hours, seed)}
    train = [clip for clip in split.train if clip.digest in selected_digests]
    if sum_duration_seconds(train) < 3600 * hours:
        note = f"Train has only {format_clip_total(train)} of the requested {hours:g} h."
    else:
        note = f"Train was limited to {format_clip_total(train)} of {format_clip_total(split.train)}."
    return replace(language, split=replace(split, train=train, notes=[*split.notes, note]))


def resolve_language(lang: str, language_codes: Sequence[str], parameter: str) -> str:
    """Return the code of `lang`, the value of `parameter`, which must be one of `language_codes`."""
    if (language_code := parse_language_code(lang)) not in language_codes:
        raise UserError(
            f"`{parameter}` names the language {lang}, but the corpora are in {', '.join(language_codes)}.",
            code="language_not_in_corpus",
            parameter=parameter,
        )
    return language_code


def _read_corpora(
    corpora: Sequence[CorpusSource],
    langs: Sequence[str],
    choices: Choices | None,
    default_language: str | None,
) -> dict[str, _LanguageSources]:
    if not corpora:
        raise UserError(
            "`corpus` is empty. Specify at least one corpus.", code="no_corpus", parameter="corpus"
        )
    if len(langs) not in (0, 1, len(corpora)):
        raise UserError(
            f"`lang` has {len(langs)} values for {len(corpora)} corpora. Specify 1, or 1 per corpus.",
            code="language_count_mismatch",
            parameter="lang",
        )
    sources_by_language: dict[str, _LanguageSources] = {}
    utterances = []
    for index, corpus in enumerate(corpora):
        scan, requested_language = scan_corpus(corpus, choices), langs[index % len(langs)] if langs else None
        is_multilingual = len({utterance.language for utterance in scan.utterances} - {None}) > 1
        for utterance in scan.utterances:
            lang = (is_multilingual and utterance.language) or requested_language or utterance.language
            if not (lang := lang or default_language):
                raise UserError(
                    f"{utterance.origin} has no language. Set `lang` to a language code, such as ml.",
                    code="language_required",
                    parameter="lang",
                )
            utterances.append(replace(utterance, language=parse_language_code(lang)))
            sources = sources_by_language.setdefault(str(utterances[-1].language), _LanguageSources())
        sources.files += scan.used_files
        sources.exclusions += scan.exclusions
    for utterance in assign_unique_ids(utterances):
        sources_by_language[str(utterance.language)].utterances.append(utterance)
    return sources_by_language


def _read_lm_texts(
    entries: Iterable[str], language_codes: list[str], choices: Choices | None
) -> dict[str, dict[str, LmText]]:
    """Read each entry, which is a path or `LANG=PATH`."""
    texts_by_language: dict[str, dict[str, LmText]] = {language_code: {} for language_code in language_codes}
    for entry in entries:
        lang, separator, path_name = entry.partition("=")
        if not separator or Path(entry).exists():
            if len(language_codes) > 1:
                raise UserError(
                    f"With several languages, `text` must name one, as in {language_codes[0]}={entry}.",
                    code="text_language_required",
                    parameter="text",
                )
            lang, path_name = language_codes[0], entry
        texts, path = texts_by_language[resolve_language(lang, language_codes, "text")], Path(path_name)
        # The name is stored in the model directory, so it omits the parent directories.
        name = f"{path.name} ({len(texts) + 1})" if path.name in texts else path.name
        texts[name] = LmText(path, _read_lm_sentences(path, choices))
    return texts_by_language


def _read_lm_sentences(path: Path, choices: Choices | None) -> list[str]:
    """Use the corpus options only as a fallback, since `path` can have other columns or tiers."""
    try:
        return read_sentences(path, Choices(accept_drafts=bool(choices and choices.accept_drafts)))
    except UserError:
        if choices in (None, Choices()):
            raise
        return read_sentences(path, choices)


def _split_clips(clips: list[Clip], parent_splits: Mapping[str, SplitName]) -> Split:
    """Split `clips` so that no sentence that the starting model was trained on enters dev or test."""
    assigned_clips = [
        replace(clip, utterance=replace(clip.utterance, split=parent_splits[clip.digest]))
        if clip.utterance.split is None and clip.digest in parent_splits
        else clip
        for clip in clips
    ]
    trained_keys = {
        make_sentence_key(clip.text) for clip in clips if parent_splits.get(clip.digest) == "train"
    }
    if not trained_keys or {"dev", "test"} <= {clip.utterance.split for clip in assigned_clips}:
        return split_corpus(assigned_clips)

    def has_trained_sentence(clip: Clip) -> bool:
        is_trainable = not clip.error_message and clip.utterance.split in (None, "train")
        return is_trainable and make_sentence_key(clip.text) in trained_keys

    try:
        split = split_corpus([clip for clip in assigned_clips if not has_trained_sentence(clip)])
    except UserError as error:
        raise UserError(
            f"Dev and test need sentences that the starting model was not trained on. {error}",
            code="too_few_unseen_sentences",
            parameter="corpus",
        ) from None
    return replace(split, train=[*split.train, *filter(has_trained_sentence, assigned_clips)])
