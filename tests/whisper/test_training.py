import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny import save_tiny_checkpoint, synthesize_tones, write_corpus
from tiny_whisper import FAST_WHISPER_SETTINGS

from fewhours import UserError, load, train
from fewhours.audio import SAMPLE_RATE, encode_audio
from fewhours.model_store.directory import ModelDirectory
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.recipe import read_recipe
from fewhours.training.whisper import IGNORE_INDEX, WhisperObjective
from fewhours.workflows.train.data import load_training_data
from fewhours.workflows.train.whisper import WhisperPipeline

THAANA = str.maketrans("amiku", "އމިކު")
DECODER_EXTENSIONS = {"whisper.gates": True, "whisper.feedback": True, "whisper.auxiliary_loss": 0.3}
ONE_EPOCH = FAST_WHISPER_SETTINGS | {"training.epochs": 1, "decoding.lm": "none", "decoding.beam": 1}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("tones"), 20)


@pytest.fixture(scope="module")
def dhivehi_corpus(tmp_path_factory):
    return write_corpus(
        tmp_path_factory.mktemp("dv"), seed=1, transform_text=lambda text: text.translate(THAANA)
    )


@pytest.fixture(scope="module")
def training_result(checkpoint, dhivehi_corpus, tmp_path_factory):
    settings = FAST_WHISPER_SETTINGS | DECODER_EXTENSIONS | {"whisper.morphs": True}
    output_directory = tmp_path_factory.mktemp("model")
    return train(
        dhivehi_corpus, "dv", out=output_directory, model=checkpoint, recipe="whisper", settings=settings
    )


@pytest.fixture
def make_objective(checkpoint, corpus, tmp_path):
    clips = load_training_data([corpus], ["sw"])["sw"].split.train[:6]

    def make_with_examples(recipe_name, settings):
        recipe = read_recipe(recipe_name, {"model": checkpoint} | settings)
        pipeline, cache = WhisperPipeline(recipe), FrozenCache(tmp_path)
        tokenizer, alphabet, _ = pipeline.build_vocabulary([clip.text for clip in clips], ["sw"])
        cache.fill(pipeline.network, clips)
        objective = WhisperObjective(pipeline.network, tokenizer, alphabet, cache, clips, [], recipe).eval()
        return objective, [
            objective.load_example(index, np.random.default_rng(index)) for index in range(len(clips))
        ]

    return make_with_examples


def test_new_language_trains_and_transcribes_with_word_times(training_result):
    assert training_result.cer < 5
    recognizer = load(training_result.path)
    assert recognizer.prefix[1] == recognizer.search.tokenizer.vocabulary["<|dv|>"]
    transcript = recognizer.transcribe(synthesize_tones("kai muk"))
    assert transcript.text == "kai muk".translate(THAANA)
    assert [word.start for word in transcript.words] == pytest.approx([0.08, 0.64], abs=0.15)


def test_evaluate_reproduces_score_and_reports_gates(training_result, dhivehi_corpus, cli):
    metrics = json.loads(cli("evaluate", training_result.path, dhivehi_corpus, "--gates", "--json").out)
    assert metrics["wer"] == training_result.wer
    assert metrics["morph_error_rate"] == training_result.evaluation.morph_error_rate
    assert [gates["layer"] for gates in metrics["gates"]] == [1, 2, 3]
    assert all(0 < gates["cross_attention"] <= 1 for gates in metrics["gates"])
    assert any(abs(gates["self_attention"] - 0.9) > 0.01 for gates in metrics["gates"])


def test_gated_model_is_rejected_by_transformers_and_ctc_recipe(training_result, dhivehi_corpus, tmp_path):
    with pytest.raises(OSError):
        transformers.WhisperForConditionalGeneration.from_pretrained(training_result.path)
    with pytest.raises(UserError) as error:
        train(dhivehi_corpus, out=tmp_path, model=training_result.path, recipe="laptop")
    assert error.value.code == "objective_mismatch"


def test_retraining_adds_second_language(training_result, dhivehi_corpus, corpus, tmp_path):
    settings = ONE_EPOCH | {"training.balance": 1.0, "training.learning_rate": 1e-9}
    settings |= {"training.pretrained_learning_rate": 1e-9}
    options = {"model": training_result.path, "recipe": "whisper", "settings": settings}
    result = train([dhivehi_corpus, corpus], ["dv", "sw"], out=tmp_path, **options)
    assert result.evaluations["dv"].cer < 20 < result.evaluations["sw"].cer
    assert load(tmp_path, "sw").prefix != load(tmp_path, "dv").prefix


def test_dev_character_absent_from_train_gives_model(checkpoint, tmp_path):
    for seed, split_name in enumerate(("train", "dev", "test")):
        suffix = "" if split_name == "train" else "ŋ"
        write_corpus(
            tmp_path / "corpus" / split_name,
            3,
            seed,
            transform_text=lambda text, suffix=suffix: text + suffix,
        )
    settings = FAST_WHISPER_SETTINGS | {"training.epochs": 1}
    result = train(
        tmp_path / "corpus",
        "sw",
        out=tmp_path / "model",
        model=checkpoint,
        recipe="whisper",
        settings=settings,
    )
    assert "ŋ" not in ModelDirectory(result.path).config.labels
    assert result.evaluation.clips[0].text.endswith("ŋ") and result.cer > 0


