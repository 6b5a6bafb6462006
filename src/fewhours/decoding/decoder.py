"""The beam search decoder of a CTC model's scores."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.decoding.forward import compute_log_probability
from fewhours.decoding.greedy import decode_best_path
from fewhours.decoding.labels import Frames, Labels, compute_frame_maxima, create_non_finite_error
from fewhours.decoding.matching import SymbolTable
from fewhours.decoding.pruning import Beam
from fewhours.decoding.result import EMISSION, DecodedText, Hypothesis
from fewhours.decoding.scorer import NO_MODEL, OUT_OF_LEXICON_SCORE, Scorer
from fewhours.decoding.search import RESULT, LabelColumns, search_frames
from fewhours.decoding.tuning import tune_weights
from fewhours.decoding.weights import NEURAL_DEFAULTS, Weights
from fewhours.errors import UserError
from fewhours.execution.cores import get_core_count
from fewhours.execution.progress import check_cancelled
from fewhours.lm import LanguageModel
from fewhours.text import infer_normalizer

DEFAULT_BEAM = 64
MAX_BEAM = 10_000
# In nats. Hypotheses more than this plus log(beam) below the best are pruned.
BASE_MARGIN = 3.3
MIN_FRAMES_PER_CALL, MAX_FRAMES_PER_CALL = 400, 6000
# The LSTM states of this many frames fit in their cache.
TUNING_FRAMES_PER_CALL = 600
# With a closed lexicon, the correct character may have a very low acoustic probability.
LEXICON_MARGIN_FACTOR = 2.5


class _SearchResult(NamedTuple):
    text: str
    path: NDArray[np.void]
    score: float
    lm_score: float


class Decoder:
    """CTC beam search with an open vocabulary. It is immutable, so threads can share one.

    `labels` are characters or subwords, one per column of the scores. Scores are an array or tensor shaped
    (frames, labels) of logits, log-probabilities or probabilities. `lexicon` closes the vocabulary. `margin`
    is the pruning threshold in nats below the best hypothesis; by default it grows with the beam.
    """

    def __init__(
        self,
        labels: Sequence[str] | Mapping[str, int],
        lm: LanguageModel | None = None,
        *,
        blank: int | None = None,
        weights: Weights | None = None,
        hotwords: Iterable[str] = (),
        lexicon: Iterable[str] | None = None,
        margin: float | None = None,
    ) -> None:
        if margin is not None and not margin > 0:
            raise UserError(
                f"`margin` is {margin}, but it must be greater than 0.",
                code="invalid_margin",
                parameter="margin",
            )
        self._labels = Labels.from_vocabulary(labels, blank)
        self._lm, self._margin = lm, margin
        self._defaults = get_default_weights(lm)
        self._weights = weights or self._defaults
        symbols = SymbolTable(self._labels, lm)
        self._columns = symbols.build_columns()
        self._unweighted = symbols.build_scorer(
            [hotwords] if isinstance(hotwords, str) else hotwords, lexicon
        )

    @property
    def lm(self) -> LanguageModel | None:
        return self._lm

    @property
    def labels(self) -> Labels:
        return self._labels

    @property
    def weights(self) -> Weights:
        return self._weights

    @property
    def columns(self) -> LabelColumns:
        """The symbols of each label, for compiled code."""
        return self._columns

    @property
    def scorer(self) -> Scorer:
        """The language model, hotwords and lexicon with their weights, for compiled code."""
        weights = self._weights
        return self._unweighted._replace(
            unit=self._unweighted.unit if weights.lm else NO_MODEL,
            lm_weight=float(weights.lm),
            neural_weight=float(weights.neural) if self._lm and self._lm.neural_model else 0.0,
            word_bonus=float(weights.word),
            character_bonus=float(weights.letter),
            character_lm_weight=float(weights.spelling),
            rarity_bonus=float(weights.rarity),
            hotword_bonus=float(weights.hotword),
            blank_factor=math.exp(weights.blank),
        )

    def with_weights(self, weights: Weights) -> Self:
        decoder = copy.copy(self)
        decoder._weights = weights
        return decoder

    def decode(self, log_probs: Any, beam: int = DEFAULT_BEAM) -> DecodedText:
        return self.decode_batch([log_probs], beam, threads=1)[0]

    def decode_batch(
        self, log_probs: Iterable[Any], beam: int = DEFAULT_BEAM, *, threads: int | None = None
    ) -> list[DecodedText]:
        """Decode unpadded clips on `threads` threads, by default one per core."""
        is_acoustic_only = self._lm is None and len(self._unweighted.hotwords.transitions) == 1
        if beam == 1 and is_acoustic_only and not len(self._unweighted.lexicon):
            return [decode_best_path(clip, self._labels) for clip in log_probs]

        clips = [self._labels.convert_scores(clip) for clip in log_probs]
        threads = max(threads or get_core_count(), 1)
        groups = list(_group_clips(clips, threads))
        queue = enumerate(groups)
        decoded: list[list[_SearchResult]] = [[] for _ in groups]

        def decode_groups() -> None:
            buffers = self._allocate_beam(beam).reserve_frames(max(map(len, clips), default=0))
            for index, group in queue:
                decoded[index] = self._search(buffers, group)

        _run_in_threads(decode_groups, min(threads, len(groups)))
        return [DecodedText(result.text, result.path, self._labels) for group in decoded for result in group]

    def nbest(self, log_probs: Any, n: int = 10, beam: int = DEFAULT_BEAM) -> list[Hypothesis]:
        """Return up to `n` distinct texts, the best first. A wider `beam` finds more."""
        if n < 1:
            raise UserError(
                f"`n` is {n}, but it must be at least 1.", code="invalid_nbest_size", parameter="n"
            )
        frames = self._labels.convert_scores(log_probs)
        frames = frames - compute_frame_maxima(frames)[:, None]
        frames -= np.log(np.exp(frames).sum(1, keepdims=True))
        results = self._search(
            self._allocate_beam(beam, is_recombining=False), [frames], nbest_size=min(n, beam)
        )
        in_lexicon = [
            result for result in results if result.score > results[0].score + OUT_OF_LEXICON_SCORE / 2
        ]
        # As in the search, empty labels are merged into the blank, and all spaces into one label.
        for column, alias in enumerate(self._columns.alias.tolist()):
            if alias != column:
                frames[:, alias] = np.logaddexp(frames[:, alias], frames[:, column])
        acoustic_scores = (
            compute_log_probability(frames, result.path, self._labels.blank) for result in in_lexicon
        )
        return [
            Hypothesis(result.text, result.path, self._labels, acoustic_score, result.lm_score, result.score)
            for result, acoustic_score in zip(in_lexicon, acoustic_scores, strict=True)
        ]

    def generate_nbest_texts(
        self, clips: Iterable[Frames], nbest_size: int, margin: float
    ) -> Iterator[list[tuple[str, float]]]:
        """Yield each clip's texts and scores, the best first. It omits the work of `nbest` per hypothesis."""
        beam = self._allocate_beam(nbest_size, margin, is_recombining=False)
        for clip in clips:
            yield [
                (result.text, result.score) for result in self._search(beam, [clip], nbest_size=nbest_size)
            ]

    def stream(self, beam: int = DEFAULT_BEAM) -> DecodingStream:
        """Start decoding a recording that arrives in chunks."""
        return DecodingStream(self, beam)

    def tune(self, log_probs: Iterable[Any], references: Iterable[str]) -> Self:
        """Return a decoder whose weights are tuned on the dev clips `log_probs` and their `references`."""
        clips, texts = [self._labels.convert_scores(clip) for clip in log_probs], list(references)
        if len(clips) != len(texts):
            raise UserError(
                f"`log_probs` has {len(clips)} clips, but `references` has {len(texts)} texts.",
                code="reference_count_mismatch",
                parameter="references",
            )
        normalizer = (self._lm.normalizer if self._lm else None) or infer_normalizer(texts)

        # Tuning scales the LM weight, so it cannot start from 0.
        initial = (
            self._weights if self._weights.lm else replace(self._defaults, hotword=self._weights.hotword)
        )
        return self.with_weights(tune_weights(self._decode_trials, clips, texts, normalizer, initial))

    def _decode_trials(self, trials: Sequence[Weights], clips: list[Frames]) -> list[list[str]]:
        """Return each trial's texts. The trials of a clip are consecutive, so they share its LSTM states."""
        decoders = list(map(self.with_weights, trials))

        def decode_group(group: list[Frames]) -> list[list[str]]:
            states, texts = self._allocate_beam(DEFAULT_BEAM).neural_states, []
            for decoder in decoders:
                beam = decoder._allocate_beam(DEFAULT_BEAM)._replace(neural_states=states)
                texts.append([result.text for result in decoder._search(beam, group)])
            return texts

        trial_texts: list[list[str]] = [[] for _ in trials]
        groups = _group_clips(clips, get_core_count(), TUNING_FRAMES_PER_CALL)
        with ThreadPoolExecutor(get_core_count()) as pool:
            for group_texts in pool.map(decode_group, groups, buffersize=2 * get_core_count()):
                check_cancelled()
                for texts, new_texts in zip(trial_texts, group_texts, strict=True):
                    texts += new_texts
        return trial_texts

    def _allocate_beam(self, width: int, margin: float | None = None, *, is_recombining: bool = True) -> Beam:
        if not 1 <= width <= MAX_BEAM:
            raise UserError(
                f"`beam` is {width}, but it must be from 1 to {MAX_BEAM:,}.",
                code="invalid_beam",
                parameter="beam",
            )
        # A larger LM weight can reverse a larger score difference.
        margin_factor = 1 + min(max(self._weights.lm - Weights.lm, 0), 1) / 2
        margin_factor *= LEXICON_MARGIN_FACTOR if len(self._unweighted.lexicon) else 1
        margin = margin or self._margin or margin_factor * (BASE_MARGIN + math.log(width))
        return Beam.allocate(
            self._labels.spellings,
            self._unweighted.lstm,
            int(width),
            margin,
            self._weights.lm,
            is_recombining,
        )

    def _search(
        self, beam: Beam, clips: list[Frames], *, nbest_size: int = 1, finalize: bool = True
    ) -> list[_SearchResult]:
        """Return `nbest_size` results per clip. Without `finalize`, only advance `beam` by the one clip."""
        frames = np.concatenate(clips) if len(clips) > 1 else clips[0]
        frames = frames if frames.flags.carray else frames.copy()
        ends = np.fromiter(accumulate(map(len, clips)), np.int64, len(clips) * finalize)
        frame_maxima = np.empty(len(frames), np.float32)
        records = np.empty(nbest_size * len(ends), RESULT)
        paths = np.empty(nbest_size * (len(frames) + beam.state[0]["frame"]) * finalize, EMISSION)
        beam = beam.reserve_frames(max(map(len, clips)))
        count = search_frames(
            self.scorer, self._columns, beam, frames, frame_maxima, ends, nbest_size, records, paths
        )
        if count < 0:
            raise create_non_finite_error()
        results, start = [], 0
        for end, score, lm_score in records[:count].tolist():
            path = paths[start:end][::-1]
            results.append(
                _SearchResult(self._labels.decode_ids(path["label"].tolist()), path, score, lm_score)
            )
            start = end
        return results


