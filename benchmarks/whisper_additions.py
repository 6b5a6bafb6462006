"""Measure the overhead of gates and self-conditioning on whisper-medium, with one Swahili clip.

The additions are all in the decoder, so the encoder is timed once and the four decoders interleaved.

    python benchmarks/whisper_additions.py [MODEL]
"""

import sys
import tempfile
import time
from statistics import median

import torch
from harness import measure_durations
from torch.nn import functional
from whisper_speed import build_objective, read_training_clips, run_in_subprocess

from fewhours.model_store import resolve_model
from fewhours.models.devices import has_fast_bfloat16
from fewhours.models.whisper.decoder import WhisperDecoder
from fewhours.models.whisper.network import WhisperNetwork
from fewhours.models.whisper.pretrained import load_pretrained_whisper
from fewhours.text.vocabulary_fitting import extend_vocabulary, fit_vocabulary, map_source_tokens
from fewhours.training.recipe import read_recipe
from fewhours.training.trainer import Trainer

# The first round compiles kernels and grows the heap, and is not counted.
TRAINING_ROUNDS = 9


def use_autocast():
    return torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16())


def run_training_step(decoder, encoder_output, token_ids):
    with use_autocast():
        decoded = decoder(token_ids[None, :-1], decoder.compute_cross_attention_cache(encoder_output))
        loss = functional.cross_entropy(
            decoder.compute_logits(decoded.last_hidden_state)[0].float(), token_ids[1:]
        )
        if decoded.intermediate_logits is not None:
            loss = loss + functional.cross_entropy(decoded.intermediate_logits[0].float(), token_ids[1:])
    loss.backward()
    # Freed gradients would be paged in again each round, which costs more than the additions do.
    decoder.zero_grad(set_to_none=False)


@torch.inference_mode()
def measure_decoding_seconds(decoders, encoder_output, token_ids):
    """Return each decoder's cached autoregressive decoding time, interleaving them at each token."""
    keys, caches, durations = (
        decoders[0].compute_cross_attention_cache(encoder_output),
        [None] * len(decoders),
        [[] for _ in decoders],
    )
    for token in token_ids:
        for index, decoder in enumerate(decoders):
            start_time = time.perf_counter()
            decoded = decoder(token[None, None], keys, caches[index])
            decoder.compute_logits(decoded.last_hidden_state).log_softmax(-1)
            durations[index].append(time.perf_counter() - start_time)
            caches[index] = decoded.cache
    return [median(item) * len(token_ids) for item in durations]


def measure_overhead(model, clips, clip):
    pretrained, texts = (
        load_pretrained_whisper(resolve_model(model).download_weights()),
        [item.text for item in clips],
    )
    network = WhisperNetwork(pretrained.model, None, "clip")
    features = network.run_frozen_stage(clip.utterance.load())

    def encode():
        with use_autocast():
            return network.audio_norm(network.encode([features])[0])

    encoder_training_seconds = min(measure_durations(lambda: encode().sum().backward(), 2))
    network.zero_grad()
    with torch.no_grad():
        encoder_output, encoder_inference_seconds = encode(), min(measure_durations(encode, 1))
    for name, tokens in (
        ("stock", pretrained.tokenizer),
        ("fitted", extend_vocabulary(fit_vocabulary(pretrained.tokenizer, texts, 500), texts, ["sw"])),
    ):
        decoders = [WhisperDecoder(pretrained.model.decoder) for _ in range(2)]
        extended_decoder = decoders[1]
        extended_decoder.add_gates()
        extended_decoder.add_feedback()
        for decoder in decoders:
            decoder.remap_token_embeddings(map_source_tokens(tokens, pretrained.tokenizer))
        token_ids = torch.tensor([*tokens.build_prefix("sw"), *tokens.encode(clip.text), tokens.end_token])
        rounds = [
            [
                measure_durations(lambda d=d, r=token_ids: run_training_step(d, encoder_output, r), 1)[0]
                for d in decoders
            ]
            for _ in range(TRAINING_ROUNDS)
        ]
        jobs = {
            "training": (encoder_training_seconds, *map(median, zip(*rounds[1:], strict=True))),
            "latency": (
                encoder_inference_seconds,
                *measure_decoding_seconds(decoders, encoder_output, token_ids),
            ),
        }
        for job, (encoder, baseline_seconds, extended_seconds) in jobs.items():
            print(
                f"{name} vocabulary ({len(tokens)}), {job}: {encoder + baseline_seconds:.2f} s, "
                f"{(extended_seconds - baseline_seconds) / (encoder + baseline_seconds):+.1%}; "
                f"the decoder alone {extended_seconds / baseline_seconds - 1:+.1%}",
                flush=True,
            )
    added_parameter_count, original_parameter_count = (
        sum(weight.numel() for weight in item)
        for item in (extended_decoder.get_extension_parameters(), pretrained.model.parameters())
    )
    print(
        f"parameters: {added_parameter_count:,} on {original_parameter_count:,}, "
        f"{added_parameter_count / original_parameter_count:.2%}",
        flush=True,
    )


def run_training_steps(model, clips, rank):
    settings = {"whisper.gates": True, "whisper.feedback": True, "whisper.auxiliary_loss": 0.3}
    settings |= {
        "model": model,
        "training.gradient_checkpointing": True,
        "training.pretrained_learning_rate": 1e-5,
    }
    recipe = read_recipe("whisper", settings)
    with tempfile.TemporaryDirectory() as directory:
        objective = build_objective(recipe, clips, "sw", directory)
        with objective.network.use_lora_adapters(rank, has_new_tokens=True):
            return list(Trainer(objective, recipe.training, 10).run_steps([[[0]], [[0]]], 0))


def main(model="openai/whisper-medium"):
    clips = sorted(read_training_clips("sw"), key=lambda clip: clip.sample_count)
    clip = clips[len(clips) // 2]
    print(f"{model}, a clip of {clip.duration_seconds:.0f} s", flush=True)
    run_in_subprocess(measure_overhead, model, clips, clip)
    for rank in (0, 16):
        losses, gigabytes = run_in_subprocess(run_training_steps, model, clips[:1], rank)
        print(f"two steps, LoRA rank {rank}: loss {losses[0]:.2f}, then {losses[1]:.2f}; {gigabytes:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
