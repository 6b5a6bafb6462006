"""The Whisper pipeline: fitting the vocabulary, training, and tuning the joint search."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple, cast

import torch

from fewhours.corpus import Clip
from fewhours.decoding.joint import JointSearch, check_beam
from fewhours.errors import UserError
from fewhours.model_store import ModelSpec, resolve_model
from fewhours.model_store.directory import LanguageConfig, ModelDirectory, WhisperLanguageConfig
from fewhours.model_store.saving import save_model
from fewhours.models.devices import get_default_device, has_fast_bfloat16
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.models.whisper.pretrained import load_pretrained_whisper
from fewhours.models.whisper.runner import TorchWhisperRunner
from fewhours.text import Alphabet
from fewhours.text.morphs import MorphModel
from fewhours.text.tokenizer import PREFIX_LENGTH, DecoderTokenizer
from fewhours.text.vocabulary_fitting import extend_vocabulary, fit_vocabulary, map_source_tokens
from fewhours.training.ctc import find_ctc_exclusion_reason
from fewhours.training.history import History
from fewhours.training.loop import fit_objective
from fewhours.training.settings import DecodingSettings, Recipe
from fewhours.training.whisper import WhisperObjective, get_initial_joint_weights
from fewhours.vad.chunking import MAX_CHUNK_SECONDS
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.language_model import write_language_model
from fewhours.workflows.train.options import FitOptions
from fewhours.workflows.train.setting_checks import InactiveRule, JobContext
from fewhours.workflows.train.stages import make_training_key, open_frozen_cache, open_stage
from fewhours.workflows.train.summary import FitSummary
from fewhours.workflows.train.whisper_tuning import tune_searches


class WhisperVocabulary(NamedTuple):
    tokenizer: DecoderTokenizer
    alphabet: Alphabet
    has_new_tokens: bool


@dataclass(frozen=True)
class WhisperFitResult:
    network: WhisperNetwork
    vocabulary: WhisperVocabulary
    data: TrainingData
    decoding: DecodingSettings
    history: History
    summary: FitSummary = field(default_factory=FitSummary)

    def write_model(self, directory: ModelDirectory, base: ModelSpec) -> None:
        tokenizer, alphabet, _ = self.vocabulary
        languages = {
            language_code: self._write_language(directory, language_code) for language_code in self.data
        }
        save_model(directory, self.network, list(alphabet.labels), languages, base=base, tokenizer=tokenizer)

    def _write_language(self, directory: ModelDirectory, language_code: str) -> LanguageConfig:
        tokenizer, alphabet, _ = self.vocabulary
        language, settings, prefix = (
            self.data[language_code],
            self.decoding,
            tokenizer.build_prefix(language_code),
        )
        lm = write_language_model(directory.get_lm_path(language_code), language, alphabet, settings)
        model, joint_weights = (
            TorchWhisperRunner(self.network, has_fast_bfloat16()),
            get_initial_joint_weights(self.network),
        )
        initial_search = JointSearch(
            model, tokenizer, language.normalizer, alphabet.labels, None, joint_weights, settings.beam
        )
        with_lm, without_lm = tune_searches(
            model, initial_search, prefix, lm, settings.lm == "plain", language.split.dev
        )
        return LanguageConfig(
            normalizer=language.normalizer.to_dict(),
            decoder_weights=asdict(with_lm.lm_decoder.weights) if with_lm.lm_decoder else None,
            beam=settings.beam,
            whisper=WhisperLanguageConfig(
                prefix=prefix,
                joint_weights=asdict(with_lm.joint_weights),
                joint_weights_without_lm=asdict(without_lm.joint_weights),
                rescores=with_lm.is_rescoring,
                rescores_without_lm=without_lm.is_rescoring,
            ),
        )


class WhisperPipeline:
    """The recipe configures a checkpoint; a fewhours model keeps its own architecture and tokenizer."""

    FIXED_SETTINGS: ClassVar[Mapping[str, Any]] = {
        "augment.consistency": 0,
        "adapting.epochs": 0,
        "decoding.neural": False,
    }
    SUPPORTS_UNTRANSCRIBED_AUDIO: ClassVar[bool] = False

    def __init__(self, recipe: Recipe) -> None:
        spec = resolve_model(recipe.model)
        self.recipe, self.max_clip_seconds = recipe, MAX_CHUNK_SECONDS
        self.parent_labels = tuple(spec.directory.config.labels) if spec.directory else ()
        torch.manual_seed(recipe.training.seed)
        network, self.initial_tokenizer = (_load_parent if spec.directory else _load_checkpoint)(spec, recipe)
        network.freeze_layers(
            recipe.encoder.count_frozen_layers(len(network.encoder.layers)), recipe.encoder.int8
        )
        network.gradient_checkpointing = recipe.training.gradient_checkpointing
        network.decoder.gradient_checkpointing = recipe.training.gradient_checkpointing
        self.network = network

    @staticmethod
    def count_encoder_layers(recipe: Recipe, context: JobContext) -> int:
        return context.pretrained_layer_count

    @staticmethod
    def list_inactive_rules(recipe: Recipe, context: JobContext) -> Iterator[InactiveRule]:
        reason, inherited = "the objective is whisper", context.inherited_settings
        yield InactiveRule("encoder.layers", reason, ("100%", context.pretrained_layer_count))
        yield InactiveRule("encoder.averaged", reason, (1,))
        for key in ("language_tags", "augment.consistency", "adapting.epochs", "decoding.neural"):
            yield InactiveRule(key, reason, (0,))
        yield InactiveRule("adapting.*", reason)
        for pattern in ("pretraining.*", "self_training.*", "retraining.*"):
            yield InactiveRule(pattern, reason)
        settings = recipe.whisper
        has_extensions = any(
            inherited.get(f"whisper.{key}", getattr(settings, key)) for key in ("gates", "feedback")
        )
        if not (has_extensions or settings.ctc_loss or settings.lora_rank):
            yield InactiveRule("training.learning_rate", "no CTC head, gates, feedback or LoRA is trained")
        if inherited:
            if not inherited["head.width"]:
                yield InactiveRule("whisper.ctc_loss", "the starting model has no CTC head", (0,))
            return
        if not settings.ctc_loss:
            yield InactiveRule("head.*", "whisper.ctc_loss is 0", (0,))
        if not (settings.feedback or settings.auxiliary_loss):
            yield InactiveRule(
                "whisper.conditioning_layer", "whisper.feedback and whisper.auxiliary_loss are off"
            )
        if settings.vocabulary != "fitted":
            yield InactiveRule("whisper.learnt_pieces", "whisper.vocabulary is stock", (0,))

    @staticmethod
    def validate_beam(beam_width: int) -> None:
        check_beam(beam_width)

    def find_exclusion_reason(self, clip: Clip) -> str | None:
        if clip.duration_seconds > MAX_CHUNK_SECONDS:
            return f"its duration of {clip.duration_seconds:.1f} s exceeds {MAX_CHUNK_SECONDS} s; segment it"
        fits_vocabulary = not self.parent_labels and self.recipe.whisper.vocabulary == "fitted"
        if not (fits_vocabulary or self.initial_tokenizer.is_fitted):
            max_token_count = self.network.decoder.max_positions - PREFIX_LENGTH
            if (token_count := len(self.initial_tokenizer.encode(clip.text))) > max_token_count:
                return (
                    f"its transcript needs {token_count} tokens, over Whisper's {max_token_count}; segment it"
                )
        return find_ctc_exclusion_reason(clip, self.network, False)

    def fit(self, data: TrainingData, options: FitOptions) -> WhisperFitResult:
        """Only the CTC pipeline implements `options`; `validate_recipe` rejects untranscribed audio."""
        network, recipe = self.network, self.recipe
        train, dev = list_clips(data, "train"), list_clips(data, "dev")
        vocabulary = self.build_vocabulary([clip.text for clip in train], list(data))
        token_ids = [vocabulary.tokenizer.encode(clip.text) for clip in train]
        settings = recipe.model_dump(include={"head", "augment", "training", "whisper"})
        stage_key = make_training_key("whisper", network, data, token_ids, settings)
        network.to(get_default_device())
        with open_frozen_cache(network) as cache, open_stage(stage_key) as directory:
            cache.fill(network, [*train, *dev])
            objective = WhisperObjective(
                network, vocabulary.tokenizer, vocabulary.alphabet, cache, train, dev, recipe
            )
            if network.has_ctc and not self.parent_labels:
                objective.initialize_head()
            with network.use_lora_adapters(recipe.whisper.lora_rank, vocabulary.has_new_tokens):
                history = fit_objective(objective, recipe.training, directory)
        return WhisperFitResult(network, vocabulary, data, recipe.decoding, history)

    def build_vocabulary(self, texts: list[str], language_codes: list[str]) -> WhisperVocabulary:
        """Build the vocabulary for `texts`, and resize the network's embeddings and CTC head to it."""
        network, settings, tokenizer = self.network, self.recipe.whisper, self.initial_tokenizer
        if not self.parent_labels:
            tokenizer = DecoderTokenizer(
                tokenizer.backend, MorphModel.train(texts) if settings.morphs else None
            )
            if settings.vocabulary == "fitted":
                tokenizer = fit_vocabulary(tokenizer, texts, settings.max_learned_subwords)
        tokenizer = extend_vocabulary(tokenizer, texts, language_codes)
        network.decoder.remap_token_embeddings(map_source_tokens(tokenizer, self.initial_tokenizer))
        # Morph boundaries and a small vocabulary can lengthen a transcript beyond the original limit.
        network.decoder.extend_position_embeddings(
            PREFIX_LENGTH + max(len(tokenizer.encode(text)) for text in texts)
        )
        alphabet = Alphabet.from_texts([*self.parent_labels, " ", *texts])
        torch.manual_seed(self.recipe.training.seed)
        if network.has_ctc:
            network.head.remap_labels(self.parent_labels, alphabet.labels)
        return WhisperVocabulary(
            tokenizer, alphabet, tokenizer.vocabulary != self.initial_tokenizer.vocabulary
        )


