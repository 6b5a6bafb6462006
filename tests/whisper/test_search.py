from dataclasses import replace

import numpy as np
import pytest
import torch

from fewhours.audio import SAMPLE_RATE
from fewhours.decoding import Decoder, Weights
from fewhours.decoding.fusion import Fusion, append_unknown_label
from fewhours.decoding.joint import EncoderOutput, JointSearch
from fewhours.decoding.joint_weights import (
    Candidate,
    JointWeights,
    is_significantly_better,
    tune_joint_weights,
)
from fewhours.errors import UserError
from fewhours.inference.whisper import WhisperRecognizer
from fewhours.lm import LanguageModel
from fewhours.models.whisper.pretrained import load_pretrained_whisper
from fewhours.text import Alphabet, Normalizer
from fewhours.text.tokenizer import DecoderTokenizer
from fewhours.text.vocabulary_fitting import extend_vocabulary
from fewhours.vad.chunking import AudioChunk

NORMALIZER = Normalizer.for_language("und")
ALPHABET = Alphabet.from_texts(["amma kai muk"])
TAMIL = (
    "தமிழ் மொழி உலகின் மிகப் பழமையான மொழிகளில் ஒன்றாகும் இந்த மொழியில் பல இலக்கியங்கள் எழுதப்பட்டுள்ளன "
    "தமிழ் நாட்டில் வாழும் மக்கள் தமிழ் மொழியைப் பேசுகிறார்கள் அவர்கள் தங்கள் மொழியை மிகவும் நேசிக்கிறார்கள்"
)


class ScriptedDecoder:
    """A fake decoder whose `audio` argument is a list of token sequences with their probability weights."""

    def __init__(self, tokens, positions=448):
        self.tokens, self.max_positions = tokens, positions

    def step(self, tokens, audio, cache, rows):
        history = [cache[row] for row in rows] if cache else [[] for _ in tokens]
        sequences = [past + new for past, new in zip(history, tokens.tolist(), strict=True)]
        assert len(sequences[0]) <= self.max_positions
        weights = np.full((*tokens.shape, len(self.tokens)), 1e-9, np.float32)
        for row, position in np.ndindex(tokens.shape):
            text = sequences[row][4 : len(history[row]) + position + 1]
            for script, weight in audio:
                if script[: len(text)] == text:
                    weights[row, position, [*script, self.tokens.end_token][len(text)]] += weight
        return np.log(weights / weights.sum(-1, keepdims=True)), sequences


@pytest.fixture(scope="module")
def tokens(checkpoint):
    return load_pretrained_whisper(checkpoint).tokenizer


def make_ctc_log_probs(path):
    probabilities = np.full((len(path), len(ALPHABET)), 1e-4, np.float32)
    probabilities[np.arange(len(path)), [ALPHABET.labels.index(label.strip("_")) for label in path]] = 1
    return np.log(probabilities / probabilities.sum(1, keepdims=True))


def create_search(tokens, positions=448, **overrides):
    search = JointSearch(
        ScriptedDecoder(tokens, positions), tokens, NORMALIZER, ALPHABET.labels, None, JointWeights(), 1
    )
    return replace(search, **overrides)


def decode_best(search, *scripts, ctc=None):
    result = search.generate_candidates(EncoderOutput(scripts, ctc), search.tokenizer.build_prefix("sw"))
    return search.joint_weights.select_best(result.candidates).text


def test_sentence_of_300_tokens_is_not_truncated(tokens):
    text = TAMIL[:110].strip()
    assert len(tokens.encode(text)) >= 300
    assert decode_best(create_search(tokens), (tokens.encode(text), 1)) == text


def test_long_tamil_text_is_not_detected_as_loop(pretrained_tokenizer):
    assert len(TAMIL) >= 200
    assert decode_best(create_search(pretrained_tokenizer), (pretrained_tokenizer.encode(TAMIL), 1)) == TAMIL


def test_loop_is_reduced_to_one_period_and_triple_word_is_kept(tokens):
    assert decode_best(create_search(tokens), (tokens.encode("kai" + " amma muk" * 99), 1)) == "kai amma muk"
    assert decode_best(create_search(tokens), (tokens.encode("amma amma amma"), 1)) == "amma amma amma"


