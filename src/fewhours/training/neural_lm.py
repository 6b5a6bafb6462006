"""Training the character LSTM of a language model, on a CPU."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fewhours.execution.progress import track_progress
from fewhours.lm.building import allocate_quotas
from fewhours.lm.estimating import estimate_model
from fewhours.lm.neural import GATE_COUNT, LstmWeights, NeuralModel
from fewhours.lm.preparation import PreparedTexts
from fewhours.lm.sentences import TokenStream
from fewhours.lm.tables import NgramModel
from fewhours.lm.tokenization import tokenize_characters
from fewhours.lm.vocabulary import END, START

EMBEDDING_SIZE, HIDDEN_SIZE, BASELINE_ORDER = 48, 128, 3
WINDOW_LENGTH, BATCH_SIZE = 64, 12
LEARNING_RATE, WEIGHT_DECAY, WARMUP_STEP_COUNT = 0.012, 0.15, 30
EMBEDDING_DROPOUT, RECURRENT_DROPOUT, OUTPUT_DROPOUT = 0.1, 0.3, 0.3
MAX_EPOCHS = 25
# The limits on the characters seen in training. The second keeps the time in proportion to the corpus.
MAX_CHARACTER_COUNT, MAX_TRANSCRIPT_MULTIPLE = 4_000_000, 100


class CharacterLstm(nn.Module):
    def __init__(self, token_count: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(token_count, EMBEDDING_SIZE)
        self.lstm = nn.LSTM(EMBEDDING_SIZE, HIDDEN_SIZE, batch_first=True)
        self.output = nn.Linear(HIDDEN_SIZE, token_count)

    def forward(self, token_ids: Tensor) -> Tensor:
        """Return the logits of the token after each of `token_ids`, whose shape is (rows, tokens)."""
        embeddings = functional.dropout(self.embedding(token_ids), EMBEDDING_DROPOUT, self.training)
        recurrent = functional.dropout(
            self.lstm.get_parameter("weight_hh_l0"), RECURRENT_DROPOUT, self.training
        )
        hidden, _ = torch.func.functional_call(self.lstm, {"weight_hh_l0": recurrent}, (embeddings,))
        return self.output(functional.dropout(hidden, OUTPUT_DROPOUT, self.training))

    @torch.no_grad()
    def export_weights(self) -> LstmWeights:
        input_weight, recurrent, input_bias, recurrent_bias = self.lstm.parameters()
        token_gates = functional.linear(self.embedding.weight, input_weight, input_bias + recurrent_bias)
        weights = token_gates, recurrent.T, self.output.weight.T, self.output.bias
        return LstmWeights.from_arrays([weight.numpy(force=True) for weight in weights])


def train_neural_model(texts: PreparedTexts) -> NeuralModel | None:
    """Train on all `texts`, of which the first is the transcripts. Return None if they are too short."""
    tokenization = tokenize_characters(texts.words)
    # Speech is decoded in chunks of any number of sentences, so their boundaries are removed.
    streams = [
        tokenization.encode_stream(stream[(stream != START) & (stream != END)]) for stream in texts.streams
    ]
    batches = _sample_windows(streams, len(tokenization.tokens))
    if len(batches) < 2 * WARMUP_STEP_COUNT:
        return None
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        network = CharacterLstm(len(tokenization.tokens))
        _fit_network(network, torch.from_numpy(batches).long())
    baseline_stream = np.concatenate([[START], streams[0], [END]], dtype=np.int32)
    levels, _ = estimate_model([baseline_stream], len(tokenization.tokens), BASELINE_ORDER)
    baseline = NgramModel.from_levels(tokenization.tokens, levels, index_children=True)
    return NeuralModel(network.export_weights(), baseline)


def _sample_windows(streams: list[TokenStream], token_count: int) -> NDArray[np.int32]:
    """Return random windows of `streams`, with shape (steps, BATCH_SIZE, WINDOW_LENGTH + 1)."""
    rng = np.random.default_rng(0)
    # With thousands of characters, the output layer takes most of the time.
    relative_cost = max(token_count / (GATE_COUNT * (EMBEDDING_SIZE + HIDDEN_SIZE)), 1)
    total_count = min(MAX_CHARACTER_COUNT / relative_cost, MAX_TRANSCRIPT_MULTIPLE * len(streams[0]))
    quotas = allocate_quotas([MAX_EPOCHS * len(stream) for stream in streams], total_count)
    windows = []
    for stream, quota in zip(streams, quotas, strict=True):
        # Equally spaced starts give all characters the same weight.
        starts = np.linspace(0, len(stream), int(quota // WINDOW_LENGTH), endpoint=False, dtype=np.int64)
        windows.append(stream.take(starts[:, None] + np.arange(WINDOW_LENGTH + 1), mode="wrap"))
    shuffled = rng.permutation(np.concatenate(windows))
    return shuffled[len(shuffled) % BATCH_SIZE :].reshape(-1, BATCH_SIZE, WINDOW_LENGTH + 1)


def _fit_network(network: CharacterLstm, batches: Tensor) -> None:
    optimizer = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARMUP_STEP_COUNT, 1 - step / len(batches))
    )
    with track_progress("Training the neural language model", len(batches)) as advance:
        for batch in batches:
            functional.cross_entropy(network(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten()).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
            advance(1)