def _load_parent(spec: ModelSpec, recipe: Recipe) -> tuple[WhisperNetwork, DecoderTokenizer]:
    network = cast(WhisperNetwork, spec.load_network())
    if network.has_ctc and not recipe.whisper.ctc_loss:
        raise UserError(
            f"{recipe.model} has a CTC head, so whisper.ctc_loss must be above 0. Set it to 0.5.",
            code="ctc_loss_required",
            parameter="whisper.ctc_loss",
        )
    return network, cast(DecoderTokenizer, spec.load_tokenizer())


def _load_checkpoint(spec: ModelSpec, recipe: Recipe) -> tuple[WhisperNetwork, DecoderTokenizer]:
    checkpoint, settings = load_pretrained_whisper(spec.download_weights()), recipe.whisper
    head_config = HeadConfig(**recipe.head.model_dump())
    head = CtcHead(checkpoint.model.config.d_model, 2, head_config) if settings.ctc_loss else None
    network = WhisperNetwork(checkpoint.model, head, settings.window)
    if settings.gates:
        network.decoder.add_gates()
    if settings.feedback:
        network.decoder.add_feedback()
    if settings.feedback or settings.auxiliary_loss:
        network.decoder.set_conditioning_layer(settings.conditioning_layer)
    return network, checkpoint.tokenizer
