import signal

import numpy as np
import pytest
import torch

from fewhours import CancelledError, Monitor, UserError, use_monitor
from fewhours.training import augment
from fewhours.training.batching import count_steps_per_epoch, make_batches, sample_indices
from fewhours.training.history import Epoch, History, Validation
from fewhours.training.loop import fit_objective
from fewhours.training.objective import Objective
from fewhours.training.settings import TrainingSettings


class RegressionObjective(Objective):
    """Fits y = 2x. `validate` returns the scripted `dev_cers`, and raises at `interrupt_epoch`."""

    def __init__(self, dev_cers=(3, 2, 1), interrupt_epoch=None, dropout=0.2):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.dropout = torch.nn.Linear(1, 1), torch.nn.Dropout(dropout)
        self.durations, self.languages = [1.0] * 12, ["xx"] * 12
        self.dev_cers, self.interrupt_epoch, self.epoch_slopes = list(dev_cers), interrupt_epoch, []

    @property
    def slope(self):
        return self.linear.weight.item()

    def load_example(self, index, rng):
        return index / 10 + self.dropout.p * rng.normal()

    def count_targets(self, example):
        return 1

    def forward(self, examples):
        inputs = torch.tensor(examples)[:, None]
        return (self.linear(self.dropout(inputs)) - 2 * inputs).square().sum()

    def get_pretrained_parameters(self):
        return [self.linear.bias]

    def validate(self):
        self.epoch_slopes.append(self.slope)
        if len(self.epoch_slopes) == self.interrupt_epoch:
            raise KeyboardInterrupt
        return Validation(0.0, 0.0, self.dev_cers.pop(0))


def record_steps(objective, callback_index=None, callback=None):
    """Return a list that grows at each step, and call `callback` before the step `callback_index`."""
    step_indices = []

    def record_step(*_):
        if len(step_indices) == callback_index:
            callback()
        step_indices.append(len(step_indices))

    objective.register_forward_pre_hook(record_step)
    return step_indices


def make_settings(**overrides):
    defaults = {"epochs": 3, "least_steps": 0, "batch_clips": 4, "learning_rate": 0.05, "precision": "fp32"}
    return TrainingSettings(**defaults | overrides)


def test_fit_restores_weights_of_best_dev_epoch(tmp_path):
    objective = RegressionObjective(dev_cers=(5, 1, 3))
    assert fit_objective(objective, make_settings(), tmp_path).best.number == 2
    assert objective.slope == objective.epoch_slopes[1] != objective.epoch_slopes[2]


def test_resumed_run_matches_uninterrupted_run(tmp_path):
    expected, resumed, finished = (RegressionObjective(dev_cers) for dev_cers in ((3, 2, 1), (2, 1), ()))
    fit_objective(expected, make_settings(), tmp_path / "expected")
    with pytest.raises(KeyboardInterrupt):
        fit_objective(RegressionObjective(interrupt_epoch=2), make_settings(), tmp_path)
    assert len(fit_objective(resumed, make_settings(), tmp_path).epochs) == 3
    fit_objective(finished, make_settings(), tmp_path)
    assert expected.slope == resumed.slope == finished.slope


@pytest.mark.parametrize("corruption", ["empty", "truncated", "zeroed_weight"])
def test_corrupt_checkpoint_is_recomputed(tmp_path, corruption):
    expected, actual, path = RegressionObjective(), RegressionObjective(), tmp_path / "checkpoint.pt"
    fit_objective(expected, make_settings(), tmp_path)
    content, weight_bytes = path.read_bytes(), np.float32(expected.slope).tobytes()
    corruptions = {
        "empty": b"",
        "truncated": content[: len(content) // 2],
        "zeroed_weight": content.replace(weight_bytes, bytes(4)),
    }
    assert corruptions[corruption] != content
    path.write_bytes(corruptions[corruption])
    fit_objective(actual, make_settings(), tmp_path)
    assert actual.slope == expected.slope


def test_gradient_accumulation_equals_one_large_batch(tmp_path):
    large_batch, accumulated = RegressionObjective(dropout=0), RegressionObjective(dropout=0)
    fit_objective(large_batch, make_settings(batch_clips=12), tmp_path / "large")
    fit_objective(accumulated, make_settings(batch_clips=5, accumulate=3), tmp_path / "accumulated")
    assert accumulated.slope == pytest.approx(large_batch.slope, abs=1e-6)


def test_pretrained_parameters_use_pretrained_learning_rate(tmp_path):
    objective, initial = RegressionObjective(), RegressionObjective()
    fit_objective(objective, make_settings(pretrained_learning_rate=1e-6), tmp_path)
    assert (objective.linear.bias - initial.linear.bias).abs() < 1e-4 < objective.slope - initial.slope


def test_nan_loss_in_first_epoch_raises(tmp_path):
    objective = RegressionObjective()
    objective.linear.weight.data.fill_(float("nan"))
    with pytest.raises(UserError) as error:
        fit_objective(objective, make_settings(), tmp_path)
    assert error.value.code == "training_failed" and not objective.epoch_slopes


def test_nan_weight_in_later_epoch_restores_last_valid_epoch(tmp_path):
    objective = RegressionObjective()
    record_steps(objective, 4, lambda: objective.linear.bias.data.fill_(float("nan")))
    history = fit_objective(objective, make_settings(), tmp_path)
    assert "step 5" in history.stop_reason and len(history.epochs) == len(history.list_warnings()) == 1
    assert objective.slope == objective.epoch_slopes[0] and objective.linear.bias.isfinite()


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, None], ids=["int", "term", "monitor"]
)
def test_interrupt_or_cancellation_checkpoints_current_step(tmp_path, signal_number):
    settings, monitor = make_settings(epochs=2), Monitor()
    expected, interrupted, resumed = RegressionObjective(), RegressionObjective(), RegressionObjective((2,))
    expected_history = fit_objective(expected, settings, tmp_path / "expected")

    def request_stop():
        if signal_number:
            signal.raise_signal(signal_number)
        else:
            monitor.is_cancelled = lambda: True

    record_steps(interrupted, 3, request_stop)
    with use_monitor(monitor), pytest.raises(KeyboardInterrupt if signal_number else CancelledError):
        fit_objective(interrupted, settings, tmp_path)
    step_indices = record_steps(resumed)
    history = fit_objective(resumed, settings, tmp_path)
    assert len(step_indices) == 2 and resumed.slope == expected.slope
    assert history.epochs[1].loss == expected_history.epochs[1].loss
    assert list((tmp_path / "tensorboard").glob("events.*"))


