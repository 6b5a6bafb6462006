"""The two model architectures. All code that differs between CTC and Whisper models is reached from here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from fewhours.audio import Samples
from fewhours.errors import UserError
from fewhours.model_store.directory import (
    CONFIG_FILENAME,
    MORPHS_FILENAME,
    ModelConfig,
    ModelDirectory,
    PretrainedSettings,
)
from fewhours.models.devices import has_fast_bfloat16
from fewhours.models.families import find_family

if TYPE_CHECKING:
    import torch

    from fewhours.lm import LanguageModel
    from fewhours.models.graphs.graph import Array, Graph, WeightScope
    from fewhours.models.graphs.session import Session
    from fewhours.text.tokenizer import DecoderTokenizer

type GraphBuilder = Callable[[dict[str, Any], WeightScope, bool], Graph]


class ProbeOutput(NamedTuple):
    """Log-probabilities with one row per frame or token, for a parity check."""

    log_probs: Array
    blank_index: int | None


@dataclass(frozen=True)
class LoadedModel(ABC):
    """A network that is ready for inference in one language. Its subclasses are the architectures."""

    weights_filename: ClassVar[str]
    checkpoint_patterns: ClassVar[tuple[str, ...]]
    """The files of a checkpoint, other than its config and weights, that inference needs."""
    supports_ctranslate2: ClassVar[bool] = False
    pipeline_arguments: ClassVar[str] = ""
    """The source text of additional arguments to the transformers pipeline, for the model card."""

    config: ModelConfig
    language_code: str
    runner: Any
    tokenizer: DecoderTokenizer | None = None
    runtime: str = "torch"

    @property
    def labels(self) -> list[str]:
        return self.config.labels

    @property
    def blank_index(self) -> int:
        return self.config.pretrained.blank_index if self.config.pretrained else 0

    @property
    def prefix(self) -> list[int] | None:
        """The decoder prompt. It is empty without a decoder, and None if the language must be detected."""
        return []

    @staticmethod
    def load_tokenizer(directory: ModelDirectory) -> DecoderTokenizer | None:
        return None

    def export_decoder_files(self, output_directory: Path) -> dict[str, Any]:
        """Write the files that an exported attention decoder needs, and return its settings."""
        return {}

    @staticmethod
    @abstractmethod
    def import_network_class() -> Any: ...

    @staticmethod
    @abstractmethod
    def import_graph_builders() -> dict[str, GraphBuilder]:
        """Return the builder of each ONNX graph, by the stem of its exported filename."""

    @staticmethod
    @abstractmethod
    def create_onnx_runner(sessions: list[Session], config: ModelConfig, weights: WeightScope) -> Any: ...

    @staticmethod
    @abstractmethod
    def create_torch_runner(network: Any, *, full_precision: bool) -> Any: ...

    @staticmethod
    @abstractmethod
    def can_convert(checkpoint_config: Mapping[str, Any]) -> bool:
        """Return whether the graphs implement the checkpoint's transformers class."""

    @classmethod
    @abstractmethod
    def from_checkpoint(
        cls, checkpoint: Path, language_code: str, adapter_name: str | None, device: torch.device
    ) -> Self:
        """Load a transformers checkpoint in torch."""

    @abstractmethod
    def compute_probe_outputs(self, clips: Sequence[Samples], texts: Sequence[str]) -> list[ProbeOutput]:
        """Run `clips`. A decoder is teacher-forced with `texts`, so that two runners' outputs align."""

    @abstractmethod
    def export_to_transformers(self, output_directory: Path, lm: LanguageModel | None) -> Any:
        """Write a transformers checkpoint, and return a runner that uses only the written files."""


