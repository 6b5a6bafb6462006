"""The text of each column of a CTC model's output, for any vocabulary convention."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.errors import UserError
from fewhours.text import compose_hangul, decompose_hangul

Frames = NDArray[np.float32]

# The value of padding frames in the predictions of Hugging Face's `Trainer`.
TRAINER_PADDING = -100

_BLANK = re.compile(r"|[<\[](pad|blank|blk|b|eps|epsilon|ctc_blank)[>\]]", re.IGNORECASE)
_SPECIAL = re.compile(r"<[^<>]+>|\[[^\[\]]+\]|⁇")


@dataclass(frozen=True)
class Labels:
    """Each label's characters, with a space at a word boundary. The blank and special tokens are empty."""

    spellings: tuple[str, ...]
    blank: int

    @classmethod
    def from_vocabulary(cls, labels: Sequence[str] | Mapping[str, int], blank: int | None = None) -> Self:
        """Parse `labels`. `blank` defaults to the label named `""`, `<pad>` or `<blank>`, or else to 0."""
        if isinstance(labels, Mapping):
            if not all(isinstance(column, Real) for column in labels.values()):
                raise UserError(
                    "`labels` must map each label to its column index, such as {'<pad>': 0, 'a': 1}.",
                    code="invalid_vocabulary",
                    parameter="labels",
                )
            if sorted(labels.values()) != list(range(len(labels))):
                raise UserError(
                    "The indices in `labels` have gaps or duplicates. Give one label per column.",
                    code="invalid_vocabulary",
                    parameter="labels",
                )
            labels = sorted(labels, key=labels.__getitem__)
        names = [str(label) for label in labels]
        if len(names) < 2:
            raise UserError(
                "`labels` must contain the blank and at least one other label.",
                code="too_few_labels",
                parameter="labels",
            )
        if blank is None:
            blank = next((index for index, name in enumerate(names) if _BLANK.fullmatch(name)), 0)
            if names[blank].isalpha() or names[blank].startswith((" ", "|", "▁", "'")):
                raise UserError(
                    f"No label is named as the blank, and the first is {names[0]!r}. Set `blank` to its "
                    f"index ({len(names)} if it is a column after the last label).",
                    code="blank_not_found",
                    parameter="blank",
                )
        if blank == len(names):
            names.append("")
        if not -len(names) <= blank < len(names):
            raise UserError(
                f"`blank` is {blank}, which is out of range for {len(names)} labels.",
                code="blank_out_of_range",
                parameter="blank",
            )
        names[blank] = ""
        return cls(tuple(map(decompose_hangul, _resolve_spellings(names))), blank % len(names))

    def convert_scores(self, scores: Any) -> Frames:
        """Convert one clip's logits, log-probabilities or probabilities to a float32 array of logits."""
        if hasattr(scores, "detach"):
            scores = scores.detach().cpu().float().numpy()
        frames = np.asarray(scores, np.float32)
        if frames.ndim == 3 and len(frames) == 1:
            frames = frames[0]
        if frames.ndim != 2:
            raise UserError(
                f"`log_probs` has shape {frames.shape}, but (frames, labels) is expected. "
                "Pass one clip to decode(), or several to decode_batch().",
                code="invalid_scores_shape",
                parameter="log_probs",
            )
        if frames.shape[1] != len(self.spellings):
            raise UserError(
                f"`log_probs` has {frames.shape[1]} columns, but there are {len(self.spellings)} labels. "
                "Give one label per column, including the blank and any added tokens.",
                code="label_count_mismatch",
                parameter="labels",
            )
        if len(frames) and frames[-1, 0] == TRAINER_PADDING:
            frames = frames[(frames != TRAINER_PADDING).any(1)]
        if len(frames) and frames[0, 0] >= 0 and frames.min() >= 0 and np.allclose(frames.sum(1), 1, 0, 0.01):
            with np.errstate(divide="ignore"):
                return np.log(frames)
        return frames

    def decode_ids(self, label_ids: list[int]) -> str:
        return compose_hangul(" ".join("".join(map(self.spellings.__getitem__, label_ids)).split()))


def compute_frame_maxima(frames: Frames) -> NDArray[np.float32]:
    """Return each frame's maximum score, and reject NaN and infinity."""
    maxima = frames.max(1)
    if not np.isfinite(maxima).all():
        raise create_non_finite_error()
    return maxima


def create_non_finite_error() -> UserError:
    return UserError(
        "`log_probs` contains NaN or infinity. Check the model's weights and its input audio.",
        code="non_finite_scores",
        parameter="log_probs",
    )


def _resolve_spellings(names: list[str]) -> list[str]:
    names = [" " if name == "<space>" else "" if _SPECIAL.fullmatch(name) else name for name in names]
    if any("▁" in name for name in names):
        return [name.replace("▁", " ") for name in names]
    if any(name.startswith("##") and name != "##" for name in names):
        return [name[2:] if name.startswith("##") else name and " " + name for name in names]
    # In a vocabulary that has a space, `|` is a letter: some orthographies write a click with it.
    return names if " " in names else [" " if name == "|" else name for name in names]