def test_collapsed_epoch_stops_training_and_is_not_selected(tmp_path):
    objective = RegressionObjective()
    validations = [Validation(5.0, codebook_perplexity=90.0), Validation(0.0, 0, 0, 1.0, "collapsed")]
    objective.collapse_timeout_steps, objective.validate = 0, lambda: validations.pop(0)
    history = fit_objective(objective, make_settings(), tmp_path)
    assert (len(history.epochs), history.best.number) == (2, 1) and "collapsed" in history.stop_reason


def test_collapse_beyond_timeout_raises_without_valid_epoch(tmp_path):
    objective = RegressionObjective()
    objective.collapse_timeout_steps = 5
    objective.validate = lambda: Validation(3.0, 100, 100, collapse_reason="all blanks")
    step_indices = record_steps(objective)
    with pytest.raises(UserError) as error:
        fit_objective(objective, make_settings(), tmp_path)
    assert (error.value.code, len(step_indices)) == ("training_failed", 6)


def test_best_epoch_is_selected_from_last_stage():
    head_stage, lora_stage = (
        History([Epoch(1, 10, 5.0, 1.0, Validation(1.0, cer=cer))]) for cer in (3.0, 4.0)
    )
    history = head_stage.concatenate(lora_stage)
    assert (history.best.number, history.best.step, history.best.elapsed_seconds) == (2, 20, 10.0)


def test_epochs_are_added_to_reach_min_steps():
    assert count_steps_per_epoch(RegressionObjective(), make_settings(least_steps=14)) == [3] * 5


@pytest.mark.parametrize("seed", range(20))
def test_batches_partition_clips_within_size_limits(seed):
    rng = np.random.default_rng(seed)
    durations = rng.lognormal(1.5, 1, rng.integers(1, 200))
    batches = make_batches(
        range(len(durations)), durations, make_settings(batch_seconds=20, batch_clips=8), rng
    )
    assert sorted(index for batch in batches for index in batch) == list(range(len(durations)))
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= 8 and len(batch) * durations[batch].max() <= 20)


@pytest.mark.parametrize(("balance", "expected_count"), [(0, 10), (0.5, 25), (1, 50)])
def test_balance_oversamples_minority_language_uniformly(balance, expected_count):
    indices = sample_indices(["dv"] * 10 + ["si"] * 90, balance, np.random.default_rng(0))
    counts = np.bincount(indices, minlength=100)
    assert (counts[:10].sum(), counts.sum(), counts[10:].max()) == (expected_count, 100, 1)
    assert np.ptp(counts[:10]) <= 1


def test_augmentations_apply_requested_magnitude():
    frames, rng = torch.arange(2000.0)[:, None], np.random.default_rng(0)
    stretched = augment.stretch_time(frames, 1.2)[:, 0]
    assert len(stretched) == 2400 and stretched.unique().tolist() == frames[:, 0].tolist()
    masked_fraction = (augment.mask_time(frames, 0.2, 4, rng) != frames).float().mean().item()
    assert masked_fraction == pytest.approx(0.19, abs=0.04)
    mixed = augment.mix_background(frames, torch.tensor([[9.0], [11.0]]), 0.5, rng)
    assert (mixed - frames).unique().tolist() == [-0.5, 0.5]
