"""Published layouts, on small corpora that follow each publisher's specification."""

import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest
from corpus.builders import (
    capture_error,
    generate_noise,
    list_exclusions,
    read_fields,
    write_file,
    write_recordings,
)

from fewhours.audio import encode_audio
from fewhours.corpus import read_corpus
from fewhours.fileio.cache import get_cache_directory


def write_common_voice(directory, locale="dv", **tables):
    for name, rows in tables.items():
        lines = [
            f"{speaker}\t{clip_id}.mp3\ts{clip_id}\t{text}\t2\t0\t\t{locale}\t\n"
            for clip_id, speaker, text in rows
        ]
        header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tdown_votes\tage\tlocale\tsegment\n"
        write_file(directory / f"{name}.tsv", header + "".join(lines))
        write_recordings(directory, *(f"clips/{clip_id}.mp3" for clip_id, _, _ in rows))
    write_file(directory / "clip_durations.tsv", "clip\tduration[ms]\na.mp3\t300\n")


def test_common_voice_train_excludes_held_out_speakers_and_sentences(tmp_path):
    train, dev, test = [("a", "p", '"open')], [("d", "q", "for dev")], [("t", "r", "For test.")]
    extra = [("b", "s", '"open'), ("c", "s", "for test!"), ("e", "r", "new")]
    rejected = [("x", "s", "bad")]
    write_common_voice(
        tmp_path, train=train, dev=dev, test=test, validated=train + dev + test + extra, other=rejected
    )
    assert read_fields(tmp_path, "audio", "text", "speaker", "language", "split") == [
        ("clips/a.mp3", '"open', "p", "dv", "train"),
        ("clips/b.mp3", '"open', "s", "dv", "train"),
        ("clips/d.mp3", "for dev", "q", "dv", "dev"),
        ("clips/t.mp3", "For test.", "r", "dv", "test"),
    ]
    assert list_exclusions(tmp_path) == [
        ("validated.tsv", 6, "held_out_overlap"),
        ("validated.tsv", 7, "held_out_overlap"),
        ("clip_durations.tsv", None, "metadata"),
        *((f"{clip_id}.mp3", None, "unreferenced_audio") for clip_id in "cex"),
        ("other.tsv", None, "rejection_list"),
    ]
    assert read_fields(tmp_path, "id", resplit=True) == list("adtbce")
    assert read_fields(tmp_path / "test.tsv", "audio", "split") == [("clips/t.mp3", "test")]


def test_common_voice_without_split_returns_validated_clips(tmp_path):
    directory = tmp_path / "cv-corpus-17.0/dv"
    write_common_voice(
        directory, validated=[("a", "p", "x")], invalidated=[("b", "p", "y")], train=[], dev=[], test=[]
    )
    assert read_fields(tmp_path, "id", "split") == [("a", None)]


def test_multilingual_release_is_rejected(tmp_path):
    for locale in ("dv", "ta"):
        write_common_voice(tmp_path / locale, locale, validated=[("a", "p", "x")])
    assert capture_error(read_corpus, tmp_path)[0] == "multiple_languages"


def test_spontaneous_speech_reads_transcription_without_tags(tmp_path):
    write_recordings(tmp_path, "audios/s-1.mp3", "audios/s-2.mp3")
    write_file(
        tmp_path / "ss-corpus-aln.tsv",
        "client_id\taudio_id\taudio_file\tduration_ms\tprompt_id\tprompt\ttranscription\tlanguage\tsplit\n"
        "p\t1\ts-1.mp3\t300\t9\tWhy?\twell [disfluency] so\tGheg Albanian\tdev\n"
        "q\t2\ts-2.mp3\t300\t9\tWhy?\t\tGheg Albanian\t\n",
    )
    assert read_fields(tmp_path, "audio", "text", "speaker", "language", "split") == [
        ("audios/s-1.mp3", "well so", "p", "aln", "dev"),
        ("audios/s-2.mp3", "", "q", "aln", None),
    ]


