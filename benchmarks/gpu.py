"""Compare training and transcription on one GPU with the Hugging Face recipes.

    python benchmarks/gpu.py CORPUS W2V_BERT_DIRECTORY WHISPER_DIRECTORY [--lang en] [--steps 6]

The peers are plain loops over batches of 16 clips in half precision, with the settings of the fine-tuning
guides for w2v-BERT and Whisper. Their training features are computed beforehand. Every figure excludes
loading and a warm-up. Without a GPU it runs on the CPU, which suits only tiny models.
"""

import argparse
import sys
import tempfile
import time
import traceback
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import torch
import transformers
from harness import print_ratio
from torch.nn.utils.rnn import pad_sequence
from whisper_speed import build_objective

import fewhours
from fewhours.audio import SAMPLE_RATE
from fewhours.corpus import inspect, read_corpus
from fewhours.inference.ctc import CtcRecognizer
from fewhours.models.ctc_runner import TorchCtcRunner
from fewhours.models.devices import get_default_device
from fewhours.models.lora import use_lora_adapters
from fewhours.text import Alphabet, Normalizer
from fewhours.training.batching import plan_epoch
from fewhours.training.ctc import CtcObjective
from fewhours.training.frozen_cache import FrozenCache
from fewhours.training.recipe import read_recipe
from fewhours.training.trainer import Trainer
from fewhours.vad.chunking import MAX_CHUNK_SECONDS
from fewhours.workflows.train.ctc import build_ctc_network

PEER_BATCH_SIZE, PEER_CTC_EPOCHS, WARMUP_STEP_COUNT = 16, 10, 2
# The head trains for this many times `--steps`, so that transcription has realistic output to decode.
HEAD_STEP_FACTOR = 30
DEVICE = get_default_device()


def measure_seconds(job):
    torch.get_device_module(DEVICE).synchronize()
    start_time = time.perf_counter()
    job()
    torch.get_device_module(DEVICE).synchronize()
    return time.perf_counter() - start_time


def split_batches(items):
    return [items[start : start + PEER_BATCH_SIZE] for start in range(0, len(items), PEER_BATCH_SIZE)]


def enable_peer_autocast():
    return torch.autocast(DEVICE.type, enabled=DEVICE.type == "cuda")


