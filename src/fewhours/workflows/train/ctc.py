"""The CTC pipeline: frozen features, training, LoRA fine-tuning, and tuning the beam search."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch

from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.execution.progress import logger
from fewhours.model_store import ModelSpec, resolve_model
from fewhours.model_store.directory import LanguageConfig, ModelDirectory
from fewhours.model_store.saving import save_model
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import get_default_device
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.int8 import dither_weights
from fewhours.models.memory import copy_mapped_weights
from fewhours.text import Alphabet
from fewhours.training.ctc import (
    find_ctc_exclusion_reason,
    format_language_tag,
    get_max_clip_seconds,
)
from fewhours.training.history import History
from fewhours.training.loop import TrainingFailedError
from fewhours.training.settings import DecodingSettings, Recipe
from fewhours.workflows.train.ctc_stages import CtcStages
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.dev_search import remove_language_tags
from fewhours.workflows.train.language_model import write_language_model
from fewhours.workflows.train.learning_curve import measure_learning_curves
from fewhours.workflows.train.lora import find_first_lora_layer, select_short_clips
from fewhours.workflows.train.options import FitOptions
from fewhours.workflows.train.pretraining import pretrain_encoder
from fewhours.workflows.train.retraining import Retraining, is_same_task
from fewhours.workflows.train.self_training import run_self_training
from fewhours.workflows.train.setting_checks import InactiveRule, JobContext
from fewhours.workflows.train.stages import open_frozen_cache
from fewhours.workflows.train.summary import FitSummary, hash_example
from fewhours.workflows.train.untranscribed import PretrainingData

# Dev is too small to show a slight change, so LoRA is reverted only above this ratio of dev CERs.
MAX_LORA_CER_RATIO = 1.1


@dataclass(frozen=True)
class CtcFitResult:
    network: CtcNetwork
    labels: tuple[str, ...]
    """The characters, followed by any language tags."""
    languages: dict[str, LanguageConfig]
    data: TrainingData
    decoding: DecodingSettings
    history: History
    summary: FitSummary

    def write_model(self, directory: ModelDirectory, base: ModelSpec) -> None:
        retraining = self.summary.retraining
        keeps_parent_lm = retraining and retraining.kept_from_parent == "network and language model"
        for language_code, language in self.data.items():
            lm_path = directory.get_lm_path(language_code)
            if not (keeps_parent_lm and base.directory):
                write_language_model(lm_path, language, remove_language_tags(self.labels), self.decoding)
            elif self.languages[language_code].decoder_weights:
                shutil.copyfile(base.directory.verify_file(lm_path.name), lm_path)
        save_model(directory, self.network, list(self.labels), self.languages, base=base)


class CtcPipeline:
    FIXED_SETTINGS: ClassVar[Mapping[str, Any]] = {}
    SUPPORTS_UNTRANSCRIBED_AUDIO: ClassVar[bool] = True

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.network, self.parent_labels = build_ctc_network(recipe)
        copy_mapped_weights(self.network)
        self.max_clip_seconds = get_max_clip_seconds(self.network)

    @staticmethod
    def count_encoder_layers(recipe: Recipe, context: JobContext) -> int:
        if context.inherited_settings:
            return context.pretrained_layer_count
        return recipe.encoder.count_kept_layers(context.pretrained_layer_count)

    @staticmethod
    def list_inactive_rules(recipe: Recipe, context: JobContext) -> Iterator[InactiveRule]:
        reason = "the objective is ctc"
        for key in ("gates", "feedback", "morphs", "auxiliary_loss", "token_noise", "lora_rank"):
            yield InactiveRule(f"whisper.{key}", reason, (0,))
        yield InactiveRule("whisper.*", reason)
        layer_count = CtcPipeline.count_encoder_layers(recipe, context)
        if recipe.encoder.count_frozen_layers(layer_count) < layer_count:
            reason = "LoRA fine-tuning needs encoder.frozen=100%"
            yield InactiveRule("adapting.epochs", reason, (0,))
            yield InactiveRule("self_training.lora_epochs", reason, (0,))
            yield InactiveRule("adapting.*", reason)
            return
        yield InactiveRule("training.pretrained_learning_rate", "all encoder layers are frozen")
        if layer_count == 1:
            yield InactiveRule("adapting.epochs", "LoRA fine-tuning needs at least 2 encoder layers", (0,))
        averaged_count = context.inherited_settings.get(
            "encoder.averaged"
        ) or recipe.encoder.count_averaged_layers(layer_count)
        if recipe.lora.epochs and recipe.lora.count_trained_layers(layer_count) < averaged_count - 1:
            yield InactiveRule(
                "adapting.layers", f"LoRA fine-tunes at least {averaged_count - 1} averaged layers"
            )
        if not recipe.lora.epochs:
            yield InactiveRule("adapting.*rate", "adapting.epochs is 0")
            yield InactiveRule("adapting.max_hours", "adapting.epochs is 0", (0,))
            yield InactiveRule("adapting.rank", "adapting.epochs is 0")
            yield InactiveRule("adapting.layers", "adapting.epochs is 0")
            yield InactiveRule("self_training.lora_epochs", "adapting.epochs is 0", (0,))
            if not context.has_pretraining:
                yield InactiveRule("training.gradient_checkpointing", "no encoder layer is trained", (False,))

    @staticmethod
    def validate_beam(beam_width: int) -> None:
        """The recipe schema already enforces the CTC search's limit."""

    def find_exclusion_reason(self, clip: Clip) -> str | None:
        return find_ctc_exclusion_reason(clip, self.network, self.recipe.language_tags)

    def fit(self, data: TrainingData, options: FitOptions) -> CtcFitResult:
        recipe = self.recipe
        if options.pretraining_data:
            self.network, _ = build_ctc_network(recipe, options.pretraining_data)
            copy_mapped_weights(self.network)
        network = self.network.to(get_default_device())
        first_lora_layer = find_first_lora_layer(network, data, recipe)
        lower_network = network.split_at_layer(first_lora_layer or network.frozen_layer_count)
        with open_frozen_cache(lower_network) as lower_cache:
            alphabet = Alphabet(self.parent_labels) if self.parent_labels else self._build_alphabet(data)
            stages = CtcStages(network, alphabet, data, recipe, first_lora_layer, lower_cache)
            retraining = None
            if options.parent and not options.pretraining_data and is_same_task(options.parent, data, recipe):
                retraining = Retraining(options.parent, stages)
            stages.alphabet = self._build_alphabet(data)
            torch.manual_seed(recipe.training.seed)
            network.head.remap_labels(self.parent_labels, stages.alphabet.labels)
            network.to(get_default_device())
            if retraining and retraining.is_short:
                history, summary = retraining.run_short_schedule(), FitSummary()
            else:
                history, summary = self._run_full_schedule(stages, options.measures_learning_curve)
            result = stages.tune_on_dev()
            if options.speech_chunks is not None:
                history, result, rounds = run_self_training(stages, options.speech_chunks, history, result)
                summary = replace(summary, self_training=rounds)
            if retraining:
                result, summary = retraining.revert_if_worse(result, summary)
        summary = replace(summary, dev_wer=result.wer, dev_cer=result.cer)
        return CtcFitResult(
            network, stages.alphabet.labels, result.languages, stages.data, recipe.decoding, history, summary
        )

    def _build_alphabet(self, data: TrainingData) -> Alphabet:
        parent_characters = [label for label in self.parent_labels if len(label) == 1]
        characters = Alphabet.from_texts([*parent_characters, *(c.text for c in list_clips(data, "train"))])
        tags = map(format_language_tag, data) if self.recipe.language_tags else ()
        return Alphabet((*characters.labels, *tags))

    def _run_full_schedule(
        self, stages: CtcStages, measures_learning_curve: bool
    ) -> tuple[History, FitSummary]:
        """Train the head, and then fine-tune the top layers unless that raises the dev CER."""
        recipe, train, is_new_head = self.recipe, list_clips(stages.data, "train"), not self.parent_labels
        initial_head = deepcopy(stages.network.head)
        history = stages.train_head(train, recipe.training, is_new_head=is_new_head)
        summary = FitSummary(
            full_schedule_seconds=round(sum_duration_seconds(train), 1),
            learned_examples=sorted(map(hash_example, train)),
        )
        if history.best.dev.collapse_reason:
            return history, summary
        if measures_learning_curve and is_new_head:
            summary = replace(summary, learning_curves=measure_learning_curves(stages, initial_head, history))
        if stages.first_lora_layer:
            lora_clips = select_short_clips(train)
            lora_settings, epoch_seconds = recipe.lora.limit_schedule(sum_duration_seconds(lora_clips))
            if epoch_seconds < sum_duration_seconds(lora_clips):
                lora_clips = sample_by_duration(lora_clips, epoch_seconds, recipe.training.seed)
            head_stage_weights = stages.copy_weights()
            with suppress(TrainingFailedError):  # The trained head remains usable.
                lora_history = stages.train_lora(
                    lora_clips, lora_settings.to_training_settings(recipe.training)
                )
                if lora_history.best.dev.cer <= MAX_LORA_CER_RATIO * history.best.dev.cer:
                    return history.concatenate(lora_history), summary
            logger.info("LoRA fine-tuning diverged or raised the dev CER, so it is reverted.")
            stages.restore_weights(head_stage_weights)
        return history, summary


