"""The output of the frozen layers for each clip, computed once and cached on disk."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from fewhours.corpus import Clip
from fewhours.corpus.totals import sum_duration_seconds
from fewhours.execution.progress import track_progress
from fewhours.fileio.writing import write_atomically
from fewhours.models.batching import batch_concurrent_calls
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import map_in_threads
from fewhours.training.distributed import get_shard, run_on_main_process, wait_for_all_processes
from fewhours.vad.chunking import split_audio

_CHECKSUM_KEY = "crc32"


class FrozenCache:
    """One file per clip, named by its audio digest, so the cache survives moving or extending a corpus.

    Checksums are verified once, when the cache is filled, so that reads during training stay zero-copy.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._verified_digests: set[str] = set()

    def fill(self, network: CtcNetwork, clips: Sequence[Clip]) -> None:
        """Compute the features of each clip whose file is absent or corrupt."""
        run_chunk = batch_concurrent_calls(network.run_frozen_batch, network.device)

        def compute_chunks(clip: Clip) -> list[Tensor]:
            return [run_chunk(chunk.samples) for chunk in split_audio([clip.utterance.load()])]

        self._fill_missing(compute_chunks, clips, "Running the frozen layers")

    def fill_from(self, lower_cache: FrozenCache, lower_network: CtcNetwork, clips: Sequence[Clip]) -> None:
        """Like `fill` for all layers, starting from the features of `lower_network` in `lower_cache`."""
        run_chunk = batch_concurrent_calls(lower_network.run_remaining_layers, lower_network.device)

        def compute_chunks(clip: Clip) -> list[Tensor]:
            return list(map(run_chunk, lower_cache.read_chunks(clip)))

        self._fill_missing(compute_chunks, clips, "Running the top layers")

    def read_chunks(self, clip: Clip) -> list[Tensor]:
        return _list_chunks(load_file(self._get_path(clip)))

    def _fill_missing(
        self, compute_chunks: Callable[[Clip], list[Tensor]], clips: Sequence[Clip], stage: str
    ) -> None:
        def write_features(clip: Clip) -> float:
            chunks = [chunk.cpu() for chunk in compute_chunks(clip)]
            tensors = {str(index): chunk for index, chunk in enumerate(chunks)}
            with write_atomically(self._get_path(clip)) as temporary_path:
                temporary_path.write_bytes(save(tensors | {_CHECKSUM_KEY: _compute_checksum(chunks)}))
            return clip.duration_seconds

        clips_by_digest = {clip.digest: clip for clip in clips if clip.digest not in self._verified_digests}
        # One process lists the missing files, before any process starts to write them.
        missing_digests = run_on_main_process(
            lambda: [digest for digest, clip in clips_by_digest.items() if not self._is_valid(clip)]
        )
        shard = [clips_by_digest[digest] for digest in get_shard(missing_digests)]
        # Concurrent clips then need little padding, and no core is left with a long clip at the end.
        shard.sort(key=lambda clip: -clip.sample_count)
        with track_progress(stage, sum_duration_seconds(shard)) as advance:
            for duration_seconds in map_in_threads(write_features, shard):
                advance(duration_seconds)
        wait_for_all_processes()
        self._verified_digests.update(clips_by_digest)

    def _is_valid(self, clip: Clip) -> bool:
        try:
            tensors = load_file(self._get_path(clip))
            return torch.equal(tensors[_CHECKSUM_KEY], _compute_checksum(_list_chunks(tensors)))
        except OSError, SafetensorError, KeyError:
            return False

    def _get_path(self, clip: Clip) -> Path:
        return self.directory / f"{clip.digest}.safetensors"


def _list_chunks(tensors: dict[str, Tensor]) -> list[Tensor]:
    return [tensors[str(index)] for index in range(len(tensors) - 1)]


def _compute_checksum(chunks: list[Tensor]) -> Tensor:
    return torch.tensor([zlib.crc32(chunk.numpy().data, 1) for chunk in chunks])
