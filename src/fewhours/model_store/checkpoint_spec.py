"""The spec of a transformers checkpoint."""

import sqlite3
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.reading import read_json
from fewhours.messages import format_list
from fewhours.model_store.architectures import LoadedModel, detect_model_type
from fewhours.model_store.conversion import open_converted_model
from fewhours.model_store.directory_spec import DirectorySpec
from fewhours.model_store.spec import ModelSpec
from fewhours.models.devices import Device, resolve_device
from fewhours.text import parse_language_code

if TYPE_CHECKING:
    from fewhours.models.encoder import Encoder


class CheckpointSpec(ModelSpec):
    """A Whisper model, a CTC model or a pretrained encoder, in the layout of transformers."""

    @cached_property
    def encoder_config(self) -> Mapping[str, Any]:
        return read_json_object(self.path / "config.json")

    @property
    def model_type(self) -> str:
        return detect_model_type(self.encoder_config)

    @property
    def is_convertible(self) -> bool:
        """Whether the ONNX graphs can run the checkpoint."""
        if not self.architecture.can_convert(self.encoder_config) or self.family.graph_module is None:
            return False
        return not self.family.find_unsupported_settings(self.encoder_config)

    def download_weights(self) -> Path:
        return self._prepare_checkpoint(self.architecture.checkpoint_patterns)

    def _prepare_checkpoint(self, patterns: tuple[str, ...]) -> Path:
        """Return a local directory with the weights and the files that match `patterns`."""
        if self.snapshot:
            self.snapshot.download(patterns, with_weights=True)
        return self.path

    def load_encoder(self, layer_count: int) -> Encoder:
        from fewhours.models.checkpoints import load_transformers_config

        checkpoint = self._prepare_checkpoint(())
        config = load_transformers_config(checkpoint)
        setattr(config, self.family.layer_count_key, layer_count)
        return self.family.import_encoder_class().from_checkpoint(checkpoint, config)

    def _select_language_adapter(self, lang: str | None) -> str | None:
        """Return the name of the MMS adapter for `lang`; None if the checkpoint has a single vocabulary."""
        if not self.encoder_config.get("adapter_attn_dim"):
            return None
        if self.snapshot:
            self.snapshot.download(["vocab.json"])
        path = self.path / "vocab.json"
        vocabularies = read_json_object(path) if path.is_file() else {}
        names = [name for name, vocabulary in vocabularies.items() if isinstance(vocabulary, dict)]
        if len(names) < 2:
            return None
        language_code = parse_language_code(lang or "und")
        matches = [name for name in names if parse_language_code(name) == language_code]
        if not matches:
            message = (
                f"the checkpoint has one adapter per language. Set `lang` to one of: {format_list(names)}."
            )
            raise self.make_error("language_not_in_model" if lang else "language_required", message, "lang")
        if lang in matches:
            return lang
        if len(matches) > 1:
            logger.warning("%s has the adapters %s; using the first.", self.name, ", ".join(matches))
        return matches[0]

    def _load_onnx(self, lang: str | None) -> LoadedModel | None:
        if not self.is_convertible:
            return None
        if self.snapshot:
            self.snapshot.download(self.architecture.checkpoint_patterns)
        source_key = [self.content_id, self._select_language_adapter(lang)]
        try:
            with open_converted_model(self.name, source_key, lambda: self.load_reference(lang)) as directory:
                return DirectorySpec(directory.path)._load_onnx(lang)
        except (OSError, sqlite3.Error) as error:
            logger.warning("The cache is not writable (%s), so %s runs on torch.", error, self.name)
            return None

    def _load_torch(self, lang: str | None, device: Device | None, *, full_precision: bool) -> LoadedModel:
        adapter_name, device = self._select_language_adapter(lang), resolve_device(device)
        adapter_patterns = [f"adapter.{adapter_name}.safetensors"] if adapter_name else []
        checkpoint = self._prepare_checkpoint((*self.architecture.checkpoint_patterns, *adapter_patterns))
        language_code = parse_language_code(lang or "und")
        return self.architecture.from_checkpoint(checkpoint, language_code, adapter_name, device)


def read_json_object(path: Path) -> dict[str, Any]:
    if not isinstance(fields := read_json(path), dict):
        raise UserError("expected a JSON object. Restore the file.", code="invalid_checkpoint", path=path)
    return fields
