"""Recognizers, and the pipeline from audio to transcript."""
