"""The HTML report and the CSV table of an evaluation."""

from collections.abc import Mapping, Sequence
from itertools import islice
from operator import attrgetter
from pathlib import Path

from fewhours.fileio.tables import write_table
from fewhours.messages import format_count
from fewhours.reports.page import MAX_ROWS, AudioLoader, embed_audio, interleave_groups, write_page
from fewhours.reports.summary import SystemSummary
from fewhours.scoring import Analysis
from fewhours.scoring.analysis import ScoredUtterance


def write_evaluation_report(
    path: Path,
    systems: Mapping[str, Analysis],
    *,
    title: str,
    audio: Mapping[str, AudioLoader] | None = None,
    notes: Sequence[str] = (),
    default_system: str | None = None,
) -> None:
    """Write the report. `audio` maps an utterance id to the function that loads its samples.

    `default_system` names the system that `transcribe` uses. Without it, the headline is the lowest WER.
    """
    summary = SystemSummary.from_systems(systems, default_system)
    selections = {name: _select_utterances(systems[name]) for name in dict.fromkeys([summary.name, *systems])}
    data_urls = embed_audio(
        (utterance.id, audio[utterance.id])
        for utterance in interleave_groups(selections.values())
        if audio and utterance.id in audio
    )
    warnings = [*notes, *summary.list_warnings()]
    for name, analysis in systems.items():
        if missing_count := analysis.score.missing_hypotheses:
            missing_text = format_count(missing_count, "utterance")
            warnings.append(f"{name} has no transcript for {missing_text}; those words count as errors.")
    write_page(
        path,
        "evaluation.html",
        title=title,
        warnings=warnings,
        summary=summary,
        systems=systems,
        has_model=default_system is not None,
        listed_utterances={name: _sort_by_error_count(selection) for name, selection in selections.items()},
        audio=data_urls,
    )


def _sort_by_error_count(utterances: Sequence[ScoredUtterance]) -> list[ScoredUtterance]:
    return sorted(
        utterances, key=lambda utterance: (-utterance.character_errors, -utterance.word_errors, utterance.id)
    )


def _select_utterances(analysis: Analysis) -> list[ScoredUtterance]:
    """Return up to `MAX_ROWS` utterances, alternating between the highest WER, CER and error count.

    Ties are in error count order, as in the page's stable sort, so its first rows are those that have audio.
    """
    by_error_count = _sort_by_error_count(analysis.utterances)
    by_rate = [sorted(by_error_count, key=attrgetter(rate), reverse=True) for rate in ("wer", "cer")]
    candidates = interleave_groups(ranking[:MAX_ROWS] for ranking in (*by_rate, by_error_count))
    return list(islice({utterance.id: utterance for utterance in candidates}.values(), MAX_ROWS))


def write_utterance_table(path: Path, systems: Mapping[str, Analysis]) -> None:
    """Write one row per utterance and system, with the normalized texts."""
    write_table(
        Path(path),
        (
            "system",
            "id",
            "speaker",
            "seconds",
            "words",
            "word_errors",
            "wer",
            "cer",
            "reference",
            "hypothesis",
        ),
        (
            (
                name,
                utterance.id,
                utterance.speaker,
                utterance.duration_seconds,
                utterance.word_count,
                utterance.word_errors,
                round(utterance.wer, 2),
                round(utterance.cer, 2),
                utterance.reference,
                utterance.hypothesis,
            )
            for name, analysis in systems.items()
            for utterance in analysis.utterances
        ),
    )
