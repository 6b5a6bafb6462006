"""Torch networks and their ONNX graphs, with one subpackage per encoder family."""
