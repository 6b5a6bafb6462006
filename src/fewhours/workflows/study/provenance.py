"""Collecting the settings, versions and data hashes that a study's results record."""

import hashlib
import json
import platform
from importlib.metadata import version

from pydantic_core import to_jsonable_python

from fewhours.corpus.totals import sum_duration_seconds
from fewhours.scoring.experiments import CorpusProvenance, StudyProvenance
from fewhours.training.recipe import flatten_settings
from fewhours.workflows.study.plan import StudyPlan
from fewhours.workflows.train.data import LanguageData

_PACKAGES = ("fewhours", "torch", "transformers", "numpy")


def collect_provenance(plan: StudyPlan) -> StudyProvenance:
    first_runs = {arm_name: runs[0] for arm_name, runs in plan.runs.items()}
    return StudyProvenance(
        study_file=plan.study_text,
        overrides=to_jsonable_python(flatten_settings(plan.overrides)),
        versions={"python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
        settings={
            arm_name: flatten_settings(run.job.recipe.model_dump(mode="json"))
            for arm_name, run in first_runs.items()
        },
        model_ids={arm_name: run.model_id for arm_name, run in first_runs.items()},
        corpora={name: _describe_corpus(language) for name, language in plan.corpora.items()},
    )


def _describe_corpus(language: LanguageData) -> CorpusProvenance:
    content = [language.list_transcripts(), [text.sentences for text in language.lm_texts.values()]]
    splits = language.split.clips_by_split
    return CorpusProvenance(
        language=language.normalizer.language,
        sha256=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        clip_counts={name: len(clips) for name, clips in splits.items()},
        duration_seconds={name: round(sum_duration_seconds(clips), 1) for name, clips in splits.items()},
    )
