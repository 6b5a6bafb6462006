"""Small CTC recognizers that train in about a minute, for alignment and for ranking transcripts."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.errors import UserError
from fewhours.execution.progress import track_progress
from fewhours.fileio.cache import trim_cache
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import get_default_device
from fewhours.models.head import CtcHead
from fewhours.text import Alphabet
from fewhours.training.batching import count_steps_per_epoch, plan_epoch
from fewhours.training.ctc import CtcObjective, find_ctc_exclusion_reason
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.settings import Recipe
from fewhours.training.trainer import Trainer
from fewhours.workflows.train.ctc import build_ctc_network
from fewhours.workflows.train.stages import open_frozen_cache

RECIPE = Recipe.model_validate(
    {
        "model": "openai/whisper-base",
        "encoder": {"layers": 5, "frozen": "100%", "averaged": 2},
        "head": {"blocks": 2, "width": 192, "channel_dropout": 0.2},
        "augment": {"stretch": 0, "mix": 0, "time_mask": 0.1, "consistency": 0},
        "training": {"epochs": 6, "least_steps": 500, "batch_seconds": 30, "learning_rate": 4e-3},
    }
)
# A head needs a few minutes of audio; more than the maximum only adds training time.
MIN_TRAINING_SECONDS = 3 * 60
MAX_TRAINING_SECONDS = 45 * 60


class HeadTrainer:
    """Trains successive heads on one frozen encoder."""

    def __init__(self, network: CtcNetwork, alphabet: Alphabet, cache: FrozenCache) -> None:
        self.network, self.alphabet, self.cache = network, alphabet, cache

    def train_head(self, clips: Sequence[Clip], stage: str) -> None:
        """Replace the head of `network` with one trained on up to `MAX_TRAINING_SECONDS` of `clips`."""
        network, settings = self.network, RECIPE.training
        trainable_clips = [clip for clip in clips if not find_ctc_exclusion_reason(clip, network, False)]
        if not (sample := sample_by_duration(trainable_clips, MAX_TRAINING_SECONDS)):
            raise UserError(
                "Every transcript is too long for its audio. Check the text column and the times.",
                code="no_trainable_clips",
            )
        self.cache.fill(network, sample)
        network.head = CtcHead(network.encoder.hidden_size, len(self.alphabet), network.head.config).to(
            network.device
        )
        objective = CtcObjective(network, self.alphabet, self.cache, sample, [], RECIPE.augment)
        objective.initialize_head()
        step_counts = count_steps_per_epoch(objective, settings)
        trainer = Trainer(objective, settings, sum(step_counts))
        with track_progress(stage, sum(step_counts)) as advance:
            for epoch_index in range(len(step_counts)):
                for _ in trainer.run_steps(
                    plan_epoch(objective, settings, epoch_index), sum(step_counts[:epoch_index])
                ):
                    advance(1)
        objective.eval()


@contextmanager
def open_head_trainer(clips: Sequence[Clip]) -> Generator[HeadTrainer]:
    """Yield a head trainer whose alphabet covers `clips`. The frozen features are cached between runs."""
    network, _ = build_ctc_network(RECIPE)
    with open_frozen_cache(network) as cache:
        yield HeadTrainer(
            network.to(get_default_device()), Alphabet.from_texts(clip.text for clip in clips), cache
        )
    trim_cache()
