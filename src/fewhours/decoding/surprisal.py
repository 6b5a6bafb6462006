"""How improbable a spelling is, which determines how rarely it matches speech by chance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from fewhours.lm.tables import NgramModel
from fewhours.lm.vocabulary import START, UNKNOWN
from fewhours.text import decompose_hangul

# In nats, for a character of a word that is not in the language model's text.
TYPICAL_CHARACTER_SURPRISAL = 2.0
_ARRAY_PREFIX = "characters"


@dataclass(frozen=True)
class SurprisalModel:
    """Without a `character_model`, every character has the typical surprisal."""

    character_model: NgramModel | None = None

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        # Writable arrays have another type in compiled code, which would be compiled again.
        for array in arrays.values():
            array.flags.writeable = False
        return cls(NgramModel.from_arrays(arrays, _ARRAY_PREFIX) if arrays else None)

    def to_bytes(self) -> bytes:
        arrays = self.character_model.to_arrays(_ARRAY_PREFIX) if self.character_model else {}
        return safetensors.numpy.save({name: array.view(np.uint8) for name, array in arrays.items()})

    def compute_surprisal(self, pattern: str) -> float:
        """Return the negative log-probability in nats of `pattern`, in which a space is a word boundary."""
        characters = decompose_hangul(pattern)
        # A leading space is only context.
        context_length = int(characters.startswith(" "))
        if self.character_model is None:
            return TYPICAL_CHARACTER_SURPRISAL * (len(characters) - context_length)
        ids = self.character_model.vocabulary.ids
        # The labels may have another case than the language model.
        token_ids = [ids.get(character, ids.get(character.swapcase(), UNKNOWN)) for character in characters]
        log_probs = self.character_model.compute_log_probs(
            np.array([START] * context_length + token_ids, np.int32)
        )
        return -float(log_probs[2 * context_length :].sum())