def build_ctc_network(
    recipe: Recipe, pretraining_data: PretrainingData | None = None
) -> tuple[CtcNetwork, tuple[str, ...]]:
    """Return the initial network and the labels that it was trained on.

    A checkpoint's encoder gets a new head and no labels. A fewhours model keeps its layers and head.
    """
    spec, settings, seed = resolve_model(recipe.model), recipe.encoder, recipe.training.seed
    torch.manual_seed(seed)
    parent_int8_layers = 0
    if spec.directory:
        parent = spec.load_network()
        encoder, head, labels = parent.encoder, parent.head, tuple(spec.directory.config.labels)
        averaged_count, parent_int8_layers = (
            parent.averaged_layer_count,
            parent.frozen_layer_count if parent.int8 else 0,
        )
    else:
        encoder = spec.load_encoder(settings.count_kept_layers(spec.encoder_layer_count))
        head, labels = CtcHead(encoder.hidden_size, 1, HeadConfig(**recipe.head.model_dump())), ()
        averaged_count = settings.count_averaged_layers(len(encoder.layers))
    layer_count = len(encoder.layers)
    frozen_count = settings.count_frozen_layers(layer_count)
    if pretraining_data:
        pretrain_encoder(spec, encoder, pretraining_data, recipe)
        if parent_int8_layers and settings.int8:
            # Without dithering, requantization would round small updates back to the parent's weights.
            first_trained_layer = layer_count - recipe.pretraining.count_trained_layers(layer_count)
            dither_weights(encoder.layers[first_trained_layer : min(parent_int8_layers, frozen_count)], seed)
    network = CtcNetwork(encoder, head, frozen_count, averaged_count, settings.int8)
    network.gradient_checkpointing = recipe.training.gradient_checkpointing
    return network, labels
