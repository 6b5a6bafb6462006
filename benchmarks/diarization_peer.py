"""Diarize with Resemblyzer's embeddings and SpectralCluster, in the peers' environment.

The input maps each audio path to time spans. The output has a list of speaker labels for each path.
"""

import json
import sys

import numpy as np
import soundfile
from resemblyzer import VoiceEncoder, normalize_volume
from spectralcluster import configs


def label_spans(encoder, path, spans):
    if len(spans) < 3:
        return [0] * len(spans)
    samples, rate = soundfile.read(path, dtype="float32")
    samples = normalize_volume(samples, -30, increase_only=True).astype(np.float32)
    _, embeddings, windows = encoder.embed_utterance(samples, return_partials=True, rate=4)
    centers = np.array([(window.start + window.stop) / 2 / rate for window in windows])
    nearest = np.abs(np.mean(spans, axis=1)[:, None] - centers).argmin(1)
    return configs.icassp2018_clusterer.predict(embeddings[nearest]).tolist()


if __name__ == "__main__":
    voice_encoder = VoiceEncoder("cpu", verbose=False)
    print(json.dumps([label_spans(voice_encoder, *item) for item in json.load(sys.stdin).items()]))
