"""Corpus layouts. `registry.LAYOUTS` lists them, each with its detection and read functions."""
