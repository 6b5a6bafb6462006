"""The interface of every recognizer, and the composition of its steps from audio to transcript."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fewhours.audio import Samples, amplify_quiet
from fewhours.errors import UserError
from fewhours.inference.pipeline import RecordingResult, map_chunks
from fewhours.inference.recording import AudioInput, AudioReader, Recording
from fewhours.inference.segmentation import segment_recording
from fewhours.models.devices import map_in_threads
from fewhours.postprocessing.postprocessor import Postprocessor
from fewhours.text import Normalizer, parse_language_code
from fewhours.transcript import Segment, Transcript
from fewhours.vad.chunking import MAX_CHUNK_SECONDS, AudioChunk, split_audio

if TYPE_CHECKING:
    from fewhours.model_store.directory import ModelDirectory
    from fewhours.text.morphs import MorphModel

type Audio = AudioInput | Recording
type LogProbs = NDArray[np.float32]


class Recognizer[EncoderOutput](ABC):
    """A subclass implements `encode` and `decode` for one chunk; the other methods take whole recordings."""

    normalizer: Normalizer
    labels: Sequence[str]
    """The text of each column of the log-probabilities."""
    blank: int = 0
    """The index of the CTC blank in `labels`."""
    morphs: MorphModel | None = None
    """The morph model, if the output units are morphs."""
    name: str = "model"
    runtime: str = "custom"
    directory: ModelDirectory | None = None
    """The model directory, if `train` made this model."""
    postprocessor: Postprocessor = Postprocessor()

    @property
    @abstractmethod
    def has_lm(self) -> bool: ...

    @abstractmethod
    def encode(self, samples: Samples) -> EncoderOutput:
        """Run the network on one chunk. Several threads call this concurrently."""

    def encode_speech(self, samples: Samples) -> EncoderOutput:
        """Like `encode`, for a chunk that may contain several sentences."""
        return self.encode(samples)

    @abstractmethod
    def extract_log_probs(self, encoder_output: EncoderOutput) -> LogProbs:
        """Return the CTC log-probabilities, with shape (frames, labels)."""

    @abstractmethod
    def decode(self, encoder_output: EncoderOutput, chunk: AudioChunk, use_lm: bool) -> Segment:
        """Return the text of `chunk` and its words, with times in the recording."""

    def select_language(self, lang: str) -> Self:
        """Return a recognizer for `lang`. One that was loaded without a language accepts any."""
        if self.normalizer.language not in ("und", parse_language_code(lang)):
            raise UserError(
                f"The model recognizes {self.normalizer.language!r}, but {lang!r} was requested.",
                code="unsupported_language",
                parameter="lang",
            )
        return self

    def transcribe(
        self,
        audio: AudioInput,
        *,
        sampling_rate: int | None = None,
        track: int | None = None,
        channel: int | None = None,
        segments: Iterable[Segment] | None = None,
        normalized: bool = False,
    ) -> Transcript:
        """Transcribe a file (path, bytes or file object), an array at `sampling_rate`, or a dataset row.

        Given `segments`, the result has a copy of each, in order, with new `text`, `words` and `is_draft`.
        With `normalized`, case and punctuation are not restored.
        """
        segments = None if segments is None else tuple(segments)
        recording = Recording(audio, sampling_rate, track, channel, segments)
        [transcript] = self.transcribe_all([recording], normalized=normalized)
        return transcript

    def transcribe_all(
        self, recordings: Iterable[Audio], *, normalized: bool = False
    ) -> Iterator[Transcript]:
        """Transcribe each recording in order, using all cores even if the recordings are short."""
        for result in self._recognize(recordings, [True], None):
            if result.error:
                raise result.error
            yield self._postprocess_result(result, normalized)

    def transcribe_each(
        self,
        recordings: Iterable[Audio],
        advance: Callable[[float], None] | None = None,
        *,
        postprocess: bool = True,
    ) -> Iterator[Transcript | UserError]:
        """Like `transcribe_all`, but yield the error of a recording that fails, and continue.

        `advance` receives the seconds of audio completed since its previous call. Without `postprocess`,
        a transcript is the input of `postprocess_transcript`: normalized text, in the VAD's segments.
        """
        for result in self._recognize(recordings, [True], advance):
            if result.error:
                yield result.error
            else:
                yield (
                    self._postprocess_result(result, False)
                    if postprocess
                    else self._build_transcript(result, 0)
                )

    def postprocess_transcript(
        self, transcript: Transcript, *, keep_segments: bool = False, normalized: bool = False
    ) -> Transcript:
        """Split a long recording into sentences unless `keep_segments`; then restore case and punctuation."""
        keep_segments = keep_segments or transcript.seconds <= MAX_CHUNK_SECONDS
        segments = self._postprocess_segments(transcript.segments, keep_segments, normalized)
        return replace(transcript, segments=tuple(segments))

    def transcribe_variants(
        self, recordings: Iterable[Audio], use_lm: Sequence[bool]
    ) -> Iterator[list[Transcript]]:
        """Encode each recording once, and yield a transcript without postprocessing for each of `use_lm`."""
        for result in self._recognize(recordings, use_lm, None):
            if result.error:
                raise result.error
            yield [self._build_transcript(result, index) for index in range(len(use_lm))]

    def stream_segments(self, audio: AudioInput) -> Generator[Segment]:
        """Yield the segments of `transcribe(audio)`, each as soon as it is recognized."""

        def recognize(item: tuple[Segment, AudioChunk]) -> Segment:
            return fill_segment(item[0], self._recognize_chunk(item[1], [True]), self.normalizer)

        chunks = segment_recording(Recording(audio))
        first_chunks = list(islice(chunks, 2))
        is_clip = first_chunks[-1].segment is None and first_chunks[-1].chunk.end <= MAX_CHUNK_SECONDS
        items = ((segment, chunk) for _, segment, chunk in chain(first_chunks, chunks) if segment)
        segments = (segment for segment in map_in_threads(recognize, items) if segment.text)
        yield from self._postprocess_segments(segments, is_clip, False)

    def align(
        self,
        audio: AudioInput,
        text: str,
        *,
        sampling_rate: int | None = None,
        track: int | None = None,
        channel: int | None = None,
    ) -> Transcript:
        """Return the times of each sentence and word of `text`, with a flag for each mismatch."""
        from fewhours.alignment.text_alignment import align_text

        [[hypothesis]] = self.transcribe_variants([Recording(audio, sampling_rate, track, channel)], [True])
        return align_text(text, hypothesis, self.normalizer)

    def compute_log_probs(
        self,
        audio: AudioInput,
        *,
        sampling_rate: int | None = None,
        track: int | None = None,
        channel: int | None = None,
    ) -> LogProbs:
        """Return the CTC log-probabilities of all of `audio`, with shape (frames, len(labels))."""
        reader = AudioReader(Recording(audio, sampling_rate, track, channel))
        chunks = (chunk for chunk in split_audio(reader.stream()) if len(chunk.samples))
        log_probs = list(map_in_threads(self._compute_chunk_log_probs, chunks))
        return np.concatenate(log_probs) if log_probs else np.zeros((0, len(self.labels)), np.float32)

    def compute_segment_log_probs(self, audio: Audio) -> list[tuple[Segment, LogProbs]]:
        """Return the time span and the log-probabilities of each chunk that `transcribe` would encode."""

        def compute(chunk: AudioChunk) -> tuple[float, float, LogProbs]:
            return round(chunk.start, 3), round(chunk.end, 3), self._compute_chunk_log_probs(chunk)

        [result] = map_chunks(compute, [_to_recording(audio)])
        if result.error:
            raise result.error
        return [
            (replace(segment, start=start, end=end), log_probs)
            for segment, chunks in result.segments
            for start, end, log_probs in chunks
        ]

    def _compute_chunk_log_probs(self, chunk: AudioChunk) -> LogProbs:
        return self.extract_log_probs(self.encode_speech(amplify_quiet(chunk.samples)))

    def _recognize(
        self, recordings: Iterable[Audio], use_lm: Sequence[bool], advance: Callable[[float], None] | None
    ) -> Iterator[RecordingResult[list[Segment]]]:
        recognize_chunk = partial(self._recognize_chunk, use_lm=use_lm)
        return map_chunks(recognize_chunk, map(_to_recording, recordings), advance)

    def _recognize_chunk(self, chunk: AudioChunk, use_lm: Sequence[bool]) -> list[Segment]:
        chunk = chunk._replace(samples=amplify_quiet(chunk.samples))
        encoder_output = self.encode_speech(chunk.samples)
        hypotheses = (self.decode(encoder_output, chunk, variant) for variant in use_lm)
        return [self.postprocessor.sentences.score_boundaries(item, chunk) for item in hypotheses]

    def _postprocess_result(self, result: RecordingResult[list[Segment]], normalized: bool) -> Transcript:
        transcript, keep_segments = self._build_transcript(result, 0), result.recording.segments is not None
        return self.postprocess_transcript(transcript, keep_segments=keep_segments, normalized=normalized)

    def _postprocess_segments(
        self, segments: Iterable[Segment], keep_segments: bool, normalized: bool
    ) -> Iterator[Segment]:
        if not keep_segments:
            segments = self.postprocessor.split_sentences(segments, self.normalizer)
        for segment in segments:
            yield segment if normalized else self.postprocessor.restore_segment(segment, self.normalizer)

    def _build_transcript(self, result: RecordingResult[list[Segment]], variant_index: int) -> Transcript:
        segments = [
            fill_segment(segment, [variants[variant_index] for variants in chunks], self.normalizer)
            for segment, chunks in result.segments
        ]
        if result.recording.segments is None:
            segments = [segment for segment in segments if segment.text]
        return Transcript(tuple(segments), round(result.duration_seconds, 3))


def fill_segment(segment: Segment, hypotheses: Sequence[Segment], normalizer: Normalizer) -> Segment:
    """Return `segment` as a draft with the text and words of its chunks' `hypotheses`."""
    text = " ".join(hypothesis.text for hypothesis in hypotheses if hypothesis.text)
    words = tuple(word for hypothesis in hypotheses for word in hypothesis.words)
    # Subtitles and corrections are built from `words`, so a partial list would lose text.
    words = words if len(words) >= len(text.split()) else ()
    return replace(segment, text=normalizer.restore_separators(text), words=words, is_draft=True)


def _to_recording(audio: Audio) -> Recording:
    return audio if isinstance(audio, Recording) else Recording(audio)