def test_added_tokens_after_timestamp_ids_are_text(tokens):
    tokenizer = extend_vocabulary(tokens, [], ["dv"]).backend
    tokenizer.add_tokens([" ބަ", "ސް"])
    extended = DecoderTokenizer(tokenizer)
    script = [extended.vocabulary[" ބަ"], extended.vocabulary["ސް"]]
    assert min(script) > extended.vocabulary["<|0.00|>"]
    assert decode_best(create_search(extended), (script, 1)) == "ބަސް"


def test_control_tokens_are_suppressed(tokens):
    timestamped = [tokens.vocabulary["<|0.00|>"], *tokens.encode("kai")]
    assert decode_best(create_search(tokens), (timestamped, 9), (tokens.encode("muk"), 1)) == "muk"


def test_output_ends_at_a_character_boundary(tokens):
    script = tokens.encode("അവ")
    assert decode_best(create_search(tokens), (script[:-1], 9), (script, 1)) == "അവ"
    assert decode_best(create_search(tokens, positions=8), (script, 1)) == "അ"


def test_first_token_can_be_a_space(tokens):
    script = tokens.encode("ބަސް")
    assert tokens.token_bytes[script[0]] == b" "
    assert decode_best(create_search(tokens), (script, 1)) == "ބަސް"


def test_truncated_chunk_is_bisected_and_decoded_again(tokens):
    words = [f"{index}a" for index in range(20)]
    samples = np.repeat(np.arange(20, dtype=np.float32), SAMPLE_RATE)
    samples[1::2] += 0.5
    samples[10 * SAMPLE_RATE - 3000 : 10 * SAMPLE_RATE + 3000] = 10
    search = create_search(tokens, positions=50)

    def encode(chunk_samples):
        seconds = np.flatnonzero(np.bincount(chunk_samples.astype(int)) > SAMPLE_RATE / 2)
        return [(tokens.encode(" ".join(words[second] for second in seconds)), 1)], None

    search.model.encode = encode
    recognizer = WhisperRecognizer(search.model, tokens.build_prefix("sw"), search, search)
    assert recognizer.decode(recognizer.encode(samples), AudioChunk(0, samples), False).text.split() == words


def test_beam_search_recovers_from_greedy_first_token(tokens):
    scripts = [(tokens.encode(text), weight) for text, weight in (("x kai", 3), ("x muk", 3), ("y amma", 4))]
    assert decode_best(create_search(tokens), *scripts).startswith("x")
    assert decode_best(create_search(tokens, beam=3), *scripts) == "y amma"


def test_lm_and_hotwords_apply_to_cased_and_punctuated_text(tokens):
    scripts = [(tokens.encode("Amma, kia."), 2), (tokens.encode("Amma, kai."), 1)]
    labels, lm = append_unknown_label(ALPHABET.labels), LanguageModel.build(["amma kai", "kai muk amma kai"])
    assert decode_best(create_search(tokens, beam=3), *scripts) == "Amma, kia."
    assert (
        decode_best(create_search(tokens, beam=3, lm_decoder=Decoder(labels, lm)), *scripts) == "Amma, kai."
    )
    assert (
        decode_best(create_search(tokens, beam=3, lm_decoder=Decoder(labels, hotwords=["kai"])), *scripts)
        == "Amma, kai."
    )


def test_ctc_score_prevents_truncation_and_overgeneration(tokens):
    scripts = [
        (tokens.encode(text), weight) for text, weight in (("amma", 9), ("amma kai", 1), ("amma kai muk", 9))
    ]
    search = create_search(tokens, joint_weights=JointWeights(ctc=0.5))
    assert decode_best(search, *scripts, ctc=make_ctc_log_probs("_am_ma kai__")) == "amma kai"


def test_ctc_nbest_supplies_text_that_decoder_misses(tokens):
    search = create_search(tokens, joint_weights=JointWeights(ctc=0.9), beam=2)
    assert (
        decode_best(search, (tokens.encode("xyz"), 1), ctc=make_ctc_log_probs("_am_ma kai__")) == "amma kai"
    )


