"""Truecasing and punctuation restoration of one sentence."""

from collections.abc import Sequence

from pydantic import BaseModel

from fewhours.postprocessing.classifier import Classifier
from fewhours.postprocessing.features import list_case_features, list_medial_features, list_sentence_features

CAPITALIZED = "capitalized"
# A pause adds to the logit of every mark, in proportion to its duration beyond the neutral one.
PAUSE_WEIGHT = 8.0
NEUTRAL_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 0.5


class CaseModel(BaseModel):
    capitalizes_sentences: bool
    capitals: dict[str, str]
    """The capital of each letter for which Unicode's default is wrong, as for Turkish i."""
    forms: dict[str, str]
    """The spelling of each word that usually has a capital inside a sentence."""
    classifier: Classifier
    """Predicts the capitals of other words, such as inflected names."""

    def restore_case(self, words: Sequence[str]) -> list[str]:
        def is_capitalized(index: int) -> bool:
            if index == 0:
                return self.capitalizes_sentences
            return self.classifier.predict_label(list_case_features(words, index)) == CAPITALIZED

        return [
            self.forms.get(word) or (self.capitalize_word(word) if is_capitalized(index) else word)
            for index, word in enumerate(words)
        ]

    def capitalize_word(self, word: str) -> str:
        """Capitalize the first letter that has case, which can follow a glottal stop or a click."""
        for index, character in enumerate(word):
            if character.islower():
                return word[:index] + self.capitals.get(character, character.title()) + word[index + 1 :]
            if character.isdigit():
                break
        return word


class PunctuationModel(BaseModel):
    medial_classifier: Classifier
    final_classifier: Classifier
    opening_marks: dict[str, str]
    """The mark that starts a sentence, such as ¿, by its final mark."""
    unspaced_marks: list[str]
    """The marks that no space follows, such as a full-width comma."""

    def predict_marks(self, words: Sequence[str], pauses: Sequence[float] | None) -> list[tuple[str, str]]:
        """Return each word's prefix and suffix. `pauses` are the seconds after each word but the last."""
        suffixes = []
        for index in range(len(words) - 1):
            logits = self.medial_classifier.compute_logits(list_medial_features(words, index))
            if pauses and "" in logits:
                logits[""] -= PAUSE_WEIGHT * (min(pauses[index], MAX_PAUSE_SECONDS) - NEUTRAL_PAUSE_SECONDS)
            suffixes.append(max(logits, key=logits.__getitem__))
        suffixes.append(self.final_classifier.predict_label(list_sentence_features(words)))
        prefixes = [self.opening_marks.get(suffixes[-1], ""), *[""] * (len(words) - 1)]
        return list(zip(prefixes, suffixes, strict=True))
