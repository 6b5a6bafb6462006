"""N-gram language models: estimation, storage and scoring."""

from fewhours.lm.model import LanguageModel, Perplexity
from fewhours.lm.preparation import TextReport

__all__ = ["LanguageModel", "Perplexity", "TextReport"]
