"""The learning curve on dev: the trained head against one that gets a quarter of the speech."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fewhours.corpus import Clip, make_sentence_key
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.execution.progress import logger
from fewhours.models.head import CtcHead
from fewhours.training.distributed import run_on_main_process
from fewhours.training.history import History
from fewhours.training.loop import TrainingFailedError
from fewhours.workflows.train.ctc_stages import CtcStages, fix_epoch_count
from fewhours.workflows.train.data import LanguageData
from fewhours.workflows.train.dev_search import DevLogProbs, build_decoder, score_dev
from fewhours.workflows.train.summary import CurvePoint

SUBSET_FRACTION = 0.25
# The subset's head gets this fraction of the computation of the real one, which is at most 40% of a run with
# LoRA and 80% of one without.
COST_FRACTION_WITH_LORA, COST_FRACTION_WITHOUT_LORA = 0.2, 0.1
# With fewer steps, the error rate measures the schedule and not the amount of speech.
MIN_STEP_COUNT = 150
# With this many extra sentences per transcript, the subset barely changes the LM, so it is not rebuilt.
MIN_DOMINANT_TEXT_RATIO = 50


def measure_learning_curves(
    stages: CtcStages, initial_head: CtcHead, head_history: History
) -> dict[str, list[CurvePoint]]:
    """Return each language's curve; none if it would cost too much. Call it before LoRA fine-tuning."""
    recipe, network = stages.recipe, stages.network
    cost_fraction = COST_FRACTION_WITH_LORA if stages.first_lora_layer else COST_FRACTION_WITHOUT_LORA
    # The subset's head trains on one view of each clip, which halves the cost of a step.
    cost_fraction *= 2 if recipe.augment.consistency else 1
    if network.has_trainable_layers or cost_fraction * head_history.epochs[-1].step < MIN_STEP_COUNT:
        return {}
    logger.info("Measuring the learning curve, for the forecast.")
    subsets = {
        language_code: sample_by_duration(
            language.split.train,
            SUBSET_FRACTION * sum_duration_seconds(language.split.train),
            recipe.training.seed,
        )
        for language_code, language in stages.data.items()
    }
    # One epoch over repeated clips validates on dev only once.
    repeat_count = max(math.floor(cost_fraction * len(head_history.epochs) / SUBSET_FRACTION), 1)
    clips = [clip for subset in subsets.values() for clip in subset] * repeat_count
    settings = fix_epoch_count(recipe.training, 1, clips)
    full_log_probs, trained_head = stages.compute_dev_log_probs(), network.head
    network.head = initial_head
    try:
        augmentation = recipe.augment.model_copy(update={"consistency": 0.0})
        if stages.train_head(clips, settings, augmentation, is_new_head=True).best.dev.collapse_reason:
            return {}
        subset_log_probs = stages.compute_dev_log_probs()
    except TrainingFailedError:
        return {}
    finally:
        network.head = trained_head
    return {
        language_code: [
            run_on_main_process(partial(_measure_point, stages, language_code, train, log_probs))
            for train, log_probs in (
                (subsets[language_code], subset_log_probs),
                (language.split.train, full_log_probs),
            )
        ]
        for language_code, language in stages.data.items()
    }


def _measure_point(
    stages: CtcStages, language_code: str, train: Sequence[Clip], log_probs: DevLogProbs
) -> CurvePoint:
    language, settings = _limit_lm_transcripts(stages.data[language_code], train), stages.recipe.decoding
    decoder = build_decoder(language, stages.alphabet.labels, settings)
    wer, _ = score_dev(decoder, settings.beam, language, log_probs[language_code])
    speech_seconds = sum_duration_seconds(train)
    logger.info("Learning curve of %s: dev WER %.2f at %.1f min.", language_code, wer, speech_seconds / 60)
    word_count = sum(len(clip.text.split()) for clip in language.split.dev)
    return CurvePoint(round(speech_seconds, 1), round(wer, 2), word_count)


def _limit_lm_transcripts(language: LanguageData, train: Sequence[Clip]) -> LanguageData:
    split, extra_count = language.split, sum(len(text.sentences) for text in language.lm_texts.values())
    held_out_keys = {make_sentence_key(clip.text) for clip in (*split.dev, *split.test)}
    has_lm_text = any(make_sentence_key(clip.text) not in held_out_keys for clip in train)
    if not has_lm_text or extra_count >= MIN_DOMINANT_TEXT_RATIO * len(split.train):
        return language
    return replace(language, split=replace(split, train=list(train)))
