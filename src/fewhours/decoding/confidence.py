"""Calibrated word confidence, and alternatives for the words where it is low."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from fewhours.decoding.alternatives import find_replaced_range
from fewhours.decoding.calibration import (
    WordFeatures,
    compute_sigmoid,
    fit_coefficients,
    get_default_coefficients,
)
from fewhours.decoding.competitors import MARGIN, WordEvidence, collect_evidence
from fewhours.decoding.decoder import DEFAULT_BEAM, Decoder
from fewhours.decoding.result import DecodedText, DecodedWord
from fewhours.execution.progress import check_cancelled

# CTC scores are overconfident, so the posterior is computed from scores divided by this.
TEMPERATURE = 2.0
MAX_CONFIDENCE_WITH_ALTERNATIVES = 0.9
MAX_ALTERNATIVES = 5
# The standard error of the intercept is about 0.04 at this many words.
MAX_CALIBRATION_WORDS = 5000
_TYPICAL_LENGTH = 7
# In log10 per character. Some toolkits give an out-of-vocabulary word an arbitrarily low probability.
_TYPICAL_LM_LOG_PROB, _MIN_LM_LOG_PROB = -0.5, -2.0


def estimate_confidence(
    decoder: Decoder, log_probs: Any, best: DecodedText, calibration: WordFeatures | None = None
) -> list[DecodedWord]:
    """Return the words of `best`, each with the probability that it is correct and its alternatives.

    `best` is the result of decoding `log_probs`. `calibration` is a result of `calibrate_confidence`.
    """
    features, evidence = _extract_features(decoder, log_probs, best)
    coefficients = calibration or get_default_coefficients(decoder.lm is not None)
    texts = [word.text for word in best.words]
    return [
        replace(
            best.words[index],
            confidence=confidence,
            alternatives=_select_alternatives(texts, index, evidence[index])
            if confidence < MAX_CONFIDENCE_WITH_ALTERNATIVES
            else (),
        )
        for index, confidence in enumerate(compute_sigmoid(features @ coefficients).round(4).tolist())
    ]


def calibrate_confidence(
    decoder: Decoder, log_probs: Sequence[Any], references: Sequence[str], beam: int = DEFAULT_BEAM
) -> WordFeatures:
    """Return the calibration of `decoder` on the dev clips `log_probs` and their normalized `references`."""
    features, is_correct = [np.zeros((0, len(WordFeatures._fields)))], []
    for index in np.random.default_rng(0).permutation(len(log_probs)):
        check_cancelled()
        best = decoder.decode(log_probs[index], beam)
        features.append(_extract_features(decoder, log_probs[index], best)[0])
        is_correct += mark_correct_words((word.text for word in best.words), references[index])
        if len(is_correct) >= MAX_CALIBRATION_WORDS:
            break
    prior_mean = get_default_coefficients(decoder.lm is not None)
    return fit_coefficients(np.concatenate(features), np.array(is_correct, np.bool_), prior_mean)


def mark_correct_words(words: Iterable[str], reference: str) -> list[bool]:
    """Return whether each of `words` is a match in the alignment with `reference` that WER uses."""
    return [
        opcode.tag == "equal"
        for opcode in Levenshtein.opcodes(reference.split(), list(words))
        for _ in range(opcode.dest_start, opcode.dest_end)
    ]


def _extract_features(
    decoder: Decoder, log_probs: Any, best: DecodedText
) -> tuple[NDArray[np.float64], list[WordEvidence]]:
    evidence = list(collect_evidence(decoder, decoder.labels.convert_scores(log_probs), best))
    rows = [
        _compute_features(decoder, word.text, item) for word, item in zip(best.words, evidence, strict=True)
    ]
    return np.array(rows, np.float64).reshape(-1, len(WordFeatures._fields)), evidence


def _compute_features(decoder: Decoder, word: str, evidence: WordEvidence) -> WordFeatures:
    competing_scores = [competitor.score for competitor in evidence.competitors]
    max_score = max(evidence.supporting_scores + competing_scores, default=0.0)

    def compute_log_mass(scores: list[float]) -> float:
        # One more hypothesis, at the margin, stands for those that were pruned.
        return math.log(
            sum(math.exp((score - max_score) / TEMPERATURE) for score in [*scores, max_score - MARGIN])
        )

    is_in_vocabulary, lm_log_prob = 0.0, _TYPICAL_LM_LOG_PROB
    if lm := decoder.lm:
        is_in_vocabulary = (not lm.ngrams.vocabulary.ids.keys().isdisjoint((word, word.lower()))) - 0.5
        lm_log_prob = max(lm.score(word, bos=False, eos=False) / (len(word) + 1), _MIN_LM_LOG_PROB)
    label_cost = -sum(math.log(probability + 1e-9) for probability in evidence.label_probabilities.tolist())
    return WordFeatures(
        intercept=1.0,
        posterior_log_odds=compute_log_mass(evidence.supporting_scores) - compute_log_mass(competing_scores),
        is_in_vocabulary=is_in_vocabulary,
        lm_log_prob_per_character=lm_log_prob - _TYPICAL_LM_LOG_PROB,
        boundary_probability=evidence.boundary_probability - 1,
        log_length=math.log(len(word) / _TYPICAL_LENGTH),
        acoustic_log_prob=-math.log1p(max(label_cost, 0)),
    )


def _select_alternatives(words: list[str], index: int, evidence: WordEvidence) -> tuple[str, ...]:
    """Return the best competitors from which `find_replaced_range` recovers the words that they replace."""
    alternatives: list[str] = []
    for text, replaced_range, _ in evidence.competitors:
        if text and find_replaced_range(words, index, text) == replaced_range:
            alternatives.append(text)
            if len(alternatives) == MAX_ALTERNATIVES:
                break
    return tuple(alternatives)