class LoadedCtcModel(LoadedModel):
    weights_filename = "model.safetensors"
    checkpoint_patterns = ("vocab.json", "preprocessor_config.json", "language_model/*")

    @staticmethod
    def import_network_class() -> Any:
        from fewhours.models.ctc_network import CtcNetwork

        return CtcNetwork

    @staticmethod
    def import_graph_builders() -> dict[str, GraphBuilder]:
        from fewhours.models.graphs.ctc import build_ctc_graph

        return {"model": build_ctc_graph}

    @staticmethod
    def create_onnx_runner(sessions: list[Session], config: ModelConfig, weights: WeightScope) -> Any:
        from fewhours.models.graphs.runners import OnnxCtcRunner

        return OnnxCtcRunner(sessions[0])

    @staticmethod
    def create_torch_runner(network: Any, *, full_precision: bool) -> Any:
        from fewhours.models.ctc_runner import TorchCtcRunner

        return TorchCtcRunner(network)

    @staticmethod
    def can_convert(checkpoint_config: Mapping[str, Any]) -> bool:
        family = find_family(checkpoint_config)
        if family is None or checkpoint_config.get("add_adapter"):
            return False
        return checkpoint_config.get("architectures") == [family.convertible_architecture]

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Path, language_code: str, adapter_name: str | None, device: torch.device
    ) -> Self:
        from fewhours.models.checkpoints import load_transformers_config
        from fewhours.models.ctc_runner import TorchCtcRunner
        from fewhours.models.pretrained_ctc import PretrainedCtcNetwork

        if not any(
            name.endswith("ForCTC") for name in load_transformers_config(checkpoint).architectures or ()
        ):
            raise UserError(
                "the checkpoint has no CTC head, so it cannot transcribe. If it is a pretrained encoder, "
                "use it as the base model of `fewhours train`.",
                code="not_a_recognizer",
                path=checkpoint,
                parameter="model",
            )
        network = PretrainedCtcNetwork(checkpoint, adapter_name, device)
        config = ModelConfig(
            model_type="ctc",
            labels=network.labels,
            languages={},
            network=network.to_config(),
            pretrained=PretrainedSettings(blank_index=network.blank_index),
        )
        return cls(config, language_code, TorchCtcRunner(network))

    def compute_probe_outputs(self, clips: Sequence[Samples], texts: Sequence[str]) -> list[ProbeOutput]:
        log_probs = np.vstack([np.asarray(self.runner.compute_log_probs(clip)) for clip in clips])
        return [ProbeOutput(log_probs, self.blank_index)]

    def export_to_transformers(self, output_directory: Path, lm: LanguageModel | None) -> Any:
        from fewhours.models.ctc_export import save_ctc_checkpoint

        return save_ctc_checkpoint(self.runner.network, self.labels, lm, output_directory)


