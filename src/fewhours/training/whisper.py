"""The sequence-to-sequence objective: the decoder's cross-entropy, with optional auxiliary and CTC losses."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from fewhours.corpus import Clip
from fewhours.decoding.joint import EncoderOutput, JointSearch
from fewhours.decoding.joint_weights import JointWeights
from fewhours.models.devices import has_fast_bfloat16
from fewhours.models.frames import create_attention_mask
from fewhours.models.whisper.encoder import STEPS_PER_FRAME
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.models.whisper.runner import TorchWhisperRunner
from fewhours.text import Alphabet, Normalizer, infer_normalizer
from fewhours.text.tokenizer import DecoderTokenizer
from fewhours.training.ctc import CtcObjective, compute_ctc_loss, compute_macro_error_rates
from fewhours.training.distributed import map_distributed
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.history import Validation
from fewhours.training.settings import Recipe

IGNORE_INDEX = -100
# Kernels are compiled per shape, so token sequences are padded to few distinct lengths.
TOKEN_PADDING_MULTIPLE = 8


class WhisperExample(NamedTuple):
    features: Tensor
    ctc_labels: Tensor
    input_ids: Tensor
    target_ids: Tensor
    """The next token for each input token, or `IGNORE_INDEX` within the prefix."""


def get_initial_joint_weights(network: WhisperNetwork) -> JointWeights:
    """Return the joint decoding weights that validation uses and that tuning starts from."""
    return JointWeights(ctc=0.5, lm=0.7) if network.has_ctc else JointWeights()


class WhisperObjective(CtcObjective):
    network: WhisperNetwork

    def __init__(
        self,
        network: WhisperNetwork,
        tokenizer: DecoderTokenizer,
        alphabet: Alphabet,
        cache: FrozenCache,
        train: Sequence[Clip],
        dev: Sequence[Clip],
        recipe: Recipe,
    ) -> None:
        super().__init__(network, alphabet, cache, train, dev, recipe.augment)
        self.tokenizer, self.settings = tokenizer, recipe.whisper
        self.token_ids = [tokenizer.encode(clip.text) for clip in train]
        self.noise_token_ids = np.concatenate(self.token_ids)
        self.uses_bfloat16 = recipe.training.precision != "fp32" and has_fast_bfloat16()

    def load_example(self, index: int, rng: np.random.Generator) -> Any:
        [features], ctc_labels = super().load_example(index, rng)
        token_ids, prefix = self.token_ids[index], self.tokenizer.build_prefix(str(self.languages[index]))
        # Replace input tokens with probability `token_noise` to reduce memorization.
        noise_mask = rng.random(len(token_ids)) < self.settings.token_noise
        noisy_ids = np.where(noise_mask, rng.choice(self.noise_token_ids, len(token_ids)), token_ids)
        input_ids = torch.tensor([*prefix, *noisy_ids.tolist()])
        target_ids = torch.tensor([IGNORE_INDEX] * (len(prefix) - 1) + [*token_ids, self.tokenizer.end_token])
        # Stretching can push the window's padding, but never its speech, past the last position.
        max_steps = self.network.encoder.config.max_source_positions * STEPS_PER_FRAME
        return WhisperExample(features[:max_steps], ctc_labels, input_ids, target_ids)

    def count_targets(self, example: Any) -> int:
        return int((example.target_ids != IGNORE_INDEX).sum())

    def forward(self, examples: Sequence[Any]) -> Tensor:
        network, decoder, settings = self.network, self.network.decoder, self.settings
        hidden_states, lengths = network.encode([example.features for example in examples])
        attention_mask = create_attention_mask(lengths, hidden_states.shape[1])
        input_ids = self._pad_tokens([example.input_ids for example in examples], self.tokenizer.end_token)
        target_ids = self._pad_tokens([example.target_ids for example in examples], IGNORE_INDEX)
        cross_attention_cache = decoder.compute_cross_attention_cache(network.audio_norm(hidden_states))
        output = decoder(input_ids, cross_attention_cache, encoder_attention_mask=attention_mask)
        target_mask = target_ids != IGNORE_INDEX

        def compute_cross_entropy(logits: Tensor) -> Tensor:
            return functional.cross_entropy(logits.float(), target_ids[target_mask], reduction="sum")

        loss = compute_cross_entropy(decoder.compute_logits(output.last_hidden_state[target_mask]))
        if settings.auxiliary_loss:
            if output.intermediate_logits is None:
                auxiliary_logits = decoder.compute_logits(output.intermediate_hidden_state[target_mask])
            else:
                auxiliary_logits = output.intermediate_logits[target_mask]
            loss = loss + settings.auxiliary_loss * compute_cross_entropy(auxiliary_logits)
        if not network.has_ctc:
            return loss
        log_probs = network.head(hidden_states, attention_mask)
        head_loss = compute_ctc_loss(log_probs, lengths, [example.ctc_labels for example in examples])
        return (1 - settings.ctc_loss) * loss + settings.ctc_loss * head_loss

    def get_pretrained_parameters(self) -> Iterable[nn.Parameter]:
        new_weights = {*self.network.head.parameters(), *self.network.decoder.get_extension_parameters()}
        return (
            weight
            for name, weight in self.network.named_parameters()
            if weight not in new_weights and ".lora_" not in name
        )

    def validate(self) -> Validation:
        """Decode with beam width 1. The loss is the decoder's, on single-chunk clips within the alphabet."""
        model = TorchWhisperRunner(self.network, self.uses_bfloat16)
        joint_weights = get_initial_joint_weights(self.network)
        search = JointSearch(
            model, self.tokenizer, self.normalizer, self.alphabet.labels, None, joint_weights, 1
        )

        def evaluate_clip(clip: Clip) -> tuple[str, float, int]:
            prefix = self.tokenizer.build_prefix(str(clip.utterance.language))
            outputs = [
                EncoderOutput(*model.run_trainable_stage(chunk)) for chunk in self.cache.read_chunks(clip)
            ]
            texts = [
                joint_weights.select_best(search.generate_candidates(output, prefix).candidates).text
                for output in outputs
            ]
            hypothesis = " ".join(" ".join(texts).split())
            if len(outputs) == 1 and not self.alphabet.find_missing_characters(clip.text):
                for score in search.score_texts([clip.text], outputs[0], prefix).values():
                    return hypothesis, -score, len(self.tokenizer.encode(clip.text)) + 1
            return hypothesis, 0.0, 0

        hypotheses, losses, target_counts = zip(*map_distributed(evaluate_clip, self.dev_clips), strict=True)
        wer, cer = compute_macro_error_rates(self.dev_clips, hypotheses)
        return Validation(sum(losses) / max(sum(target_counts), 1), wer, cer)

    @property
    def normalizer(self) -> Normalizer:
        """Keeps every character of the alphabet, in any of the languages, and removes other punctuation."""
        characters = "".join(self.alphabet.labels)
        marks = "".join(character for character in characters if unicodedata.category(character)[0] in "PS")
        return infer_normalizer([], letters=marks, keep_case=characters != characters.lower())

    def _pad_tokens(self, rows: list[Tensor], padding_value: int) -> Tensor:
        batch = pad_sequence(rows, batch_first=True, padding_value=padding_value)
        batch = functional.pad(batch, (0, -batch.shape[1] % TOKEN_PADDING_MULTIPLE), value=padding_value)
        return batch[:, : self.network.decoder.max_positions].to(self.network.device)
