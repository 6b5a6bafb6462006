import json
import shutil

import numpy as np
import pytest
from tiny import (
    FAMILIES,
    FAST_CTC_SETTINGS,
    raises_user_error,
    save_tiny_checkpoint,
    synthesize_tones,
    write_corpus,
)

import fewhours
from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.corpus import Choices, Utterance, inspect, read_corpus
from fewhours.model_store import resolve_model
from fewhours.model_store.directory import ModelDirectory
from fewhours.training.ctc import CtcObjective
from fewhours.transcript import Segment, Transcript
from fewhours.workflows.train.ctc import build_ctc_network
from fewhours.workflows.train.data import load_training_data

ONE_EPOCH = FAST_CTC_SETTINGS | {"training.epochs": 1, "decoding.lm": "none"}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_tiny_checkpoint("whisper", tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def small_corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("small_corpus"), 14)


@pytest.fixture(scope="module")
def training_result(encoder, corpus, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("trained") / "model"
    return fewhours.train(
        corpus, lang="xx", out=output_directory, model=encoder, recipe="laptop", settings=FAST_CTC_SETTINGS
    )


@pytest.fixture
def train_model(encoder, tmp_path):
    """Return `train` with defaults for a one-epoch run into `tmp_path / "model"`."""

    def train_with_defaults(corpus, lang="xx", **options):
        defaults = {"out": tmp_path / "model", "model": encoder, "recipe": "laptop", "settings": ONE_EPOCH}
        return fewhours.train(corpus, lang, **defaults | options)

    return train_with_defaults


def format_set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def append_rows(table_path, *rows):
    table_path.write_text(table_path.read_text(encoding="utf-8") + "".join(f"{row}\n" for row in rows))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_model_records_long_clip_duration(training_result):
    # A tone sentence has 2 or 3 short words, at 0.14 s per character.
    assert 1.3 < fewhours.load(training_result.path).postprocessor.long_clip_seconds < 2.6


def test_moved_model_transcribes_unseen_sentence_with_word_times(training_result, tmp_path):
    model_copy = shutil.copytree(training_result.path, tmp_path / "copy")
    transcript = fewhours.load(model_copy).transcribe(synthesize_tones("kum amma aki"))
    assert training_result.cer < 10 and transcript.text == "kum amma aki"
    assert [word.start for word in transcript.words] == pytest.approx([0.1, 0.65, 1.35], abs=0.2)


def test_confidence_calibration_is_stored_and_applies_only_to_the_bundled_lm(training_result):
    [language] = json.loads((training_result.path / "fewhours.json").read_text(encoding="utf-8"))[
        "languages"
    ].values()
    assert fewhours.load(training_result.path).search.calibration._asdict() == language["calibration"]
    other_lm = fewhours.LanguageModel.build(["kai umi"])
    assert fewhours.load(training_result.path, lm=other_lm).search.calibration is None


def test_hotword_weight_replaces_only_that_weight(training_result):
    weights = fewhours.load(training_result.path).search.decoder.weights
    recognizer = fewhours.load(training_result.path, hotwords=["kai"], hotword_weight=2.5)
    assert vars(recognizer.search.decoder.weights) == vars(weights) | {"hotword": 2.5}
    with raises_user_error("weight_without_hotwords"):
        fewhours.load(training_result.path, hotword_weight=2.5)
    with raises_user_error("invalid_hotword_weight"):
        fewhours.load(training_result.path, hotwords=["kai"], hotword_weight=-1)


def test_evaluate_reproduces_scores_without_checkpoint_or_cache(encoder, corpus, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("FEWHOURS_CACHE", str(tmp_path / "cache"))
    checkpoint = shutil.copytree(encoder, tmp_path / "checkpoint")
    options = ["--lang=xx", "--model", checkpoint, "--out", tmp_path / "model", "--recipe=laptop", "--json"]
    expected = json.loads(
        cli("train", corpus, *options, *format_set_options(FAST_CTC_SETTINGS | {"training.epochs": 6})).out
    )
    shutil.rmtree(checkpoint)
    shutil.rmtree(tmp_path / "cache")
    actual = json.loads(cli("evaluate", tmp_path / "model", corpus, "--json").out)
    for key in ("wer", "cer", "wer_interval", "words", "utterances", "without_lm"):
        assert actual[key] == expected[key]


def test_training_record_keeps_version_1_field_names(training_result):
    record = json.loads((training_result.path / "training.json").read_text(encoding="utf-8"))
    assert {"date", "versions", "recipe", "data", "texts", "test", "seconds", "stopped", "earlier_epochs"} < {
        *record
    }
    assert list(record["epochs"][0]) == ["number", "step", "seconds", "loss", "dev"]
    assert list(record["epochs"][0]["dev"]) == ["loss", "wer", "cer", "codes", "trouble"]
    assert record["recipe"]["adapting"]["epochs"] == record["recipe"]["training"]["least_steps"] == 0


def test_transcribe_prefixes_text_with_path_for_several_files(training_result, tmp_path, cli):
    for text in ("kai umi", "muk amma"):
        (tmp_path / f"{text}.flac").write_bytes(encode_audio(synthesize_tones(text), "flac"))
    paths = sorted(tmp_path.iterdir())
    assert cli("transcribe", training_result.path, paths[0]).out == "kai umi\n"
    assert (
        cli("transcribe", training_result.path, *paths).out == f"{paths[0]}\tkai umi\n{paths[1]}\tmuk amma\n"
    )


def test_external_lm_and_hotwords_are_passed_to_decoder(training_result, tmp_path, cli):
    fewhours.LanguageModel.build(["kai umi"]).save(tmp_path / "other.lm")
    (tmp_path / "hotwords.txt").write_text("Kai Umi\n\n")
    (tmp_path / "a.wav").write_bytes(encode_audio(synthesize_tones("kai umi")))
    options = ["--lm", tmp_path / "other.lm", "--hotwords", tmp_path / "hotwords.txt", "--beam", 8]
    assert cli("transcribe", training_result.path, tmp_path / "a.wav", *options).out == "kai umi\n"
    recognizer = fewhours.load(training_result.path, lm=tmp_path / "other.lm")
    assert recognizer.search.decoder.lm.texts[0].sentences == 1


def test_evaluate_warns_about_training_clips(training_result, corpus):
    evaluation = fewhours.evaluate(training_result.path, corpus, "all")
    assert evaluation.score.utterances == 48 and "trained on" in evaluation.notes[0]


def test_missing_test_audio_counts_as_deletions(training_result, tmp_path, caplog):
    (tmp_path / "a.wav").write_bytes(encode_audio(synthesize_tones("kai umi")))
    (tmp_path / "test.tsv").write_text("audio\ttext\na.wav\tkai umi\nabsent.wav\tmuk amma\n")
    evaluation = fewhours.evaluate(training_result.path, tmp_path)
    assert (evaluation.wer, evaluation.score.deletions) == (50, 2)
    assert evaluation.notes and "test.tsv:3" in caplog.text


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("recipe", ["ctc", "paper-ctc"])
def test_fine_tuning_updates_encoder_weights(family, recipe, small_corpus, tmp_path, train_model):
    checkpoint = save_tiny_checkpoint(family, tmp_path / "checkpoint")
    settings = {"training.epochs": 1} | ({"head.width": 16, "decoding.lm": "none"} if recipe == "ctc" else {})
    result = train_model(small_corpus, model=checkpoint, recipe=recipe, settings=settings)
    initial_weights = build_ctc_network(result.recipe)[0].encoder.layers[-1].parameters()
    final_weights = resolve_model(result.path).load_network().encoder.layers[-1].parameters()
    assert np.isfinite(result.history.best.dev.loss)
    assert any(
        not initial.equal(final) for initial, final in zip(initial_weights, final_weights, strict=True)
    )


def test_model_directory_omits_paths_ids_and_speakers(encoder, tmp_path, train_model, caplog):
    corpus = write_corpus(tmp_path / "private-corpus", 14)
    (corpus / "private-short.wav").write_bytes(encode_audio(synthesize_tones("a")))
    (corpus / "private-unclear.wav").write_bytes(encode_audio(synthesize_tones("kum")))
    (corpus / "private-copy.wav").write_bytes((corpus / "0.wav").read_bytes())
    clip_rows = (corpus / "clips.tsv").read_text(encoding="utf-8").splitlines()[1:]
    split_names = ["train"] * 10 + ["dev", "dev", "test", "test"]
    rows = [f"{row}\t{split_name}" for row, split_name in zip(clip_rows, split_names, strict=True)]
    rows += ["private-short.wav\tamma amma amma\ttrain", "private-unclear.wav\tkum xxx\ttrain"]
    rows += [rows[0].replace("0.wav", "private-copy.wav"), "private-test.wav\tkai\ttest"]
    rows += [f"private-absent{index}.wav\tkai\ttrain" for index in range(10)]
    table = "".join(
        f"private-id{index}\t{row}\tprivate-speaker{index % 2}\n" for index, row in enumerate(rows)
    )
    (corpus / "clips.tsv").write_text("id\taudio\ttext\tsplit\tspeaker\n" + table)
    (corpus.parent / "news.txt").write_text("kai kai\n")

    caplog.set_level("INFO", "fewhours")
    options = {"text": corpus.parent / "news.txt", "settings": FAST_CTC_SETTINGS | {"training.epochs": 1}}
    result = train_model(corpus, out=tmp_path / "private-model", **options)
    for name, content in read_files(result.path).items():
        for secret in ("private-", str(tmp_path), encoder):
            assert secret.encode() not in content, name
    reasons = {item.id: item.reason for item in result.excluded}
    assert len(reasons) == 13 and "17 frames" in reasons["private-id14"]
    shared_table = (result.path / "left-out.tsv").read_text(encoding="utf-8")
    assert all(
        reason in shared_table for reason in ("17 frames", "unintelligible", "duplicate audio", "missing")
    )
    [local_table] = [record.args[1] for record in caplog.records if "excluded.tsv" in record.getMessage()]
    assert all(clip_id in local_table.read_text(encoding="utf-8") for clip_id in reasons)


def test_train_accepts_in_memory_rows(train_model):
    texts = {"amma": "train", "kai": "train", "muk": "dev", "ika": "test"}
    rows = (
        {
            "audio": {"array": synthesize_tones(text), "sampling_rate": SAMPLE_RATE},
            "text": text,
            "split": split_name,
        }
        for text, split_name in texts.items()
    )
    assert [clip.text for clip in train_model(rows).evaluation.clips] == ["ika"]


def test_unedited_drafts_are_excluded_and_counted(tmp_path):
    texts = {"amma": "train", "kai": "train", "muk": "dev", "ika": "test"}
    utterances = []
    for text, split_name in texts.items():
        audio_path = tmp_path / f"{text}.wav"
        audio_path.write_bytes(encode_audio(synthesize_tones(text)))
        utterances.append(
            Utterance(id=text, audio=audio_path, text=text, split=split_name, is_draft=text == "kai")
        )
    language = load_training_data([utterances], ["xx"])["xx"]
    assert [clip.text for clip in language.split.train] == ["amma"]
    [exclusion] = language.read_exclusions
    assert exclusion.code in language.split.notes[-1]
    accepted = load_training_data([utterances], ["xx"], choices=Choices(accept_drafts=True))["xx"]
    assert len(accepted.split.train) == 2


def test_zero_width_joiner_is_preserved_in_labels_lm_and_decoding(tmp_path, train_model):
    def transliterate(text):
        return text.replace("amma", "\u0dc1\u0dca\u200d\u0dbb\u0dd3").translate(
            str.maketrans("amiku", "අමඉකඋ")
        )

    corpus = write_corpus(tmp_path / "corpus", transform_text=transliterate)
    result = train_model(corpus, "si", settings=FAST_CTC_SETTINGS | {"training.epochs": 30})
    assert fewhours.load(result.path).transcribe(synthesize_tones("kai amma")).text == transliterate(
        "kai amma"
    )


def test_orthography_is_inferred_from_transcripts_and_inherited(tmp_path, train_model, caplog):
    corpus = write_corpus(tmp_path / "corpus", 24, transform_text=lambda text: text.replace("m", ":") + ".")
    (tmp_path / "web.txt").write_text("".join(f"a!i{'a' * count} ku!a\n" for count in range(50)))
    caplog.set_level("INFO", "fewhours")
    parent = train_model(
        corpus, text=tmp_path / "web.txt", settings=FAST_CTC_SETTINGS | {"training.epochs": 1}
    )
    directory = ModelDirectory(parent.path)
    assert set(directory.config.labels) == {"", *" aiku:"}
    assert directory.load_normalizer("xx")("A::a, ku!a") == "a::a ku a"
    assert json.loads((parent.path / "training.json").read_text(encoding="utf-8"))["dropped_characters"] == {
        "xx": {".": 24}
    }
    assert "Orthography of xx" in caplog.text

    new_corpus = write_corpus(
        tmp_path / "new", 24, seed=1, transform_text=lambda text: text.replace("m", "!")
    )
    normalizer = load_training_data([new_corpus], parent=directory)["xx"].normalizer
    assert normalizer("a::a a!!a") == "a::a a!!a"


def test_case_and_punctuation_are_learned_stored_and_scored(tmp_path, train_model):
    corpus = write_corpus(tmp_path / "corpus", 14, transform_text=lambda text: f"{text.capitalize()}.")
    result = train_model(corpus)
    transcript = Transcript((Segment(text="kum aki", start=0, end=1),))
    assert fewhours.load(result.path).postprocess_transcript(transcript).text == "Kum aki."
    assert result.to_dict()["orthographic_wer"] >= result.wer
    (result.path / "xx.postprocessor.json").unlink()
    with pytest.raises(fewhours.UserError) as caught:
        fewhours.load(result.path)
    assert caught.value.code == "corrupt_model_file"


def test_letters_and_keep_case_options_set_labels(encoder, tmp_path, cli):
    corpus = write_corpus(tmp_path / "corpus", 14, transform_text=lambda text: text.title() + "?")
    options = ["--lang=xx", "--model", encoder, "--out", tmp_path / "model", "--recipe=laptop", "--letters=?"]
    assert cli("train", corpus, *options, "--keep-case", *format_set_options(ONE_EPOCH)).status == 0
    assert {"?", "K", "k"} <= set(ModelDirectory(tmp_path / "model").config.labels)


def test_lm_excludes_held_out_sentences(training_result, corpus, tmp_path, train_model):
    test_sentences = [clip.text.upper() + "!" for clip in training_result.evaluation.clips]
    (tmp_path / "extra.txt").write_text("\n".join([*test_sentences, "kaka mimi"]))
    result = train_model(corpus, text=tmp_path / "extra.txt", settings=FAST_CTC_SETTINGS)
    report = fewhours.LanguageModel.load(result.path / "xx.lm").texts[1]
    assert (report.name, report.sentences, report.held_out_sentences) == ("extra.txt", 1, len(test_sentences))


def test_retraining_keeps_test_split_and_extends_alphabet(training_result, corpus, tmp_path, train_model):
    new_corpus = write_corpus(tmp_path / "new", 6, seed=3, transform_text=lambda text: text + "z")
    settings = ONE_EPOCH | {"training.learning_rate": 1e-4}
    result = train_model([corpus, new_corpus], (), model=training_result.path, settings=settings)
    expected_digests = {clip.digest for clip in training_result.evaluation.clips}
    assert {clip.digest for clip in result.evaluation.clips} == expected_digests
    assert result.cer < 15 and "z" in ModelDirectory(result.path).config.labels
    assert len(resolve_model(result.path).lineage) > len(resolve_model(training_result.path).lineage)


def test_retraining_keeps_trained_sentences_out_of_dev_and_test(training_result, corpus, tmp_path):
    parent, table_path = ModelDirectory(training_result.path), tmp_path / "trained.tsv"
    clips = inspect(read_corpus(corpus), parent.load_normalizer("xx"))
    trained_clips = [clip for clip in clips if parent.read_clip_splits()[clip.digest] == "train"]
    table_path.write_text(
        "audio\ttext\n" + "".join(f"{clip.utterance.audio}\t{clip.text}\n" for clip in trained_clips)
    )
    new_corpus = write_corpus(tmp_path / "new", 20, seed=7)
    split = load_training_data([table_path, new_corpus], parent=parent)["xx"].split
    assert not {clip.text for clip in split.dev + split.test} & {clip.text for clip in trained_clips}
    assert {clip.digest for clip in trained_clips} <= {clip.digest for clip in split.train}
    with pytest.raises(fewhours.UserError) as error:
        load_training_data([table_path], parent=parent)
    assert error.value.code == "too_few_unseen_sentences"

    append_rows(new_corpus / "clips.tsv", f"{trained_clips[0].utterance.audio}\tkai")
    assert fewhours.evaluate(training_result.path, new_corpus).score.utterances == 20


def test_segmented_recording_is_recorded_as_trained(training_result, corpus, tmp_path, train_model):
    sentences = ["kai amma umi kum", "muk aki mau ika", "umi kum kai aki"] * 4
    pause = np.zeros(SAMPLE_RATE // 2, np.float32)
    (tmp_path / "story.wav").write_bytes(
        encode_audio(np.concatenate([np.append(synthesize_tones(text), pause) for text in sentences]))
    )
    (tmp_path / "story.tsv").write_text(f"audio\ttext\nstory.wav\t{'. '.join(sentences)}.\n")
    result = train_model([corpus, tmp_path / "story.tsv"], model=training_result.path, recipe="ctc")
    directory = ModelDirectory(result.path)
    [story] = inspect(read_corpus(tmp_path / "story.tsv"), directory.load_normalizer("xx"))
    assert story.duration_seconds > 30 and directory.read_clip_splits()[story.digest] == "train"
    assert len(directory.read_clip_splits()) > 48 + 1


@pytest.mark.parametrize("family", ["w2v-bert", "whisper"])
def test_int8_model_can_be_fine_tuned(family, small_corpus, tmp_path, train_model):
    parent = train_model(
        small_corpus, out=tmp_path / "parent", model=save_tiny_checkpoint(family, tmp_path / "checkpoint")
    )
    result = train_model(small_corpus, model=parent.path, recipe="ctc")
    assert resolve_model(result.path).load_network().has_trainable_layers


def test_lm_is_omitted_when_all_sentences_are_held_out(tmp_path, train_model):
    for seed, split_name in enumerate(("train", "dev", "test")):
        write_corpus(tmp_path / "corpus" / split_name, 4, seed, transform_text=lambda text: "amma")
    result = train_model(tmp_path / "corpus", settings=FAST_CTC_SETTINGS | {"training.epochs": 1})
    assert not fewhours.load(result.path).has_lm


def test_persistent_all_blank_output_raises(small_corpus, monkeypatch, train_model):
    monkeypatch.setattr(CtcObjective, "collapse_timeout_steps", 5)
    with pytest.raises(fewhours.UserError) as error:
        train_model(small_corpus, settings=FAST_CTC_SETTINGS | {"training.learning_rate": 1e-9})
    assert error.value.code == "training_failed"


def test_all_blank_warning_is_in_result_record_and_report(small_corpus, train_model):
    result = train_model(small_corpus, settings=ONE_EPOCH | {"training.learning_rate": 1e-9})
    [warning] = result.history.list_warnings()
    assert result.evaluation.notes[0] == warning
    assert all(
        warning in (result.path / name).read_text(encoding="utf-8")
        for name in ("training.json", "report.html")
    )


def test_each_language_has_own_normalizer_lm_and_evaluation(corpus, tmp_path, train_model):
    turkish_corpus = write_corpus(tmp_path / "tr", seed=1, transform_text=str.upper)
    result = train_model([corpus, turkish_corpus], ["xx", "tr"], settings=FAST_CTC_SETTINGS)
    assert list(result.evaluations) == ["xx", "tr"]
    assert fewhours.load(result.path, "tr").transcribe(synthesize_tones("aki mau")).text == "akı mau"
    with pytest.raises(fewhours.UserError) as error:
        fewhours.load(result.path)
    assert error.value.parameter == "lang"


def test_overwrite_replaces_only_unmodified_model(
    training_result, small_corpus, tmp_path, train_model, create_symlink
):
    model = shutil.copytree(training_result.path, tmp_path / "model")

    def get_error_code(**options):
        with pytest.raises(fewhours.UserError) as error:
            train_model(small_corpus, **options)
        return error.value.code

    assert get_error_code() == "output_exists"
    assert get_error_code(model=model, overwrite=True) == "output_is_input"
    assert get_error_code(out=small_corpus, overwrite=True) == "output_is_input"
    (model / "notes.txt").write_text("user file")
    assert get_error_code(overwrite=True) == "output_has_user_file"
    (model / "notes.txt").unlink()
    assert read_files(model) == read_files(training_result.path)
    create_symlink(tmp_path / "link", model)
    train_model(small_corpus, out=tmp_path / "link", overwrite=True)
    assert (tmp_path / "link").is_symlink() and not (model / "xx.lm").exists()


@pytest.mark.parametrize(
    ("options", "code", "parameter"),
    [
        ({"lang": ()}, "language_required", "lang"),
        ({"lang": ["xx", "yy"]}, "language_count_mismatch", "lang"),
        ({"text": "yy=news.txt"}, "language_not_in_corpus", "text"),
        ({"hours": {"yy": 1}}, "language_not_in_corpus", "hours"),
        ({"hours": {"xx": 0}}, "invalid_hours", "hours"),
        ({"recipe": "desktop"}, "recipe_not_found", "recipe"),
        ({"settings": {"encoder.layers": 4}}, "too_many_layers", "encoder.layers"),
        ({"settings": {"training.balance": 1}}, "setting_has_no_effect", "training.balance"),
        ({"settings": {"model": "owner/other"}}, "conflicting_parameters", "model"),
        ({"time": "5m"}, "conflicting_parameters", "time"),
    ],
)
def test_invalid_argument_reports_code_and_parameter(
    small_corpus, tmp_path, train_model, options, code, parameter
):
    with pytest.raises(fewhours.UserError) as error:
        train_model(small_corpus, **options)
    assert (error.value.code, error.value.parameter) == (code, parameter)
    assert not list(tmp_path.iterdir())


def test_cli_error_names_option_and_exits_with_2(encoder, small_corpus, tmp_path, cli):
    outcome = cli("train", small_corpus, "--model", encoder, "--out", tmp_path / "model")
    assert (outcome.status, outcome.out) == (2, "") and "--lang" in outcome.err
