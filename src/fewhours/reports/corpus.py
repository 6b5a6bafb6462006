"""The HTML report of a corpus: its findings, orthography, size and vocabulary."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import regex

from fewhours.corpus import Clip, Exclusion
from fewhours.corpus.checks import format_location, is_finding
from fewhours.corpus.findings import Finding
from fewhours.corpus.stats import CorpusStats
from fewhours.fileio.tables import escape_surrogates
from fewhours.messages import format_count
from fewhours.reports.page import MAX_ROWS, embed_audio, interleave_groups, shorten_paths, write_page
from fewhours.reports.plots import LinePlot
from fewhours.text import OrthographySummary, decompose_hangul, format_for_display

MAX_SPEAKER_ROWS = 12
MAX_CHARACTERS = 200
LAST_BIN_START_SECONDS = 30


class FindingRow(NamedTuple):
    """One occurrence of a finding."""

    finding: Finding
    origin: str
    clip: Clip | None

    @property
    def text_spans(self) -> list[str]:
        """The transcript, split so that the spans at odd indices are the finding's terms."""
        text = self.clip.utterance.text if self.clip else ""
        if not self.finding.terms:
            return [text]
        text, *terms = (unicodedata.normalize("NFC", item) for item in (text, *self.finding.terms))
        return regex.split(r"(?i)(\L<terms>)", text, terms=terms)


def write_corpus_report(
    path: Path,
    stats: Sequence[CorpusStats],
    *,
    title: str,
    clips: Sequence[Clip] = (),
    findings: Sequence[Finding] | None = None,
    mismatches: Sequence[tuple[Clip, float]] = (),
    orthography: OrthographySummary | None = None,
    exclusions: Sequence[Exclusion] = (),
) -> None:
    """Write the report. `findings` is None if no check was run, and `mismatches` is in descending order."""
    findings_by_title: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings or ():
        findings_by_title[finding.title].append(finding)
    # Interleaving keeps one frequent finding type from taking all rows and all embedded audio.
    rows = _select_rows(map(_expand_findings, findings_by_title.values()))
    audio_clips = _select_rows([(clip for clip, _ in mismatches), (row.clip for row in rows if row.clip)])
    titles, names = list(findings_by_title), shorten_paths([item.name for item in stats])
    growth = {name: [(0, 0), *item.vocabulary_growth] for name, item in zip(names, stats, strict=True)}
    unreported = [exclusion for exclusion in exclusions if not is_finding(exclusion)]
    write_page(
        path,
        "corpus.html",
        title=title,
        warnings=_list_warnings(dict(zip(names, stats, strict=True)), findings, len(unreported)),
        stats=stats,
        names=names,
        growth=LinePlot.from_series("words", "distinct words", growth),
        durations=_compute_duration_histogram(clips),
        speakers=_sum_minutes_by_speaker(clips),
        orthography=orthography,
        character_tables=_build_character_tables(clips, orthography),
        findings=findings,
        findings_by_title=findings_by_title,
        finding_rows=sorted(rows, key=lambda row: titles.index(row.finding.title)),
        occurrence_count=sum(len(finding.origins) for finding in findings or ()),
        exclusions=[
            (format_location(item), escape_surrogates(item.reason)) for item in unreported[:MAX_ROWS]
        ],
        exclusion_count=len(unreported),
        mismatches=mismatches[:MAX_ROWS],
        audio=embed_audio(
            (clip.utterance.id, clip.utterance.load) for clip in audio_clips if clip.sample_count
        ),
    )


def _list_warnings(
    stats: Mapping[str, CorpusStats], findings: Sequence[Finding] | None, exclusion_count: int
) -> list[str]:
    warnings = []
    errors = {origin for finding in findings or () if finding.is_error for origin in finding.origins}
    if errors:
        warnings.append(
            f"Training cannot use {format_count(len(errors), 'item')} of this corpus: see the errors below."
        )
    if exclusion_count:
        warnings.append(f"Files or rows that were skipped: {exclusion_count:,}. Check their list below.")
    for name, corpus in stats.items():
        if findings is None and corpus.unreadable_clip_count:
            warnings.append(
                f"{name} has {format_count(corpus.unreadable_clip_count, 'clip')} with unreadable audio."
            )
        if corpus.hours is not None and not corpus.splits:
            warnings.append(f"{name} has too few usable clips to train on and to test on. Transcribe more.")
    return warnings


def _expand_findings(findings: Iterable[Finding]) -> list[FindingRow]:
    def list_rows(finding: Finding) -> Iterator[FindingRow]:
        return (FindingRow(finding, *pair) for pair in zip_longest(finding.origins, finding.clips))

    return _select_rows(map(list_rows, islice(findings, MAX_ROWS)))


def _select_rows[Item](groups: Iterable[Iterable[Item]]) -> list[Item]:
    return list(islice(interleave_groups(groups), MAX_ROWS))


def _compute_duration_histogram(clips: Sequence[Clip]) -> list[tuple[str, int]]:
    durations = [
        min(int(clip.duration_seconds), LAST_BIN_START_SECONDS) for clip in clips if clip.sample_count
    ]
    bin_width = max(durations, default=0) // 11 + 1
    counts = Counter(duration // bin_width * bin_width for duration in durations)
    return [
        (
            f"{start} s or more" if start == LAST_BIN_START_SECONDS else f"{start}–{start + bin_width} s",
            counts[start],
        )
        for start in range(min(counts, default=0), max(counts, default=-1) + 1, bin_width)
    ]


def _sum_minutes_by_speaker(clips: Sequence[Clip]) -> list[tuple[str, float]]:
    totals: dict[str, float] = defaultdict(float)
    for clip in clips:
        if clip.utterance.speaker:
            totals[clip.utterance.speaker] += clip.duration_seconds / 60
    rows = sorted(totals.items(), key=lambda row: -row[1])
    if len(rows) <= MAX_SPEAKER_ROWS:
        return rows
    others = rows[MAX_SPEAKER_ROWS - 1 :]
    return [*rows[: MAX_SPEAKER_ROWS - 1], (f"{len(others):,} others", sum(minutes for _, minutes in others))]


def _build_character_tables(
    clips: Sequence[Clip], orthography: OrthographySummary | None
) -> dict[str, list[tuple[str, int]]]:
    """Return each non-empty table of the orthography by its heading, most frequent item first."""
    alphabet = Counter(decompose_hangul("".join(clip.text for clip in clips).replace(" ", "")))
    tables = {"Alphabet": dict(alphabet.most_common(MAX_CHARACTERS))}
    if orthography:
        tables["Dropped characters"] = orthography.dropped_characters
        tables["Annotator notes"] = orthography.notes | orthography.speaker_prefixes
    return {
        heading: [(format_for_display(text), count) for text, count in islice(counts.items(), MAX_ROWS)]
        for heading, counts in tables.items()
        if counts
    }
