"""Self-training: the model labels untranscribed speech, from which its network and then its LM learn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from statistics import fmean
from typing import Literal, NamedTuple

import torch

from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.totals import format_clip_total, sum_duration_seconds
from fewhours.decoding.calibration import parse_coefficients
from fewhours.decoding.confidence import estimate_confidence
from fewhours.decoding.pauses import insert_pause_spaces
from fewhours.execution.progress import logger, track_progress
from fewhours.models.batching import batch_concurrent_calls
from fewhours.models.devices import map_in_threads
from fewhours.training.ctc import find_ctc_exclusion_reason
from fewhours.training.distributed import run_on_main_process
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.history import History
from fewhours.training.loop import TrainingFailedError
from fewhours.training.settings import SelfTrainingSettings
from fewhours.workflows.train.ctc_stages import CtcStages
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.dev_search import DevResult, build_decoder, get_beam_width
from fewhours.workflows.train.summary import SelfTrainingRound

# Transcribed clips are repeated or sampled, to keep their ratio to pseudo-labeled ones within this factor.
MAX_DURATION_RATIO = 3


class PseudoLabel(NamedTuple):
    clip: Clip
    confidence: float
    """The mean calibrated confidence of its words, which is the expected fraction of correct ones."""


def run_self_training(
    stages: CtcStages, chunks: Sequence[Clip], history: History, best: DevResult
) -> tuple[History, DevResult, list[SelfTrainingRound]]:
    """Keep each round that improves dev on `best`. `stages` is left in the state of the returned result."""
    settings, rounds = stages.recipe.self_training, list[SelfTrainingRound]()

    def accept_if_better(clips: Sequence[Clip], component: Literal["language model", "network"]) -> bool:
        nonlocal best
        result, seconds = stages.tune_on_dev(), round(sum_duration_seconds(clips), 1)
        is_kept = best.is_worse_than(result) and not result.is_worse_than(best)
        rounds.append(SelfTrainingRound(seconds, best.wer, result.wer, is_kept, component))
        logger.info("Self-training the %s: dev WER from %.1f to %.1f.", component, best.wer, result.wer)
        best = result if is_kept else best
        return is_kept

    for round_number in range(1, settings.rounds + 1):
        clips = select_confident_clips(_label_chunks(stages, chunks, best), settings, best.wer)
        logger.info("Self-training round %d: pseudo-labeled %s.", round_number, format_clip_total(clips))
        if not clips:
            break
        initial_weights = stages.copy_weights()
        try:
            round_history = _train_round(stages, clips, round_number)
        except TrainingFailedError:
            logger.warning("Self-training round %d diverged, so it is discarded.", round_number)
            stages.restore_weights(initial_weights)
            break
        if not accept_if_better(clips, "network"):
            stages.restore_weights(initial_weights)
            break
        history = history.concatenate(round_history)
    # The LM is last, because it then favors its pseudo-labels on this audio, whatever the network learns.
    # It gets all of them: the confident ones are those that it predicts already.
    if stages.recipe.decoding.lm == "tuned" and (
        clips := [label.clip for label in _label_chunks(stages, chunks, best)]
    ):
        initial_data, stages.data = stages.data, _add_pseudo_labels(stages.data, clips)
        if not accept_if_better(clips, "language model"):
            stages.data = initial_data
    return history, best, rounds


def _add_pseudo_labels(data: TrainingData, clips: Sequence[Clip]) -> TrainingData:
    return {
        code: replace(
            language, pseudo_labels=[clip.text for clip in clips if clip.utterance.language == code]
        )
        for code, language in data.items()
    }


def select_confident_clips(
    labels: Sequence[PseudoLabel], settings: SelfTrainingSettings, dev_wer: float
) -> list[Clip]:
    """Return the most confident `kept_fraction` of the audio that reaches the minimum confidence."""
    # In a script without spaces a word is a sentence, so the minimum is relative to dev's word accuracy.
    min_confidence = settings.min_confidence * (1 - dev_wer / 100)
    ranked_labels = sorted(labels, key=lambda label: -label.confidence)
    clips = [label.clip for label in ranked_labels if label.confidence >= min_confidence]
    max_seconds = settings.kept_fraction * sum_duration_seconds(clips)
    offsets = accumulate((clip.duration_seconds for clip in clips), initial=0.0)
    return [clip for clip, offset in zip(clips, offsets, strict=False) if offset < max_seconds]


def _label_chunks(stages: CtcStages, chunks: Sequence[Clip], tuned: DevResult) -> list[PseudoLabel]:
    with stages.open_features(chunks) as cache:
        return run_on_main_process(lambda: _decode_chunks(stages, cache, chunks, tuned))


def _decode_chunks(
    stages: CtcStages, cache: FrozenCache, chunks: Sequence[Clip], tuned: DevResult
) -> list[PseudoLabel]:
    """With several languages, each chunk gets the one that decodes it with the highest confidence."""
    network, recipe = stages.network, stages.recipe
    decoders = {
        code: build_decoder(
            stages.data[code], stages.alphabet.labels, recipe.decoding, config.decoder_weights
        )
        for code, config in tuned.languages.items()
    }

    run_head = batch_concurrent_calls(network.run_trainable_batch, network.device)

    def label_chunk(chunk: Clip) -> PseudoLabel | None:
        network_output, labels = torch.cat(list(map(run_head, cache.read_chunks(chunk)))), []
        log_probs = insert_pause_spaces(network_output.numpy(force=True), stages.alphabet.labels)
        for language_code, decoder in decoders.items():
            config = tuned.languages[language_code]
            hypothesis = decoder.decode(log_probs, get_beam_width(decoder, config.beam))
            calibration = parse_coefficients(config.calibration) if config.calibration else None
            words = estimate_confidence(decoder, log_probs, hypothesis, calibration)
            clip = replace(
                chunk, text=hypothesis.text, utterance=replace(chunk.utterance, language=language_code)
            )
            if words and not find_ctc_exclusion_reason(clip, network, recipe.language_tags):
                labels.append(PseudoLabel(clip, fmean(word.confidence for word in words)))
        return max(labels, key=attrgetter("confidence"), default=None)

    labels = []
    with track_progress("Pseudo-labeling", sum_duration_seconds(chunks)) as advance:
        for chunk, label in zip(chunks, map_in_threads(label_chunk, chunks), strict=True):
            labels += [label] if label else []
            advance(chunk.duration_seconds)
    return labels


def _train_round(stages: CtcStages, pseudo_labeled: Sequence[Clip], round_number: int) -> History:
    recipe, pseudo_seconds = stages.recipe, sum_duration_seconds(pseudo_labeled)
    settings, seed = recipe.self_training, (recipe.training.seed + round_number) % 2**64
    transcribed = sample_by_duration(
        list_clips(stages.data, "train"), MAX_DURATION_RATIO * pseudo_seconds, seed
    )
    repeat_count = math.ceil(pseudo_seconds / MAX_DURATION_RATIO / sum_duration_seconds(transcribed))
    clips = [*transcribed * repeat_count, *pseudo_labeled]
    head_settings = recipe.training.model_copy(
        update={"epochs": settings.head_epochs, "min_steps": 0, "seed": seed}
    )
    history = stages.train_head(clips, head_settings)
    if not (stages.first_lora_layer and settings.lora_epochs):
        return history
    lora_settings = recipe.lora.to_training_settings(head_settings)
    return history.concatenate(
        stages.train_lora(clips, lora_settings.model_copy(update={"epochs": settings.lora_epochs}))
    )
