"""Segmentation of overlong training clips into sentences, by aligning their transcripts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fewhours.alignment.text_alignment import align_text
from fewhours.corpus import MAX_CLIP_SECONDS, Clip, Split, Utterance, inspect, make_sentence_key
from fewhours.corpus.totals import format_clip_total, sum_duration_seconds
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.inference.ctc import CtcRecognizer
from fewhours.inference.recognizer import Recognizer
from fewhours.inference.recording import Recording
from fewhours.text import Normalizer
from fewhours.workflows.aligned_clips import make_utterances
from fewhours.workflows.train.head_trainer import MIN_TRAINING_SECONDS, open_head_trainer


def segment_long_clips(
    split: Split, normalizer: Normalizer, max_seconds: float, recognizer: Recognizer[Any] | None = None
) -> Split:
    """Return `split` with each training clip over `max_seconds` replaced by its sentences.

    Without a `recognizer`, a small one is trained on the other clips. A clip that cannot be aligned is
    kept, for the caller to exclude. Dev and test are never segmented.
    """
    long_clips = [clip for clip in split.train if clip.duration_seconds > max_seconds]
    short_clips = [clip for clip in split.train if clip.duration_seconds <= MAX_CLIP_SECONDS]
    if not long_clips:
        return split
    if not recognizer and sum_duration_seconds(short_clips) < MIN_TRAINING_SECONDS:
        note = (
            f"Segmenting {format_clip_total(long_clips)} needs {MIN_TRAINING_SECONDS // 60} min "
            f"of clips under {MAX_CLIP_SECONDS} s, or a `model` that is trained on the language."
        )
        return replace(split, notes=[*split.notes, note])

    logger.info("Segmenting %s into sentences.", format_clip_total(long_clips))
    sentences = _align_sentences(
        long_clips, recognizer or _train_aligner(short_clips, normalizer), normalizer
    )
    if not sentences:
        return split
    held_out_keys = {make_sentence_key(clip.text) for clip in (*split.dev, *split.test)}
    sentence_clips, excluded = [], list(split.left_out)
    for clip in inspect(
        [utterance for utterances in sentences.values() for utterance in utterances], normalizer
    ):
        if clip.error_message or make_sentence_key(clip.text) in held_out_keys:
            excluded.append((clip, clip.error_message or "its sentence is in dev or test"))
        else:
            sentence_clips.append(clip)
    train = [clip for clip in split.train if clip not in sentences] + sentence_clips
    note = (
        f"Segmented {format_clip_total(list(sentences))} over {max_seconds} s into "
        f"{format_clip_total(sentence_clips)}, omitting the text that could not be aligned."
    )
    return replace(split, train=train, left_out=excluded, notes=[*split.notes, note])


def _train_aligner(clips: Sequence[Clip], normalizer: Normalizer) -> Recognizer[Any]:
    with open_head_trainer(clips) as head_trainer:
        head_trainer.train_head(clips, "Training a small recognizer for alignment")
    return CtcRecognizer(head_trainer.network, head_trainer.alphabet.labels, 0, normalizer, None)


def _align_sentences(
    clips: Sequence[Clip], recognizer: Recognizer[Any], normalizer: Normalizer
) -> dict[Clip, list[Utterance]]:
    """Return the sentences of each clip that could be aligned."""
    sentences = {}
    with track_progress("Aligning", sum_duration_seconds(clips)) as advance:
        hypotheses = recognizer.transcribe_each(
            (_open_audio(clip.utterance) for clip in clips), advance, postprocess=False
        )
        for clip, hypothesis in zip(clips, hypotheses, strict=True):
            if isinstance(hypothesis, UserError):
                continue
            with suppress(UserError):
                aligned = align_text(clip.utterance.text, hypothesis, normalizer)
                if utterances := make_utterances(aligned, clip.utterance, hypothesis):
                    sentences[clip] = utterances
    return sentences


def _open_audio(utterance: Utterance) -> Any:
    """Stream a complete file, so that a long recording is never held in memory."""
    if utterance.start is None and utterance.end is None:
        return Recording(utterance.audio, track=utterance.track, channel=utterance.channel)
    return utterance.load()
