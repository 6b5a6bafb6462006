import random
from contextlib import suppress

import pytest
from corpus.builders import write_file, write_recordings

from fewhours.corpus import inspect, read_corpus, read_sentences
from fewhours.errors import UserError
from fewhours.text import Normalizer

ELAN = (
    '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="x.wav" TIME_ORIGIN="10"/></HEADER><TIME_ORDER>'
    '<TIME_SLOT TIME_SLOT_ID="a" TIME_VALUE="0"/><TIME_SLOT TIME_SLOT_ID="b" TIME_VALUE="200"/></TIME_ORDER>'
    '<TIER TIER_ID="tx"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="1" TIME_SLOT_REF1="a" '
    'TIME_SLOT_REF2="b"><ANNOTATION_VALUE>one</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>'
    "</ANNOTATION_DOCUMENT>"
)
KALDI_FILES = {"text": "u one\n", "wav.scp": "r sox x.wav -t wav - |\n", "segments": "u r 0 0.2\n"}
LHOTSE_FILES = {
    "recordings.jsonl": '{"id": "r", "sources": [{"type": "file", "channels": [0], "source": "x.wav"}]}',
    "supervisions.jsonl": '{"id": "s", "recording_id": "r", "start": 0, "duration": 0.2, "text": "one"}',
}
SAMPLES = {
    "t.csv": 'audio,speaker,text,start,end,split\nx.wav,a,"a, b",0,0.2,train\nx.wav,b,y,0.1,0:00.3,test\n',
    "t.tsv": "x.wav\tone\nx\tone\n",
    "t.jsonl": '{"audio": {"path": "x.wav"}, "text": "a\\u00e9", "offset": 0.1, "duration": 0.1}\n' * 2,
    "train.tsv": "5\tx.wav\tHi\thi\th i |\t4800\tMALE\n" * 2,
    "validated.tsv": "client_id\tpath\tsentence\tlocale\np\tx.wav\tone\tdv\n",
    "utt_spk_text.tsv": "00a\tp\tone\n00b\tq\ttwo\n",
    "line_index.tsv": "f_1_1\tone\nf_1_2\ttwo\n",
    "x.eaf": ELAN,
    "x.TextGrid": '"ooTextFile"\n"TextGrid"\n0\n1\n<exists>\n1\n"IntervalTier"\n"a"\n0\n1\n1\n0\n0.2\n"one"',
    "x.srt": "1\n00:00:00,000 --> 00:00:00,200\n<i>one</i>\n",
    "x.vtt": "WEBVTT\n\n00:00.000 --> 00:00.200\n<v A>one\n",
    **KALDI_FILES,
    **LHOTSE_FILES,
}
INSERTIONS = ["", *'\n\t,;"./\\-:[<9 ', "e999", "9" * 400, "1e308", "\\u0000", "\\ud800"]
MUTATION_COUNT = 100


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_yields_clips_or_user_error(tmp_path, name):
    write_recordings(tmp_path, "x.wav")
    for sibling_name in next((files for files in (KALDI_FILES, LHOTSE_FILES) if name in files), [name]):
        write_file(tmp_path / sibling_name, SAMPLES[sibling_name])
    assert read_corpus(tmp_path)
    rng = random.Random(0)
    for _ in range(MUTATION_COUNT):
        text = SAMPLES[name]
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(text) + 1)
            text = text[:index] + rng.choice(INSERTIONS) + text[index + rng.choice([0, 1, 1, 8]) :]
        path = write_file(tmp_path / name, text)
        with suppress(UserError):
            clips = inspect(read_corpus(tmp_path), Normalizer.for_language("und"))
            assert len({clip.utterance.id for clip in clips}) == len(clips)
            assert all(f"{clip.utterance.text} {clip.utterance.id}".encode() for clip in clips)
        with suppress(UserError):
            assert all(f"{sentence}\n".encode() for sentence in read_sentences(path))
