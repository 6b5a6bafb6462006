"""The spec of a PEFT LoRA adapter, which is merged into a copy of its base checkpoint in the cache."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fewhours.execution.progress import logger
from fewhours.fileio.cache import (
    hash_source,
    make_cache_key,
    open_cache_entry,
    read_cached_bytes,
    retain_cache_entry,
    write_cached_bytes,
)
from fewhours.fileio.writing import write_atomically
from fewhours.model_store.checkpoint_spec import CheckpointSpec, read_json_object
from fewhours.model_store.checksums import get_checksum
from fewhours.model_store.directory import Ancestor

ADAPTER_CONFIG_FILENAME = "adapter_config.json"


@dataclass(frozen=True)
class LoraSpec(CheckpointSpec):
    base: CheckpointSpec = field(kw_only=True)

    @cached_property
    def encoder_config(self) -> Mapping[str, Any]:
        """The base's config, with the class that the adapter was trained on if PEFT recorded it."""
        auto_mapping = read_json_object(self.path / ADAPTER_CONFIG_FILENAME).get("auto_mapping") or {}
        class_name = auto_mapping.get("base_model_class")
        return {**self.base.encoder_config, **({"architectures": [class_name]} if class_name else {})}

    @cached_property
    def content_id(self) -> str:
        return make_cache_key(
            "lora", CheckpointSpec(self.path, self.snapshot).content_id, self.base.content_id
        )

    @property
    def lineage(self) -> list[Ancestor]:
        return [super().lineage[0], *self.base.lineage]

    def _prepare_checkpoint(self, patterns: tuple[str, ...]) -> Path:
        from fewhours.models.lora_merging import merge_lora_adapter

        code_hash = hash_source("models.lora_merging")
        key = make_cache_key("merged", self.content_id, code_hash, version("peft"), version("transformers"))
        # The shared lock keeps the entry until exit, because the caller reads its files later.
        entry = retain_cache_entry(key)
        merged_path, checksums_path = entry / "checkpoint", entry / "checksums"
        with open_cache_entry(f"{key}-writer"):
            if read_cached_bytes(checksums_path) != _serialize_checksums(merged_path):
                logger.info("Merging %s into %s. The result is cached.", self.name, self.base.name)
                adapter_path = super()._prepare_checkpoint(self.architecture.checkpoint_patterns)
                shutil.rmtree(merged_path, ignore_errors=True)
                with write_atomically(merged_path) as temporary_path:
                    class_name = (self.encoder_config.get("architectures") or ["AutoModel"])[0]
                    merge_lora_adapter(self.base.download_weights(), adapter_path, class_name, temporary_path)
                write_cached_bytes(checksums_path, _serialize_checksums(merged_path))
        return merged_path


def _serialize_checksums(directory: Path) -> bytes:
    return json.dumps({path.name: get_checksum(path) for path in sorted(directory.glob("*"))}).encode()
