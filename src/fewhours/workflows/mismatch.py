"""Ranking clips by how poorly their transcript matches their audio. Torch is imported on first use."""

import hashlib
from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING

from fewhours.corpus import MAX_CLIP_SECONDS, Clip, make_sentence_key
from fewhours.corpus.totals import format_clip_total, sum_duration_seconds
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.text import Normalizer, decompose_hangul

if TYPE_CHECKING:
    from fewhours.workflows.train.head_trainer import HeadTrainer

FOLD_COUNT = 3
MIN_RANKING_MINUTES, MIN_RANKING_SENTENCES = 5, 20
# In nats per character. It replaces the infinite loss of a transcript that is too long for its audio.
MAX_LOSS = 20.0
CLIPS_PER_BATCH = 200


def rank_mismatches(
    clips: Sequence[Clip], normalizer: Normalizer, model: str | None = None
) -> list[tuple[Clip, float]]:
    """Return the trainable clips with their mismatch scores, highest first.

    With `model`, the score is the normalized character edit distance to its hypothesis. Otherwise it is the
    cross-validated CTC loss per character of small heads trained on the corpus.
    """
    usable = [clip for clip in clips if not clip.error_message]
    scores = (
        _score_clips_with_model(usable, normalizer, model)
        if model
        else _score_clips_by_cross_validation(usable)
    )
    return sorted(scores, key=lambda entry: (-entry[1], entry[0].utterance.id))


def _score_clips_with_model(
    clips: Sequence[Clip], normalizer: Normalizer, model: str
) -> list[tuple[Clip, float]]:
    from rapidfuzz.distance import Levenshtein

    from fewhours.inference.loading import load

    recognizer = load(model, None if normalizer.language == "und" else normalizer.language)
    scores = []
    with track_progress("Ranking transcripts", sum_duration_seconds(clips)) as advance:
        # A language model trained on these transcripts would bias the hypotheses toward them.
        results = recognizer.transcribe_variants((clip.utterance.load() for clip in clips), [False])
        for clip, [transcript] in zip(clips, results, strict=True):
            reference, hypothesis = decompose_hangul(clip.text), decompose_hangul(normalizer(transcript.text))
            scores.append((clip, Levenshtein.normalized_distance(reference, hypothesis)))
            advance(clip.duration_seconds)
    return scores


def _score_clips_by_cross_validation(usable: Sequence[Clip]) -> list[tuple[Clip, float]]:
    clips = [clip for clip in usable if clip.duration_seconds <= MAX_CLIP_SECONDS]
    keys = [make_sentence_key(clip.text) for clip in clips]
    sentences = sorted(set(keys), key=lambda sentence: hashlib.sha256(sentence.encode()).digest())
    if sum_duration_seconds(clips) < 60 * MIN_RANKING_MINUTES or len(sentences) < MIN_RANKING_SENTENCES:
        raise UserError(
            f"Ranking requires {MIN_RANKING_MINUTES} minutes and {MIN_RANKING_SENTENCES} distinct sentences, "
            f"but the corpus has {format_clip_total(clips)}. To rank a smaller one, set `model` to a "
            "recognizer for this language.",
            code="corpus_too_small",
            parameter="model",
        )
    from fewhours.workflows.train.head_trainer import open_head_trainer

    # Folds are by sentence, so that no head scores a transcript that it learned from another recording.
    fold_by_sentence = {sentence: index % FOLD_COUNT for index, sentence in enumerate(sentences)}
    folds = [fold_by_sentence[key] for key in keys]
    logger.info("Ranking the transcripts of %s.", format_clip_total(clips))
    scores = []
    with open_head_trainer(clips) as heads:
        heads.cache.fill(heads.network, clips)
        for index in range(FOLD_COUNT):
            training_clips = [clip for clip, fold in zip(clips, folds, strict=True) if fold != index]
            heads.train_head(training_clips, f"Training head {index + 1} of {FOLD_COUNT}")
            held_out = [clip for clip, fold in zip(clips, folds, strict=True) if fold == index]
            for batch in batched(held_out, CLIPS_PER_BATCH, strict=False):
                scores += _compute_losses(heads, batch)
    return scores


def _compute_losses(heads: HeadTrainer, clips: Sequence[Clip]) -> list[tuple[Clip, float]]:
    import torch

    from fewhours.training.ctc import compute_clip_log_probs, compute_ctc_loss

    losses = []
    for clip, log_probs in zip(clips, compute_clip_log_probs(heads.network, heads.cache, clips), strict=True):
        labels = torch.tensor(heads.alphabet.encode(clip.text))
        loss = float(compute_ctc_loss(log_probs[None], torch.tensor([len(log_probs)]), [labels]))
        losses.append((clip, min(loss / len(labels), MAX_LOSS)))
    return losses