class GpuBenchmark:
    def __init__(self, options, directory):
        self.options, self.directory, self.speeds = options, directory, {}
        self.normalizer = Normalizer.for_language(options.lang)
        clips = inspect(read_corpus(options.corpus)[: options.clips], self.normalizer)
        self.clips = [clip for clip in clips if clip.duration_seconds <= MAX_CHUNK_SECONDS]
        self.audio = [clip.utterance.load() for clip in self.clips]
        self.audio_seconds = sum(map(len, self.audio)) / SAMPLE_RATE
        self.alphabet = Alphabet.from_texts(clip.text for clip in self.clips)
        print(f"{len(self.clips)} clips, {self.audio_seconds:.0f} s of audio", flush=True)

    def record_speed(self, name, audio_seconds, seconds):
        self.speeds[name] = audio_seconds / seconds
        print(f"{name}: {self.speeds[name]:.0f} times real time", flush=True)

    def measure_steps(self, name, objective, settings, step_count):
        epochs = (plan_epoch(objective, settings, epoch_index) for epoch_index in count())
        steps = list(islice(chain.from_iterable(epochs), WARMUP_STEP_COUNT + step_count))
        losses = Trainer(objective, settings, len(steps)).run_steps(steps, 0)
        list(islice(losses, WARMUP_STEP_COUNT))
        indices = [index for step in steps[WARMUP_STEP_COUNT:] for batch in step for index in batch]
        audio_seconds = sum(objective.durations[index] for index in indices)
        self.record_speed(name, audio_seconds, measure_seconds(lambda: list(losses)))
        objective.eval()

    def measure_peer_steps(self, name, model, extract_features, encode_text):
        """Train on random batches, with gradient checkpointing and fp16, as both guides do."""
        rng, batches = np.random.default_rng(0), []
        for _ in range(WARMUP_STEP_COUNT + self.options.steps):
            indices = rng.permutation(len(self.clips))[:PEER_BATCH_SIZE]
            labels = [torch.tensor(encode_text(self.clips[index].text)) for index in indices]
            batches.append(
                (indices, {**extract_features(indices), "labels": pad_sequence(labels, True, -100)})
            )
        model.train().gradient_checkpointing_enable()
        optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=True)
        scaler = torch.amp.GradScaler(DEVICE.type, enabled=DEVICE.type == "cuda")

        def run_steps(selected_batches):
            for _, batch in selected_batches:
                with enable_peer_autocast():
                    loss = model(**{key: value.to(DEVICE) for key, value in batch.items()}).loss
                scaler.scale(loss).backward()
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()

        run_steps(batches[:WARMUP_STEP_COUNT])
        timed = batches[WARMUP_STEP_COUNT:]
        audio_seconds = sum(self.clips[index].duration_seconds for indices, _ in timed for index in indices)
        self.record_speed(name, audio_seconds, measure_seconds(lambda: run_steps(timed)))

    def measure_transcription(self, name, transcribe):
        texts = []
        transcribe(self.audio[:PEER_BATCH_SIZE])
        self.record_speed(
            name, self.audio_seconds, measure_seconds(lambda: texts.extend(transcribe(self.audio)))
        )
        print(f"  CER {fewhours.score([clip.text for clip in self.clips], texts, self.options.lang).cer:.1f}")

    def measure_recognizer(self, name, recognizer):
        self.measure_transcription(
            name, lambda audio: [item.text for item in recognizer.transcribe_all(audio)]
        )

    def measure_peer_transcription(self, name, model, transcribe_batch):
        @torch.inference_mode()
        def transcribe(audio):
            return [text for batch in split_batches(audio) for text in transcribe_batch(batch)]

        model.eval().to(torch.float16 if DEVICE.type == "cuda" else torch.float32)
        self.measure_transcription(name, transcribe)

    def run_ctc(self):
        recipe = read_recipe("laptop", {"model": self.options.w2v_bert})
        network, _ = build_ctc_network(recipe)
        network.head.remap_labels((), self.alphabet.labels)
        network.to(DEVICE)
        layer_count = len(network.encoder.layers)
        first_lora_layer = layer_count - recipe.lora.count_trained_layers(layer_count)
        lower_network = network.split_at_layer(first_lora_layer)
        warmup_cache, lower_cache, cache = (
            FrozenCache(Path(tempfile.mkdtemp(dir=self.directory))) for _ in range(3)
        )
        warmup_cache.fill(network, self.clips[:PEER_BATCH_SIZE])
        seconds = measure_seconds(lambda: lower_cache.fill(lower_network, self.clips))
        seconds += measure_seconds(lambda: cache.fill_from(lower_cache, lower_network, self.clips))
        self.record_speed("frozen pass", self.audio_seconds, seconds)

        objective = CtcObjective(network, self.alphabet, cache, self.clips, self.clips, recipe.augment)
        objective.initialize_head()
        self.measure_steps("head training", objective, recipe.training, HEAD_STEP_FACTOR * self.options.steps)
        self.record_speed("validation", self.audio_seconds, measure_seconds(objective.validate))
        recognizer = CtcRecognizer(TorchCtcRunner(network), self.alphabet.labels, 0, self.normalizer, None)
        self.measure_recognizer("CTC transcription", recognizer)

        network.freeze_layers(first_lora_layer, network.int8)
        augmentation = recipe.lora.to_augment_settings(recipe.augment)
        objective = CtcObjective(network, self.alphabet, lower_cache, self.clips, [], augmentation)
        modules = network.encoder.layers[first_lora_layer:].modules()
        with use_lora_adapters(network, recipe.lora.rank, modules, network.head.parameters()):
            settings = recipe.lora.to_training_settings(recipe.training)
            self.measure_steps("LoRA training", objective, settings, 5 * self.options.steps)
        pass_counts = {
            "frozen pass": 1,
            "head training": recipe.training.epochs,
            "LoRA training": recipe.lora.epochs,
        }
        self.record_speed(
            "laptop recipe", 1, sum(value / self.speeds[key] for key, value in pass_counts.items())
        )

    def run_peer_ctc(self):
        dropouts = ("attention_dropout", "hidden_dropout", "feat_proj_dropout", "mask_time_prob", "layerdrop")
        model = transformers.Wav2Vec2BertForCTC.from_pretrained(
            self.options.w2v_bert,
            **dict.fromkeys(dropouts, 0.0),
            add_adapter=True,
            ctc_loss_reduction="mean",
            ctc_zero_infinity=True,
            pad_token_id=0,
            vocab_size=len(self.alphabet),
        ).to(DEVICE)
        extractor = transformers.SeamlessM4TFeatureExtractor()

        def extract_features(audio):
            return extractor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt")

        def transcribe_batch(audio):
            inputs = extract_features(audio).to(DEVICE, model.dtype)
            rows = model(**inputs).logits.argmax(-1).cpu()
            return [
                "".join(self.alphabet.labels[label] for label in row.unique_consecutive().tolist())
                for row in rows
            ]

        self.measure_peer_steps(
            "peer CTC training",
            model,
            lambda indices: extract_features([self.audio[index] for index in indices]),
            self.alphabet.encode,
        )
        self.record_speed("peer CTC recipe", 1, PEER_CTC_EPOCHS / self.speeds["peer CTC training"])
        self.measure_peer_transcription("peer CTC transcription", model, transcribe_batch)

    def run_whisper(self):

        lang = self.options.lang
        self.measure_recognizer(
            "Whisper transcription", fewhours.load(self.options.whisper, lang, runtime="torch")
        )
        recipe = read_recipe("whisper", {"model": self.options.whisper})
        objective = build_objective(recipe, self.clips, lang, tempfile.mkdtemp(dir=self.directory))
        self.measure_steps("Whisper training", objective, recipe.training, 5 * self.options.steps)

    def run_peer_whisper(self):
        path, lang = self.options.whisper, self.options.lang
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(path)
        tokenizer = transformers.AutoTokenizer.from_pretrained(path)

        def load_model():
            return transformers.WhisperForConditionalGeneration.from_pretrained(path, dtype="float32").to(
                DEVICE
            )

        def extract_features(audio):
            return extractor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt", device=DEVICE.type)

        def transcribe_batch(audio):
            tokens = model.generate(
                **extract_features(audio).to(DEVICE, model.dtype), language=lang, task="transcribe"
            )
            return tokenizer.batch_decode(tokens, skip_special_tokens=True)

        model = load_model()
        self.measure_peer_transcription("peer Whisper transcription", model, transcribe_batch)
        self.measure_peer_steps(
            "peer Whisper training",
            load_model(),
            lambda indices: extract_features([self.audio[index] for index in indices]),
            lambda text: tokenizer(text).input_ids[1 : model.config.max_target_positions],
        )

    def print_ratios(self):
        peers = {"laptop recipe": "peer CTC recipe"}
        peers |= {
            name: f"peer {name}"
            for name in ("CTC transcription", "Whisper training", "Whisper transcription")
        }
        for name, peer in peers.items():
            if name in self.speeds and peer in self.speeds:
                print_ratio(
                    f"{name}, per hour of audio",
                    "transformers",
                    3600 / self.speeds[peer],
                    3600 / self.speeds[name],
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("corpus", "w2v_bert", "whisper"):
        parser.add_argument(name)
    parser.add_argument("--lang", default="en")
    parser.add_argument("--clips", type=int, default=128, help="the maximum number of clips")
    parser.add_argument("--steps", type=int, default=6, help="the number of timed steps of each peer")
    options, has_failed = parser.parse_args(), False
    transformers.logging.set_verbosity_error()
    print(
        torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU",
        torch.__version__,
        transformers.__version__,
    )
    with tempfile.TemporaryDirectory() as directory:
        benchmark = GpuBenchmark(options, directory)
        for run in (
            benchmark.run_ctc,
            benchmark.run_peer_ctc,
            benchmark.run_whisper,
            benchmark.run_peer_whisper,
        ):
            # One failure, such as exhausted memory, must not discard the other measurements.
            try:
                print(f"{run.__name__} took {measure_seconds(run):.0f} s", flush=True)
            except Exception:
                traceback.print_exc()
                has_failed = True
        benchmark.print_ratios()
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
