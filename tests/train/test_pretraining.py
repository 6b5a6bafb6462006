from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tiny import FAST_CTC_SETTINGS, save_tiny_checkpoint, synthesize_tones, write_corpus

import fewhours
from fewhours.audio import encode_audio
from fewhours.model_store import resolve_model
from fewhours.training.recipe import read_recipe
from fewhours.workflows.train.ctc import build_ctc_network
from fewhours.workflows.train.pretraining import create_pretraining_objective, pretrain_encoder
from fewhours.workflows.train.untranscribed import make_pretraining_data, read_untranscribed


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def pretraining_data(corpus):
    return make_pretraining_data(read_untranscribed([corpus]), [])


@pytest.fixture
def make_arguments(pretraining_data, tmp_path):
    """Return a function that gives the spec, encoder, data and recipe for a tiny checkpoint."""

    def make_for_family(family, **pretraining_settings):
        overrides = {"model": save_tiny_checkpoint(family, tmp_path), "pretraining": pretraining_settings}
        recipe = read_recipe(
            "laptop", FAST_CTC_SETTINGS | overrides | {"encoder": {"layers": 3, "int8": False}}
        )
        return resolve_model(recipe.model), build_ctc_network(recipe)[0].encoder, pretraining_data, recipe

    return make_for_family


@pytest.mark.parametrize("family", ["w2v-bert", "xls-r", "whisper"])
def test_pretraining_lowers_dev_loss_and_updates_only_top_layers(family, make_arguments):
    arguments = make_arguments(family, layers=2, epochs=4, learning_rate=0.01, pretrained_learning_rate=1e-3)
    encoder = arguments[1]
    initial_weights = {name: weight.clone() for name, weight in encoder.state_dict().items()}
    initial_loss = create_pretraining_objective(*arguments).eval().validate().loss
    history = pretrain_encoder(*arguments)
    changed = {
        name[:8] for name, weight in encoder.state_dict().items() if not weight.equal(initial_weights[name])
    }
    assert history.best.dev.loss < initial_loss and not history.stop_reason
    assert changed == {"layers.1", "layers.2"}


def test_contrastive_loss_matches_transformers(make_arguments, pretraining_data, tmp_path):
    objective = create_pretraining_objective(*make_arguments("xls-r")).eval()
    example = objective.load_example(0, np.random.default_rng(0))
    masked_indices = example.mask.nonzero()[:, 0]
    masked_count = len(masked_indices)
    offsets = torch.randint(
        1, masked_count, (masked_count, 10), generator=torch.Generator().manual_seed(example.seed)
    )
    negatives = torch.zeros(len(example.mask), 10, dtype=torch.long)
    negatives[masked_indices] = masked_indices[(torch.arange(masked_count)[:, None] + offsets) % masked_count]
    samples = pretraining_data.train[0].load()
    inputs = transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt")
    reference_model = transformers.Wav2Vec2ForPreTraining.from_pretrained(tmp_path)
    expected = reference_model(
        **inputs, mask_time_indices=example.mask[None], sampled_negative_indices=negatives[None]
    )
    objective.network.encoder.config.diversity_loss_weight = 0.0
    assert objective([example]).item() == pytest.approx(expected.contrastive_loss.item(), rel=1e-3)


def test_best_rq_input_is_independent_of_masked_features(make_arguments):
    objective = create_pretraining_objective(*make_arguments("w2v-bert"))
    task, encoder = objective.task, objective.network.encoder
    example = objective.load_example(0, np.random.default_rng(0))
    negated = example._replace(
        features=torch.where(example.mask[:, None], -example.features, example.features)
    )
    assert task.embed(encoder, example).equal(task.embed(encoder, negated))
    assert not task.compute_targets(example).equal(task.compute_targets(negated))


def test_short_clip_has_at_least_two_masked_frames(make_arguments, pretraining_data):
    objective = create_pretraining_objective(*make_arguments("xls-r"))
    objective.task.spans_per_frame, objective.train_segments = (
        0.005,
        [replace(pretraining_data.train[0], end=0.5)],
    )
    examples = (objective.load_example(0, np.random.default_rng(seed)) for seed in range(50))
    assert min(map(objective.count_targets, examples)) >= 2


def test_codebook_collapse_is_detected_despite_low_loss(make_arguments):
    objective = create_pretraining_objective(*make_arguments("xls-r")).eval()
    objective.task.code_projection.bias.data[::16] = 1e4
    validation = objective.validate()
    assert validation.loss < 0.1 and validation.collapse_reason


@pytest.mark.parametrize(
    ("family", "recipe"), [("wav2vec2", "paper-ctc"), ("wavlm", "paper-ctc"), ("whisper", "whisper")]
)
def test_unsupported_pretraining_fails_before_training(corpus, tmp_path, family, recipe):
    checkpoint, stages, monitor = (
        save_tiny_checkpoint(family, tmp_path / "checkpoint"),
        set(),
        fewhours.Monitor(),
    )
    monitor.end_stage = stages.add
    with fewhours.use_monitor(monitor), pytest.raises(fewhours.UserError) as error:
        fewhours.train(
            corpus, "xx", out=tmp_path / "model", model=checkpoint, recipe=recipe, untranscribed=corpus
        )
    assert error.value.code in ("missing_pretraining", "missing_quantizer") and "Training" not in stages


def test_long_recordings_are_segmented_and_held_out_clips_excluded(tmp_path):
    (tmp_path / "long.wav").write_bytes(encode_audio(np.resize(synthesize_tones("kai"), 50 * 16_000)))
    (tmp_path / "test.wav").write_bytes(encode_audio(synthesize_tones("amma kai muk")))
    (tmp_path / "corrupt.wav").write_text("not audio")
    long_clip, test_clip = read_untranscribed([tmp_path])
    data = make_pretraining_data([long_clip, test_clip], [test_clip])
    actual = [(segment.audio.name, segment.end) for segment in data.dev + data.train]
    assert actual == [("long.wav", end) for end in (12.5, 25, 37.5, 50)]


def test_untranscribed_option_pretrains_top_layer(corpus, tmp_path, cli):
    audio_directory = write_corpus(tmp_path / "audio", 12, seed=4)
    checkpoint, model = save_tiny_checkpoint("whisper", tmp_path / "checkpoint"), tmp_path / "model"
    settings = [
        "training.epochs=1",
        "encoder.int8=false",
        "adapting.epochs=0",
        "head.width=16",
        "pretraining.epochs=3",
        "decoding.lm=none",
    ]
    options = [
        "--lang=xx",
        "--model",
        checkpoint,
        "--recipe=laptop",
        *(f"--set={setting}" for setting in settings),
    ]
    assert cli("train", corpus, "--untranscribed", audio_directory, "--out", model, *options).status == 0
    initial_layers = resolve_model(checkpoint).load_encoder(2).layers
    final_layers = resolve_model(model).load_network().encoder.layers
    layer_pairs = zip(initial_layers, final_layers, strict=True)
    assert [initial.fc1.weight.equal(final.fc1.weight) for initial, final in layer_pairs] == [True, False]
