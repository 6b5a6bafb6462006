"""Aligning an untimed text with a recognized transcript."""
