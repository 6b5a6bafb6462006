import numpy as np
import pytest
import torch
import transformers
from tiny import raises_user_error, synthesize_tones
from torch.nn import functional

import fewhours
from fewhours.audio import SAMPLE_RATE, load_audio
from fewhours.model_store import resolve_model
from fewhours.models.whisper.attention import compute_attention
from fewhours.models.whisper.decoder import WhisperDecoder
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.models.whisper.pretrained import load_pretrained_whisper
from fewhours.models.whisper.runner import TorchWhisperRunner

TOKENS = torch.tensor([[5, 80, 33, 2, 99, 7], [9, 9, 41, 200, 3, 64]])
ENCODER_OUTPUT = torch.randn(2, 11, 32, generator=torch.Generator().manual_seed(0))


def create_extended_decoder(pretrained, gates=True, feedback=True, layer=-2):
    """Return a decoder whose gates and feedback have random weights, so that they affect its output."""
    decoder = WhisperDecoder(pretrained)
    if gates:
        decoder.add_gates()
    if feedback:
        decoder.add_feedback()
    decoder.set_conditioning_layer(layer)
    torch.manual_seed(0)
    for weight in decoder.get_extension_parameters():
        weight.data.normal_(0, 0.3)
    return decoder


@pytest.mark.parametrize("gates", [False, True])
@pytest.mark.parametrize(("feedback", "layer"), [(False, -2), (True, -2), (True, -3)])
def test_decoder_matches_paper_equations(checkpoint, gates, feedback, layer):
    pretrained = load_pretrained_whisper(checkpoint).model.decoder
    decoder = create_extended_decoder(pretrained, gates, feedback, layer)
    embedding, causal = pretrained.embed_tokens.weight, torch.ones(6, 6, dtype=torch.bool).tril()

    def compute_gate(attention, residual, output):
        if not gates:
            return 1
        first, second = attention.gate.hidden, attention.gate.output
        inner = functional.gelu(torch.cat([residual, output], -1) @ first.weight.T + first.bias)
        return torch.sigmoid(inner @ second.weight.T + second.bias)

    # x, s, h, c and y are the symbols of the paper's equations.
    x = embedding[TOKENS] + pretrained.embed_positions.weight[:6]
    for index, (reference_layer, native_layer) in enumerate(
        zip(pretrained.layers, decoder.layers, strict=True), -3
    ):
        s = reference_layer.self_attn(
            reference_layer.self_attn_layer_norm(x), attention_mask=causal[None, None]
        )[0]
        h = x + compute_gate(native_layer.self_attn, x, s) * s
        c = reference_layer.encoder_attn(
            reference_layer.encoder_attn_layer_norm(h), key_value_states=ENCODER_OUTPUT
        )[0]
        y = h + compute_gate(native_layer.encoder_attn, h, c) * c
        x = y + reference_layer.fc2(functional.gelu(reference_layer.fc1(reference_layer.final_layer_norm(y))))
        if index == layer:
            intermediate = pretrained.layer_norm(x) @ embedding.T
            if feedback:
                x = x + intermediate.softmax(-1) @ (embedding @ decoder.feedback.weight.T)

    decoded = decoder(TOKENS, decoder.compute_cross_attention_cache(ENCODER_OUTPUT))
    torch.testing.assert_close(
        decoder.compute_logits(decoded.last_hidden_state), pretrained.layer_norm(x) @ embedding.T
    )
    torch.testing.assert_close(decoder.compute_logits(decoded.intermediate_hidden_state), intermediate)


def test_initial_gates_and_feedback_preserve_output(checkpoint):
    pretrained = load_pretrained_whisper(checkpoint).model.decoder
    expected = pretrained(TOKENS, encoder_hidden_states=ENCODER_OUTPUT).last_hidden_state
    decoder = WhisperDecoder(pretrained)
    decoder.add_gates()
    decoder.add_feedback()
    torch.testing.assert_close(
        decoder.layer_norm(
            decoder(TOKENS, decoder.compute_cross_attention_cache(ENCODER_OUTPUT)).last_hidden_state
        ),
        expected,
    )


