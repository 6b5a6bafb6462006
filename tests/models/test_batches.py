import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from tiny import create_tiny_model, save_tiny_ctc_checkpoint, synthesize_tones
from tiny_whisper import save_tiny_whisper_checkpoint

import fewhours
from fewhours.models import batching
from fewhours.models.batching import DynamicBatcher
from fewhours.models.pretrained_ctc import PretrainedCtcNetwork
from fewhours.models.whisper.step_batching import StepRequest, run_step_batch

CLIPS = [np.resize(synthesize_tones("muk ika"), length) for length in (16_000, 100, 70_001, 16_160)]


def submit_during_first_batch(run_batch, items):
    """Submit the other items while the first is running; return each item's future, and the batches."""
    started, batches = threading.Event(), []

    def run_when_queue_is_full(batch):
        started.set()
        while not batches and batcher.queue.qsize() < len(items) - 1:
            threading.Event().wait(0.001)
        batches.append(sorted(batch))
        return run_batch(batch)

    batcher = DynamicBatcher(run_when_queue_is_full)
    with ThreadPoolExecutor(len(items)) as pool:
        first_future = pool.submit(batcher, items[0])
        started.wait()
        futures = [first_future, *(pool.submit(batcher, item) for item in items[1:])]
    return futures, batches


def test_queued_items_run_as_one_batch_with_separate_results():
    futures, batches = submit_during_first_batch(lambda batch: [-item for item in batch], [1, 2, 3, 4])
    assert [future.result() for future in futures] == [-1, -2, -3, -4]
    assert batches == [[1], [2, 3, 4]]


def test_exception_propagates_only_to_its_batch():
    futures, _ = submit_during_first_batch(lambda batch: [1 / item for item in batch], [1, 0, 2])
    assert futures[0].result() == 1
    for future in futures[1:]:
        with pytest.raises(ZeroDivisionError):
            future.result()


@pytest.mark.parametrize("family", ["wav2vec2", "xls-r", "w2v-bert"])
@torch.no_grad()
def test_batched_checkpoint_matches_single_clips(tmp_path, family):
    save_tiny_ctc_checkpoint(tmp_path)
    config = create_tiny_model(family).config
    config.vocab_size = 8
    transformers.AutoModelForCTC.from_config(config).save_pretrained(tmp_path)
    if family == "w2v-bert":
        transformers.SeamlessM4TFeatureExtractor().save_pretrained(tmp_path)
    network = PretrainedCtcNetwork(tmp_path)
    expected = [network.compute_batch_log_probs([clip])[0] for clip in CLIPS]
    torch.testing.assert_close(network.compute_batch_log_probs(CLIPS), expected, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def whisper_checkpoint(tmp_path_factory):
    return save_tiny_whisper_checkpoint(tmp_path_factory.mktemp("whisper"), max_positions=16)


@torch.inference_mode()
def test_batched_decoder_step_matches_single_clips_with_different_shapes(whisper_checkpoint):
    runner = fewhours.load(whisper_checkpoint, "sw", runtime="torch", device="cpu").model
    runner.network.window, rng, requests = "clip", np.random.default_rng(0), []
    for clip, (row_count, position_count) in zip(CLIPS, [(1, 4), (3, 1), (2, 7), (3, 7)], strict=True):
        cross_attention_cache, _ = runner.encode(clip)
        tokens = rng.integers(200, size=(row_count, position_count + 1))
        _, cache = runner.step(tokens[:, :-1], cross_attention_cache, None, [])
        requests.append(StepRequest(tokens[:, -1:], cross_attention_cache, cache))
    expected = [runner.step(*request, range(len(request.tokens))) for request in requests]
    torch.testing.assert_close(run_step_batch(runner.network.decoder, requests), expected, atol=1e-4, rtol=0)


def test_batched_whisper_recognizer_gives_same_text(whisper_checkpoint, monkeypatch):
    def load_transcriber():
        recognizer = fewhours.load(whisper_checkpoint, "sw", runtime="torch", device="cpu", beam=3)
        return lambda clip: recognizer.transcribe(clip).text

    expected = list(map(load_transcriber(), CLIPS))
    monkeypatch.setattr(batching, "UNBATCHED_DEVICE_TYPES", set())
    with ThreadPoolExecutor(len(CLIPS)) as pool:
        assert list(pool.map(load_transcriber(), CLIPS)) == expected
    assert any(expected)
