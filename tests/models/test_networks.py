import numpy as np
import pytest
import torch
import transformers
from tiny import FAMILIES, create_tiny_model, raises_user_error, save_tiny_checkpoint, synthesize_tones
from tiny_models import create_ctc_network

from fewhours.audio import load_audio
from fewhours.model_store import resolve_model
from fewhours.model_store.parity import PROBE_AUDIO_PATH
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import map_in_threads
from fewhours.models.head import CtcHead, HeadConfig
from fewhours.models.w2v_bert import network as w2v_bert


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def checkpoint(family, tmp_path_factory):
    return save_tiny_checkpoint(family, tmp_path_factory.mktemp("checkpoint"))


@pytest.mark.parametrize("frozen_count", [0, 1, 3])
def test_encoder_matches_transformers_for_any_frozen_layer_count(family, checkpoint, frozen_count):
    samples = np.resize(synthesize_tones("amma kai"), 480_000 if family == "whisper" else 20_000)
    network, reference = (
        create_ctc_network(checkpoint, frozen_count=frozen_count),
        create_tiny_model(family).base_model,
    )
    inputs = network.encoder.create_feature_extractor()(samples, sampling_rate=16_000, return_tensors="pt")
    if family in ("whisper", "xls-r"):
        reference.encoder.layer_norm = torch.nn.Identity()
    expected = (reference.encoder if family == "whisper" else reference)(**inputs).last_hidden_state[0]

    hidden, [frame_count] = network.encode([network.run_frozen_stage(samples)])

    # transformers pads an odd final filter bank step into a masked frame, which the native frontend drops.
    assert frame_count == network.count_frames(len(samples)) == len(expected) - (family == "w2v-bert")
    torch.testing.assert_close(hidden[0, :frame_count], expected[:frame_count], atol=0.01, rtol=0.01)


def test_default_encoder_with_real_weights_matches_transformers(data):
    spec, layer_count = resolve_model("facebook/w2v-bert-2.0"), 2
    samples = load_audio(PROBE_AUDIO_PATH, 0, 3)
    checkpoint = spec.download_weights()
    inputs = transformers.AutoFeatureExtractor.from_pretrained(checkpoint)(
        samples, sampling_rate=16_000, return_tensors="pt"
    )
    reference = transformers.Wav2Vec2BertModel.from_pretrained(checkpoint, num_hidden_layers=layer_count)
    expected_outputs = reference(**inputs, output_hidden_states=True).hidden_states

    encoder = spec.load_encoder(layer_count).eval()
    outputs = [encoder.embed(encoder.extract_features(torch.tensor(samples)))[None]]
    for layer in encoder.layers:
        outputs.append(encoder.run_layer(layer, outputs[-1], None))

    assert outputs[0].shape == (1, 149, 1024)
    for actual, expected in zip(outputs, expected_outputs, strict=True):
        assert (actual - expected[:, :149]).norm() < 0.002 * expected.norm()


