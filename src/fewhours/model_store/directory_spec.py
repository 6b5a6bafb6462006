"""The spec of a model directory."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fewhours.model_store.architectures import LoadedModel
from fewhours.model_store.directory import ModelDirectory
from fewhours.model_store.onnx_backend import create_onnx_runner, read_weights
from fewhours.model_store.parity import read_parity_record
from fewhours.model_store.spec import ModelSpec
from fewhours.models.devices import Device, resolve_device
from fewhours.text import parse_language_code


class DirectorySpec(ModelSpec):
    """A model that `train` created, or a converted checkpoint."""

    @cached_property
    def directory(self) -> ModelDirectory:
        return ModelDirectory(self.path)

    @property
    def model_type(self) -> str:
        return self.directory.config.model_type

    @property
    def encoder_config(self) -> Mapping[str, Any]:
        return self.directory.config.network["encoder"]

    def load_network(self) -> Any:
        """Load strictly: a missing or unexpected weight is an error."""
        from safetensors.torch import load_file

        filename, network_class = self.architecture.weights_filename, self.architecture.import_network_class()
        with self.directory.translate_errors(filename):
            weights = load_file(self.directory.verify_file(filename))
            return network_class.from_config(self.directory.config.network, weights)

    def _resolve_language(self, lang: str | None) -> str:
        if self.directory.config.pretrained:
            return parse_language_code(lang or "und")
        return self.directory.resolve_language(lang)

    def _load_onnx(self, lang: str | None) -> LoadedModel | None:
        directory, language_code = self.directory, self._resolve_language(lang)
        config, filename = directory.config, self.architecture.weights_filename
        record = read_parity_record(directory)
        if record is None or directory.verify_file(filename).stat().st_size != record.weights_bytes:
            return None
        with directory.translate_errors(filename):
            # A converted checkpoint's weights are stored quantized.
            weights = read_weights(self.path / filename, record.quantize and not config.pretrained)
            runner = create_onnx_runner(config, weights)
        runtime = "onnx-int8" if record.quantize else "onnx"
        return self.architecture(config, language_code, runner, self.load_tokenizer(), runtime)

    def _load_torch(self, lang: str | None, device: Device | None, *, full_precision: bool) -> LoadedModel:
        language_code, device = self._resolve_language(lang), resolve_device(device)
        network = self.load_network().to(device)
        runner = self.architecture.create_torch_runner(network, full_precision=full_precision)
        return self.architecture(self.directory.config, language_code, runner, self.load_tokenizer())
