"""The neural language model: its training, its file, and its term in the beam search."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from decoding.test_search import CHARACTERS, PIECES, TEXT, UNPRUNED_BEAM, generate_log_probs

from fewhours import Decoder, LanguageModel, UserError
from fewhours.decoding import Weights, neural_states
from fewhours.lm import storage
from fewhours.lm.neural import LstmWeights, NeuralModel
from fewhours.lm.preparation import prepare_texts
from fewhours.lm.pruning import prune_lm
from fewhours.training import neural_lm


@pytest.fixture(scope="module")
def network():
    """Random weights, large enough to saturate some gates."""
    torch.manual_seed(0)
    network = neural_lm.CharacterLstm(len(LanguageModel.build(TEXT).character_model.vocabulary.tokens))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return network.eval()


@pytest.fixture(scope="module")
def lm(network):
    lm = LanguageModel.build(TEXT, order=3)
    return replace(lm, neural_model=NeuralModel(network.export_weights(), lm.character_model))


def compute_neural_score(lm, network, text):
    """Return the LSTM's log-probability of `text` in torch, minus the baseline's."""
    token_ids = np.int32(
        [lm.character_model.vocabulary.ids[item] for item in " ".join(["", *text.split(), ""])]
    )
    with torch.no_grad():
        log_probs = network(torch.tensor(token_ids)[None].long())[0].log_softmax(-1).numpy()
    baseline_log_probs = lm.neural_model.baseline.compute_log_probs(token_ids)[1:]
    return log_probs[range(len(token_ids) - 1), token_ids[1:]].sum() - baseline_log_probs.sum()


def generate_harmony_words(seed, count):
    """All vowels of a word are equal, and too far apart for a trigram model."""
    rng = random.Random(seed)
    vowels = rng.choices("ai", k=count)
    return ["".join(vowel + "".join(rng.choices("kmnprst", k=2)) for _ in range(3)) for vowel in vowels]


@pytest.mark.parametrize("labels", [CHARACTERS, PIECES])
@pytest.mark.parametrize("seed", range(3))
def test_search_adds_log_ratio_of_lstm_and_baseline(lm, network, labels, seed):
    frames = generate_log_probs(seed, 10 - len(labels), len(labels))

    def score_texts(weight):
        decoder = Decoder(labels, lm, weights=Weights(neural=weight), margin=math.inf)
        return {item.text: item.score for item in decoder.nbest(frames, UNPRUNED_BEAM, UNPRUNED_BEAM)}

    expected = {
        text: score + 0.8 * compute_neural_score(lm, network, text) for text, score in score_texts(0).items()
    }
    assert score_texts(0.8) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("labels", [CHARACTERS, PIECES])
@pytest.mark.parametrize("seed", range(4))
def test_compaction_and_streaming_change_no_result(lm, monkeypatch, labels, seed):
    decoder, frames = Decoder(labels, lm), generate_log_probs(seed, 120, len(labels))
    expected = decoder.decode(frames, 8)
    assert expected.text != decoder.with_weights(replace(decoder.weights, neural=0)).decode(frames, 8).text

    monkeypatch.setattr(neural_states, "CACHE_BYTES", 0)
    assert decoder.decode_batch([frames, frames[:0], frames], 8, threads=1)[::2] == [expected] * 2
    stream = decoder.stream(8)
    for chunk in np.array_split(frames, 40):
        stream.feed(chunk)
        result = stream.result()
        assert stream._beam.neural_states.row_count[0] <= len(stream._beam.neural_states.states)
    assert result == expected


def test_trials_with_shared_states_equal_separate_searches(lm):
    decoder = Decoder(CHARACTERS, lm)
    clips = [generate_log_probs(seed, 150, len(CHARACTERS)).astype(np.float32) for seed in range(5)]
    trials = [Weights(neural=weight) for weight in (0.3, 0, 1.5)]
    expected = [[item.text for item in decoder.with_weights(trial).decode_batch(clips)] for trial in trials]
    assert decoder._decode_trials(trials, clips) == expected


def test_file_keeps_neural_model_and_rejects_inconsistent_sizes(lm, tmp_path):
    lm.save(path := tmp_path / "model.lm")
    frames = generate_log_probs(0, 60, len(CHARACTERS))
    assert Decoder(CHARACTERS, LanguageModel.load(path)).decode(frames) == Decoder(CHARACTERS, lm).decode(
        frames
    )

    metadata, arrays = storage.read_arrays(path)
    for name in (*(f"lstm.{field}" for field in LstmWeights._fields), "spelling.tokens"):
        # These bytes are NaN as floats, and further tokens as text.
        for data in (arrays[name][:-4], np.resize(np.uint8([10, 10, 255, 255]), len(arrays[name]))):
            storage.write_arrays(tmp_path / "corrupt.lm", metadata, arrays | {name: data})
            with pytest.raises(UserError) as error:
                LanguageModel.load(tmp_path / "corrupt.lm")
            assert error.value.code == "corrupt_lm"


def test_pruning_drops_neural_model_only_if_it_takes_most_of_the_limit(lm):
    assert prune_lm(lm, 1_000_000).neural_model is lm.neural_model
    assert prune_lm(lm, 100_000).neural_model is None


def test_trained_model_learns_distant_dependency_and_keeps_random_state(monkeypatch):
    monkeypatch.setattr(neural_lm, "HIDDEN_SIZE", 32)
    texts = prepare_texts({"transcripts": generate_harmony_words(0, 700)}, None, (), (), None, False)
    random_state = torch.get_rng_state()
    neural_model = neural_lm.train_neural_model(texts)
    assert torch.equal(torch.get_rng_state(), random_state)

    labels = ["", " ", *"aikmnprst"]
    lm = replace(LanguageModel.from_prepared_texts(texts, None, 2), neural_model=neural_model)
    decoder = Decoder(labels, lm, weights=replace(Weights.acoustic(), neural=1))
    for word in generate_harmony_words(1, 20):
        frames = np.full((2 * len(word), len(labels)), -30.0)
        frames[1::2, 0] = frames[range(0, len(frames), 2), list(map(labels.index, word))] = 0
        # The acoustic scores prefer the wrong second vowel.
        frames[6, labels.index("a" if word[0] == "i" else "i")] = 0.5
        assert decoder.decode(frames).text == word


def test_short_text_gets_no_neural_model():
    assert neural_lm.train_neural_model(prepare_texts({"text": TEXT}, None, (), (), None, False)) is None
