from pathlib import Path

import fewhours
from fewhours.corpus import SPLIT_NAMES, read_corpus
from fewhours.text import Alphabet, normalize

CORPUS = Path(fewhours.__file__).parent / "workflows/train/demo_corpus"


def test_demo_corpus_is_small_and_complete_with_disjoint_splits():
    utterances = read_corpus(CORPUS)
    assert {utterance.audio for utterance in utterances} == set(CORPUS.glob("audio/*"))
    assert sum(file.stat().st_size for file in CORPUS.rglob("*")) < 3_000_000
    train, dev, test = (
        {normalize(utterance.text, "ta") for utterance in utterances if utterance.split == split}
        for split in SPLIT_NAMES
    )
    assert len(train | dev | test) == len(train) + len(dev) + len(test) == 306
    assert Alphabet.from_texts(train) == Alphabet.from_texts(train | dev | test)
