"""Measuring the mean values of a decoder's attention gates."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from fewhours.errors import UserError
from fewhours.evaluation.result import Evaluation, LayerGates
from fewhours.execution.progress import track_progress
from fewhours.model_store import ModelSpec
from fewhours.text import Alphabet
from fewhours.vad.chunking import MAX_CHUNK_SECONDS


def measure_gates(spec: ModelSpec, evaluation: Evaluation) -> list[LayerGates]:
    """Average each attention gate of `spec` over the reference tokens, with teacher forcing."""
    model = spec.load(evaluation.normalizer.language, runtime="torch")
    runner, tokenizer, alphabet = model.runner, model.tokenizer, Alphabet(tuple(model.labels))
    prefix = model.prefix
    assert tokenizer is not None and prefix is not None
    clips = [
        clip
        for clip in evaluation.clips
        if 0 < clip.duration_seconds <= MAX_CHUNK_SECONDS and not alphabet.find_missing_characters(clip.text)
    ]
    if not clips:
        raise UserError(
            f"`gates` needs a clip of at most {MAX_CHUNK_SECONDS} s whose characters are all in the model's "
            "alphabet, and there is none.",
            code="no_clips_for_gates",
            parameter="gates",
        )
    values_by_gate: dict[nn.Module | None, list[float]] = defaultdict(list)

    def record_values(gate: nn.Module, _: Sequence[Tensor], output: Tensor) -> None:
        values_by_gate[gate] += output.flatten()[len(prefix) - 1 :].tolist()

    gates = [attention.gate for attention in runner.network.decoder.attention_modules]
    for gate in filter(None, gates):
        gate.register_forward_hook(record_values)
    with track_progress("Measuring gates", len(clips)) as advance:
        for clip in clips:
            token_ids = np.array([prefix + tokenizer.encode(clip.text)], np.int64)[:, : runner.max_positions]
            runner.step(token_ids, runner.encode(clip.utterance.load())[0], None, [])
            advance(1)
    means = [float(np.mean(values_by_gate[gate])) for gate in gates]
    return [LayerGates(index + 1, *means[2 * index : 2 * index + 2]) for index in range(len(gates) // 2)]
