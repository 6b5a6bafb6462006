"""Tuning Whisper's joint search on dev, with and without the language model."""

from collections.abc import Sequence
from dataclasses import replace

from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.decoding import Decoder, Weights
from fewhours.decoding.fusion import append_unknown_column, append_unknown_label
from fewhours.decoding.joint import EncoderOutput, JointSearch
from fewhours.decoding.joint_weights import Candidate, is_significantly_better, tune_joint_weights
from fewhours.execution.progress import track_progress
from fewhours.inference.whisper import WhisperModel
from fewhours.lm import LanguageModel
from fewhours.models.devices import map_in_threads
from fewhours.vad.chunking import MAX_CHUNK_SECONDS

MAX_TUNING_SECONDS = 600

type NBestLists = list[list[Candidate]]


def tune_searches(
    model: WhisperModel,
    initial_search: JointSearch,
    prefix: Sequence[int],
    lm: LanguageModel | None,
    is_plain: bool,
    dev: Sequence[Clip],
) -> tuple[JointSearch, JointSearch]:
    """Return the searches with and without `lm`. `is_plain` selects untuned shallow fusion."""
    clips = sample_by_duration(
        [clip for clip in dev if clip.duration_seconds <= MAX_CHUNK_SECONDS], MAX_TUNING_SECONDS
    )
    references, has_ctc = [clip.text for clip in clips], initial_search.joint_weights.ctc > 0

    def encode_clip(clip: Clip) -> EncoderOutput:
        # Recomputed in each pass, because one clip's cross-attention cache can take hundreds of MB.
        return EncoderOutput(*model.encode(clip.utterance.load()))

    searches = [initial_search]
    if lm:
        decoder = Decoder(
            append_unknown_label(initial_search.labels), lm, weights=Weights.plain() if is_plain else None
        )
        if has_ctc and clips and not is_plain:
            log_probs = map_in_threads(
                lambda clip: append_unknown_column(encode_clip(clip).ctc_log_probs), clips
            )
            decoder = decoder.tune(log_probs, references)
        joint_weights = (
            replace(initial_search.joint_weights, lm=1.0) if is_plain else initial_search.joint_weights
        )
        searches.insert(0, replace(initial_search, lm_decoder=decoder, joint_weights=joint_weights))
    if is_plain or not clips or (initial_search.beam == 1 and not has_ctc):
        return searches[0], searches[-1]

    def decode_nbest(search: JointSearch) -> NBestLists:
        def decode_clip(clip: Clip) -> list[Candidate]:
            candidates = search.generate_candidates(encode_clip(clip), prefix).candidates
            return [candidate._replace(text=search.normalizer(candidate.text)) for candidate in candidates]

        nbest_lists = []
        with track_progress("Tuning the search", len(clips)) as advance:
            for candidates in map_in_threads(decode_clip, clips):
                nbest_lists.append(candidates)
                advance(1)
        return nbest_lists

    def tune_weights(search: JointSearch, nbest_lists: NBestLists) -> tuple[JointSearch, list[str]]:
        joint_weights = tune_joint_weights(nbest_lists, references, search.joint_weights)
        return replace(search, joint_weights=joint_weights), [
            joint_weights.select_best(nbest).text for nbest in nbest_lists
        ]

    def tune_in_two_passes(search: JointSearch) -> JointSearch:
        """The first pass rescores the CTC n-best list, and the second adds the decoder's beam search."""
        first_lists = decode_nbest(search := replace(search, is_rescoring=has_ctc))
        first_search, first_hypotheses = tune_weights(search, first_lists)
        beam_search = replace(first_search, is_rescoring=False)
        merged_lists = [
            first + second for first, second in zip(first_lists, decode_nbest(beam_search), strict=True)
        ]
        second_search, second_hypotheses = tune_weights(beam_search, merged_lists)
        # The beam search is several times slower, so it is kept only for a significant gain.
        if has_ctc and not is_significantly_better(second_hypotheses, first_hypotheses, references):
            return first_search
        return second_search

    searches = list(map(tune_in_two_passes, searches))
    return searches[0], searches[-1]