def test_openslr_52_excludes_unextracted_archives(tmp_path):
    write_recordings(tmp_path, "asr_sinhala/data/00/00ab.flac")
    write_file(
        tmp_path / "asr_sinhala/utt_spk_text.tsv",
        '00ab\t7ab05\t"ශ්\u200dරී ලංකා\n00cd\t7ab05\tx\nf1ab\t0e1\ty\n',
    )
    assert read_fields(tmp_path, "audio", "speaker", "text") == [
        ("asr_sinhala/data/00/00ab.flac", "7ab05", '"ශ්\u200dරී ලංකා'),
        ("asr_sinhala/data/00/00cd.flac", "7ab05", "x"),
    ]


def test_openslr_index_derives_speaker_from_id(tmp_path):
    write_recordings(tmp_path, "mlf_01_001.wav", "male/mlm_02_002.wav")
    write_file(tmp_path / "line_index_female.tsv", "mlf_01_001\t\tone two\n")
    write_file(tmp_path / "line_index_male.tsv", "mlm_02_002\tthree\n")
    assert read_fields(tmp_path, "audio", "speaker", "text") == [
        ("mlf_01_001.wav", "mlf_01", "one two"),
        ("male/mlm_02_002.wav", "mlm_02", "three"),
    ]


@pytest.mark.parametrize("separator", ",;\t")
def test_openslr_index_accepts_spreadsheet_quoting(tmp_path, separator):
    write_file(tmp_path / "line_index.tsv", f'"f_01_1"{separator}"one, two"\r\n', "utf-8-sig")
    assert read_fields(tmp_path, "id", "text") == [("f_01_1", "one, two")]


def test_real_openslr_78_index_loads(data):
    speakers = read_fields(data / "formats/openslr78", "speaker")
    assert (len(speakers), len(set(speakers)), speakers[0]) == (2219, 18, "guf_03209")


def test_librispeech_and_zeroth_derive_split_and_speaker(tmp_path):
    write_recordings(tmp_path, "dev-clean/84/121/84-121-0000.flac", "train_data_01/003/106/106_003_0077.flac")
    write_file(tmp_path / "dev-clean/84/121/84-121.trans.txt", "84-121-0000 GO DO YOU HEAR\n")
    write_file(tmp_path / "train_data_01/003/106/106_003.trans.txt", "106_003_0077 안녕 하세요\n")
    assert read_fields(tmp_path, "audio", "speaker", "text", "split") == [
        ("dev-clean/84/121/84-121-0000.flac", "84", "GO DO YOU HEAR", "dev"),
        ("train_data_01/003/106/106_003_0077.flac", "106", "안녕 하세요", "train"),
    ]
    assert read_fields(tmp_path / "dev-clean", "split") == ["dev"]


def test_kathbath_test_split_has_unseen_speakers(tmp_path):
    for index, split in enumerate(["train", "valid", "test_known", "test"]):
        name = f"8444{index}-59{index}-f.m4a"
        write_recordings(tmp_path, f"tamil/{split}/audio/{name}")
        write_file(tmp_path / f"tamil/{split}/transcription_n2w.txt", f"{name}\tஇரண்டு\n")
        write_file(tmp_path / f"tamil/{split}/transcription.txt", f"{name}\t2\n")
    assert read_fields(tmp_path, "speaker", "text", "language", "split") == [
        ("593", "இரண்டு", "ta", "test"),
        ("590", "இரண்டு", "ta", "train"),
        ("591", "இரண்டு", "ta", "dev"),
    ]
    assert read_fields(tmp_path / "tamil/test_known", "audio", "split") == [("audio/84442-592-f.m4a", "test")]