def test_lora_updates_are_low_rank_and_merged(checkpoint, corpus, tmp_path):
    settings = ONE_EPOCH | {"whisper.lora_rank": 2, "training.gradient_checkpointing": True}
    train(corpus, "sw", out=tmp_path, model=checkpoint, recipe="whisper", settings=settings)
    initial, final = load_file(f"{checkpoint}/model.safetensors"), load_file(tmp_path / "whisper.safetensors")
    for name in ("encoder.layers.0.fc1", "decoder.layers.1.encoder_attn.q_proj"):
        delta = final[f"{name}.weight"] - initial[f"model.{name}.weight"]
        assert torch.linalg.matrix_rank(delta, atol=1e-5) == 2
        assert final[f"{name}.bias"].equal(initial[f"model.{name}.bias"])


def test_paper_recipe_excludes_long_train_clips_and_scores_long_test_clips(checkpoint, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", sentence_count=6)
    (corpus / "long.wav").write_bytes(encode_audio(np.resize(synthesize_tones("kai "), 35 * SAMPLE_RATE)))
    (corpus / "long-test.wav").write_bytes(
        encode_audio(np.resize(synthesize_tones("muk "), 36 * SAMPLE_RATE))
    )
    (corpus / "many-tokens.wav").write_bytes(encode_audio(synthesize_tones("ika" * 9)))
    rows = (corpus / "clips.tsv").read_text("utf-8").splitlines()[1:]
    rows += ["long.wav\tkai", "many-tokens.wav\t" + "xy" * 40, "long-test.wav\tmuk"]
    split_names = ["dev", "test", *["train"] * 6, "test"]
    lines = [f"{row}\t{split_name}" for row, split_name in zip(rows, split_names, strict=True)]
    (corpus / "clips.tsv").write_text("\n".join(["audio\ttext\tsplit", *lines]))
    settings = {"training.epochs": 1, "training.precision": "bf16"}
    result = train(
        corpus, "sw", out=tmp_path / "model", model=checkpoint, recipe="paper-whisper", settings=settings
    )
    reasons = (result.path / "left-out.tsv").read_text("utf-8")
    assert "35.0 s" in reasons and "81 tokens" in reasons
    assert result.evaluation.score.utterances == 2
    assert ModelDirectory(result.path).config.network["window"] == "full"


def test_loss_covers_text_and_end_token_but_not_prefix(make_objective):
    objective, examples = make_objective("paper-whisper", {"whisper.auxiliary_loss": 0})
    tokenizer, network = objective.tokenizer, objective.network
    batch = min(examples, key=objective.count_targets), max(examples, key=objective.count_targets)
    assert len(batch[0].input_ids) < len(batch[1].input_ids)
    expected = 0
    for features, _, input_ids, target_ids in batch:
        assert input_ids.tolist().count(tokenizer.vocabulary["<|startoftranscript|>"]) == 1
        assert target_ids.tolist() == [IGNORE_INDEX] * 3 + input_ids[4:].tolist() + [tokenizer.end_token]
        cross_attention_cache = network.decoder.compute_cross_attention_cache(
            network.audio_norm(network.encode([features])[0][:, :1500])
        )
        logits = network.decoder.compute_logits(
            network.decoder(input_ids[None], cross_attention_cache).last_hidden_state
        )[0]
        expected -= logits.log_softmax(-1)[3:].gather(1, target_ids[3:, None]).sum()
    torch.testing.assert_close(objective(batch), expected)


def test_loss_is_padding_invariant_and_all_weights_get_gradients(make_objective):
    objective, examples = make_objective("whisper", DECODER_EXTENSIONS)
    assert len({len(example.features) for example in examples}) > 1
    loss = objective(examples)
    torch.testing.assert_close(loss, sum(objective([example]) for example in examples), rtol=1e-4, atol=0)
    loss.backward()
    assert all(weight.grad is not None for weight in objective.parameters() if weight.requires_grad)


def test_only_gates_and_feedback_use_higher_learning_rate(make_objective):
    objective, _ = make_objective("paper-whisper", {})
    pretrained_weights = set(objective.get_pretrained_parameters())
    for name, weight in objective.named_parameters():
        if weight.requires_grad:
            assert (weight not in pretrained_weights) == (".gate." in name or ".feedback." in name)


def test_auxiliary_loss_is_independent_of_feedback(make_objective):
    losses = {}
    for feedback, weight in ((False, 0), (True, 0), (False, 1), (True, 1)):
        settings = {"whisper.feedback": feedback, "whisper.auxiliary_loss": weight}
        objective, examples = make_objective("paper-whisper", settings)
        losses[feedback, weight] = objective(examples[:1]).item()
    assert losses[True, 0] == pytest.approx(losses[False, 0])
    assert losses[True, 1] == pytest.approx(losses[False, 1])
    assert losses[False, 1] > 1.5 * losses[False, 0]


def test_pretrained_checkpoint_outputs_valid_unicode_and_has_no_gates(checkpoint, cli, corpus):
    for lang in ("sw", "dv", None):
        assert "\ufffd" not in load(checkpoint, lang).transcribe(synthesize_tones("amma")).text
    assert cli("evaluate", checkpoint, corpus, "--gates").status == 2


@pytest.mark.parametrize(
    ("family", "code"), [("wav2vec2", "objective_mismatch"), ("whisper", "missing_tokenizer")]
)
def test_whisper_recipe_rejects_incompatible_checkpoint(corpus, tmp_path, family, code):
    with pytest.raises(UserError) as error:
        train(
            corpus,
            "sw",
            out=tmp_path / "model",
            model=save_tiny_checkpoint(family, tmp_path / family),
            recipe="whisper",
        )
    assert error.value.code == code
