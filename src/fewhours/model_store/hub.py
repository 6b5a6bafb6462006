"""Downloads from the Hugging Face Hub: the only network requests that fewhours makes.

A name refers to the revision that is already in the Hugging Face cache, so a downloaded model opens without
any connection.
"""

import errno
import re
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from fewhours.errors import UserError
from fewhours.execution.progress import track_progress
from fewhours.fileio.disk_space import DiskRequirement, check_disk_space

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?", re.ASCII)
MIN_RESUMABLE_BYTES = 10_000_000

_SHA256 = re.compile("[0-9a-f]{64}")
_CONFIG_FILENAMES = ("fewhours.json", "config.json", "adapter_config.json")
# Fetched whenever a connection is needed anyway.
_METADATA_PATTERNS = (
    *_CONFIG_FILENAMES,
    "README.md",
    "added_tokens.json",
    "generation_config.json",
    "merges.txt",
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
# In order of preference. Only one format is downloaded.
_WEIGHT_FORMATS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*-of-*.safetensors"),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"),
    ("adapter_model.safetensors",),
    ("adapter_model.bin",),
)


@dataclass(frozen=True)
class Snapshot:
    """One commit of a repository in the Hugging Face cache. Some of its files may not be downloaded yet."""

    repository: str
    path: Path

    @property
    def commit_hash(self) -> str:
        return self.path.name

    @property
    def _blobs_directory(self) -> Path:
        return self.path.parents[1] / "blobs"

    def download(self, patterns: Collection[str], *, with_weights: bool = False) -> None:
        """Download the missing files that match `patterns`, and one format of the weights if requested."""
        sizes = self._read_cached_listing()
        if sizes is None:
            # Other clients cache no listing, so the files on disk are taken to be complete.
            local_names = [path.name for path in self.path.iterdir()]
            if not with_weights or self._select_weights(local_names):
                return
            sizes = _download_metadata(self.repository, self.commit_hash)._read_cached_listing() or {}
        required = _match_patterns(sizes, patterns) + (self._select_weights(sizes) if with_weights else [])
        if self._find_missing(required):
            # The weights come last, so their presence implies a complete download.
            missing = self._find_missing(
                dict.fromkeys([*_match_patterns(sizes, _METADATA_PATTERNS), *required])
            )
            self._download_files({name: sizes[name] for name in missing})

    def _read_cached_listing(self) -> dict[str, int] | None:
        from huggingface_hub import get_cached_repo_tree
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        with suppress(CachedRepoTreeNotFoundError):
            files = get_cached_repo_tree(self.repository, revision=self.commit_hash)
            return {file.path: file.size for file in files}
        return None

    def _select_weights(self, names: Collection[str]) -> list[str]:
        """Return the files of the preferred format, or of another one if that is already downloaded."""
        formats = [_match_patterns(names, patterns) for patterns in _WEIGHT_FORMATS if patterns[0] in names]
        return min(formats, key=lambda filenames: bool(self._find_missing(filenames)), default=[])

    def _find_missing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not (self.path / name).is_file()]

    def _download_files(self, sizes: dict[str, int]) -> None:
        from huggingface_hub import hf_hub_download

        purpose = f"the download of {self.repository}"
        partial_paths = self._blobs_directory.glob(f"{'?' * 64}.incomplete")
        remaining_bytes = sum(sizes.values()) - sum(path.stat().st_size for path in partial_paths)
        check_disk_space([DiskRequirement(self.path, remaining_bytes, purpose, "set HF_HOME")])
        with (
            track_progress(f"Downloading {self.repository}", sum(sizes.values())) as advance,
            _translate_hub_errors(self.repository),
        ):
            progress_class = _create_progress_class(advance)
            for name, size in sizes.items():
                if size < MIN_RESUMABLE_BYTES or not self._download_large_file(name, size, advance):
                    hf_hub_download(
                        self.repository, name, revision=self.commit_hash, tqdm_class=progress_class
                    )

    def _download_large_file(self, name: str, size: int, advance: Callable[[float], None]) -> bool:
        """Return False if the Hub states no SHA-256, or another revision has already cached the content."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        from fewhours.model_store.resumable_download import download_resumably

        url = hf_hub_url(self.repository, name, revision=self.commit_hash)
        etag = get_hf_file_metadata(url, retry_on_errors=True).etag or ""
        blob_path = self._blobs_directory / etag
        if not _SHA256.fullmatch(etag) or blob_path.exists():
            return False
        download_resumably(url, self.path / name, blob_path.with_suffix(".incomplete"), size, etag, advance)
        return True


def find_snapshot(name: str) -> Snapshot | None:
    """Return the cached snapshot of `OWNER/NAME[@REVISION]`, without any request; None if it is absent."""
    from huggingface_hub import try_to_load_from_cache

    if match := HUB_NAME.fullmatch(name):
        for filename in _CONFIG_FILENAMES:
            with suppress(ValueError):  # The Hub's rules for names are stricter than `HUB_NAME`.
                path = try_to_load_from_cache(match["repository"], filename, revision=match["revision"])
                if isinstance(path, str):
                    return Snapshot(match["repository"], Path(path).parent)
    return None


def open_snapshot(name: str) -> Snapshot:
    """Return the snapshot of `OWNER/NAME[@REVISION]`, downloading its metadata files if it is not cached."""
    repository, _, revision = name.partition("@")
    return find_snapshot(name) or _download_metadata(repository, revision or None)


def _download_metadata(repository: str, revision: str | None) -> Snapshot:
    from huggingface_hub import snapshot_download

    with _translate_hub_errors(repository):
        path = snapshot_download(
            repository,
            revision=revision,
            allow_patterns=list(_METADATA_PATTERNS),
            tqdm_class=_create_progress_class(lambda _: None),
        )
    return Snapshot(repository, Path(str(path)))


def _match_patterns(names: Collection[str], patterns: Collection[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _create_progress_class(advance: Callable[[float], None]) -> Any:
    """Return a silent tqdm class that forwards byte counts to `advance`."""
    from huggingface_hub.utils import tqdm

    class ProgressAdapter(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})
            advance(options.get("initial", 0))

        def update(self, n: float | None = 1) -> None:
            advance(n or 0)

        def update_transfer(self, _byte_count: float | None = 1) -> None:
            """Ignore Xet's second count of the same bytes."""

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            """Ignore Xet's transfer rate."""

    return ProgressAdapter


