"""The cached training stages of one CTC network, which full training, retraining and self-training share."""

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from fewhours.corpus import Clip
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.models.ctc_network import CtcNetwork
from fewhours.text import Alphabet
from fewhours.training.ctc import CtcObjective, compute_clip_log_probs
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.history import History
from fewhours.training.loop import fit_objective
from fewhours.training.settings import AugmentSettings, Recipe, TrainingSettings
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.dev_search import DevLogProbs, DevResult, tune_on_dev
from fewhours.workflows.train.lora import select_short_clips, use_trainable_top_layers
from fewhours.workflows.train.stages import make_training_key, open_frozen_cache, open_stage


def fix_epoch_count(settings: TrainingSettings, epoch_count: int, clips: Sequence[Clip]) -> TrainingSettings:
    """Return settings for exactly `epoch_count` epochs; only smaller batches approach `min_steps`."""
    settings = settings.model_copy(update={"epochs": epoch_count}).shrink_batches(sum_duration_seconds(clips))
    return settings.model_copy(update={"min_steps": 0})


@dataclass
class CtcStages:
    """Each stage updates `network` in place, and is keyed by the weights that it starts from."""

    network: CtcNetwork
    alphabet: Alphabet
    """The characters, followed by any language tags."""
    data: TrainingData
    recipe: Recipe
    first_lora_layer: int
    """0 without LoRA fine-tuning."""
    lower_cache: FrozenCache
    """The output of the layers that no stage trains."""

    @property
    def dev_clips(self) -> list[Clip]:
        return list_clips(self.data, "dev")

    @contextmanager
    def open_features(self, clips: Sequence[Clip]) -> Generator[FrozenCache]:
        """Yield the output of the frozen stage, with its current weights, for `clips`."""
        lower_network = self._fill_lower_cache(clips)
        if not self.first_lora_layer:
            yield self.lower_cache
            return
        with open_frozen_cache(self.network) as cache:
            cache.fill_from(self.lower_cache, lower_network, clips)
            yield cache

    def train_head(
        self,
        clips: Sequence[Clip],
        settings: TrainingSettings,
        augmentation: AugmentSettings | None = None,
        *,
        is_new_head: bool = False,
    ) -> History:
        """Train the head, and the layers above `encoder.frozen` if there are any."""
        augmentation = augmentation or self.recipe.augment
        stage = self._open_stage("ctc", clips, settings, augmentation)
        with self.open_features([*clips, *self.dev_clips]) as cache:
            objective = CtcObjective(self.network, self.alphabet, cache, clips, self.dev_clips, augmentation)
            if is_new_head and self.network.head.config.blocks:
                objective.initialize_head()
            with stage as directory:
                return fit_objective(objective, settings, directory)

    def train_lora(self, clips: Sequence[Clip], settings: TrainingSettings) -> History:
        """Train the head and LoRA adapters, which are merged even if `TrainingFailedError` is raised."""
        recipe, clips = self.recipe, select_short_clips(clips)
        augmentation = recipe.lora.to_augment_settings(recipe.augment)
        self._fill_lower_cache([*clips, *self.dev_clips])
        objective = CtcObjective(
            self.network, self.alphabet, self.lower_cache, clips, self.dev_clips, augmentation
        )
        with (
            self._open_stage("lora", clips, settings, augmentation, recipe.lora.model_dump()) as directory,
            use_trainable_top_layers(self.network, self.first_lora_layer, recipe),
        ):
            return fit_objective(objective, settings, directory)

    def compute_dev_log_probs(self) -> DevLogProbs:
        with self.open_features(self.dev_clips) as cache:
            return {
                language_code: compute_clip_log_probs(self.network.eval(), cache, language.split.dev)
                for language_code, language in self.data.items()
            }

    def tune_on_dev(self) -> DevResult:
        return tune_on_dev(
            self.data, self.alphabet.labels, self.compute_dev_log_probs(), self.recipe.decoding
        )

    def copy_weights(self) -> dict[str, Tensor]:
        """Return a copy of every weight that a stage can change."""
        weights = self._get_trained_modules().state_dict()
        return {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def restore_weights(self, weights: dict[str, Tensor]) -> None:
        self._get_trained_modules().load_state_dict(weights)

    def _get_trained_modules(self) -> nn.Module:
        network = self.network
        first_layer = self.first_lora_layer or network.frozen_layer_count
        return nn.ModuleList([network.encoder.layers[first_layer:], network.head]) if first_layer else network

    def _fill_lower_cache(self, clips: Sequence[Clip]) -> CtcNetwork:
        lower_network = self.network.eval().split_at_layer(
            self.first_lora_layer or self.network.frozen_layer_count
        )
        self.lower_cache.fill(lower_network, clips)
        return lower_network

    def _open_stage(
        self,
        name: str,
        clips: Sequence[Clip],
        settings: TrainingSettings,
        augmentation: AugmentSettings,
        *inputs: object,
    ) -> AbstractContextManager[Path]:
        examples = [(clip.digest, clip.text, clip.utterance.language) for clip in clips]
        inputs += self.network.to_config(), settings.model_dump(), augmentation.model_dump()
        return open_stage(
            make_training_key(name, self.network, self.data, self.alphabet.labels, examples, *inputs)
        )