def test_rescoring_selects_only_among_ctc_candidates(tokens):
    frames = np.logaddexp(make_ctc_log_probs("_kai_"), make_ctc_log_probs("_kau_") + 0.5)
    scripts = [(tokens.encode("muk"), 99), (tokens.encode("kai"), 1)]
    search = create_search(tokens, joint_weights=JointWeights(ctc=0.1), beam=2, is_rescoring=True)
    assert decode_best(search, *scripts, ctc=frames) == "kai"
    assert decode_best(replace(search, beam=1), *scripts, ctc=frames) == "kau"


def test_text_exceeding_decoder_positions_is_not_truncated(tokens):
    search = create_search(
        tokens, positions=8, joint_weights=JointWeights(ctc=0.5), beam=2, is_rescoring=True
    )
    assert decode_best(search, ctc=make_ctc_log_probs("kai muk " * 9)) == ("kai muk " * 9).strip()


def test_beam_above_limit_is_rejected(tokens):
    with pytest.raises(UserError, check=lambda error: error.code == "invalid_beam"):
        create_search(tokens, beam=65)


def test_significance_requires_more_than_two_improved_clips():
    references = ["kai"] * 9
    assert not is_significantly_better(references, ["muk"] * 2 + references[2:], references)
    assert is_significantly_better(references, ["muk"] * 3 + references[3:], references)
    assert not is_significantly_better(["muk"] * 9, references, references)


def test_truncated_text_has_lower_ctc_score_than_complete_text(tokens):
    uncertain_log_probs = torch.from_numpy(make_ctc_log_probs("kai muk " * 90) / 3).log_softmax(1).numpy()
    scored = Fusion(
        ALPHABET.labels, Decoder(append_unknown_label(ALPHABET.labels)), NORMALIZER, uncertain_log_probs
    ).score_texts
    short, complete = scored(["kai", "kai muk " * 90]).ctc_log_probs
    assert short < -1000 < complete


def test_word_frames_come_from_ctc_alignment(tokens):
    words = create_search(tokens).align_words(
        EncoderOutput((), make_ctc_log_probs("__am_ma__ _kai__")), "amma kai"
    )
    assert [(word.text, word.start, word.end) for word in words] == [("amma", 2, 7), ("kai", 11, 14)]


def test_fusion_scores_match_ctc_loss_and_lm_score():
    rng, lm = np.random.default_rng(0), LanguageModel.build(["amma kai", "kai muk amma kai"])
    log_probs = torch.from_numpy(rng.normal(0, 2, (80, len(ALPHABET)))).float().log_softmax(1)
    texts = ["", "amma", *(" ".join(rng.choice(["amma", "kai", "muk"], 12)) for _ in range(5))]
    decoder = Decoder(append_unknown_label(ALPHABET.labels), lm, weights=Weights.plain(1, 0))
    scored = Fusion(ALPHABET.labels, decoder, NORMALIZER, log_probs.numpy()).score_texts(texts)
    for text, ctc, fusion_score in zip(
        texts, scored.ctc_log_probs, scored.records["fusion_score"], strict=True
    ):
        labels = torch.tensor(ALPHABET.encode(text), dtype=torch.long)
        loss = torch.nn.functional.ctc_loss(log_probs, labels, (80,), (len(labels),), reduction="sum")
        assert ctc == pytest.approx(-float(loss), rel=1e-3)
        assert fusion_score == pytest.approx(lm.score(text) * np.log(10), rel=1e-3)


@pytest.mark.parametrize(("is_decoder_correct", "low", "high"), [(True, 0, 0.35), (False, 0.65, 1)])
def test_tuning_favors_the_more_accurate_model(is_decoder_correct, low, high):
    def make_candidate(text, is_correct):
        scores = (0, -1) if is_correct == is_decoder_correct else (-1, 0)
        return Candidate(text, *(score * (1 if is_correct else 0.5) * 2 for score in scores), 0)

    nbest_lists = [[make_candidate("kai", True), make_candidate("muk", False)]] * 30
    assert low < tune_joint_weights(nbest_lists, ["kai"] * 30, JointWeights(ctc=0.5)).ctc < high