@contextmanager
def _translate_hub_errors(repository: str) -> Generator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # The HTTP client, Xet and the file system have unrelated exception types.
        # huggingface_hub wraps most HTTP errors in one that suggests checking the connection.
        causes: list[BaseException] = [error]
        while cause := causes[-1].__cause__:
            causes.append(cause)
        statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}

        def is_caused_by(*error_types: type[BaseException]) -> bool:
            return any(isinstance(cause, error_types) for cause in causes)

        if is_caused_by(errors.GatedRepoError):
            code = "model_gated"
            message = "the model is gated. Accept its terms on its Hugging Face page, and run: hf auth login"
        elif is_caused_by(errors.RevisionNotFoundError):
            code = "model_revision_not_found"
            message = "the revision after @ does not exist. Use a branch, a tag or a full commit hash."
        elif is_caused_by(errors.RepositoryNotFoundError, errors.HFValidationError) or 404 in statuses:
            code = "model_not_found"
            message = (
                "no local directory or public Hugging Face model has this name. Check `model`; "
                "for a private model, run: hf auth login"
            )
        elif 429 in statuses:
            code = "hub_rate_limited"
            message = (
                "Hugging Face is limiting requests from this address (HTTP 429). Retry in a few minutes, "
                "or raise the limit with: hf auth login"
            )
        elif status := statuses & {401, 403}:
            code = "hub_access_denied"
            message = f"Hugging Face denied access (HTTP {status.pop()}). Check the token: hf auth whoami"
        elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            code = "hub_cache_not_writable"
            message = f"the download cannot be saved ({error}). Free some space, or set HF_HOME."
        else:
            code, detail = "hub_unreachable", str(causes[-1]).partition("\n")[0]
            message = f"the download from Hugging Face failed ({detail}). Check the connection and retry."
        raise UserError(message, code=code, path=repository, parameter="model") from error
