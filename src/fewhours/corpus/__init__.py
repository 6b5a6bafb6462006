"""Corpora: reading any layout, inspecting the clips, and splitting them without leaks."""

from fewhours.corpus.choices import Choices
from fewhours.corpus.inspection import inspect
from fewhours.corpus.layouts.context import Exclusion
from fewhours.corpus.reading import CorpusScan, CorpusSource, read_corpus, scan_corpus
from fewhours.corpus.reading_metadata import assign_unique_ids
from fewhours.corpus.splitting import Split, split_corpus
from fewhours.corpus.transcripts import Transcripts, read_sentences, read_transcripts
from fewhours.corpus.transcripts_pairing import read_comparable_transcripts
from fewhours.corpus.utterance import (
    MAX_CLIP_SECONDS,
    SPLIT_NAMES,
    Clip,
    SplitName,
    Utterance,
    make_sentence_key,
)

__all__ = [
    "MAX_CLIP_SECONDS",
    "SPLIT_NAMES",
    "Choices",
    "Clip",
    "CorpusScan",
    "CorpusSource",
    "Exclusion",
    "Split",
    "SplitName",
    "Transcripts",
    "Utterance",
    "assign_unique_ids",
    "inspect",
    "make_sentence_key",
    "read_comparable_transcripts",
    "read_corpus",
    "read_sentences",
    "read_transcripts",
    "scan_corpus",
    "split_corpus",
]
