"""ONNX graphs built directly from weights, without torch or transformers.

Building a graph takes a fraction of a second, so a model directory stores the weights only once. Each graph
processes one clip, shaped (frames, channels), and a parity test compares it with its torch network.
"""
