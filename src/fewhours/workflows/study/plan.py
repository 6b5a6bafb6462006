"""A study's plan: its validated inputs, its runs, and the baseline of each comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fewhours.corpus.totals import sum_duration_seconds
from fewhours.errors import UserError
from fewhours.execution.progress import logger
from fewhours.fileio.cache import make_cache_key
from fewhours.fileio.reading import read_text
from fewhours.training.settings import Recipe
from fewhours.workflows.study.arms import ResolvedArm, add_arm_to_errors, resolve_arms, select_baselines
from fewhours.workflows.study.config import (
    ArmConfig,
    CorpusConfig,
    StudyConfig,
    read_study_config,
    resolve_study_path,
)
from fewhours.workflows.train.data import LanguageData, limit_training_hours, load_training_data
from fewhours.workflows.train.runner import TrainingJob


@dataclass(frozen=True)
class StudyRun:
    """One arm with one seed. A run with a `parent` starts from that run's model."""

    arm_name: str
    seed: int
    job: TrainingJob
    parent: StudyRun | None
    model_id: str
    """The commit hash of the starting model, or the hash of its local files."""

    @cached_property
    def name(self) -> str:
        """Contains a hash of the run's inputs, so that an edited study reuses only the unchanged runs."""
        data = [
            [
                language.normalizer.to_dict(),
                language.list_transcripts(),
                [(name, text.sentences) for name, text in language.lm_texts.items()],
            ]
            for language in self.job.data.values()
        ]
        return self.make_name(
            data, self.model_id, self.job.recipe.model_dump(), self.parent.name if self.parent else None
        )

    def make_name(
        self, data: object, model_id: str, settings: Mapping[str, Any], parent_name: str | None, *salt: str
    ) -> str:
        """Return the arm, the seed and 8 hexadecimal digits of the hash of the arguments."""
        audio_digests = [clip.digest for clip in self.job.untranscribed]
        settings = {key: value for key, value in settings.items() if key != "model"}
        prefix = f"{self.arm_name}-seed{self.seed}"
        return make_cache_key(prefix, *salt, data, audio_digests, model_id, settings, parent_name)[
            : len(prefix) + 9
        ]


@dataclass(frozen=True)
class StudyPlan:
    title: str
    config: StudyConfig
    arms: dict[str, ResolvedArm]
    corpora: dict[str, LanguageData]
    runs: dict[str, list[StudyRun]]
    """By arm name, one run per seed."""
    baselines: dict[tuple[str, str], str]
    """By arm and corpus name, for the arms that are not baselines themselves."""
    notes: list[str]
    study_text: str
    overrides: Mapping[str, Any]

    def describe_stages(self, arm_name: str) -> str:
        """Return, for example, `pre-training on sinhala 60 h, then dhivehi 37 h`, with the actual hours."""
        arm, job = self.config.arms[arm_name], self.runs[arm_name][0].job
        stages = [self.describe_stages(arm.parent)] if arm.parent else []
        if arm.pretrain:
            pretraining_hours = job.make_pretraining_data().duration_seconds / 3600
            stages.append(f"pre-training on {' + '.join(arm.pretrain)} {pretraining_hours:.3g} h")
        corpora = zip(arm.train, job.data.values(), strict=True)
        stages.append(
            " + ".join(f"{name} {_get_training_hours(language):.3g} h" for name, language in corpora)
        )
        return ", then ".join(stages) + (", with language tags" if job.recipe.language_tags else "")


