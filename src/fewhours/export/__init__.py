"""Exporting a model to other runtimes, with a parity check and a model card."""