def test_cached_steps_match_full_pass_under_beam_reordering(checkpoint):
    pretrained = load_pretrained_whisper(checkpoint).model
    network = WhisperNetwork(pretrained, None, "clip")
    network.decoder = create_extended_decoder(pretrained.decoder)
    model = TorchWhisperRunner(network, use_bfloat16=False)
    cross_attention_cache, _ = model.encode(synthesize_tones("amma"))
    tokens = TOKENS.numpy()
    expected, _ = model.step(tokens, cross_attention_cache, None, [])
    _, cache = model.step(tokens[:, :2], cross_attention_cache, None, [])
    order = np.arange(2)
    for position, rows in enumerate([[1, 0], [0, 1], [1, 1, 0], [2]], 2):
        order = order[rows]
        log_probs, cache = model.step(
            tokens[order, position : position + 1], cross_attention_cache, cache, rows
        )
        np.testing.assert_allclose(log_probs[:, 0], expected[order, position], atol=1e-4)


def test_gradient_checkpointing_preserves_gradients(checkpoint):
    decoder = create_extended_decoder(load_pretrained_whisper(checkpoint).model.decoder).train()
    gradients = []
    for decoder.gradient_checkpointing in (False, True):
        loss = (
            decoder.compute_logits(
                decoder(TOKENS, decoder.compute_cross_attention_cache(ENCODER_OUTPUT)).last_hidden_state
            )
            .square()
            .mean()
        )
        gradients.append(torch.autograd.grad(loss, list(decoder.parameters())))
    torch.testing.assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0])


@pytest.mark.parametrize("length", [20, 300])
def test_bfloat16_attention_matches_float32_attention(length):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, length, 16).bfloat16().requires_grad_() for _ in range(3)]
    attention_mask = (torch.arange(length) < torch.tensor([[length], [length // 2]]))[:, None, None]
    results = []
    for arguments in (inputs, [tensor.float() for tensor in inputs]):
        output = compute_attention(*arguments, attention_mask, 0.25).float()
        results.append([output, *torch.autograd.grad(output.sin().sum(), inputs)])
    torch.testing.assert_close(*results, atol=0.06, rtol=0.03)


def test_out_of_range_conditioning_layer_is_rejected(checkpoint):
    with raises_user_error("conditioning_layer_out_of_range", parameter="whisper.conditioning_layer"):
        WhisperDecoder(load_pretrained_whisper(checkpoint).model.decoder).set_conditioning_layer(-4)


@pytest.mark.parametrize(("width", "layers", "parameters"), [(1024, 24, 763_857_920), (1280, 32, 1543e6)])
def test_extensions_add_under_one_percent_of_parameters(width, layers, parameters):
    config = transformers.WhisperConfig(d_model=width, decoder_layers=layers, decoder_attention_heads=16)
    with torch.device("meta"):
        decoder = WhisperDecoder(transformers.models.whisper.modeling_whisper.WhisperDecoder(config))
        decoder.add_gates()
        decoder.add_feedback()
    assert 0 < sum(weight.numel() for weight in decoder.get_extension_parameters()) < parameters / 100


def test_checkpoint_with_unexpected_gate_weights_is_rejected(checkpoint, tmp_path):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(checkpoint)
    model.model.decoder.layers[0].self_attn.gate = torch.nn.Linear(64, 1)
    model.save_pretrained(tmp_path)
    with raises_user_error("unexpected_weights", path=tmp_path):
        load_pretrained_whisper(tmp_path)


def test_real_whisper_with_initial_extensions_matches_transformers(data):
    name = "openai/whisper-tiny"
    path = resolve_model(name).download_weights()
    processor = transformers.WhisperProcessor.from_pretrained(path)
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(path)
    recognizer = fewhours.load(name, device="cpu", runtime="torch")
    recognizer.model.network.decoder.add_gates()
    recognizer.model.network.decoder.add_feedback()
    for file in sorted((data / "speech/english/audio").iterdir())[:3]:
        samples = load_audio(file)
        features = processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        [expected] = processor.batch_decode(
            reference.generate(features, language="en"), skip_special_tokens=True
        )
        assert recognizer.transcribe(samples).text == expected.strip()
