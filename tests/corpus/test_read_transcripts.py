import gzip
import json
import os
import threading

import pytest
from corpus.builders import capture_error, write_file, write_recordings

from fewhours.corpus import (
    Choices,
    read_comparable_transcripts,
    read_corpus,
    read_sentences,
    read_transcripts,
)

SENTENCES = ["mako, lina", "tesu"]
FLEURS_ROW = "7\t{}.wav\t{}\tx\tx |\t32000\tFEMALE\n"


def format_json_lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "mako, lina\ntesu\n"),
        ("t.txt.gz", gzip.compress(b"mako, lina\ntesu\n")),
        ("t.csv", 'Sentence\n"mako, lina"\ntesu\n'),
        ("t.csv", 'english,orthography\nthe dog,"mako, lina"\nhome,tesu\n'),
        ("t.tsv", "ref\ttext\nstory.001\tmako, lina\nstory.002\ttesu\n"),
        ("t.txt", "audio|text\na.wav|mako, lina\nb.wav|tesu\n"),
        ("t.txt", "a.wav;mako, lina\nb.wav;tesu\n"),
        ("t.txt", "1\tmako, lina\n2\ttesu\n"),
        ("t.txt", "0.25\t1.75\tmako, lina\n3.0\t4.5\ttesu\n"),
        ("text", "spk1_utt0 mako, lina\nspk1_utt1 <unk> tesu [noise]\n"),
        ("text", "001 mako, lina\n002 tesu\n"),
        ("t.txt", "1.wav_a mako, lina\n2.wav_a tesu\n"),
        ("t.trn", "<s> mako, lina </s> (u1)\ntesu (u2)\n"),
        ("1-2.trans.txt", "1-2-0 mako, lina\n1-2-1 tesu\n"),
        ("t.tsv", FLEURS_ROW.format(1, SENTENCES[0]) + FLEURS_ROW.format(2, SENTENCES[1])),
        ("t.srt", "1\n00:00:01,000 --> 00:00:02,000\nmako, lina\n\n2\n00:00:02,000 --> 00:00:03,000\ntesu\n"),
        ("t.csv", 'system,id,reference,hypothesis\na,1,"mako, lina",x\na,2,tesu,y\nb,1,"mako, lina",z\n'),
        (
            "supervisions.jsonl",
            format_json_lines(
                *(
                    {"id": text, "recording_id": "r", "start": 0, "duration": 1, "text": text}
                    for text in SENTENCES
                )
            ),
        ),
    ],
)
def test_every_layout_yields_only_its_sentences(tmp_path, name, content):
    path = write_file(tmp_path / name, content)
    assert read_sentences(path) == read_transcripts(path).sentences == SENTENCES


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("t.xml", '<?xml version="1.0"?>\n<story>\n<line>mako</line>\n</story>\n', "not_prose"),
        ("t.txt", "{\\rtf1 mako}", "not_prose"),
        ("t.txt", "mako lina\tthe dog\ntesu rinu\tran home\n", "missing_header"),
        ("t.csv", "id,first,second\nu1,a,b\n", "missing_text_column"),
        ("t.tsv", "mako\tdog\ntesu\thome\n", "missing_header"),
        ("t.docx", "PK", "unsupported_format"),
    ],
)
def test_markup_and_ambiguous_tables_are_rejected_as_text(tmp_path, name, content, code):
    assert capture_error(read_sentences, write_file(tmp_path / name, content))[:2] == (code, name)


def test_prose_that_contains_column_names_is_not_a_table(tmp_path):
    lines = ["Text, file, text", "", "text."]
    assert read_sentences(write_file(tmp_path / "a.txt", "\n".join(lines))) == lines


def test_flextext_yields_transcript_without_translation(tmp_path):
    document = (
        '<?xml version="1.0"?><document><interlinear-text><paragraphs><paragraph><phrases><phrase>'
        '<item type="txt" lang="qaa">mako lina tesu</item><item type="gls" lang="en">the dog</item>'
        "</phrase></phrases></paragraph></paragraphs></interlinear-text></document>"
    )
    assert read_sentences(write_file(tmp_path / "story.flextext", document)) == ["mako lina tesu"]


@pytest.mark.parametrize("audio_column", ["audio", "id"])
def test_held_out_rows_are_excluded_from_sentences(tmp_path, audio_column):
    rows = "a.wav,mako,train\nb.wav,lina,\nc.wav,tesu,TEST\nd.wav,rinu,validation\n"
    table = write_file(tmp_path / "all.csv", f"{audio_column},text,split\n{rows}")
    assert read_sentences(table) == read_sentences(tmp_path) == ["mako", "lina"]
    assert len(read_sentences(table, include_held_out=True)) == 4
    assert len(read_sentences(table, Choices(resplit=True))) == 4


def test_corpus_with_only_held_out_splits_is_rejected_as_training_text(tmp_path):
    write_file(tmp_path / "dev.tsv", "audio\ttext\na.wav\tx\n")
    test_path = write_file(tmp_path / "test.tsv", "audio\ttext\nb.wav\ty\n")
    assert capture_error(read_sentences, tmp_path)[0] == "only_held_out_text"
    assert read_sentences(test_path) == ["y"]


