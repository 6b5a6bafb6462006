"""Writing a trained model to its directory, and recording its parity check."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from fewhours.audio import Samples, load_audio
from fewhours.corpus import Clip
from fewhours.corpus.sampling import sample_by_duration
from fewhours.errors import UserError
from fewhours.fileio.cache import make_cache_key, open_cache_entry, read_cached_bytes, write_cached_bytes
from fewhours.model_store.architectures import ARCHITECTURES
from fewhours.model_store.directory import LanguageConfig, ModelConfig, ModelDirectory
from fewhours.model_store.directory_spec import DirectorySpec
from fewhours.model_store.onnx_backend import create_onnx_runner, read_weights
from fewhours.model_store.parity import ParityProbe, write_parity_record
from fewhours.model_store.spec import ModelSpec
from fewhours.vad.chunking import MAX_CHUNK_SECONDS

if TYPE_CHECKING:
    from fewhours.models.ctc_network import CtcNetwork
    from fewhours.text.tokenizer import DecoderTokenizer

PARITY_CHECK_SECONDS = 40
# The clips' paths are in the cache because a model directory is shared, and must name no local file.
_CLIP_LOCATIONS_KEY = "parity-clips"


def save_model(
    directory: ModelDirectory,
    network: CtcNetwork,
    labels: Sequence[str],
    languages: dict[str, LanguageConfig],
    base: ModelSpec,
    tokenizer: DecoderTokenizer | None = None,
) -> None:
    """Write the weights, the tokenizer and the config. The LMs must be written first, to get checksums."""
    from safetensors.torch import save_file

    weights_path = directory.path / ARCHITECTURES[network.model_type].weights_filename
    save_file({name: weight.contiguous() for name, weight in network.state_dict().items()}, weights_path)
    # safetensors creates files that only their owner can read.
    weights_path.chmod(directory.path.stat().st_mode & 0o666)
    if tokenizer:
        directory.write_tokenizer(tokenizer)
    fields = {
        "model_type": network.model_type,
        "labels": labels,
        "languages": languages,
        "network": network.to_config(),
        "has_morphs": tokenizer is not None and tokenizer.morphs is not None,
        "lineage": base.lineage,
    }
    directory.write_config(ModelConfig.model_validate(fields))


def record_parity(directory: ModelDirectory, dev_clips: Iterable[Clip]) -> None:
    """Allow a new model to run on ONNX Runtime if its output there matches torch on some of `dev_clips`."""
    candidates = [clip for clip in dev_clips if 0 < clip.duration_seconds <= MAX_CHUNK_SECONDS]
    if not (clips := sample_by_duration(candidates, PARITY_CHECK_SECONDS, seed=None)):
        return
    reference = DirectorySpec(directory.path).load_reference(next(iter(directory.config.languages)))
    probe = ParityProbe(reference, [clip.utterance.load() for clip in clips], [clip.text for clip in clips])
    weights_path = directory.path / reference.weights_filename
    if record := probe.check_onnx_backend(
        lambda quantize: create_onnx_runner(reference.config, read_weights(weights_path, quantize))
    ):
        write_parity_record(directory, record, weights_path)
    with open_cache_entry(_CLIP_LOCATIONS_KEY, shared=True) as entry:
        for clip in clips:
            utterance = clip.utterance
            location = {name: getattr(utterance, name) for name in ("start", "end", "track", "channel")}
            serialized = json.dumps([str(utterance.audio.resolve()), location]).encode()
            write_cached_bytes(entry / make_cache_key("clip", clip.digest), serialized)


def load_parity_clips(directory: ModelDirectory) -> list[Samples]:
    """Return the dev clips of the parity check, if the model was trained here and they have not moved."""
    clips = []
    dev_digests = [digest for digest, split in directory.read_clip_splits().items() if split == "dev"]
    with open_cache_entry(_CLIP_LOCATIONS_KEY, shared=True) as entry:
        for digest in dev_digests:
            if serialized := read_cached_bytes(entry / make_cache_key("clip", digest)):
                path, location = json.loads(serialized)
                with suppress(UserError):
                    clips.append(load_audio(path, **location))
    return clips
