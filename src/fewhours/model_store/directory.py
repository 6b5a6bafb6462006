"""The model directory: self-contained, relocatable and versioned. Reading it does not import torch."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from safetensors import SafetensorError

from fewhours.errors import UserError
from fewhours.fileio.names import escape_device_name, is_file_manager_metadata
from fewhours.fileio.output_manifest import hash_file
from fewhours.fileio.reading import read_json, read_text
from fewhours.fileio.versions import check_format_version
from fewhours.fileio.writing import write_json
from fewhours.model_store.checksums import get_checksum
from fewhours.text import Normalizer, parse_language_code

if TYPE_CHECKING:
    from fewhours.text.tokenizer import DecoderTokenizer

# Version 2 added `lineage`, `checksums` and `pretrained`, and can hold version 2 normalizers.
FORMAT_VERSION = 2
CONFIG_FILENAME = "fewhours.json"
CLIP_SPLITS_FILENAME = "clips.json"
TRAINING_RECORD_FILENAME = "training.json"
TOKENIZER_FILENAME, MORPHS_FILENAME = "tokens.json", "morphs.json"

_CLIP_SPLITS = TypeAdapter(dict[Literal["train", "dev", "test"], list[str]])


class StoredRecord(BaseModel):
    """A JSON record whose serialized field names, the aliases, never change."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class WhisperLanguageConfig(StoredRecord):
    prefix: list[int]
    joint_weights: Annotated[dict[str, float], Field(alias="blend")]
    """The joint decoding weights."""
    joint_weights_without_lm: Annotated[dict[str, float], Field(alias="blend_without_lm")]
    rescores: bool
    """Whether the decoder only rescores the CTC head's hypotheses."""
    rescores_without_lm: bool


class LanguageConfig(StoredRecord):
    normalizer: dict[str, Any]
    decoder_weights: dict[str, float] | None
    """None if the model has no LM."""
    beam: int = Field(ge=1)
    whisper: WhisperLanguageConfig | None = None
    calibration: dict[str, float] | None = None
    """The coefficients of word confidence, with the model's own LM or lack of one; None for the defaults."""


class Ancestor(StoredRecord):
    """A model from which the weights derive."""

    name: str
    """A Hub name, or the last component of a local path."""
    revision: str | None = None
    licenses: list[str] = []
    is_on_hub: bool = False


class PretrainedSettings(StoredRecord):
    """The decoding settings of a transformers checkpoint, which has no tuned per-language settings."""

    blank_index: int = 0
    is_multilingual: bool = True
    language_code: str | None = None
    suppress_tokens: list[int] = []
    begin_suppress_tokens: list[int] = []


class ModelConfig(StoredRecord):
    version: int = FORMAT_VERSION
    model_type: Annotated[Literal["ctc", "whisper"], Field(alias="kind")]
    labels: list[str]
    languages: dict[str, LanguageConfig]
    network: dict[str, Any]
    has_morphs: Annotated[bool, Field(alias="morphs")] = False
    """Whether Whisper's text is segmented into morphs before tokenization."""
    lineage: list[Ancestor] = []
    """From the direct parent to the earliest known ancestor."""
    checksums: dict[str, str] = {}
    """The SHA-256 of the weights, tokenizer and LM files, by filename."""
    pretrained: PretrainedSettings | None = None