def test_fleurs_reads_raw_transcript(tmp_path):
    write_recordings(tmp_path, "audio/train/11.wav", "audio/train/12.wav", "audio/dev/11.wav")
    row = '5\t{}.wav\t"Hi, you\thi you\th i | y o u |\t4800\tMALE\n'
    write_file(tmp_path / "train.tsv", row.format(11) + row.format(12))
    write_file(tmp_path / "dev.tsv", row.format(11))
    assert read_fields(tmp_path, "audio", "text", "speaker", "split") == [
        ("audio/dev/11.wav", '"Hi, you', None, "dev"),
        ("audio/train/11.wav", '"Hi, you', None, "train"),
        ("audio/train/12.wav", '"Hi, you', None, "train"),
    ]


def test_kaldi_reads_segments_and_recipe_relative_paths(tmp_path):
    write_recordings(tmp_path, "wav/talk one.wav")
    write_file(tmp_path / "data/train/wav.scp", "r1 wav/talk one.wav\n")
    write_file(tmp_path / "data/train/text", "001 hello <noise> there\n002\n")
    write_file(tmp_path / "data/train/utt2spk", "001 anu\n002 biju\n")
    write_file(tmp_path / "data/train/segments", "001 r1 0.0 0.1\n002 r1 0.1 -1\n")
    assert read_fields(tmp_path, "id", "audio", "text", "speaker", "start", "end", "split") == [
        ("001", "wav/talk one.wav", "hello there", "anu", 0, 0.1, "train"),
        ("002", "wav/talk one.wav", "", "biju", 0.1, None, "train"),
    ]
    assert read_corpus(tmp_path / "data/train/text")[0].audio == tmp_path / "wav/talk one.wav"


def test_nemo_resolves_foreign_absolute_paths(tmp_path):
    write_recordings(tmp_path, "wavs/a.wav", "wavs/b.wav")
    rows = [
        {"audio_filepath": "/mnt/old/wavs/a.wav", "duration": 0.29, "text": "x"},
        {"audio_filepath": "/mnt/old/wavs/b.wav", "duration": 0.2, "offset": 0.1, "text": "y"},
    ]
    manifest = write_file(tmp_path / "manifests/train_manifest.json", "\n".join(map(json.dumps, rows)))
    assert read_fields(tmp_path, "audio", "start", "end", "split") == [
        ("wavs/a.wav", None, None, "train"),
        ("wavs/b.wav", 0.1, 0.3, "train"),
    ]
    assert read_corpus(manifest)[0].audio == tmp_path / "wavs/a.wav"


def test_audiofolder_reads_metadata_per_split(tmp_path):
    write_recordings(tmp_path, "train/a.wav", "validation/a.wav")
    write_file(tmp_path / "train/metadata.csv", "file_name,transcription\na.wav,x\n")
    write_file(tmp_path / "validation/metadata.jsonl", '{"file_name": "a.wav", "transcription": "y"}\n')
    assert read_fields(tmp_path, "id", "text", "split") == [
        ("train/a", "x", "train"),
        ("validation/a", "y", "dev"),
    ]


def test_audiofolder_derives_split_from_audio_directories(tmp_path):
    write_recordings(tmp_path, "data/train/a.wav", "data/test/b.wav")
    write_file(tmp_path / "metadata.csv", "file_name,transcription\ndata/train/a.wav,x\ndata/test/b.wav,y\n")
    assert read_fields(tmp_path, "id", "split") == [("a", "train"), ("b", "test")]


