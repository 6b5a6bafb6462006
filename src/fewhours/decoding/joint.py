"""Beam search over an attention decoder's tokens, optionally joint with a CTC head and an n-gram model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.decoder import Decoder
from fewhours.decoding.fusion import (
    END_LABEL,
    UNKNOWN_LABEL,
    Fusion,
    append_unknown_column,
    append_unknown_label,
)
from fewhours.decoding.joint_weights import Candidate, JointWeights
from fewhours.decoding.labels import Frames
from fewhours.decoding.result import DecodedWord
from fewhours.errors import UserError
from fewhours.text import Normalizer
from fewhours.text.tokenizer import DecoderTokenizer

# The number of tokens per hypothesis that the CTC head and language model score.
PRE_BEAM_SIZE = 24
# In nats. Hypotheses this far below the best are pruned.
MARGIN = 8.0
# Each hypothesis has its own key-value cache in every layer.
MAX_JOINT_BEAM = 64
# A repetition loop has at least this many repeats and tokens. Real speech has fewer.
MIN_LOOP_REPEATS, MIN_LOOP_TOKENS = 5, 40


class EncoderOutput(NamedTuple):
    cross_attention_cache: Any
    """The cross-attention cache that the model's `step` takes."""
    ctc_log_probs: Frames | None
    """The CTC head's log-probabilities, shaped (frames, labels)."""


class TokenModel(Protocol):
    @property
    def max_positions(self) -> int:
        """The maximum number of decoder input tokens, including the prefix."""

    def step(
        self, tokens: NDArray[np.int64], cross_attention_cache: Any, cache: Any, rows: Sequence[int], /
    ) -> tuple[Any, Any]:
        """Return log-probabilities shaped (rows, new tokens, vocabulary), and the updated cache.

        Row `n` of `tokens` continues row `rows[n]` of `cache`, which is None in the first call.
        """


class JointSearchResult(NamedTuple):
    candidates: list[Candidate]
    is_truncated: bool
    """Whether the decoder reached its maximum position before the end token."""


class _TokenHypothesis(NamedTuple):
    tokens: tuple[int, ...] = ()
    pending_bytes: bytes = b""
    character_count: int = 0
    log_prob: float = 0.0


