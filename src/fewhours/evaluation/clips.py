"""Transcribing clips and scoring the hypotheses."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from fewhours.corpus import Clip
from fewhours.evaluation.result import DecodingResult, Evaluation
from fewhours.execution.progress import logger, track_progress
from fewhours.inference.recognizer import Recognizer
from fewhours.messages import format_count
from fewhours.scoring import compute_error_rates, score
from fewhours.text import Normalizer

WITH_LM, WITHOUT_LM = "with the language model", "without a language model"


def evaluate_clips(
    recognizer: Recognizer[Any],
    clips: Sequence[Clip],
    notes: Sequence[str],
    training_texts: Sequence[str],
    normalizer: Normalizer | None = None,
) -> Evaluation:
    """Score every clip with `normalizer` or the recognizer's. Unreadable audio is all deletions."""
    normalizer = normalizer or recognizer.normalizer
    variants = {WITH_LM: True, WITHOUT_LM: False} if recognizer.has_lm else {WITHOUT_LM: True}
    hypotheses = {name: [""] * len(clips) for name in variants}
    restored_texts = [""] * len(clips)
    readable_indices = [index for index, clip in enumerate(clips) if clip.sample_count]
    recordings = (clips[index].utterance.load() for index in readable_indices)
    with track_progress("Transcribing", sum(clip.duration_seconds for clip in clips)) as advance:
        outputs = recognizer.transcribe_variants(recordings, list(variants.values()))
        for index, transcripts in zip(readable_indices, outputs, strict=True):
            for name, transcript in zip(variants, transcripts, strict=True):
                hypotheses[name][index] = transcript.text
            restored_texts[index] = recognizer.postprocess_transcript(transcripts[0]).text
            advance(clips[index].duration_seconds)

    references, speakers = [clip.utterance.text for clip in clips], [clip.utterance.speaker for clip in clips]
    results = {
        name: DecodingResult(texts, score(references, texts, normalizer=normalizer, speakers=speakers))
        for name, texts in hypotheses.items()
    }
    notes, morph_error_rate = list(notes), None
    if morphs := recognizer.morphs:
        reference_morphs, hypothesis_morphs = (
            list(map(morphs.split_into_tokens, normalizer.many(texts)))
            for texts in (references, next(iter(hypotheses.values())))
        )
        morph_error_rate = compute_error_rates(reference_morphs, hypothesis_morphs)[0]
        notes.append(f"The WER counts whole words. The morph error rate is {morph_error_rate:.2f}%.")
    orthographic_wer = None
    if recognizer.postprocessor.restores_text:
        orthographic_wer = compute_orthographic_wer(references, restored_texts, normalizer)
        notes.append(f"The orthographic WER, which counts case and punctuation, is {orthographic_wer:.2f}%.")
    notes += _report_invalid_clips(clips)
    return Evaluation(
        clips,
        normalizer,
        results,
        notes,
        training_texts,
        morph_error_rate,
        runtime=recognizer.runtime,
        orthographic_wer=orthographic_wer,
    )


def compute_orthographic_wer(
    references: Sequence[str], hypotheses: Sequence[str], normalizer: Normalizer
) -> float:
    """Return the WER in percent of the texts as written, without annotators' notes."""

    def prepare_text(text: str) -> str:
        words = normalizer.split_words(normalizer.remove_annotations(text))
        return unicodedata.normalize("NFC", " ".join(words))

    return compute_error_rates(list(map(prepare_text, references)), list(map(prepare_text, hypotheses)))[0]


def _report_invalid_clips(clips: Sequence[Clip]) -> list[str]:
    """Log each invalid clip, and return notes with only counts, since a model directory stores the notes."""
    invalid_clips = [clip for clip in clips if clip.error_message]
    for clip in invalid_clips:
        logger.warning("%s: %s", clip.utterance.origin, clip.error_message)
    notes = []
    if unreadable_count := sum(not clip.sample_count for clip in invalid_clips):
        notes.append(
            f"The audio of {format_count(unreadable_count, 'clip')} is unreadable and counts as deletions."
        )
    if readable_count := len(invalid_clips) - unreadable_count:
        notes.append(f"The score includes {format_count(readable_count, 'clip')} that failed validation.")
    return notes
