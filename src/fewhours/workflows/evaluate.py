"""`evaluate`: scoring a model on a corpus, and writing the report and the table."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from fewhours.corpus import SPLIT_NAMES, Choices, CorpusSource, Utterance, scan_corpus
from fewhours.errors import UserError
from fewhours.evaluation.clips import evaluate_clips
from fewhours.evaluation.result import Evaluation
from fewhours.evaluation.selection import SplitRequest, describe_unverifiable_clips, select_clips
from fewhours.execution.progress import logger
from fewhours.fileio.output_formats import CSV_SUFFIXES, REPORT_SUFFIXES
from fewhours.fileio.overwrite import OutputGuard
from fewhours.model_store import ModelSpec, resolve_model
from fewhours.text import infer_normalizer, parse_language_code
from fewhours.workflows.recognizer_request import (
    HotwordsArgument,
    LmArgument,
    ModelArgument,
    RecognizerRequest,
)


def evaluate(
    model: ModelArgument,
    corpus: CorpusSource,
    split: SplitRequest | None = None,
    lang: str | None = None,
    *,
    lm: LmArgument = None,
    hotwords: HotwordsArgument = None,
    hotword_weight: float | None = None,
    beam: int | None = None,
    letters: str | None = None,
    keep_case: bool = False,
    gates: bool = False,
    choices: Choices | None = None,
    report: str | PathLike[str] | None = None,
    csv: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Score `model` (a name, a directory or a loaded recognizer) on `corpus` (a path or in-memory rows).

    `split` defaults to test. If the corpus lacks that split, the one that `train` made applies, and an
    unsplit corpus that is new to the model is scored whole. `gates` also measures the attention gates.
    """
    if split not in (None, "all", *SPLIT_NAMES):
        raise UserError(
            f"`split` is {split!r}. Choose train, dev, test or all.", code="invalid_split", parameter="split"
        )
    request = RecognizerRequest(model, lm, hotwords, beam, hotword_weight)
    corpus_path = Path(corpus) if isinstance(corpus, str | PathLike) else None
    report_path, table_path = (None if path is None else Path(path) for path in (report, csv))
    with OutputGuard("evaluation", [corpus_path, *request.input_paths], overwrite) as guard:
        guard.claim_file(report_path, "report", REPORT_SUFFIXES)
        guard.claim_file(table_path, "csv", CSV_SUFFIXES)
        scan = scan_corpus(corpus, choices)
        guard.add_inputs(scan.used_files)
        gated_spec = _resolve_gated_model(request) if gates else None
        utterances, lang = _select_language(scan.utterances, lang, request, corpus_path)
        recognizer = request.load(lang)
        language_code = parse_language_code(lang) if lang else recognizer.normalizer.language
        # The model's own normalizer may drop a letter of the references, which would hide every such error.
        normalizer = infer_normalizer(
            (utterance.text for utterance in utterances),
            language_code,
            letters=letters,
            keep_case=keep_case,
            base=recognizer.normalizer if language_code == recognizer.normalizer.language else None,
        )
        model_splits = recognizer.directory.read_clip_splits() if recognizer.directory else {}
        clips, training_texts, notes = select_clips(utterances, split, model_splits, normalizer)
        if not clips:
            raise _make_no_clips_error(utterances, split, corpus_path)
        if recognizer.directory:
            notes += describe_unverifiable_clips(clips, recognizer.directory)
        evaluation = evaluate_clips(recognizer, clips, notes, training_texts, normalizer)
        if gated_spec:
            from fewhours.evaluation.gates import measure_gates

            evaluation = replace(evaluation, gates=measure_gates(gated_spec, evaluation))
        if report_path or table_path:
            title = f"{request.name} on {corpus_path.resolve().name}" if corpus_path else request.name
            _write_outputs(guard, evaluation, title, report_path, table_path)
    return evaluation


def _resolve_gated_model(request: RecognizerRequest) -> ModelSpec:
    spec = resolve_model(request.location)
    if not spec.has_attention_gates:
        raise UserError(
            f"`gates` is set, but {request.name} has no attention gates. Train with whisper.gates=true.",
            code="no_attention_gates",
            parameter="gates",
        )
    return spec


def _select_language(
    utterances: list[Utterance], lang: str | None, request: RecognizerRequest, corpus_path: Path | None
) -> tuple[list[Utterance], str | None]:
    """Return the utterances to score, and the language: `lang`, or else the model's or the corpus's."""
    corpus_codes = {parse_language_code(utterance.language) for utterance in utterances if utterance.language}
    if lang is None and corpus_codes:
        lang = request.find_only_language() or (min(corpus_codes) if len(corpus_codes) == 1 else None)
    if len(corpus_codes) < 2:
        return utterances, lang
    if lang is None or (language_code := parse_language_code(lang)) not in corpus_codes:
        raise UserError(
            f"The corpus has the languages {', '.join(sorted(corpus_codes))}. Set `lang` to one of them.",
            code="language_required",
            path=corpus_path,
            parameter="lang",
        )
    return [
        utterance
        for utterance in utterances
        if parse_language_code(utterance.language or lang) == language_code
    ], lang


def _make_no_clips_error(
    utterances: list[Utterance], split: str | None, corpus_path: Path | None
) -> UserError:
    is_seen = split is None and all(utterance.split is None for utterance in utterances)
    cause = (
        "The model was trained or tuned on every clip" if is_seen else f"There are no {split or 'test'} clips"
    )
    return UserError(
        f"{cause}. To score all clips, set `split` to all.",
        code="no_unseen_clips" if is_seen else "empty_split",
        path=corpus_path,
        parameter="split",
    )


def _write_outputs(
    guard: OutputGuard, evaluation: Evaluation, title: str, report_path: Path | None, table_path: Path | None
) -> None:
    from fewhours.reports import write_evaluation_report, write_utterance_table

    if report_path:
        audio = {clip.utterance.id: clip.utterance.load for clip in evaluation.clips if clip.sample_count}
        with guard.write(report_path) as temporary_path:
            write_evaluation_report(
                temporary_path,
                evaluation.get_analyses(),
                title=title,
                audio=audio,
                notes=evaluation.notes,
                default_system=next(iter(evaluation.scores)),
            )
        logger.info("Wrote %s.", report_path)
    if table_path:
        with guard.write(table_path) as temporary_path:
            write_utterance_table(temporary_path, evaluation.get_analyses())
        logger.info("Wrote %s.", table_path)
