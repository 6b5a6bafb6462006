"""Whisper's tokens per word, which determine its decoding time and how much text fits in its context."""

from collections import Counter

from fewhours.corpus.stats import TokenCounter
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.reading import read_text

# Every multilingual Whisper model has this text vocabulary.
TOKENIZER_REPOSITORY, TOKENIZER_FILE = "openai/whisper-tiny", "tokenizer.json"


def load_token_counter() -> TokenCounter | None:
    """Return a function from word counts to their total tokens; None if the tokenizer cannot be obtained."""
    from tokenizers import Tokenizer

    from fewhours.model_store.hub import open_snapshot

    try:
        snapshot = open_snapshot(TOKENIZER_REPOSITORY)
        snapshot.download([TOKENIZER_FILE])
        tokenizer = Tokenizer.from_str(read_text(snapshot.path / TOKENIZER_FILE))
    except UserError as error:
        logger.warning("Whisper's tokens were not counted. %s", error)
        return None

    def count_tokens(word_counts: Counter[str]) -> int:
        words = [f" {word}" for word in word_counts]
        encodings = tokenizer.encode_batch_fast(words, add_special_tokens=False)
        return sum(len(tokens) * count for tokens, count in zip(encodings, word_counts.values(), strict=True))

    return count_tokens