def plan_study(
    file: str | Path, settings: Mapping[str, Any] | None = None, defaults: Mapping[str, Any] | None = None
) -> StudyPlan:
    """Read and validate a study and all its inputs, without training.

    `settings` overrides every arm's, and `defaults` applies where neither an arm nor its recipe has a value.
    """
    path = Path(file)
    config = read_study_config(path)
    arms = resolve_arms(path, config, settings or {}, defaults or {})
    baselines = select_baselines(path, config, arms)
    notes = [f"{arm.model_name} is unreachable; its arms need it." for arm in arms.values() if not arm.spec]
    corpora = _read_corpora(path, config)
    runs: dict[str, list[StudyRun]] = {}
    for name, arm in config.arms.items():
        model_id = spec.content_id if (spec := arms[name].spec) else arms[name].model_name
        with add_arm_to_errors(path, name):
            jobs = [_make_job(arm, corpora, recipe) for recipe in arms[name].recipes]
        runs[name] = [
            StudyRun(name, seed, jobs[index], runs[arm.parent][index] if arm.parent else None, model_id)
            for index, seed in enumerate(config.seeds)
        ]
        for corpus_name, requested_hours in arm.hours.items():
            if (hours := _get_training_hours(corpora[corpus_name])) < requested_hours:
                notes.append(f"{corpus_name} has only {hours:.3g} h of the requested {requested_hours:g} h.")
    return StudyPlan(
        config.title or path.stem,
        config,
        arms,
        corpora,
        runs,
        baselines,
        list(dict.fromkeys(notes)),
        read_text(path),
        settings or {},
    )


def _get_training_hours(language: LanguageData) -> float:
    return sum_duration_seconds(language.split.train) / 3600


def _read_corpora(path: Path, config: StudyConfig) -> dict[str, LanguageData]:
    """Read every corpus that an arm uses. One error reports all the failures, with the first one's fields."""
    used_names = {name for arm in config.arms.values() for name in (*arm.train, *arm.pretrain)}
    corpora, errors = {}, []
    for name in filter(used_names.__contains__, config.corpora):
        try:
            logger.info("Reading %s", name)
            corpora[name] = _read_corpus(path, name, config.corpora[name])
        except UserError as error:
            errors.append(error)
    if errors:
        first_error, *other_errors = errors
        first_error.message = "\n".join([first_error.message, *map(str, other_errors)])
        raise first_error
    return corpora


def _read_corpus(path: Path, name: str, corpus: CorpusConfig) -> LanguageData:
    audio_directory = corpus.choices.audio_dir and resolve_study_path(str(corpus.choices.audio_dir), path)
    data = load_training_data(
        [
            resolve_study_path(entry, path)
            for entry in ([corpus.path] if isinstance(corpus.path, str) else corpus.path)
        ],
        [corpus.lang],
        texts=[str(resolve_study_path(entry, path)) for entry in corpus.text],
        replacements=resolve_study_path(corpus.replacements, path) if corpus.replacements else None,
        letters=corpus.letters,
        keep_case=corpus.keep_case,
        choices=replace(corpus.choices, audio_dir=audio_directory),
    )
    if len(data) > 1:
        raise UserError(
            f"corpus {name} contains the languages {', '.join(data)}. Define one corpus per language.",
            code="multilingual_corpus",
            path=path,
            parameter=f"corpora.{name}",
        )
    return next(iter(data.values()))


def _make_job(arm: ArmConfig, corpora: dict[str, LanguageData], recipe: Recipe) -> TrainingJob:
    def get_subset(name: str) -> LanguageData:
        if name not in arm.hours:
            return corpora[name]
        return limit_training_hours(corpora[name], arm.hours[name], recipe.subset_seed)

    data = {corpora[name].normalizer.language: get_subset(name) for name in arm.train}
    if len(data) < len(arm.train):
        raise UserError(
            "two corpora in train have the same language. Merge them into one, with a list of paths.",
            code="duplicate_language",
            parameter="train",
        )
    untranscribed = [clip for name in arm.pretrain for clip in get_subset(name).split.train]
    # The network is scored as trained: ONNX Runtime would add quantization noise to the comparison.
    job = TrainingJob(data, recipe, untranscribed, scoring_runtime="torch")
    if arm.pretrain:
        job.make_pretraining_data()  # Raises if too little audio remains.
    return job
