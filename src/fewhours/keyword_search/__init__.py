"""Keyword search: finding a word, a phrase or a stem in the CTC scores of recordings."""

DEFAULT_MIN_SCORE = 0.1
