"""The training loop, which is independent of the objective."""

import math
import signal
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from fewhours.errors import CancelledError, UserError
from fewhours.execution.progress import get_monitor, logger, track_progress
from fewhours.training.batching import count_steps_per_epoch, plan_epoch
from fewhours.training.checkpoint import Checkpoint
from fewhours.training.distributed import all_gather
from fewhours.training.history import Epoch, History
from fewhours.training.objective import Objective
from fewhours.training.settings import TrainingSettings
from fewhours.training.trainer import DivergenceError, Trainer

CHECKPOINT_INTERVAL_SECONDS = 600
MAX_LOGGED_EPOCHS = 16


class TrainingFailedError(UserError):
    """Training diverged or collapsed before any epoch gave a usable model."""


def fit_objective(objective: Objective, settings: TrainingSettings, directory: Path) -> History:
    """Train `objective`, and leave it with the weights of its best epoch on dev.

    The checkpoint is in `directory`, and a second call resumes from it. Ctrl-C, SIGTERM and cancellation
    through the monitor save a checkpoint after the current step.
    """
    loop = _TrainingLoop(objective, settings.shrink_batches(sum(objective.durations)), directory)
    history = loop.progress.history
    if not loop.is_finished:
        loop.run_epochs()
    if history.stop_reason:
        if not history.epochs or history.best.dev.collapse_reason:
            raise TrainingFailedError(
                f"Training stopped {history.stop_reason}. Run `fewhours corpus check`, "
                "lower the learning rates, or set training.precision=fp32.",
                code="training_failed",
            )
        logger.warning("Training stopped %s. Keeping epoch %d.", history.stop_reason, history.best.number)
    loop.checkpoint.restore_best()
    objective.eval()
    return history


class _TrainingLoop:
    def __init__(self, objective: Objective, settings: TrainingSettings, directory: Path) -> None:
        self.objective, self.settings, self.log_directory = objective, settings, directory / "tensorboard"
        self.checkpoint = Checkpoint(directory, objective)
        self.progress = self.checkpoint.read_progress()
        step_counts = count_steps_per_epoch(objective, settings)
        self.epoch_count, self.total_steps = len(step_counts), sum(step_counts)

    @property
    def is_finished(self) -> bool:
        history = self.progress.history
        return bool(history.stop_reason) or len(history.epochs) == self.epoch_count

    def run_epochs(self) -> None:
        progress, trainer_state = self.progress, self.checkpoint.restore_last()
        trainer = Trainer(self.objective, self.settings, self.total_steps, self.log_directory)
        if trainer_state:
            logger.info("Resuming from step %d.", progress.step_count)
            trainer.load_state(trainer_state)
        logger.info("Training for %d epochs. TensorBoard logs: %s", self.epoch_count, self.log_directory)
        try:
            with (
                track_progress(
                    "Training", self.total_steps - progress.step_count, cancellable=False
                ) as advance,
                _defer_interrupts() as interrupt_event,
            ):
                while not self.is_finished:
                    self._train_epoch(trainer, advance, interrupt_event)
        except DivergenceError:
            cause = "the loss or a weight is not finite"
            progress.history.stop_reason = f"at step {progress.step_count + 1}, because {cause}"
            self.checkpoint.save(progress, None)
        finally:
            for tracker in trainer.accelerator.trackers:
                tracker.finish()

    def _train_epoch(
        self, trainer: Trainer, advance: Callable[[float], None], interrupt_event: threading.Event
    ) -> None:
        progress = self.progress
        save_time = time.monotonic()
        start_time = save_time - progress.elapsed_seconds
        steps = plan_epoch(self.objective, self.settings, len(progress.history.epochs))
        for loss in trainer.run_steps(steps[len(progress.step_losses) :], progress.step_count):
            progress.step_losses.append(loss)
            progress.elapsed_seconds = time.monotonic() - start_time
            trainer.accelerator.log({"loss": loss}, step=progress.step_count)
            advance(1)
            local_flags = (
                interrupt_event.is_set(),
                get_monitor().is_cancelled(),
                time.monotonic() - save_time > CHECKPOINT_INTERVAL_SECONDS,
            )
            is_interrupted, is_cancelled, is_save_due = map(any, zip(*all_gather(local_flags), strict=True))
            if is_interrupted or is_cancelled or is_save_due:
                trainer.sync_objective()
                self.checkpoint.save(progress, trainer.get_state())
                save_time = time.monotonic()
            if is_interrupted or is_cancelled:
                logger.warning("Stopped at step %d. The same command resumes from it.", progress.step_count)
                raise KeyboardInterrupt if is_interrupted else CancelledError
        self._validate_epoch(trainer, start_time)

    def _validate_epoch(self, trainer: Trainer, start_time: float) -> None:
        progress, history = self.progress, self.progress.history
        trainer.sync_objective()
        validation = self.objective.eval().validate()
        if math.isnan(validation.loss):
            raise DivergenceError
        progress.elapsed_seconds = time.monotonic() - start_time
        mean_loss = fmean(progress.step_losses)
        epoch = Epoch(
            len(history.epochs) + 1, progress.step_count, progress.elapsed_seconds, mean_loss, validation
        )
        history.epochs.append(epoch)
        progress.step_losses.clear()
        history.stop_reason = self._detect_persistent_collapse()
        self.checkpoint.save(progress, None if self.is_finished else trainer.get_state())
        metrics = {
            f"dev/{name}": value for name, value in validation.to_dict().items() if isinstance(value, float)
        }
        trainer.accelerator.log(metrics, step=epoch.step)
        if self.is_finished or epoch.number % math.ceil(self.epoch_count / MAX_LOGGED_EPOCHS) == 0:
            logger.info(
                "Epoch %d of %d: loss %.3f, %s", epoch.number, self.epoch_count, mean_loss, validation
            )

    def _detect_persistent_collapse(self) -> str | None:
        *previous_epochs, last_epoch = self.progress.history.epochs
        valid_steps = [epoch.step for epoch in previous_epochs if not epoch.dev.collapse_reason]
        # A long run at a low learning rate can take longer to leave the all-blank plateau.
        timeout_steps = self.objective.collapse_timeout_steps
        timeout_steps = timeout_steps and max(timeout_steps, self.total_steps // 4)
        warmup_steps = min(self.settings.count_warmup_steps(self.total_steps), self.total_steps)
        collapse_reason = last_epoch.dev.collapse_reason
        if collapse_reason and last_epoch.step - max([warmup_steps, *valid_steps]) >= timeout_steps:
            return f"after epoch {last_epoch.number}, because {collapse_reason}"
        return None


@contextmanager
def _defer_interrupts() -> Generator[threading.Event]:
    """Yield an event that SIGINT or SIGTERM sets instead of raising. A second SIGINT raises at once."""
    interrupt_event = threading.Event()

    def handle_signal(signal_number: int, _: object) -> None:
        if interrupt_event.is_set() and signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        interrupt_event.set()

    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in signal_numbers
    }
    try:
        yield interrupt_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    if interrupt_event.is_set():
        raise KeyboardInterrupt