@pytest.mark.parametrize("frozen_count", [0, 2, 3])
def test_padding_does_not_change_trainable_stage_output(checkpoint, frozen_count):
    network = create_ctc_network(checkpoint, frozen_count=frozen_count, int8=True)
    short, long = (
        network.run_frozen_stage(np.resize(synthesize_tones("muk ika"), length))
        for length in (16_000, 160_000)
    )
    batch, lengths = network([short, long])
    torch.testing.assert_close(
        batch[0, : lengths[0]], network.run_trainable_batch([short])[0], atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("frozen_count", [0, 2, 3])
def test_batched_inference_matches_single_clips(checkpoint, frozen_count):
    network = create_ctc_network(checkpoint, frozen_count=frozen_count)
    clips = [np.resize(synthesize_tones("muk ika"), length) for length in (16_000, 100, 70_001)]
    expected = list(map(network.compute_log_probs, clips))
    torch.testing.assert_close(network.compute_batch_log_probs(clips), expected, atol=2e-3, rtol=0)


def test_short_and_silent_clips_give_finite_log_probs(checkpoint):
    network = create_ctc_network(checkpoint, int8=True)
    for sample_count in (0, 1, 399, 480, 2400, 16_001):
        for amplitude in (0, 1):
            log_probs = network.compute_log_probs(amplitude * np.resize(synthesize_tones("a"), sample_count))
            assert len(log_probs) == network.count_frames(sample_count) > 0
            assert log_probs.isfinite().all()


def test_truncated_encoder_trains_only_layers_above_frozen_ones(checkpoint):
    encoder = create_ctc_network(checkpoint, layer_count=2, frozen_count=1).encoder
    trainable_names = {name for name, parameter in encoder.named_parameters() if parameter.requires_grad}
    assert len(encoder.layers) == 2
    assert trainable_names and all(name.startswith("layers.1.") for name in trainable_names)


@pytest.mark.parametrize("frozen_count", [1, 3])
def test_head_input_is_mean_of_top_layers(checkpoint, frozen_count):
    def encode_clip(**options):
        network = create_ctc_network(checkpoint, **options)
        return network.encode([network.run_frozen_stage(synthesize_tones("kai"))])[0][0, :10]

    outputs = [torch.nn.functional.layer_norm(encode_clip(layer_count=count), [32]) for count in (2, 3)]
    actual = encode_clip(averaged_count=2, frozen_count=frozen_count)
    torch.testing.assert_close(actual, sum(outputs) / 2, atol=0.01, rtol=0.01)


def test_network_round_trips_through_config_and_state_dict(checkpoint):
    network = create_ctc_network(checkpoint, frozen_count=2, int8=True)
    restored = CtcNetwork.from_config(network.to_config(), network.state_dict())
    assert torch.equal(
        restored.compute_log_probs(synthesize_tones("kai")),
        network.compute_log_probs(synthesize_tones("kai")),
    )


def test_checkpoint_with_missing_weights_is_rejected(tmp_path):
    model = create_tiny_model("w2v-bert")
    del model.encoder.layers[0].ffn1
    model.save_pretrained(tmp_path)
    with raises_user_error("missing_weights", path=tmp_path):
        create_ctc_network(tmp_path)


def test_relabel_preserves_rows_of_shared_labels():
    head = CtcHead(8, 4, HeadConfig(1, 8, 1, 0.0))
    expected = head.output.weight.clone()
    head.remap_labels(["", " ", "a", "b"], ["", " ", "b", "c", "a"])
    assert torch.equal(head.output.weight[[0, 1, 4, 2]], expected)


def test_map_in_threads_is_ordered_and_lazy_and_restores_thread_count():
    thread_count, consumed = torch.get_num_threads(), []
    torch.set_num_threads(2)
    try:
        results = map_in_threads(
            lambda value: value**2, (consumed.append(value) or value for value in range(100))
        )
        assert next(results) == 0 and len(consumed) < 20
        assert list(results) == [value**2 for value in range(1, 100)]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(thread_count)


@torch.enable_grad()
def test_blocked_attention_matches_unblocked_output_and_gradient(monkeypatch):
    attention = w2v_bert.RelativeKeyAttention(create_tiny_model("w2v-bert").encoder.layers[0].self_attn)
    attention.distance_embedding.weight.data.normal_()
    hidden = torch.randn(2, 37, 32, requires_grad=True)
    attention_mask = (torch.arange(37) < torch.tensor([[37], [20]]))[:, None, None]

    def compute_output_and_gradients():
        output, _ = attention(hidden, attention_mask)
        return output, torch.autograd.grad(output.square().sum(), [hidden, *attention.parameters()])

    expected = compute_output_and_gradients()
    monkeypatch.setattr(w2v_bert, "MAX_UNBLOCKED_FRAMES", 0)
    monkeypatch.setattr(w2v_bert, "QUERY_BLOCK_FRAMES", 8)
    torch.testing.assert_close(compute_output_and_gradients(), expected)
