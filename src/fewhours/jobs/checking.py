"""The `check` job: `corpus check` on the project directory, with each finding located in the editor."""

from collections import Counter
from functools import cache
from typing import Any

from fewhours.corpus import Choices, Utterance, read_sentences
from fewhours.corpus.findings import Finding
from fewhours.execution.progress import check_cancelled
from fewhours.jobs.request import JobRequest
from fewhours.messages import format_list
from fewhours.projects.catalog import Catalog
from fewhours.projects.findings import (
    LocatedFinding,
    ProjectAlphabet,
    ProjectFindings,
    compute_check_signature,
    get_corpus_report_path,
    get_findings_path,
)
from fewhours.projects.project import Project
from fewhours.text import Alphabet, OrthographySummary, format_for_display
from fewhours.workflows.corpus_check import CorpusCheck, check_corpus

MAX_LOCATIONS_PER_FINDING = 50
MAX_SAMPLED_CHARACTERS = 600_000
# Numbers and foreign names are expected in any text, so only a larger fraction is reported.
MAX_OUTSIDE_ALPHABET_FRACTION = 0.1


def run_job(project: Project, _request: JobRequest) -> dict[str, Any]:
    catalog, report_path = project.scan(), get_corpus_report_path(project)
    report_path.unlink(missing_ok=True)
    record = ProjectFindings(signature=compute_check_signature(project, catalog))
    if any(item.summary.verified_count for item in catalog.recordings.values()):
        result = check_corpus(
            project.directory,
            project.settings.language,
            choices=Choices(tiers=tuple(project.settings.tiers)),
            letters=project.settings.letters,
            rank=False,
            report=report_path,
        )
        # The project page already shows the drafts of each recording.
        record.findings = _check_texts(project, result) + _locate_findings(
            project, catalog, [item for item in result.findings if item.finding_type != "draft"]
        )
        record.alphabet = _format_alphabet(result.orthography)
    record.write(get_findings_path(project))
    return {"finding_count": len(record.findings)}


def _format_alphabet(summary: OrthographySummary) -> ProjectAlphabet:
    character_counts, dropped_counts = (
        [(format_for_display(character), count) for character, count in counts.items()]
        for counts in (summary.alphabet, summary.dropped_characters)
    )
    return ProjectAlphabet(
        character_counts=character_counts,
        letter_marks=list(map(format_for_display, summary.letter_marks)),
        dropped_counts=dropped_counts,
    )


def _check_texts(project: Project, result: CorpusCheck) -> list[LocatedFinding]:
    """Report each written text in another orthography: the LM omits words outside the alphabet."""
    alphabet, findings = Alphabet.from_texts(result.orthography.alphabet), []
    # The project page already shows the error of an unreadable text.
    for name in (text.name for text in project.texts.list_texts() if not text.error):
        check_cancelled()
        lines = read_sentences(project.texts.directory / name)
        sample = lines[:: 1 + sum(map(len, lines)) // MAX_SAMPLED_CHARACTERS]
        words = " ".join(result.normalizer.many(sample)).split()
        missing_sets = list(filter(None, map(alphabet.find_missing_characters, words)))
        if len(missing_sets) > MAX_OUTSIDE_ALPHABET_FRACTION * len(words):
            counts = Counter(character for missing in missing_sets for character in sorted(missing))
            characters = format_list([format_for_display(item) for item, _ in counts.most_common()])
            message = (
                f"Written text outside the alphabet: {len(missing_sets) / len(words):.0%} of the words of "
                f"{name} are not used, because no verified segment has {characters}. Check its spelling."
            )
            findings.append(LocatedFinding(type="text-outside-alphabet", severity="warning", message=message))
    return findings


def _locate_findings(project: Project, catalog: Catalog, findings: list[Finding]) -> list[LocatedFinding]:
    recordings = {item.audio_path: item for item in catalog.recordings.values() if not item.error}

    @cache
    def map_starts_to_ids(recording_id: str) -> dict[float, str]:
        return {
            item.start: key for key, item in project.open_transcript(recording_id).read().segments.items()
        }

    def locate(utterance: Utterance) -> dict[str, Any]:
        if not (recording := recordings.get(utterance.audio)):
            return {}
        start = round(utterance.start or 0.0, 3)
        return {
            "recording_id": recording.id,
            "segment_id": map_starts_to_ids(recording.id).get(start),
            "start": start,
        }

    return [
        LocatedFinding(
            type=finding.finding_type,
            severity="error" if finding.is_error else "warning",
            message=f"{finding.title}: {finding.message}",
            **location,
        )
        for finding in findings
        for location in [locate(clip.utterance) for clip in finding.clips[:MAX_LOCATIONS_PER_FINDING]] or [{}]
    ]
