"""The results of the `corpus` commands, as terminal output and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any

from fewhours.cli.parameter_names import replace_parameter_names
from fewhours.cli.printing import print_table
from fewhours.messages import format_count, format_list, remove_control_characters

if TYPE_CHECKING:
    from fewhours.corpus import Clip, Exclusion, Split
    from fewhours.corpus.findings import Finding
    from fewhours.corpus.stats import CorpusStats
    from fewhours.workflows.corpus_check import CorpusCheck

MAX_PRINTED_MISMATCHES = 25


def print_check(result: CorpusCheck) -> None:
    from fewhours.corpus.totals import format_clip_total

    print(
        *(
            remove_control_characters(replace_parameter_names(line))
            for line in result.orthography.format_lines()
        ),
        sep="\n",
    )
    print()
    _print_exclusions(result.exclusions)
    name_options = cache(replace_parameter_names)
    for _, group in groupby(result.findings, lambda finding: finding.finding_type):
        first, *_ = findings = list(group)
        total = format_count(len(findings), _get_severity(first))
        print(f"{first.title} ({total}). {name_options(first.remedy)}")
        for finding in findings:
            origin, *other_origins = finding.origins
            print(remove_control_characters(f"  {origin}: {name_options(finding.message)}"))
            if other_origins:
                print(remove_control_characters(f"    also at {format_list(other_origins)}"))
        print()
    counts = Counter(map(_get_severity, result.findings))
    totals = ", ".join(format_count(counts[severity], severity) for severity in ("error", "warning"))
    print(f"{format_clip_total(result.clips)}: {totals}.", flush=True)


def print_mismatches(mismatches: Sequence[tuple[Clip, float]]) -> None:
    median = mismatches[len(mismatches) // 2][1]
    print(f"\nHighest mismatch scores (the median is {median:.2f}). Listen, and correct the transcripts.")
    print_table(
        ("score", "location", "transcript"),
        [(score, c.utterance.origin, c.utterance.text) for c, score in mismatches[:MAX_PRINTED_MISMATCHES]],
    )


def serialize_check(result: CorpusCheck) -> dict[str, Any]:
    from fewhours.fileio.tables import escape_surrogates

    name_options = cache(replace_parameter_names)
    counts = Counter(map(_get_severity, result.findings))
    return _serialize_totals(result.clips) | {
        "errors": counts["error"],
        "warnings": counts["warning"],
        "counts": Counter(finding.finding_type for finding in result.findings),
        "findings": [
            {"kind": finding.finding_type, "severity": _get_severity(finding)}
            | (_serialize_clip(finding.clips[0]) if finding.clips else {"id": None, "audio": None})
            | {"origin": finding.origins[0], "origins": finding.origins}
            | {"message": name_options(finding.message), "remedy": name_options(finding.remedy)}
            for finding in result.findings
        ],
        "orthography": asdict(result.orthography),
        "exclusions": [
            {"path": escape_surrogates(str(exclusion.path)), "line": exclusion.line, "code": exclusion.code}
            | {"reason": escape_surrogates(name_options(exclusion.reason))}
            for exclusion in result.exclusions
        ],
        "mismatches": [_serialize_clip(clip) | {"score": score} for clip, score in result.mismatches],
    }


def print_stats(corpora: Sequence[CorpusStats]) -> None:
    """Print one numbered column per corpus, so that names in any script cannot misalign the table."""

    def get_oov_percents(split: str) -> list[float | None]:
        return [next((s.oov_percent for s in stats.splits if s.split == split), None) for stats in corpora]

    def get_values(attribute: str) -> list[Any]:
        return [getattr(stats, attribute) for stats in corpora]

    rows = [
        ("utterances", ",", get_values("utterance_count")),
        ("unreadable clips", ",", [count or None for count in get_values("unreadable_clip_count")]),
        ("hours", ",.2f", get_values("hours")),
        ("speakers", ",", get_values("speaker_count")),
        ("words", ",", get_values("word_count")),
        ("distinct words", ",", get_values("vocabulary_size")),
        ("mean word length", ".2f", get_values("mean_word_length")),
        ("mean repetition", ".2f", get_values("mean_repetition")),
        ("type-token ratio", ".3f", get_values("type_token_ratio")),
    ]
    if len(corpora) > 1:
        title = f"  at {corpora[0].equal_size:,} words"
        rows.append((title, ".3f", get_values("type_token_ratio_at_equal_size")))
    rows += [
        (
            f"distinct in {size:,} words",
            ",.0f",
            [dict(stats.vocabulary_growth).get(size) for stats in corpora],
        )
        for size in (10**3, 10**4, 10**5, 10**6)
    ]
    rows += [
        ("OOV words in dev, %", ".1f", get_oov_percents("dev")),
        ("OOV words in test, %", ".1f", get_oov_percents("test")),
        ("Whisper tokens per word", ".1f", get_values("whisper_tokens_per_word")),
    ]
    labels = [f"[{number}]" for number in range(1, len(corpora) + 1)]
    for label, stats in zip(labels, corpora, strict=True):
        print(remove_control_characters(f"{label} {stats.name}"))
    print()
    lines = [["", *labels]] + [
        [title, *("-" if value is None else format(value, format_spec) for value in values)]
        for title, format_spec, values in rows
        if any(value is not None for value in values)
    ]
    # Each row has its own precision, so the cells are already strings and must be aligned here.
    width = max(len(cell) for _, *cells in lines for cell in cells)
    header, *body = [[title, *(cell.rjust(width) for cell in cells)] for title, *cells in lines]
    print_table(header, body)


def print_split(split: Split) -> None:
    totals = {str(name): _serialize_totals(clips) for name, clips in split.clips_by_split.items()}
    if split.left_out:
        totals["excluded"] = _serialize_totals([clip for clip, _ in split.left_out])
    print_table(
        ["", "clips", "minutes", "speakers"],
        [[name, row["utterances"], 60 * row["hours"], row["speakers"]] for name, row in totals.items()],
    )
    print("", *map(replace_parameter_names, split.notes), sep="\n")


def serialize_split(split: Split) -> dict[str, Any]:
    return {
        **{str(name): _serialize_totals(clips) for name, clips in split.clips_by_split.items()},
        "shared_sentences": split.shared_sentence_count,
        "shared_speakers": split.shared_speaker_count,
        "notes": list(map(replace_parameter_names, split.notes)),
        "left_out": [_serialize_clip(clip) | {"reason": reason} for clip, reason in split.left_out],
    }


def _print_exclusions(exclusions: Sequence[Exclusion]) -> None:
    """Print the exclusions that are not findings, grouped by reason, with one line per file."""
    from fewhours.corpus.checks import is_finding
    from fewhours.fileio.tables import escape_surrogates

    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for exclusion in exclusions:
        if not is_finding(exclusion):
            line_numbers = groups[exclusion.reason][str(exclusion.path)]
            line_numbers += [exclusion.line] if exclusion.line else []
    for reason, files in groups.items():
        print(remove_control_characters(escape_surrogates(f"Excluded: {replace_parameter_names(reason)}")))
        for path, line_numbers in files.items():
            suffix = f":{format_list(line_numbers)}" if line_numbers else ""
            print(remove_control_characters(escape_surrogates(f"  {path}{suffix}")))
        print()


def _get_severity(finding: Finding) -> str:
    return "error" if finding.is_error else "warning"


def _serialize_totals(clips: Sequence[Clip]) -> dict[str, Any]:
    from fewhours.corpus.totals import collect_speakers, sum_duration_seconds

    return {
        "utterances": len(clips),
        "hours": sum_duration_seconds(clips) / 3600,
        "speakers": len(collect_speakers(clips)) or None,
    }


def _serialize_clip(clip: Clip) -> dict[str, Any]:
    from fewhours.fileio.tables import escape_surrogates

    utterance = clip.utterance
    return {"id": utterance.id, "origin": utterance.origin, "audio": escape_surrogates(str(utterance.audio))}
