"""Scoring a recognizer on a corpus."""
