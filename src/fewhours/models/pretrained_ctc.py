"""A transformers CTC checkpoint, run with its own feature extractor and vocabulary."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoFeatureExtractor, AutoModelForCTC, AutoTokenizer

from fewhours.audio import SAMPLE_RATE, Samples
from fewhours.models.checkpoints import load_pretrained, translate_load_errors
from fewhours.models.families import get_family
from fewhours.models.frames import create_attention_mask
from fewhours.models.lengths import MIN_SAMPLES

_BATCHED_MODEL_TYPES = ("wav2vec2", "wav2vec2-bert", "hubert", "wavlm")
# These settings add modules whose output depends on padding, or that follow the encoder.
_UNBATCHED_SETTINGS = ("add_adapter", "conv_pos_batch_norm", "use_intermediate_ffn_before_adapter")


class PretrainedCtcNetwork:
    """`adapter_name` selects the language adapter and vocabulary of an MMS checkpoint."""

    def __init__(self, checkpoint: Path, adapter_name: str | None = None, device: Any = "cpu") -> None:
        self.model = load_pretrained(AutoModelForCTC, checkpoint)
        with translate_load_errors(checkpoint):
            self.extractor = AutoFeatureExtractor.from_pretrained(checkpoint, trust_remote_code=False)
            tokenizer = AutoTokenizer.from_pretrained(checkpoint, trust_remote_code=False)
            if adapter_name:
                tokenizer.set_target_lang(adapter_name)
                self.model.load_adapter(adapter_name, use_safetensors=True)
        self.model.to(device)
        # Many fine-tuned checkpoints leave `config.pad_token_id` at its default, so the tokenizer's is used.
        self.blank_index: int = tokenizer.pad_token_id
        delimiter = getattr(tokenizer, "word_delimiter_token", None)
        tokens = tokenizer.convert_ids_to_tokens(list(range(self.model.config.vocab_size)))
        self.labels = [" " if token == delimiter else token or "" for token in tokens]

    @property
    def device(self) -> torch.device:
        return self.model.device

    def compute_batch_log_probs(self, clips: Sequence[Samples]) -> list[Tensor]:
        inputs = list(map(self._extract_inputs, clips))
        with torch.autocast(self.device.type, enabled=self.device.type == "cuda"):
            if len(inputs) > 1 and self._supports_padding():
                logits = self._compute_padded_logits(inputs)
            else:
                logits = [self.model(**clip).logits[0] for clip in inputs]
        return [frames.float().log_softmax(-1).cpu() for frames in logits]

    def _extract_inputs(self, samples: Samples) -> Mapping[str, Tensor]:
        samples = np.pad(samples, (0, max(MIN_SAMPLES - len(samples), 0)))
        return self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(self.device)

    def _supports_padding(self) -> bool:
        config = self.model.config
        has_other_modules = any(getattr(config, name, False) for name in _UNBATCHED_SETTINGS)
        return config.model_type in _BATCHED_MODEL_TYPES and not has_other_modules

    def _compute_padded_logits(self, inputs: Sequence[Mapping[str, Tensor]]) -> list[Tensor]:
        """Batch only the transformer layers: padding would change a frontend's group normalization."""
        base = self.model.base_model
        if "input_features" in inputs[0]:
            features = [clip["input_features"][0] for clip in inputs]
            # The extractor pads an odd number of steps, and masks that frame.
            lengths = torch.stack([clip["attention_mask"].sum() for clip in inputs])
        else:
            features = [base.feature_extractor(clip["input_values"])[0].T for clip in inputs]
            lengths = torch.tensor(list(map(len, features)), device=self.device)
        projected = base.feature_projection(pad_sequence(features, batch_first=True))
        hidden = projected[0] if isinstance(projected, tuple) else projected
        attention_mask = create_attention_mask(lengths, hidden.shape[1])
        logits = self.model.lm_head(base.encoder(hidden, attention_mask=attention_mask)[0])
        return [row[: len(frames)] for row, frames in zip(logits, features, strict=True)]

    def to_config(self) -> dict[str, Any]:
        """Return the config from which, with `state_dict`, the ONNX graph is built."""
        do_normalize = getattr(self.extractor, "do_normalize", True)
        return {"encoder": self.model.config.to_dict() | {"do_normalize": do_normalize}}

    def state_dict(self) -> dict[str, Tensor]:
        """Return the weights under their native names."""
        family = get_family(self.model.config.to_dict())
        return {family.to_native_name(name): weight for name, weight in self.model.state_dict().items()}
