"""Time one peer's decoder. Run with the peers' Python, which cannot import fewhours."""

import json
import math
import sys
import time
from pathlib import Path

import numpy as np

BEAM = 64


def build_pyctcdecode(labels, directory):
    from pyctcdecode import build_ctcdecoder

    words = (directory / "words.txt").read_text(encoding="utf-8").split()
    decoder = build_ctcdecoder(labels, str(directory / "word.bin"), words, alpha=0.5, beta=1.0)
    return lambda clip: decoder.decode(clip, beam_width=BEAM)


def build_tuned_pyctcdecode(labels, directory):
    from pyctcdecode import build_ctcdecoder
    from rapidfuzz.distance.Levenshtein import distance

    decoder, dev = build_ctcdecoder(labels, str(directory / "word.arpa")), np.load(directory / "dev.npz")

    def count_errors(weights):
        decoder.reset_params(**weights)
        texts = (decoder.decode(clip, beam_width=BEAM).split() for clip in split_clips(dev))
        return sum(distance(text, line.split()) for text, line in zip(texts, dev["references"], strict=True))

    trials = [
        {"alpha": alpha, "beta": beta, "unk_score_offset": unknown_offset}
        for alpha in (0.1, 0.25, 0.5, 0.8)
        for beta in (0.0, 1.5, 3.0)
        for unknown_offset in (-10.0, -3.0, -1.0, 0.0)
    ]
    decoder.reset_params(**(best_weights := min(trials, key=count_errors)))
    print(f"pyctcdecode chose {best_weights}", file=sys.stderr)
    return lambda clip: decoder.decode(clip, beam_width=BEAM)


def build_flashlight_lexicon(labels, directory):
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    ids = {label: index for index, label in enumerate(labels)}
    words = [
        word
        for word in (directory / "words.txt").read_text(encoding="utf-8").split()
        if ids.keys() >= set(word)
    ]
    lm = KenLM(str(directory / "word.bin"), Dictionary([*words, "<unk>"]))
    trie, start = fl.Trie(len(labels), ids[" "]), lm.start(False)
    for index, word in enumerate(words):
        trie.insert([ids[character] for character in word + " "], index, lm.score(start, index)[1])
    trie.smear(fl.SmearingMode.MAX)
    # Its language model scores are log10, so this is pyctcdecode's weight of 0.5.
    options = fl.LexiconDecoderOptions(
        BEAM, 5, 10, 0.5 * math.log(10), 1.0, -math.inf, 0, False, fl.CriterionType.CTC
    )
    decoder = fl.LexiconDecoder(options, trie, lm, ids[" "], 0, len(words), [], False)

    def decode(clip):
        # It completes a word only at a space, so a space frame is appended.
        space = np.where(np.arange(len(labels)) == ids[" "], 0, -20).astype(np.float32)
        clip = np.vstack([clip, space])
        best = decoder.decode(clip.ctypes.data, *clip.shape)[0]
        return " ".join(words[index] for index in best.words if index >= 0)

    return decode


def build_flashlight_letters(labels, directory):
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    lm = KenLM(str(directory / "char.bin"), Dictionary(["<blank>", "|", *labels[2:]]))
    options = fl.LexiconFreeDecoderOptions(BEAM, 5, 10, 0.5 * math.log(10), 0, False, fl.CriterionType.CTC)
    decoder = fl.LexiconFreeDecoder(options, lm, 1, 0, [])

    def decode(clip):
        path = decoder.decode(clip.ctypes.data, *clip.shape)[0].tokens
        collapsed = [label for label, previous in zip(path[1:], path) if label != previous]  # noqa: B905
        return " ".join("".join(labels[label] for label in collapsed).split())

    return decode


def split_clips(archive):
    return np.split(archive["log_probs"].astype(np.float32), np.cumsum(archive["lengths"])[:-1])


def main(peer, logits, directory, pass_count):
    archive = np.load(logits)
    clips = split_clips(archive)
    decode = globals()[f"build_{peer}"](archive["labels"].tolist(), Path(directory))
    durations = []
    for _ in range(int(pass_count)):
        start_time = time.perf_counter()
        texts = [decode(clip) for clip in clips]
        durations.append(time.perf_counter() - start_time)
    print(json.dumps({"seconds": min(durations), "texts": texts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