@dataclass(frozen=True)
class ModelDirectory:
    path: Path

    @classmethod
    def find(cls, model: str | Path) -> Self | None:
        """Return the model directory at the local path `model`, or None if there is none."""
        return cls(Path(model)) if (Path(model) / CONFIG_FILENAME).is_file() else None

    @cached_property
    def config(self) -> ModelConfig:
        fields = read_json(self.path / CONFIG_FILENAME)
        if isinstance(fields, dict):
            check_format_version(fields.get("version"), FORMAT_VERSION, self.path / CONFIG_FILENAME)
        with self.translate_errors(CONFIG_FILENAME):
            config = ModelConfig.model_validate(fields)
            if not isinstance(encoder_config := config.network["encoder"], dict):
                raise ValueError(f"network.encoder is {encoder_config!r:.40}, but must be an object")
            if not (config.languages or config.pretrained):
                raise ValueError("the languages field is empty")
            return config

    def write_config(self, config: ModelConfig) -> None:
        """Write `config` with the checksums of the files that the directory holds now."""
        paths = sorted(
            path for path in self.path.iterdir() if path.is_file() and not is_file_manager_metadata(path.name)
        )
        checksums = {path.name: hash_file(path) for path in paths if path.name != CONFIG_FILENAME}
        write_json(
            self.path / CONFIG_FILENAME, config.model_copy(update={"checksums": checksums}).model_dump()
        )

    def verify_file(self, filename: str) -> Path:
        """Return the path of a file that exists and matches its checksum, which version 1 does not have."""
        path, expected = self.path / filename, self.config.checksums.get(filename)
        if not path.is_file():
            raise self.make_corruption_error(filename, "no such file")
        if expected and get_checksum(path) != expected:
            raise UserError(
                f"the content does not match its checksum in {CONFIG_FILENAME}, so the file is corrupt "
                "or was replaced. Copy the model directory again.",
                code="checksum_mismatch",
                path=path,
            )
        return path

    def make_corruption_error(self, filename: str, cause: object) -> UserError:
        return UserError(
            f"the file is missing or corrupt ({cause}). Copy the model directory again.",
            code="corrupt_model_file",
            path=self.path / filename,
        )

    @contextmanager
    def translate_errors(self, filename: str) -> Generator[None]:
        """Report a failure to interpret `filename` as a `UserError` that names the file."""
        try:
            yield
        except UserError as error:
            error.path = error.path or self.path / filename
            raise
        except ValidationError as error:
            detail = error.errors()[0]
            location = ".".join(map(str, detail["loc"])) or "top level"
            raise self.make_corruption_error(filename, f"{location}: {detail['msg']}") from None
        except (OSError, SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
            raise self.make_corruption_error(filename, str(error).partition("\n")[0]) from None

    def resolve_language(self, lang: str | None) -> str:
        """Return the language code of `lang` in this model; for None, that of its only language."""
        language_codes = list(self.config.languages)
        if lang is None and len(language_codes) == 1:
            return language_codes[0]
        if lang is None or parse_language_code(lang) not in language_codes:
            raise UserError(
                f"the model recognizes {', '.join(language_codes)}. Set `lang` to one of these.",
                code="language_required" if lang is None else "language_not_in_model",
                path=self.path,
                parameter="lang",
            )
        return parse_language_code(lang)

    def load_normalizer(self, language_code: str) -> Normalizer:
        with self.translate_errors(CONFIG_FILENAME):
            return Normalizer.from_dict(self.config.languages[language_code].normalizer)

    def get_lm_path(self, language_code: str) -> Path:
        path = self.path / f"{language_code}.lm"
        # Version 1 did not escape the name.
        return path if path.is_file() else path.with_name(escape_device_name(path.name))

    def load_tokenizer(self) -> DecoderTokenizer:
        from tokenizers import Tokenizer

        from fewhours.text.morphs import MorphModel
        from fewhours.text.tokenizer import DecoderTokenizer

        serialized = read_text(self.verify_file(TOKENIZER_FILENAME))
        try:
            backend = Tokenizer.from_str(serialized)
        except Exception as error:  # The tokenizers library raises plain `Exception`.
            raise self.make_corruption_error(TOKENIZER_FILENAME, error) from None
        return DecoderTokenizer(
            backend, MorphModel.load(self.verify_file(MORPHS_FILENAME)) if self.config.has_morphs else None
        )

    def write_tokenizer(self, tokenizer: DecoderTokenizer) -> None:
        tokenizer.backend.save(str(self.path / TOKENIZER_FILENAME), pretty=False)
        if tokenizer.morphs:
            tokenizer.morphs.save(self.path / MORPHS_FILENAME)

    def read_clip_splits(self) -> dict[str, Any]:
        """Return each clip's split (train, dev or test) by the digest of its audio."""
        with self.translate_errors(CLIP_SPLITS_FILENAME):
            digests_by_split = _CLIP_SPLITS.validate_python(read_json(self.path / CLIP_SPLITS_FILENAME))
        return {digest: split for split, digests in digests_by_split.items() for digest in digests}

    def write_clip_splits(self, splits_by_digest: dict[str, Any]) -> None:
        digests_by_split: dict[str, list[str]] = {split: [] for split in sorted({*splits_by_digest.values()})}
        for digest, split in sorted(splits_by_digest.items()):
            digests_by_split[split].append(digest)
        write_json(self.path / CLIP_SPLITS_FILENAME, digests_by_split)
