"""A recognizer's hypotheses for a set of clips, with their scores."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from fewhours.corpus import Clip
from fewhours.scoring import Analysis, Score, analyse
from fewhours.text import Normalizer


@dataclass(frozen=True)
class DecodingResult:
    """The hypothesis for each clip under one decoding configuration, and their score."""

    texts: list[str]
    score: Score


@dataclass(frozen=True)
class LayerGates:
    """The mean values of a decoder layer's two attention gates, from 0 to 1."""

    layer: int
    self_attention: float
    cross_attention: float


@dataclass(frozen=True)
class Evaluation:
    clips: Sequence[Clip]
    normalizer: Normalizer
    decoding_results: dict[str, DecodingResult]
    """The configuration of `transcribe` first, and then, if it uses an LM, the one without."""
    notes: list[str]
    """Caveats about the metrics."""
    training_texts: Sequence[str] = ()
    """They define which words are out of vocabulary."""
    morph_error_rate: float | None = None
    """For a model trained on morphs, the error rate after segmenting references and hypotheses."""
    gates: Sequence[LayerGates] = ()
    runtime: str | None = None
    """The runtime that executed the network. Its precision affects the hypotheses."""
    orthographic_wer: float | None = None
    """The WER with case and punctuation, if the model restores them."""

    @property
    def scores(self) -> dict[str, Score]:
        return {name: result.score for name, result in self.decoding_results.items()}

    @property
    def score(self) -> Score:
        return next(iter(self.scores.values()))

    @property
    def texts(self) -> list[str]:
        return next(iter(self.decoding_results.values())).texts

    @property
    def without_lm(self) -> Score:
        return list(self.scores.values())[-1]

    @property
    def wer(self) -> float:
        return self.score.wer

    @property
    def cer(self) -> float:
        return self.score.cer

    def get_analyses(self) -> dict[str, Analysis]:
        """Return the error analysis of each decoding configuration, which is computed on first use."""
        return self._analyses

    @cached_property
    def _analyses(self) -> dict[str, Analysis]:
        clips_by_id = {clip.utterance.id: clip for clip in self.clips}
        return {
            name: analyse(
                {clip_id: clip.utterance.text for clip_id, clip in clips_by_id.items()},
                dict(zip(clips_by_id, result.texts, strict=True)),
                normalizer=self.normalizer,
                known=self.training_texts or None,
                speakers={clip_id: clip.utterance.speaker for clip_id, clip in clips_by_id.items()},
                seconds={clip_id: clip.duration_seconds for clip_id, clip in clips_by_id.items()},
            )
            for name, result in self.decoding_results.items()
        }

    def to_dict(self) -> dict[str, Any]:
        metrics = self.score.to_dict() | {"without_lm": self.without_lm.to_dict()}
        metrics |= {"runtime": self.runtime, "notes": self.notes}
        if self.orthographic_wer is not None:
            metrics["orthographic_wer"] = self.orthographic_wer
        if self.morph_error_rate is not None:
            metrics["morph_error_rate"] = self.morph_error_rate
        return metrics | ({"gates": list(map(asdict, self.gates))} if self.gates else {})