def test_text_directory_yields_lines_of_training_files(tmp_path):
    for name, text in {"train.txt": "a\nb\n", "more/c.txt": "c", "test.txt": "d", "README.txt": "e"}.items():
        write_file(tmp_path / name, text)
    assert read_sentences(tmp_path) == ["a", "b", "c"]
    assert [exclusion.path.name for exclusion in read_transcripts(tmp_path).exclusions] == ["README.txt"]


def test_directory_yields_the_same_texts_with_and_without_audio(tmp_path):
    write_recordings(tmp_path, "a.wav")
    write_file(tmp_path / "a.txt", "mako")
    write_file(tmp_path / "prompts.csv", "id,sentence\np1,lina\n")
    assert read_sentences(tmp_path) == [utterance.text for utterance in read_corpus(tmp_path)] == ["mako"]


def test_kaldi_text_is_read_despite_unsupported_audio_commands(tmp_path):
    write_file(tmp_path / "text", "u1 mako\n")
    write_file(tmp_path / "wav.scp", "u1 sox a.wav -t wav - speed 0.9 |\n")
    assert read_transcripts(tmp_path).texts == {"u1": "mako"}


def test_corpus_options_apply_without_audio(tmp_path):
    table = write_file(tmp_path / "t.csv", "english;français\nthe;thé\n", "cp1252")
    assert read_sentences(table, Choices(text_column="français", encoding="windows-1252")) == ["thé"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_pipe_is_read_completely(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["mako\nlina\n"], daemon=True).start()
    assert read_sentences(pipe) == ["mako", "lina"]


@pytest.mark.parametrize(
    ("reference_name", "reference", "hypothesis_name", "hypothesis"),
    [
        ("test.tsv", FLEURS_ROW.format(1, "a") + FLEURS_ROW.format(2, "b"), "h.tsv", "2.wav\ty\n1.wav\tx\n"),
        ("test.tsv", FLEURS_ROW.format(1, "a") + FLEURS_ROW.format(2, "b"), "h.tsv", "2\ty\n1\tx\n"),
        ("r.csv", "id,audio,text\nu1,p/1.wav,a\nu2,q/1.wav,b\n", "h.tsv", "q/1.wav\ty\np/1.wav\tx\n"),
        ("r.tsv", "001\ta\n002\tb\n", "h.txt", "002 y\n001 x\n"),
        ("r.txt", "u1 <unk> a\nu2 b [noise]\n", "h.txt", "u1 x\nu2 y\n"),
        (
            "r.json",
            format_json_lines(
                {"audio_filepath": "talk.wav", "offset": 0, "duration": 2, "text": "a"},
                {"audio_filepath": "talk.wav", "offset": 2, "duration": 2, "text": "b"},
            ),
            "h.json",
            format_json_lines(
                {"audio_filepath": "/gpu/talk.wav", "offset": 2.0, "text": "b", "pred_text": "y"},
                {"audio_filepath": "/gpu/talk.wav", "offset": 0.0, "text": "a", "pred_text": "x"},
            ),
        ),
        (
            "r.csv",
            "audio,text\nclips/1.wav,a\nclips/2.wav,b\n",
            "h.csv",
            "system,id,reference,hypothesis\nlm,1,a,x\nlm,2,b,y\ngreedy,1,a,z\ngreedy,2,b,z\n",
        ),
    ],
)
def test_hypotheses_pair_with_references_across_layouts(
    tmp_path, reference_name, reference, hypothesis_name, hypothesis
):
    references, system = read_comparable_transcripts(
        write_file(tmp_path / reference_name, reference), [write_file(tmp_path / hypothesis_name, hypothesis)]
    )
    assert [(text, system.texts[key]) for key, text in references.texts.items()] == [("a", "x"), ("b", "y")]


def test_same_file_name_in_another_directory_is_not_paired(tmp_path):
    reference = write_file(tmp_path / "r.tsv", "p/1.wav\ta\np/2.wav\tb\n")
    references, system = read_comparable_transcripts(
        reference, [write_file(tmp_path / "h.tsv", "p/1.wav\tx\nq/2.wav\ty\n")]
    )
    assert references.texts.keys() & system.texts.keys() == {"p/1.wav"}


def test_corpus_directory_is_restricted_to_the_evaluated_split(tmp_path):
    write_file(tmp_path / "corpus/train.tsv", "audio\ttext\na.wav\tx\n")
    write_file(tmp_path / "corpus/test.tsv", "audio\ttext\nb.wav\ty\nc.wav\tz\n")
    write_file(tmp_path / "output/b.txt", "w\n")
    references, system = read_comparable_transcripts(tmp_path / "corpus", [tmp_path / "output"])
    assert (references.texts, system.texts) == ({"b": "y", "c": "z"}, {"b": "w"})


def test_invalid_row_aborts_scoring(tmp_path):
    reference = write_file(tmp_path / "r.csv", "id,text\nu1,a\nu2,b, c\n")
    assert capture_error(read_comparable_transcripts, reference, [reference]) == (
        "too_many_cells",
        "r.csv",
        3,
    )


def test_stm_ignored_segment_is_not_a_reference(tmp_path):
    path = write_file(
        tmp_path / "r.stm", "rec 1 anu 0 1 mako\nrec 1 anu 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\n"
    )
    transcripts = read_transcripts(path)
    assert (transcripts.is_timed, transcripts.sentences) == (True, ["mako"])
    assert [segment.start for segment in transcripts.excluded_drafts] == [1]