class LoadedWhisperModel(LoadedModel):
    # Under the usual filename, transformers would load the weights and silently drop gates and feedback.
    weights_filename = "whisper.safetensors"
    checkpoint_patterns = ("tokenizer.json", "tokenizer_config.json", "generation_config.json")
    supports_ctranslate2 = True
    pipeline_arguments = ', generate_kwargs={"num_beams": 1}'

    tokenizer: DecoderTokenizer

    @property
    def prefix(self) -> list[int] | None:
        from fewhours.text.tokenizer import NO_TIMESTAMPS_TOKEN, START_TOKEN, format_language_token

        if self.config.pretrained is None:
            settings = self.config.languages[self.language_code].whisper
            return settings.prefix if settings else None
        if not self.config.pretrained.is_multilingual:
            return [self.tokenizer.vocabulary[START_TOKEN], self.tokenizer.vocabulary[NO_TIMESTAMPS_TOKEN]]
        is_supported = format_language_token(self.language_code) in self.tokenizer.vocabulary
        return self.tokenizer.build_prefix(self.language_code) if is_supported else None

    @staticmethod
    def load_tokenizer(directory: ModelDirectory) -> DecoderTokenizer:
        if not all(language.whisper for language in directory.config.languages.values()):
            raise directory.make_corruption_error(CONFIG_FILENAME, "a language has no whisper settings")
        return directory.load_tokenizer()

    def export_decoder_files(self, output_directory: Path) -> dict[str, Any]:
        self.tokenizer.backend.save(str(output_directory / "tokenizer.json"), pretty=False)
        if self.tokenizer.morphs:
            self.tokenizer.morphs.save(output_directory / MORPHS_FILENAME)
        return {
            "prefix": self.prefix,
            "end": self.tokenizer.end_token,
            "window": self.config.network["window"],
        }

    @staticmethod
    def import_network_class() -> Any:
        from fewhours.models.whisper.network import WhisperNetwork

        return WhisperNetwork

    @staticmethod
    def import_graph_builders() -> dict[str, GraphBuilder]:
        from fewhours.models.whisper.graph import build_decoder_graph, build_encoder_graph

        return {"encoder": build_encoder_graph, "decoder": build_decoder_graph}

    @staticmethod
    def create_onnx_runner(sessions: list[Session], config: ModelConfig, weights: WeightScope) -> Any:
        from fewhours.models.graphs.runners import OnnxWhisperRunner

        encoder, decoder = sessions
        max_positions = len(weights["decoder.embed_positions.weight"])
        return OnnxWhisperRunner(encoder, decoder, config.network, max_positions)

    @staticmethod
    def create_torch_runner(network: Any, *, full_precision: bool) -> Any:
        from fewhours.models.whisper.runner import TorchWhisperRunner

        return TorchWhisperRunner(network, not full_precision and has_fast_bfloat16(network.device))

    @staticmethod
    def can_convert(checkpoint_config: Mapping[str, Any]) -> bool:
        return True

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Path, language_code: str, adapter_name: str | None, device: torch.device
    ) -> Self:
        from fewhours.models.whisper.pretrained import load_pretrained_whisper

        pretrained = load_pretrained_whisper(checkpoint)
        network = cls.import_network_class()(pretrained.model, None, "full").to(device)
        config = ModelConfig(
            model_type="whisper",
            labels=[],
            languages={},
            network=network.to_config(),
            pretrained=PretrainedSettings.model_validate(pretrained, from_attributes=True),
        )
        runner = cls.create_torch_runner(network, full_precision=device.type == "cpu")
        return cls(config, language_code, runner, pretrained.tokenizer)

    def compute_probe_outputs(self, clips: Sequence[Samples], texts: Sequence[str]) -> list[ProbeOutput]:
        prefix = self.prefix or self.tokenizer.build_prefix("en")
        token_outputs, frame_outputs = [], []
        for clip, text in zip(clips, texts, strict=True):
            tokens = np.array(
                [[*prefix, *self.tokenizer.encode(text)][: self.runner.max_positions]], np.int64
            )
            cross_attention_cache, ctc_log_probs = self.runner.encode(clip)
            log_probs, _ = self.runner.step(tokens, cross_attention_cache, None, [])
            token_outputs.append(log_probs[0, len(prefix) - 1 :])
            frame_outputs += [] if ctc_log_probs is None else [ctc_log_probs]
        outputs = [ProbeOutput(np.vstack(token_outputs), None)]
        return [*outputs, ProbeOutput(np.vstack(frame_outputs), 0)] if frame_outputs else outputs

    def export_to_transformers(self, output_directory: Path, lm: LanguageModel | None) -> Any:
        from fewhours.models.whisper.export import save_whisper_checkpoint

        network, has_lm = self.runner.network, lm is not None
        return save_whisper_checkpoint(network, self.tokenizer, self.prefix or [], has_lm, output_directory)


ARCHITECTURES: dict[str, type[LoadedModel]] = {"ctc": LoadedCtcModel, "whisper": LoadedWhisperModel}


def detect_model_type(checkpoint_config: Mapping[str, Any]) -> str:
    """Return the key in `ARCHITECTURES` for a transformers config."""
    return "whisper" if checkpoint_config.get("model_type") == "whisper" else "ctc"


def can_train(model_type: str, objective: str, is_checkpoint: bool) -> bool:
    """Return whether a model can be the base of a recipe. Any checkpoint's encoder can get a CTC head."""
    return model_type == objective or (is_checkpoint and objective == "ctc")