@dataclass(frozen=True, eq=False)
class JointSearch:
    """The search over one model's tokens, with its weights and beam width."""

    model: TokenModel
    tokenizer: DecoderTokenizer
    normalizer: Normalizer
    labels: Sequence[str]
    lm_decoder: Decoder | None
    """Holds the language model and hotwords, over `labels` and the unknown label."""
    joint_weights: JointWeights
    beam: int
    suppress_tokens: Sequence[int] = ()
    """Token ids that are suppressed at every position."""
    begin_suppress_tokens: Sequence[int] = ()
    """Token ids that are suppressed at the first position."""
    is_rescoring: bool = False
    """Whether the decoder only rescores the CTC n-best list, in one step, instead of generating."""

    def __post_init__(self) -> None:
        check_beam(self.beam)

    def generate_candidates(self, encoder_output: EncoderOutput, prefix: Sequence[int]) -> JointSearchResult:
        """Return the texts of the beam search and of the CTC n-best list, which a weak decoder can miss."""
        fusion = self._create_fusion(encoder_output)
        texts, is_truncated = (
            ({}, False) if self.is_rescoring else self._run_beam_search(encoder_output, prefix, fusion)
        )
        if encoder_output.ctc_log_probs is not None:
            ctc_texts = self._decode_ctc_nbest(encoder_output.ctc_log_probs)
            rescored = self.score_texts(ctc_texts, encoder_output, prefix)
            # If every text exceeds the decoder's positions, only the other models score them.
            texts = rescored | texts or dict.fromkeys(ctc_texts, 0.0)
        if fusion is None:
            return JointSearchResult(
                [Candidate(text, score, 0.0, 0.0) for text, score in texts.items()], is_truncated
            )
        finished = fusion.score_texts(list(texts))
        columns = (
            texts,
            texts.values(),
            finished.ctc_log_probs.tolist(),
            finished.records["fusion_score"].tolist(),
        )
        return JointSearchResult(list(map(Candidate, *columns, strict=True)), is_truncated)

    def align_words(self, encoder_output: EncoderOutput, text: str) -> list[DecodedWord]:
        """Return the words of `text` with their frames, or nothing without a CTC head."""
        fusion = None if encoder_output.ctc_log_probs is None else self._create_fusion(encoder_output)
        aligned_words = fusion.align_text(text).words if fusion else []
        return [
            replace(word, text=spelling) for word, spelling in zip(aligned_words, text.split(), strict=False)
        ]

    def _create_fusion(self, encoder_output: EncoderOutput) -> Fusion | None:
        if self.lm_decoder is None and encoder_output.ctc_log_probs is None:
            return None
        ctc_decoder = self._get_ctc_decoder()
        # The LM weight scales the whole fusion score, but must not change the hotword bonus.
        weights = replace(ctc_decoder.weights, hotword=ctc_decoder.weights.hotword / self.joint_weights.lm)
        return Fusion(
            self.labels, ctc_decoder.with_weights(weights), self.normalizer, encoder_output.ctc_log_probs
        )

    def _get_ctc_decoder(self) -> Decoder:
        return self.lm_decoder or Decoder(append_unknown_label(self.labels), blank=0)

    def _run_beam_search(
        self, encoder_output: EncoderOutput, prefix: Sequence[int], fusion: Fusion | None
    ) -> tuple[dict[str, float], bool]:
        active, rows, cache = [_TokenHypothesis()], [0], None
        prefixes = fusion.create_prefixes() if fusion else None
        finished: list[_TokenHypothesis] = []
        looped: list[_TokenHypothesis] = []
        while active and len(prefix) + len(active[0].tokens) <= self.model.max_positions:
            input_ids = np.array([hypothesis.tokens[-1:] or prefix for hypothesis in active], np.int64)
            log_probs, cache = self.model.step(input_ids, encoder_output.cross_attention_cache, cache, rows)
            parents, expansions, texts = self._expand_hypotheses(active, log_probs[:, -1])
            decoder_log_probs, lengths = np.array(
                [(hypothesis.log_prob, hypothesis.character_count) for hypothesis in expansions]
            ).T
            scores = self.joint_weights.score(decoder_log_probs, 0, 0, lengths)
            if fusion and prefixes:
                prefixes = prefixes.select_rows(parents)
                fusion.extend(prefixes, texts)
                scores = self.joint_weights.score(
                    decoder_log_probs, prefixes.ctc_log_probs, prefixes.records["fusion_score"], lengths
                )
            kept_indices = []
            free_slot_count = self.beam - len(finished) - len(looped)
            for index in np.argsort(-scores, kind="stable")[:free_slot_count].tolist():
                if scores[index] < scores.max() - MARGIN:
                    break
                if texts[index] == END_LABEL:
                    finished.append(expansions[index])
                elif (deduplicated := _remove_loop(expansions[index].tokens)) is not None:
                    looped.append(expansions[index]._replace(tokens=deduplicated))
                else:
                    kept_indices.append(index)
            active = [expansions[index] for index in kept_indices]
            rows = [parents[index] for index in kept_indices]
            prefixes = prefixes and prefixes.select_rows(kept_indices)
        ranked = sorted(finished or active or looped, key=lambda hypothesis: hypothesis.log_prob)
        scores_by_text = {
            self.tokenizer.decode(hypothesis.tokens): hypothesis.log_prob for hypothesis in ranked
        }
        return scores_by_text, bool(active)

    def _expand_hypotheses(
        self, active: list[_TokenHypothesis], log_probs: Frames
    ) -> tuple[list[int], list[_TokenHypothesis], list[str]]:
        """Extend each hypothesis by its top tokens and the end token; return parents, results and texts."""
        tokens = self.tokenizer
        end_log_probs = log_probs[:, tokens.end_token].tolist()
        log_probs[:, tokens.special_tokens] = log_probs[:, self.suppress_tokens] = -np.inf
        if is_first := not active[0].tokens:
            log_probs[:, self.begin_suppress_tokens] = -np.inf
        count = min(max(self.beam, PRE_BEAM_SIZE), log_probs.shape[1])
        top_tokens = np.argpartition(log_probs, -count)[:, -count:]
        expansions: list[_TokenHypothesis] = []
        parents, texts = [], []
        for row, hypothesis in enumerate(active):
            previous_count = len(expansions)
            for token, log_prob in zip(
                top_tokens[row].tolist(), log_probs[row, top_tokens[row]].tolist(), strict=True
            ):
                if log_prob > -np.inf and (
                    decoded := tokens.decode_next_token(hypothesis.pending_bytes, token)
                ):
                    text, pending_bytes = decoded
                    length, score = hypothesis.character_count + len(text), hypothesis.log_prob + log_prob
                    expansions.append(
                        _TokenHypothesis((*hypothesis.tokens, token), pending_bytes, length, score)
                    )
                    texts.append(text.replace(END_LABEL, " "))
            may_end = not hypothesis.pending_bytes and not (
                is_first and tokens.end_token in self.begin_suppress_tokens
            )
            if may_end or len(expansions) == previous_count:
                expansions.append(hypothesis._replace(log_prob=hypothesis.log_prob + end_log_probs[row]))
                texts.append(END_LABEL)
            parents += [row] * (len(expansions) - previous_count)
        return parents, expansions, texts

    def _decode_ctc_nbest(self, log_probs: Frames) -> list[str]:
        nbest = self._get_ctc_decoder().nbest(append_unknown_column(log_probs), self.beam)
        return [result.text.replace(UNKNOWN_LABEL, "") for result in nbest]

    def score_texts(
        self, texts: list[str], encoder_output: EncoderOutput, prefix: Sequence[int]
    ) -> dict[str, float]:
        encoded = {text: [*prefix, *self.tokenizer.encode(text), self.tokenizer.end_token] for text in texts}
        encoded = {text: row for text, row in encoded.items() if len(row) - 1 <= self.model.max_positions}
        if not encoded:
            return {}
        padded = np.full((len(encoded), max(map(len, encoded.values()))), self.tokenizer.end_token, np.int64)
        for row, tokens in zip(padded, encoded.values(), strict=True):
            row[: len(tokens)] = tokens
        log_probs, _ = self.model.step(padded[:, :-1], encoder_output.cross_attention_cache, None, [])
        token_log_probs = np.take_along_axis(log_probs, padded[:, 1:, None], 2)[:, :, 0]
        return {
            text: float(row[len(prefix) - 1 : len(tokens) - 1].sum())
            for row, (text, tokens) in zip(token_log_probs, encoded.items(), strict=True)
        }


def check_beam(beam: int) -> None:
    if beam > MAX_JOINT_BEAM:
        raise UserError(
            f"`beam` is {beam}, but for Whisper it must be from 1 to {MAX_JOINT_BEAM}.",
            code="invalid_beam",
            parameter="beam",
        )


def _remove_loop(tokens: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return `tokens` with a trailing loop reduced to one period, or None if there is no loop.

    Whisper's compression ratio test misclassifies correct text in scripts with three-byte characters.
    """
    for period in range(1, len(tokens) // MIN_LOOP_REPEATS + 1):
        span = period * max(MIN_LOOP_REPEATS, -(-MIN_LOOP_TOKENS // period))
        if span <= len(tokens) and tokens[-span + period :] == tokens[-span:-period]:
            return tokens[: period - span]
    return None
