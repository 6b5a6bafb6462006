"""Retraining a model on a larger corpus of its own languages: a short schedule, and a check against it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.corpus.totals import format_clip_total, sum_duration_seconds
from fewhours.decoding import Decoder, Weights
from fewhours.execution.progress import logger
from fewhours.lm import LanguageModel
from fewhours.messages import format_count
from fewhours.model_store.directory import ModelDirectory
from fewhours.text import Alphabet, decompose_hangul
from fewhours.training.ctc import format_language_tag
from fewhours.training.distributed import run_on_main_process
from fewhours.training.history import History
from fewhours.training.settings import Recipe
from fewhours.vad.chunking import MAX_CHUNK_SECONDS
from fewhours.workflows.train.ctc_stages import CtcStages, fix_epoch_count
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.dev_search import DevLogProbs, DevResult, score_dev
from fewhours.workflows.train.lora import is_mostly_short, select_short_clips
from fewhours.workflows.train.summary import FitSummary, RetrainingSummary, hash_example, read_fit_summary

# A new character that is this frequent needs the head's full schedule.
MIN_FREQUENT_CHARACTER_COUNT = 10
# With less replay, the network would overfit a few new clips.
MIN_REPLAY_SECONDS = 300
# Without LoRA, the head trains for this fraction of its epochs, at this fraction of its learning rate.
HEAD_SCHEDULE_FRACTION = 0.25


def is_same_task(parent: ModelDirectory, data: TrainingData, recipe: Recipe) -> bool:
    """Return whether `parent` recognizes exactly the languages of `data`. Otherwise training is transfer."""
    has_tags = format_language_tag(next(iter(data))) in parent.config.labels
    return parent.config.languages.keys() == data.keys() and has_tags == recipe.language_tags


class Retraining:
    """Construct it while the network of `stages` has the weights and the labels of `parent`."""

    def __init__(self, parent: ModelDirectory, stages: CtcStages) -> None:
        self.parent, self.stages, self.parent_summary = parent, stages, read_fit_summary(parent)
        self.parent_weights = stages.copy_weights()
        trained_digests = {digest for digest, split in parent.read_clip_splits().items() if split == "train"}
        train, recorded_hashes = list_clips(stages.data, "train"), self.parent_summary.learned_examples
        learned_hashes = set(map(hash_example, train) if recorded_hashes is None else recorded_hashes)
        self.old_clips, self.new_clips = list[Clip](), list[Clip]()
        for clip in train:
            is_learned = clip.digest in trained_digests and hash_example(clip) in learned_hashes
            (self.old_clips if is_learned else self.new_clips).append(clip)
        self.is_short = self._allows_short_schedule(train)
        self.parent_result = None
        if trained_digests.isdisjoint(clip.digest for clip in stages.dev_clips):
            self.parent_result = run_on_main_process(
                partial(self._score_parent, stages.compute_dev_log_probs())
            )

    def run_short_schedule(self) -> History:
        """Train on the new clips and a sample of the old ones, from the cache of the lower layers."""
        stages, recipe = self.stages, self.stages.recipe
        replay_seconds = max(
            recipe.retraining.replay * sum_duration_seconds(self.new_clips), MIN_REPLAY_SECONDS
        )
        old_clips, new_clips = map(self._select_trainable, (self.old_clips, self.new_clips))
        # The seed includes the corpus size, so that successive retrainings replay different clips.
        replayed = sample_by_duration(old_clips, replay_seconds, recipe.training.seed + len(old_clips))
        logger.info(
            "Retraining on %s of new speech, and replaying %s.",
            *map(format_clip_total, (new_clips, replayed)),
        )
        if omitted_count := len(self.new_clips) - len(new_clips):
            logger.warning(
                "The short schedule omits %s over %d s. Set retraining.max_new_fraction=0 to include them.",
                *(format_count(omitted_count, "new clip"), MAX_CHUNK_SECONDS),
            )
        clips = [*new_clips * recipe.retraining.repeats, *replayed]
        if stages.first_lora_layer:
            settings = recipe.lora.to_training_settings(recipe.training)
            return stages.train_lora(clips, fix_epoch_count(settings, 1, clips))
        overrides = {
            "epochs": max(round(HEAD_SCHEDULE_FRACTION * recipe.training.epochs), 1),
            "min_steps": 0,
            "learning_rate": HEAD_SCHEDULE_FRACTION * recipe.training.learning_rate,
        }
        return stages.train_head(clips, recipe.training.model_copy(update=overrides))

    def revert_if_worse(self, result: DevResult, summary: FitSummary) -> tuple[DevResult, FitSummary]:
        """Fall back to the parent's network, and then to its LM too, until dev is no worse."""
        stages, parent_result = self.stages, self.parent_result
        retraining = RetrainingSummary(
            "short" if self.is_short else "full",
            round(sum_duration_seconds(self.new_clips), 1),
            parent_result.wer if parent_result else None,
        )
        learned_clips = self._select_trainable(self.new_clips) if self.is_short else self.new_clips
        if parent_result and result.is_worse_than(parent_result):
            logger.info("Dev WER is %.1f against the starting model's %.1f.", result.wer, parent_result.wer)
            parent_labels = tuple(self.parent.config.labels)
            stages.network.head.remap_labels(stages.alphabet.labels, parent_labels)
            stages.network.to(stages.network.device)
            stages.alphabet = Alphabet(parent_labels)
            stages.restore_weights(self.parent_weights)
            retraining, learned_clips = replace(retraining, kept_from_parent="network"), []
            if (result := stages.tune_on_dev()).is_worse_than(parent_result):
                result = parent_result
                retraining = replace(retraining, kept_from_parent="network and language model")
            rounds = [
                replace(item, is_kept=item.is_kept and item.component not in retraining.kept_from_parent)
                for item in summary.self_training or ()
            ]
            summary = replace(summary, self_training=summary.self_training and rounds)
        if self.is_short or retraining.kept_from_parent != "nothing":
            summary = replace(summary, full_schedule_seconds=self._get_full_schedule_seconds())
        return result, replace(
            summary,
            retraining=retraining,
            learning_curves=self.parent_summary.learning_curves,
            learned_examples=sorted(map(hash_example, [*self.old_clips, *learned_clips])),
        )

    def _select_trainable(self, clips: list[Clip]) -> list[Clip]:
        """Return the clips that the short schedule can use. The others stay new until a full schedule."""
        return select_short_clips(clips) if self.stages.first_lora_layer else clips

    def _get_full_schedule_seconds(self) -> float:
        old_seconds = round(sum_duration_seconds(self.old_clips), 1)
        return min(self.parent_summary.full_schedule_seconds or old_seconds, old_seconds)

    def _allows_short_schedule(self, train: Sequence[Clip]) -> bool:
        """Growth is counted from the last full schedule, so that many small additions also lead to one."""
        if self.stages.first_lora_layer and not is_mostly_short(self.new_clips):
            return False  # LoRA fine-tuning would omit most of the new speech.
        new_fraction = max(1 - self._get_full_schedule_seconds() / sum_duration_seconds(train), 0)
        character_counts = Counter("".join(decompose_hangul(clip.text) for clip in train))
        return new_fraction < self.stages.recipe.retraining.max_new_fraction and all(
            count < MIN_FREQUENT_CHARACTER_COUNT or character in self.parent.config.labels
            for character, count in character_counts.items()
        )

    def _score_parent(self, log_probs: DevLogProbs) -> DevResult:
        """Score the parent as it is stored, but without its LM if the recipe has none."""
        parent, languages, rates = self.parent, {}, []
        for language_code, language in self.stages.data.items():
            overrides: dict[str, object] = {"normalizer": language.normalizer.to_dict()}
            config, decoder = parent.config.languages[language_code], Decoder(parent.config.labels)
            if config.decoder_weights and self.stages.recipe.decoding.lm == "none":
                overrides |= {"decoder_weights": None, "calibration": None}
            elif config.decoder_weights:
                lm = LanguageModel.load(parent.verify_file(parent.get_lm_path(language_code).name))
                decoder = Decoder(parent.config.labels, lm, weights=Weights(**config.decoder_weights))
            languages[language_code] = config.model_copy(update=overrides)
            rates.append(score_dev(decoder, config.beam, language, log_probs[language_code]))
        return DevResult.from_rates(languages, rates)
