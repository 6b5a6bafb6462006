"""The data behind the plain-language summary of a recognizer's error rates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from fewhours.messages import format_count
from fewhours.scoring import Analysis, Comparison, compare_analyses

type Quality = Literal["good", "usable", "rough", "unusable"]

# Below this size, the 95% interval of a WER near 30% is wider than 10 points even for independent errors.
MIN_RELIABLE_WORDS = 300


def classify_quality(wer: float, cer: float) -> Quality:
    """Return a rule-of-thumb grade. It follows the CER, since the WER also grows with word length."""
    if cer < 5 and wer < 20:
        return "good"
    if cer < 15:
        return "usable"
    return "rough" if cer < 30 else "unusable"


@dataclass(frozen=True)
class SystemSummary:
    """The system that a report's headline describes."""

    name: str
    analysis: Analysis
    comparisons: dict[str, Comparison]
    """This system minus each other system that has the same references, by name."""

    @classmethod
    def from_systems(cls, systems: Mapping[str, Analysis], name: str | None = None) -> Self:
        """Summarize the system `name`, by default the one with the lowest WER."""
        if name is None:
            name = min(systems, key=lambda key: (systems[key].score.wer, systems[key].score.cer))
        analysis = systems[name]
        comparisons = {
            other_name: compare_analyses(other, analysis)
            for other_name, other in systems.items()
            if other_name != name and other.has_same_references(analysis)
        }
        return cls(name, analysis, comparisons)

    @property
    def quality(self) -> Quality:
        return classify_quality(self.analysis.score.wer, self.analysis.score.cer)

    @property
    def duration_seconds(self) -> float:
        """0 if the references have no durations."""
        return sum(utterance.duration_seconds or 0.0 for utterance in self.analysis.utterances)

    @property
    def correct_utterance_count(self) -> int:
        return self.analysis.counts.word_errors.count(0)

    def list_warnings(self) -> list[str]:
        score, warnings = self.analysis.score, []
        if score.words < MIN_RELIABLE_WORDS:
            low, high = score.wer_interval
            warnings.append(
                f"The test has only {format_count(score.words, 'word')}, so its figures are uncertain: on "
                f"similar speech, {min(low, 100):.0f}% to {min(high, 100):.0f}% of the words may be wrong."
            )
        if not any(utterance.hypothesis for utterance in self.analysis.utterances):
            warnings.append("Every automatic transcript is empty.")
        return warnings