def write_shard(path, **columns):
    path.parent.mkdir(exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    return path


def test_parquet_extracts_embedded_audio(tmp_path):
    cells = [
        {"bytes": encode_audio(generate_noise(duration)), "path": path}
        for duration, path in [(0.1, "../a.wav"), (0.2, None)]
    ]
    write_shard(
        tmp_path / "data/train-00000-of-00001.parquet", speech=cells, sentence=["x", "y"], speaker_id=[7, 8]
    )
    write_shard(
        tmp_path / "data/val-00000-of-00001.parquet", speech=cells[:1], sentence=["z"], speaker_id=[9]
    )
    for _ in ("cold cache", "warm cache"):
        assert [
            (utterance.text, utterance.speaker, utterance.split, len(utterance.load()))
            for utterance in read_corpus(tmp_path)
        ] == [
            ("x", "7", "train", 1600),
            ("y", "8", "train", 3200),
            ("z", "9", "dev", 1600),
        ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data"]


def test_parquet_ids_are_independent_of_location(tmp_path):
    cells = [{"bytes": encode_audio(generate_noise(0.1)), "path": "audio.wav"}] * 2
    for directory in "ab":
        for split in ("train", "test"):
            write_shard(tmp_path / directory / f"{split}.parquet", audio=cells, text=["x", "y"])
    assert read_fields(tmp_path / "a", "id") == read_fields(tmp_path / "b", "id")


def test_parquet_ignores_times_of_extracted_clips(tmp_path):
    cells = [{"bytes": encode_audio(generate_noise(2)), "path": "a.wav"}] * 2
    extracted_shard = write_shard(
        tmp_path / "a.parquet", audio=cells, text=["x", "y"], begin_time=[1, 300.5], end_time=[3, 302.5]
    )
    assert [len(utterance.load()) for utterance in read_corpus(extracted_shard)] == [32000, 32000]
    complete_shard = write_shard(
        tmp_path / "b.parquet", audio=cells, text=["x", "y"], begin_time=[0.5, 1], end_time=[1, 2]
    )
    assert [len(utterance.load()) for utterance in read_corpus(complete_shard)] == [8000, 16000]


def test_parquet_cell_without_bytes_uses_path(tmp_path):
    write_recordings(tmp_path, "a.wav")
    write_shard(tmp_path / "c.parquet", audio=[{"bytes": None, "path": "a.wav"}], text=["x"])
    assert read_fields(tmp_path, "audio") == ["a.wav"]


def test_damaged_extracted_audio_is_rewritten(tmp_path):
    data = encode_audio(generate_noise(0.2))
    shard_path = write_shard(tmp_path / "c.parquet", audio=[{"bytes": data, "path": "a.wav"}], text=["x"])
    [utterance] = read_corpus(shard_path)
    assert utterance.audio.is_relative_to(get_cache_directory() / "entries")
    utterance.audio.write_bytes(data[:1000] + bytes(len(data) - 1000))
    assert read_corpus(shard_path)[0].audio.read_bytes() == data
    utterance.audio.unlink()
    assert read_corpus(shard_path)[0].audio.read_bytes() == data


def test_invalid_parquet_file_is_rejected(tmp_path):
    path = write_file(tmp_path / "c.parquet", "version https://git-lfs")
    assert capture_error(read_corpus, path) == ("invalid_parquet", "c.parquet", None)


def test_parquet_decompression_bomb_is_rejected(tmp_path):
    column = pyarrow.repeat("a.wav", 1_000_000)
    write_shard(tmp_path / "t.parquet", audio=column, text=column)
    assert capture_error(read_corpus, tmp_path)[0] == "compression_ratio_exceeded"


def test_spontaneous_speech_excludes_rows_without_votes_or_split(tmp_path):
    rows = [("0", ""), ("0", "unassigned"), ("", ""), ("1", "unassigned"), ("0", "train")]
    lines = [f"p\t{index}.mp3\tx\t{votes}\t{split}\n" for index, (votes, split) in enumerate(rows)]
    write_file(
        tmp_path / "ss-corpus-aln.tsv",
        "client_id\taudio_file\ttranscription\tvotes\tsplit\n" + "".join(lines),
    )
    assert read_fields(tmp_path, "id") == ["3", "4"]
    assert list_exclusions(tmp_path) == [("ss-corpus-aln.tsv", line, "unvalidated") for line in (2, 3, 4)]


def test_openslr_index_reports_title_and_rejects_extra_column(tmp_path):
    index_path = write_file(tmp_path / "line_index.tsv", "My report\nf_01_1\tx\nf_01_2\tx\n")
    assert list_exclusions(index_path) == [("line_index.tsv", 1, "invalid_id")]
    write_file(index_path, "f_01_1\tx\tchecked\n")
    assert capture_error(read_corpus, index_path) == ("too_many_cells", "line_index.tsv", 1)


def test_nemo_omitted_offset_is_zero_in_segmented_recording(tmp_path):
    rows = [{"duration": 2, "text": "x"}, {"offset": 2, "duration": 1, "text": "y"}]
    manifest = write_file(
        tmp_path / "m.json", "\n".join(json.dumps({"audio_filepath": "a.wav", **row}) for row in rows)
    )
    assert read_fields(manifest, "start", "end") == [(0, 2), (2, 3)]


@pytest.mark.parametrize(
    "command",
    [
        "touch executed",
        "cat a.wav; touch executed",
        "cat $(touch executed)",
        "cat a.wav b.wav",
        "cat 'a.wav",
        "sox a.wav -t wav - speed 0.9",
        "sox a.wav -t wav - trim 1 2",
        "sox -m a.wav b.wav -t wav -",
        "sox a.wav b.wav -t wav -",
        "sox a.wav -t wav - remix 1,2",
        "sox -r 8000 a.wav -t wav -",
        "ffmpeg -i a.wav -t 5 -",
        "ffmpeg -ss 1 -i a.wav -f wav -",
        "ffmpeg -i a.wav -fs 100k -f wav -",
        "ffmpeg -i a.wav -i b.wav -f wav -",
        "ffmpeg -i a.wav -af atempo=1.1 -f wav -",
        "ffmpeg -i a.wav -map_channel 0.0.0 -map_channel 0.0.1 -f wav -",
        "flac -cds --skip=100 a.flac",
        "flac -cds a.flac | sox -t wav - -t wav - speed 1.1",
        "sph2pipe -f wav -t 1:2 a.sph",
    ],
)
def test_kaldi_command_that_alters_audio_is_rejected_without_execution(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "text", "u1 x\n")
    write_file(tmp_path / "wav.scp", f"u1 {command} |\n")
    assert capture_error(read_corpus, tmp_path) == ("unsupported_audio_command", "wav.scp", 1)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("command", "channel"),
    [
        ("flac -c -d -s {}", None),
        ("sox {} -r 16000 -t wav -", None),
        ("sox -G {} -t wav -b 16 - rate -v 16k remix 2", 2),
        ("/bin/ffmpeg -i {} -ar 16000 -f wav pipe:1", None),
        ("ffmpeg -v 8 -i {} -f wav -acodec pcm_s16le -ac 1 - 2>/dev/null", None),
        ("ffmpeg -threads 1 -i {} -ar 16000 -map_channel 0.0.0 -f wav -threads 1 pipe:1", 1),
        ("ffmpeg -threads 1 -i {} -ar 16000 -map_channel 0.0.1 -f wav -threads 1 pipe:1", 2),
        ("sph2pipe {} -f wav -c 2 -p | ffmpeg -threads 1 -i pipe:0 -ar 8000 -f wav -threads 1 pipe:1", 2),
    ],
)
def test_kaldi_conversion_command_resolves_to_file_and_channel(tmp_path, command, channel):
    write_recordings(tmp_path, "my talk.flac")
    write_file(tmp_path / "text", "u1 x\n")
    write_file(tmp_path / "wav.scp", f"u1 {command.format("'my talk.flac'")} |\n")
    write_file(tmp_path / "utt2spk", "u1 u1\n")
    assert read_fields(tmp_path, "audio", "speaker", "channel") == [("my talk.flac", None, channel)]


def test_kaldi_invalid_entries_are_reported_and_others_load(tmp_path):
    write_file(tmp_path / "text", "u1 x\nu2 y\nu3 z\nu3 other\nu4 w\n")
    write_file(tmp_path / "wav.scp", "u1 a.wav\nu3 c.wav\nu4 sox d.wav -t wav - speed 0.9 |\nu5 e.wav\n")
    assert read_fields(tmp_path, "id") == ["u1"]
    assert list_exclusions(tmp_path) == [
        ("text", 2, "unknown_id"),
        ("text", 4, "duplicate_id"),
        ("wav.scp", 3, "unsupported_audio_command"),
        ("wav.scp", 4, "no_transcript"),
    ]


def test_kaldi_segment_channel_is_counted_from_zero(tmp_path):
    write_file(tmp_path / "text", "u1 x\nu2 y\n")
    write_file(tmp_path / "wav.scp", "r a.wav\n")
    write_file(tmp_path / "segments", "u1 r 0 1 0\nu2 r 0 1 1\n")
    assert read_fields(tmp_path, "channel") == [1, 2]


def make_recording(*sources, **fields):
    sources = [{"type": "file", "channels": channels, "source": name} for name, channels in sources]
    return {"id": "talk", "sources": sources, "sampling_rate": 16000} | fields


def make_supervision(index, **fields):
    return {
        "id": f"s{index}",
        "recording_id": "talk",
        "start": 2 * index,
        "duration": 1.8,
        "text": "x",
    } | fields


def write_records(path, *records):
    data = "".join(f"{json.dumps(record)}\n" for record in records).encode()
    return write_file(path, gzip.compress(data) if path.suffix == ".gz" else data)


@pytest.mark.parametrize(("name", "split"), [("{}.jsonl", None), ("mini_{}_dev.jsonl.gz", "dev")])
def test_lhotse_supervisions_yield_timed_clips_with_speakers(tmp_path, name, split):
    write_recordings(tmp_path, "talk.wav")
    recordings = write_records(tmp_path / name.format("recordings"), make_recording(("talk.wav", [0])))
    supervisions = write_records(
        tmp_path / name.format("supervisions"),
        make_supervision(0, speaker="A", channel=0, custom={"translation": "y"}),
        make_supervision(1, speaker="B", channel=0),
    )
    for path in (tmp_path, recordings, supervisions):
        assert read_fields(path, "id", "audio", "start", "end", "text", "speaker", "channel", "split") == [
            ("s0", "talk.wav", 0, 1.8, "x", "A", None, split),
            ("s1", "talk.wav", 2, 3.8, "x", "B", None, split),
        ]
    assert list_exclusions(tmp_path) == []


def test_lhotse_channel_selects_source_file_and_its_channel(tmp_path):
    write_records(tmp_path / "recordings.jsonl", make_recording(("a.wav", [0]), ("b.wav", [1, 2])))
    channels = [0, 2, [1, 2], 7]
    supervisions = [make_supervision(index, channel=channel) for index, channel in enumerate(channels)]
    write_records(tmp_path / "supervisions.jsonl", *supervisions, make_supervision(4, recording_id="absent"))
    assert read_fields(tmp_path, "audio", "channel") == [("a.wav", None), ("b.wav", 2), ("b.wav", None)]
    assert [code for _, _, code in list_exclusions(tmp_path)] == ["invalid_lhotse_record", "unknown_id"]


def test_lhotse_cut_offsets_supervisions_and_rejects_augmentation(tmp_path):
    recording = make_recording(("talk.wav", [0]))
    cut = {
        "id": "c",
        "start": 10,
        "duration": 5,
        "supervisions": [make_supervision(1)],
        "recording": recording,
    }
    perturbed_cut = cut | {"recording": recording | {"transforms": [{"name": "Speed"}]}}
    write_records(tmp_path / "cuts.jsonl.gz", cut, perturbed_cut, {"id": "m", "tracks": [{"cut": cut}]})
    assert read_fields(tmp_path, "start", "end") == [(12, 13.8)]
    assert [code for _, _, code in list_exclusions(tmp_path)] == ["unsupported_transform", "unsupported_cut"]
