"""The weights of the attention decoder, CTC head and language model in joint decoding, and their tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fewhours.decoding.tuning import compute_trial_weights, count_errors

CTC_WEIGHTS = np.arange(0.1, 1, 0.1)
LM_WEIGHTS = np.arange(0.1, 1.5, 0.15)
CHARACTER_BONUSES = np.arange(-0.6, 1, 0.15)
# The threshold of a one-sided test at the 5% level.
MIN_Z_SCORE = 1.645


class Candidate(NamedTuple):
    """A text with its decoder and CTC log-probabilities, and the score that language model fusion adds."""

    text: str
    decoder_log_prob: float
    ctc_log_prob: float
    fusion_score: float


@dataclass(frozen=True)
class JointWeights:
    """A text scores `(1 - ctc) * log P_decoder + ctc * log P_ctc + lm * fusion_score + letter * length`.

    The fusion score is the sum of the terms that `Weights` adds to the acoustic score.
    """

    ctc: float = 0.0
    lm: float = 0.4
    letter: float = 0.0

    def score(self, decoder_log_prob: Any, ctc_log_prob: Any, fusion_score: Any, character_count: Any) -> Any:
        return (
            (1 - self.ctc) * decoder_log_prob
            + self.ctc * ctc_log_prob
            + self.lm * fusion_score
            + self.letter * character_count
        )

    def select_best(self, candidates: Sequence[Candidate]) -> Candidate:
        def score_candidate(candidate: Candidate) -> float:
            text, decoder_log_prob, ctc_log_prob, fusion_score = candidate
            return self.score(decoder_log_prob, ctc_log_prob, fusion_score, len(text))

        return max(candidates, key=score_candidate)


def tune_joint_weights(
    nbest_lists: Sequence[Sequence[Candidate]], references: Sequence[str], initial: JointWeights
) -> JointWeights:
    """Return the weights that minimize the errors of the candidates selected from each n-best list.

    The texts must be normalized. The result is a mean over a grid, weighted by a softmax of the error counts.
    """
    has_fusion_score = any(candidate.fusion_score for nbest in nbest_lists for candidate in nbest)
    axes = (
        CTC_WEIGHTS if initial.ctc else [0.0],
        LM_WEIGHTS if has_fusion_score else [initial.lm],
        CHARACTER_BONUSES,
    )
    trials = np.array(list(product(*axes)))
    grid, error_counts = JointWeights(*trials.T[:, :, None]), np.zeros(len(trials))
    for nbest, reference in zip(nbest_lists, references, strict=True):
        scores = grid.score(*np.array([(*candidate[1:], len(candidate.text)) for candidate in nbest]).T)
        candidate_errors = np.array([count_errors([reference], [candidate.text]) for candidate in nbest])
        error_counts += candidate_errors[scores.argmax(1)]
    trial_weights = compute_trial_weights(error_counts)
    # A Gaussian prior: if all trials tie, the mean is `initial` and not the center of the grid.
    trial_weights *= np.exp(-4 * np.square(trials - [initial.ctc, initial.lm, initial.letter]).sum(1))
    return JointWeights(*(trial_weights @ trials / trial_weights.sum()).round(3).tolist())


def is_significantly_better(
    texts: Sequence[str], baselines: Sequence[str], references: Sequence[str]
) -> bool:
    """Return whether normalized `texts` have significantly fewer errors than `baselines`."""
    error_reductions = [
        count_errors([reference], [baseline]) - count_errors([reference], [text])
        for text, baseline, reference in zip(texts, baselines, references, strict=True)
    ]
    return bool(sum(error_reductions) > MIN_Z_SCORE * np.linalg.norm(error_reductions))
