"""Resolving a model name to its spec. Every command and function that takes a model starts here."""

from pathlib import Path

from fewhours.errors import UserError
from fewhours.model_store.checkpoint_spec import CheckpointSpec, read_json_object
from fewhours.model_store.directory import ModelDirectory
from fewhours.model_store.directory_spec import DirectorySpec
from fewhours.model_store.hub import HUB_NAME, Snapshot, open_snapshot
from fewhours.model_store.lora_spec import ADAPTER_CONFIG_FILENAME, LoraSpec
from fewhours.model_store.spec import ModelSpec

_MODEL_DIRECTORY_PATTERNS = ("*.json", "*.lm", "*.safetensors")


def resolve_model(model: str | Path | ModelSpec) -> ModelSpec:
    """Return the spec of a model directory, a transformers checkpoint or a PEFT LoRA adapter.

    `model` is a local directory or a Hugging Face name, `OWNER/NAME` or `OWNER/NAME@REVISION`. A checkpoint's
    weights are downloaded only when they are loaded.
    """
    if isinstance(model, ModelSpec):
        return model
    path, snapshot = _locate_model(model)
    if ModelDirectory.find(path):
        if snapshot:
            snapshot.download(_MODEL_DIRECTORY_PATTERNS)
        return DirectorySpec(path, snapshot)
    if (path / ADAPTER_CONFIG_FILENAME).is_file():
        return LoraSpec(path, snapshot, base=_resolve_adapter_base(path / ADAPTER_CONFIG_FILENAME))
    if (path / "config.json").is_file():
        return CheckpointSpec(path, snapshot)
    raise UserError(
        f"this is not a model: it has no fewhours.json, config.json or {ADAPTER_CONFIG_FILENAME}. "
        "Set `model` to the directory that contains one of these files.",
        code="not_a_model",
        path=model,
        parameter="model",
    )


def _locate_model(model: str | Path) -> tuple[Path, Snapshot | None]:
    path = Path(model)
    if path.is_dir():
        return path, None
    if path.exists() or not HUB_NAME.fullmatch(str(model)):
        raise UserError(
            "no such model directory. The model is the first argument: a directory that `fewhours train` "
            "created, or a Hugging Face name such as openai/whisper-small.",
            code="model_not_found",
            path=model,
            parameter="model",
        )
    snapshot = open_snapshot(str(model))
    return snapshot.path, snapshot


def _resolve_adapter_base(config_path: Path) -> CheckpointSpec:
    config = read_json_object(config_path)
    name, revision = str(config.get("base_model_name_or_path") or "?"), config.get("revision")
    try:
        base = CheckpointSpec(
            *_locate_model(f"{name}@{revision}" if revision and not Path(name).is_dir() else name)
        )
    except UserError as error:
        if error.code != "model_not_found":
            raise
        base = None
    if base is None or not (base.path / "config.json").is_file():
        raise UserError(
            f"base_model_name_or_path is {name!r}, which is not a transformers checkpoint. "
            "Set it to the base model's directory or Hugging Face name.",
            code="adapter_base_not_found",
            path=config_path,
        )
    return base