class DecodingStream:
    """Incremental decoding, with the same result as decoding all chunks at once."""

    def __init__(self, decoder: Decoder, beam: int) -> None:
        self._decoder, self._beam = decoder, decoder._allocate_beam(beam)

    def feed(self, log_probs: Any) -> None:
        frames = self._decoder._labels.convert_scores(log_probs)
        self._beam = self._beam.reserve_frames(len(frames))
        self._decoder._search(self._beam, [frames], finalize=False)

    def result(self) -> DecodedText:
        """Return the result for the frames so far. More chunks can follow."""
        labels = self._decoder._labels
        snapshot = self._beam._replace(state=self._beam.state.copy(), prefixes=self._beam.prefixes.copy())
        [result] = self._decoder._search(snapshot, [np.zeros((0, len(labels.spellings)), np.float32)])
        return DecodedText(result.text, result.path, labels)


def get_default_weights(lm: LanguageModel | None) -> Weights:
    if lm is None:
        return Weights.acoustic()
    weights = Weights.from_singleton_rate(lm.singleton_rate)
    return replace(weights, **NEURAL_DEFAULTS) if lm.neural_model else weights


def _group_clips(
    clips: list[Frames], threads: int, max_frames: int = MAX_FRAMES_PER_CALL
) -> Iterator[list[Frames]]:
    """Group clips to reduce the number of calls. Groups shrink toward the end to balance the threads."""
    group, frame_count, remaining_count = [], 0, sum(map(len, clips))
    for clip in clips:
        group.append(clip)
        frame_count += len(clip)
        target_count = min(max(remaining_count // (2 * threads), MIN_FRAMES_PER_CALL), max_frames)
        if frame_count >= target_count:
            yield group
            group, frame_count, remaining_count = [], 0, remaining_count - frame_count
    if group:
        yield group


def _run_in_threads(task: Callable[[], None], threads: int) -> None:
    if threads <= 1:
        return task()
    with ThreadPoolExecutor(threads - 1) as pool:
        futures = [pool.submit(task) for _ in range(threads - 1)]
        task()
    for future in futures:
        future.result()
