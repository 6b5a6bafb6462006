"""The weights of the terms that beam search adds to the acoustic score."""

import math
from dataclasses import astuple, dataclass
from typing import Self

from fewhours.errors import UserError

MAX_WEIGHT = 20
# The defaults that differ if the language model has a neural model.
NEURAL_DEFAULTS = {"lm": 0.55, "letter": 0.4, "rarity": 0.1, "neural": 0.55}


@dataclass(frozen=True)
class Weights:
    """A text scores `log P_ctc + lm * log P_lm + word * words + letter * letters`, in natural logarithms.

    A word's probability is `(1 - spelling) * P_ngram + spelling * P_characters`, where `P_ngram` is 0 for
    an out-of-vocabulary word. At `spelling=0`, such a word is scored as `<unk>` instead.
    `rarity` is a bonus per nat of a character's surprisal above the mean, which both models penalize.
    `blank` is added to the blank's score in every frame: a negative value reduces deletions.
    `hotword` is the bonus per character of a hotword, scaled by how improbable its spelling is.
    `neural` multiplies `log P_lstm - log P_baseline`, if the language model has a neural model.
    """

    lm: float = 0.6
    word: float = -0.5
    letter: float = 0.7
    spelling: float = 0.05
    rarity: float = 0.3
    blank: float = -0.5
    hotword: float = 1.5
    neural: float = 0.0

    def __post_init__(self) -> None:
        if not all(math.isfinite(value) and abs(value) <= MAX_WEIGHT for value in astuple(self)):
            raise UserError(
                f"Every weight must be between -{MAX_WEIGHT} and {MAX_WEIGHT}, but `weights` is {self}.",
                code="invalid_weights",
                parameter="weights",
            )
        if self.lm < 0 or not 0 <= self.spelling <= 1:
            raise UserError(
                f"lm must be at least 0 and spelling from 0 to 1, but `weights` is {self}.",
                code="invalid_weights",
                parameter="weights",
            )

    @classmethod
    def from_singleton_rate(cls, singleton_rate: float) -> Self:
        """Return the defaults for a model whose expected out-of-vocabulary rate is `singleton_rate`."""
        # Speech usually differs in domain from the model's text, and has about twice that rate.
        return cls(spelling=round(min(max(2 * singleton_rate, 0.01), 0.5), 3))

    @classmethod
    def plain(cls, alpha: float = 0.5, beta: float = 1.0) -> Self:
        """Return the weights of standard shallow fusion, `log P_ctc + alpha * log P_ngram + beta * words`."""
        return cls(lm=alpha, word=beta, letter=0.0, spelling=0.0, rarity=0.0, blank=0.0)

    @classmethod
    def acoustic(cls) -> Self:
        """Return the weights that add nothing to the acoustic score."""
        return cls(lm=0.0, word=0.0, letter=0.0, rarity=0.0, blank=0.0)
