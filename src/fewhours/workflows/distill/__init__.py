"""Distilling a model directory into a small student."""
