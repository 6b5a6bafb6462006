"""The distillation pipeline: the teacher's outputs, training, quantization and the pruned LM."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fewhours.corpus import Clip
from fewhours.corpus.totals import format_clip_total, sum_duration_seconds
from fewhours.decoding import Decoder
from fewhours.decoding.pauses import insert_pause_spaces
from fewhours.errors import UserError
from fewhours.execution.progress import logger, track_progress
from fewhours.fileio.cache import hash_source, make_cache_key
from fewhours.inference.loading import load, load_bundled_lm
from fewhours.lm import LanguageModel
from fewhours.lm.pruning import prune_lm
from fewhours.model_store import ModelSpec
from fewhours.model_store.directory import ModelDirectory
from fewhours.model_store.directory_spec import DirectorySpec
from fewhours.model_store.saving import save_model
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.devices import get_default_device, map_in_threads
from fewhours.models.memory import release_freed_memory
from fewhours.postprocessing.postprocessor import format_postprocessor_filename
from fewhours.text import Alphabet
from fewhours.training.ctc import compute_clip_log_probs, find_ctc_exclusion_reason
from fewhours.training.distillation import DistillationObjective, TeacherCache
from fewhours.training.loop import fit_objective
from fewhours.training.settings import Recipe, TrainingSettings
from fewhours.vad.chunking import MAX_CHUNK_SECONDS
from fewhours.workflows.train.ctc import CtcFitResult, CtcPipeline
from fewhours.workflows.train.data import TrainingData, list_clips
from fewhours.workflows.train.dev_search import tune_on_dev
from fewhours.workflows.train.options import FitOptions
from fewhours.workflows.train.stages import make_training_key, open_frozen_cache, open_stage
from fewhours.workflows.train.summary import FitSummary

# The space for the config, the record and the report, and the least that is left for the LMs.
METADATA_BYTES, MIN_LM_BYTES = 1_000_000, 100_000


@dataclass(frozen=True)
class StudentFitResult(CtcFitResult):
    teacher: DirectorySpec
    lms: dict[str, LanguageModel | None]

    def write_model(self, directory: ModelDirectory, base: ModelSpec) -> None:
        for path in _list_postprocessor_paths(self.teacher.directory, self.data):
            shutil.copyfile(path, directory.path / path.name)
        for language_code, lm in self.lms.items():
            if lm:
                lm.save(directory.get_lm_path(language_code))
        save_model(directory, self.network, self.labels, self.languages, base=base)
        # The weights derive from both models, so both licenses apply.
        config = ModelDirectory(directory.path).config
        directory.write_config(config.model_copy(update={"lineage": base.lineage + self.teacher.lineage}))


class DistillationPipeline(CtcPipeline):
    """Trains the recipe's model with the labels of `teacher`."""

    def __init__(self, recipe: Recipe, teacher: DirectorySpec) -> None:
        super().__init__(recipe)
        # The teacher encodes each clip as one chunk, even if the student's frozen layers could take more.
        self.teacher, self.max_clip_seconds = teacher, MAX_CHUNK_SECONDS
        self.alphabet = Alphabet(tuple(teacher.directory.config.labels))
        self.has_language_tags = any(len(label) > 1 for label in self.alphabet.labels)
        torch.manual_seed(recipe.training.seed)
        self.network.head.remap_labels((), self.alphabet.labels)
        self.free_bytes = _count_free_bytes(self.network, recipe)
        if self.free_bytes < MIN_LM_BYTES:
            min_megabytes = math.ceil(
                recipe.distillation.max_megabytes + (MIN_LM_BYTES - self.free_bytes) / 1e6
            )
            raise UserError(
                f"This student needs {min_megabytes} MB, but distillation.max_megabytes is "
                f"{recipe.distillation.max_megabytes:g}. Increase it, or reduce encoder.layers.",
                code="student_too_large",
                parameter="distillation.max_megabytes",
            )

    def find_exclusion_reason(self, clip: Clip) -> str | None:
        if clip.duration_seconds > MAX_CHUNK_SECONDS:
            return (
                f"its duration of {clip.duration_seconds:.1f} s exceeds the teacher's {MAX_CHUNK_SECONDS} s"
            )
        if characters := self.alphabet.find_missing_characters(clip.text):
            return f"the teacher has no label for {' '.join(sorted(characters))}"
        return find_ctc_exclusion_reason(clip, self.network, self.has_language_tags)

    def fit(self, data: TrainingData, options: FitOptions) -> StudentFitResult:
        recipe, network, dev = self.recipe, self.network, list_clips(data, "dev")
        teacher_key = make_cache_key("teacher", hash_source("models"), self.teacher.content_id)
        with open_stage(teacher_key, shared=True) as teacher_directory, open_frozen_cache(network) as cache:
            teacher_cache = TeacherCache(teacher_directory)
            train = self._run_teacher(teacher_cache, data, options.speech_chunks)
            release_freed_memory()
            settings = limit_epochs(recipe, sum_duration_seconds(train))
            examples = [(clip.digest, clip.text) for clip in train]
            sections = recipe.model_dump(
                include={"head", "augment", "distillation"}, exclude={"distillation": {"max_megabytes"}}
            )
            stage_key = make_training_key(
                "student", network, data, teacher_key, examples, sections, settings.model_dump()
            )
            cache.fill(network.to(get_default_device()), [*train, *dev])
            objective = DistillationObjective(
                network, self.alphabet, cache, teacher_cache, train, dev, recipe
            )
            if network.head.config.blocks:
                objective.initialize_head()
            with open_stage(stage_key) as directory:
                history = fit_objective(objective, settings, directory)
            # The search is tuned on the output of the quantized network.
            lower_network = _freeze_all_layers(network)
            dev_log_probs = {
                language_code: compute_clip_log_probs(lower_network, cache, language.split.dev)
                for language_code, language in data.items()
            }
        labels, lms = self.alphabet.labels, self._prune_lms(data)
        decoders = {language_code: Decoder(labels, lm) for language_code, lm in lms.items()}
        result = tune_on_dev(data, labels, dev_log_probs, recipe.decoding, decoders)
        summary = FitSummary(dev_wer=result.wer, dev_cer=result.cer)
        return StudentFitResult(
            network, labels, result.languages, data, recipe.decoding, history, summary, self.teacher, lms
        )

    def _prune_lms(self, data: TrainingData) -> dict[str, LanguageModel | None]:
        """Return each language's LM, in an equal part of the space that the other files leave."""
        paths = _list_postprocessor_paths(self.teacher.directory, data)
        free_bytes = self.free_bytes - sum(path.stat().st_size for path in paths)
        max_bytes, uses_lm = max(free_bytes // len(data), MIN_LM_BYTES), self.recipe.decoding.lm != "none"
        lms = {code: load_bundled_lm(self.teacher, code)[0] if uses_lm else None for code in data}
        return {code: lm and prune_lm(lm, max_bytes) for code, lm in lms.items()}

    def _run_teacher(
        self, teacher_cache: TeacherCache, data: TrainingData, chunks: Sequence[Clip] | None
    ) -> list[Clip]:
        """Fill `teacher_cache`. Return the training clips, then the chunks with the teacher's transcripts."""
        language_code, train = next(iter(data)), list_clips(data, "train")
        teacher: Any = load(self.teacher, language_code)
        teacher_cache.fill_log_probs(
            lambda samples: teacher.extract_log_probs(teacher.encode(samples)), [*train, *(chunks or ())]
        )
        if chunks is None:
            return train

        def label_chunk(chunk: Clip) -> Clip:
            log_probs = insert_pause_spaces(teacher_cache.read_log_probs(chunk).numpy(), teacher.labels)
            text = teacher.search.decoder.decode(log_probs, teacher.search.beam).text
            return replace(chunk, text=text, utterance=replace(chunk.utterance, language=language_code))

        labeled_chunks = []
        with track_progress("Decoding the teacher's output", sum_duration_seconds(chunks)) as advance:
            for chunk in map_in_threads(label_chunk, chunks):
                labeled_chunks += [chunk] if chunk.text and not self.find_exclusion_reason(chunk) else []
                advance(chunk.duration_seconds)
        note = (
            f"The teacher transcribed {format_clip_total(labeled_chunks)} of untranscribed speech for "
            f"training, out of {format_clip_total(chunks)}."
        )
        logger.info("%s", note)
        data[language_code].split.notes.append(note)
        return [*train, *labeled_chunks]


def limit_epochs(recipe: Recipe, epoch_seconds: float) -> TrainingSettings:
    """Return the loop's settings, with at least 1 epoch and otherwise within `distillation.max_hours`."""
    settings, max_hours = recipe.training, recipe.distillation.max_hours
    if not max_hours:
        return settings
    max_epochs = max(int(3600 * max_hours / epoch_seconds), 1)
    return settings.model_copy(update={"epochs": min(settings.epochs, max_epochs)})


def _freeze_all_layers(network: CtcNetwork) -> CtcNetwork:
    """Quantize the trained layers too. Return a view of `network` that reads the same cached features."""
    frozen_count, layer_count = network.frozen_layer_count, len(network.encoder.layers)
    if network.has_trainable_layers:
        # In training, the head's mean could not include the layers below the cached one.
        network.averaged_layer_count = min(network.averaged_layer_count, layer_count - frozen_count + 1)
    network.freeze_layers(layer_count, network.int8)
    return network.split_at_layer(frozen_count)


def _list_postprocessor_paths(teacher: ModelDirectory, data: TrainingData) -> list[Path]:
    """A version 1 teacher has none, and its student keeps those that were learned from the corpus."""
    filenames = teacher.config.checksums.keys() & map(format_postprocessor_filename, data)
    return list(map(teacher.verify_file, filenames))


def _count_free_bytes(network: CtcNetwork, recipe: Recipe) -> int:
    """Return the part of the size limit that the stored weights and the metadata leave."""
    weight_bytes = sum(weight.nbytes for weight in network.state_dict().values())
    if recipe.encoder.int8:
        # Quantization saves 3 bytes per weight, and adds a scale and a bias per row.
        linears = (layer for layer in network.encoder.layers.modules() if isinstance(layer, torch.nn.Linear))
        weight_bytes -= sum(3 * layer.weight.numel() - 8 * layer.out_features for layer in linears)
    return int(1e6 * recipe.distillation.max_megabytes) - weight_bytes - METADATA_BYTES
