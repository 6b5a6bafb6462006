"""The model spec: what a model name resolves to, and the source of every form of that model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewhours.errors import UserError
from fewhours.fileio.cache import make_cache_key
from fewhours.model_store.architectures import ARCHITECTURES, LoadedModel, can_train
from fewhours.model_store.checksums import get_checksum
from fewhours.model_store.directory import Ancestor, ModelDirectory
from fewhours.model_store.hub import Snapshot
from fewhours.model_store.lineage import get_shareable_name, trace_lineage
from fewhours.models.devices import Device, select_runtime
from fewhours.models.families import get_family
from fewhours.models.family import EncoderFamily

if TYPE_CHECKING:
    from fewhours.models.ctc_network import CtcNetwork
    from fewhours.models.encoder import Encoder
    from fewhours.models.pretraining import PretrainingTask
    from fewhours.text.tokenizer import DecoderTokenizer


@dataclass(frozen=True)
class ModelSpec(ABC):
    """A model on disk. Its properties read only metadata; its methods load weights and may import torch."""

    path: Path
    snapshot: Snapshot | None = None
    """None for a local model."""

    @property
    def name(self) -> str:
        """The Hub name or the directory's name; never a local path."""
        return get_shareable_name(self.path, self.snapshot)

    @property
    def revision(self) -> str | None:
        """The commit hash of a Hub model."""
        return self.snapshot.commit_hash if self.snapshot else None

    @cached_property
    def content_id(self) -> str:
        """A string for cache keys that changes whenever the model's files do."""
        if self.snapshot:
            return self.snapshot.commit_hash
        # A checkpoint's optimizer state and hidden files do not affect the model.
        paths = sorted(path for path in self.path.glob("[!.]*") if path.is_file() and path.suffix != ".pt")
        return make_cache_key("local", [(path.name, get_checksum(path)) for path in paths])

    @property
    def lineage(self) -> list[Ancestor]:
        """This model, followed by its ancestors."""
        return trace_lineage(self.path, self.snapshot)

    @property
    def directory(self) -> ModelDirectory | None:
        """None unless `train` created the model."""
        return None

    @property
    @abstractmethod
    def model_type(self) -> str: ...

    @property
    @abstractmethod
    def encoder_config(self) -> Mapping[str, Any]:
        """The transformers config, as JSON."""

    @property
    def architecture(self) -> type[LoadedModel]:
        return ARCHITECTURES[self.model_type]

    @property
    def family(self) -> EncoderFamily:
        return get_family(self.encoder_config)

    @property
    def encoder_layer_count(self) -> int:
        return self.encoder_config[self.family.layer_count_key]

    @property
    def has_attention_gates(self) -> bool:
        return self.directory is not None and bool(self.directory.config.network.get("gates"))

    def check_trainable(self, objective: str, *, pretraining: bool = False) -> None:
        """Raise `UserError` unless a model that is trained from this one with `objective` can be served."""
        family = self.family
        if not can_train(self.model_type, objective, is_checkpoint=self.directory is None):
            message = f"a {self.model_type} model cannot be trained with the recipe's objective {objective!r}"
            raise self.make_error("objective_mismatch", f"{message}. Change `model` or `recipe`.")
        if family.graph_module is None:
            message = f"the {family.name} family has no ONNX graph, so it cannot be served. Change `model`."
            raise self.make_error("missing_graph", message)
        if settings := family.find_unsupported_settings(self.encoder_config):
            listed = ", ".join(f"{key}={value!r}" for key, value in settings.items())
            message = f"the {family.name} encoder does not support {listed}. Change `model`."
            raise self.make_error("unsupported_encoder_setting", message)
        if pretraining and family.pretraining_class is None:
            message = (
                f"the {family.name} family has no pre-training task. Omit `untranscribed`, or change `model`."
            )
            raise self.make_error("missing_pretraining", message)
        if pretraining and family.pretraining_needs_checkpoint and self.directory:
            message = "a trained model has no quantizer weights, which pre-training needs"
            raise self.make_error("missing_quantizer", f"{message}. Set `model` to its base checkpoint.")

    def make_error(self, code: str, message: str, parameter: str = "model") -> UserError:
        return UserError(
            message, code=code, path=self.name if self.snapshot else self.path, parameter=parameter
        )

    def download_weights(self) -> Path:
        """Return a local directory that has the weights and the tokenizer."""
        return self.path

    def load_network(self) -> Any:
        """Return the trained torch network of a model directory, on the CPU."""
        raise self.make_error("not_a_model_directory", "`model` must be a directory that `train` created.")

    def load_tokenizer(self) -> DecoderTokenizer | None:
        """Return the tokenizer of a model directory; None without a decoder."""
        return self.architecture.load_tokenizer(self.directory) if self.directory else None

    def load_encoder(self, layer_count: int) -> Encoder:
        """Return the lowest `layer_count` layers of a checkpoint's encoder."""
        raise self.make_error("not_a_checkpoint", "`model` must be a transformers checkpoint.")

    def create_pretraining_task(self, network: CtcNetwork) -> PretrainingTask:
        self.check_trainable(network.model_type, pretraining=True)
        return self.family.import_pretraining_class()(network, self.path)

    def load(
        self, lang: str | None = None, device: Device | None = None, runtime: str | None = None
    ) -> LoadedModel:
        """Load the model for inference: on ONNX Runtime if that is selected and passes the parity check."""
        model = self._load_onnx(lang) if select_runtime(runtime, device) == "onnx" else None
        return _apply_default_language(model or self._load_torch(lang, device, full_precision=False))

    def load_reference(self, lang: str | None = None) -> LoadedModel:
        """Load the model in torch, on the CPU and without autocast, as the reference of a parity check."""
        return _apply_default_language(self._load_torch(lang, "cpu", full_precision=True))

    @abstractmethod
    def _load_onnx(self, lang: str | None) -> LoadedModel | None: ...

    @abstractmethod
    def _load_torch(
        self, lang: str | None, device: Device | None, *, full_precision: bool
    ) -> LoadedModel: ...


def _apply_default_language(model: LoadedModel) -> LoadedModel:
    """Use the language of the checkpoint's generation config unless the caller named one."""
    default = model.config.pretrained and model.config.pretrained.language_code
    return replace(model, language_code=default) if default and model.language_code == "und" else model
