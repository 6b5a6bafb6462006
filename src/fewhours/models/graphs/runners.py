"""ONNX Runtime sessions with the same interface as the torch runners."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewhours.audio import Samples
from fewhours.models.graphs.graph import Array
from fewhours.models.graphs.session import Session
from fewhours.models.lengths import compute_whisper_window


class OnnxCtcRunner:
    def __init__(self, session: Session) -> None:
        self.session = session

    def compute_log_probs(self, samples: Samples) -> Array:
        return self.session(samples=samples)["log_probs"]


class OnnxWhisperRunner:
    def __init__(
        self, encoder: Session, decoder: Session, network_config: dict[str, Any], max_positions: int
    ) -> None:
        self.encoder, self.decoder, self.max_positions = encoder, decoder, max_positions
        config = network_config["encoder"]
        self.max_frames, self.window = config["max_source_positions"], network_config["window"]
        head_count = config["decoder_attention_heads"]
        empty = np.zeros((1, head_count, 0, config["d_model"] // head_count), np.float32)
        self.empty_cache = {name: empty for name in decoder.output_names if name != "log_probs"}

    def encode(self, samples: Samples) -> tuple[dict[str, Array], Array | None]:
        """Return the cross-attention cache and the CTC log-probabilities (None without a CTC head)."""
        window_samples = compute_whisper_window(len(samples), self.max_frames, self.window)
        outputs = self.encoder(samples=np.pad(samples, (0, window_samples - len(samples))))
        return outputs, outputs.pop("log_probs", None)

    def step(
        self,
        tokens: Array,
        cross_attention_cache: dict[str, Array],
        cache: dict[str, Array] | None,
        rows: Sequence[int],
    ) -> tuple[Array, dict[str, Array]]:
        """Return the log-probabilities and the updated cache. Row `n` of `tokens` extends row `rows[n]`."""
        past = {f"past_{name}": array for name, array in (cache or self.empty_cache).items()}
        parent_rows = np.array(rows if cache else [0] * len(tokens), np.int64)
        outputs = self.decoder(tokens=tokens, rows=parent_rows, **past, **cross_attention_cache)
        return outputs.pop("log_probs"), outputs
