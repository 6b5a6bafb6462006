"""Finding the errors and anomalies in a corpus's inspected clips."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from fewhours.corpus.findings import FINDING_TYPES, Finding
from fewhours.corpus.layouts.context import Exclusion, parse_origin
from fewhours.corpus.spelling import WordIndex, make_term_finding
from fewhours.corpus.utterance import MAX_CLIP_SECONDS, SPLIT_NAMES, Clip, make_sentence_key
from fewhours.fileio.tables import escape_surrogates
from fewhours.messages import format_count
from fewhours.text import Normalizer, decompose_hangul

# An isolated peak is inaudible; one sample in a hundred at full scale is distortion.
MIN_CLIPPED_FRACTION = 0.01
# Relative to the corpus's median, because scripts differ in characters per phoneme. Pauses only lower it.
MIN_RELATIVE_RATE, MAX_RELATIVE_RATE = 0.25, 2.5
# A clip of one word is mostly the silence around it.
PADDING_SECONDS = 1.5
# No script reaches this rate, so the limit applies even if most transcripts are wrong.
MAX_CHARACTERS_PER_SECOND = 40
# A shorter overlap is an imprecise boundary.
MIN_OVERLAP_SECONDS = 0.1


def collect_findings(
    clips: Sequence[Clip], normalizer: Normalizer, exclusions: Iterable[Exclusion] = ()
) -> list[Finding]:
    """Return every finding, sorted by type in the order of `FINDING_TYPES`."""
    word_index = WordIndex(clips, normalizer)
    findings = [
        *_check_exclusions(exclusions),
        *_check_audio(clips),
        *_check_overlaps(clips),
        *_check_speaking_rates([clip for clip in clips if not clip.error_message]),
        *word_index.find_unusual_words(),
        *word_index.find_rare_characters(),
        *_check_notes(clips, normalizer),
        *_check_split_leaks(clips, "shared-speaker", lambda clip: clip.utterance.speaker),
        *_check_split_leaks(clips, "shared-sentence", lambda clip: make_sentence_key(clip.text)),
    ]
    ranks = {finding_type: rank for rank, finding_type in enumerate(FINDING_TYPES)}
    return sorted(findings, key=lambda finding: ranks[finding.finding_type])


def format_location(exclusion: Exclusion) -> str:
    suffix = "" if exclusion.line is None else f":{exclusion.line}"
    return escape_surrogates(f"{exclusion.path}{suffix}")


def is_finding(exclusion: Exclusion) -> bool:
    """Return whether `exclusion` is reported as a finding, as opposed to only being listed."""
    return exclusion.is_error or exclusion.code == "unedited_draft"


def _check_exclusions(exclusions: Iterable[Exclusion]) -> Iterator[Finding]:
    drafts: dict[Path, list[Exclusion]] = defaultdict(list)
    for exclusion in filter(is_finding, exclusions):
        if exclusion.is_error:
            yield Finding(
                "invalid-input", escape_surrogates(exclusion.reason), locations=[format_location(exclusion)]
            )
        else:
            drafts[exclusion.path].append(exclusion)
    for group in drafts.values():
        message = f"{format_count(len(group), 'segment')} excluded"
        yield Finding("draft", message, locations=list(map(format_location, group)))


def _check_audio(clips: Sequence[Clip]) -> Iterator[Finding]:
    first_by_digest: dict[str, Clip] = {}
    for clip in clips:
        if clip.error_message:
            yield Finding(clip.error_code or "broken", clip.error_message, [clip])
        if not clip.text and clip.error_code not in ("no-transcript", "unintelligible"):
            yield Finding("no-transcript", "the transcript is empty", [clip])
        if clip.duration_seconds > MAX_CLIP_SECONDS:
            yield Finding("long", f"the duration is {clip.duration_seconds:.0f} s", [clip])
        if clip.clipped_fraction >= MIN_CLIPPED_FRACTION:
            yield Finding("clipped", f"{clip.clipped_fraction:.1%} of the samples are at full scale", [clip])
        if clip.digest and clip.error_code != "silent":
            original = first_by_digest.setdefault(clip.digest, clip)
            if original is not clip:
                has_conflict = make_sentence_key(original.text) != make_sentence_key(clip.text)
                suffix = ", with another transcript" if has_conflict else ""
                yield Finding("duplicate", f"the same audio as {original.utterance.origin}{suffix}", [clip])


def _check_overlaps(clips: Sequence[Clip]) -> Iterator[Finding]:
    def get_start(clip: Clip) -> float:
        return clip.utterance.start or 0.0

    def get_end(clip: Clip) -> float:
        return get_start(clip) + clip.duration_seconds

    timelines: dict[Path, list[Clip]] = defaultdict(list)
    for clip in clips:
        utterance = clip.utterance
        if clip.sample_count and (utterance.start is not None or utterance.end is not None):
            # An ELAN file can link one recording for each speaker, all on one timeline.
            source = Path(parse_origin(utterance.origin)[0])
            timelines[source if source.suffix.lower() == ".eaf" else utterance.audio].append(clip)
    for timeline in timelines.values():
        latest, *remaining = sorted(timeline, key=get_start)
        for clip in remaining:
            overlap_seconds = min(get_end(clip), get_end(latest)) - get_start(clip)
            if round(overlap_seconds, 3) >= MIN_OVERLAP_SECONDS and clip.digest != latest.digest:
                other = latest.utterance
                suffix = f" ({other.speaker})" if other.speaker else ""
                yield Finding(
                    "overlap", f"overlaps {other.origin}{suffix} by {overlap_seconds:.1f} s", [clip]
                )
            latest = max(latest, clip, key=get_end)


def _check_speaking_rates(clips: Sequence[Clip]) -> Iterator[Finding]:
    lengths = [len(decompose_hangul(clip.text)) for clip in clips]
    rates = [length / clip.duration_seconds for length, clip in zip(lengths, clips, strict=True)]
    median_rate = statistics.median(rates or [0])
    # In a corpus of padded single words, a normal rate is several times the median.
    max_rate = min(
        max(MAX_RELATIVE_RATE * median_rate, MAX_CHARACTERS_PER_SECOND / 4), MAX_CHARACTERS_PER_SECOND
    )
    for clip, length, rate in zip(clips, lengths, rates, strict=True):
        min_length = MIN_RELATIVE_RATE * median_rate * (clip.duration_seconds - PADDING_SECONDS)
        if length < min_length or rate > max_rate:
            message = (
                f"{format_count(length, 'character')} in {clip.duration_seconds:.1f} s is {rate:.1f} "
                f"per second; the median is {median_rate:.1f}"
            )
            yield Finding("speaking-rate", message, [clip])


def _check_notes(clips: Sequence[Clip], normalizer: Normalizer) -> Iterator[Finding]:
    if normalizer.annotations is None:
        return
    occurrences: dict[str, list[Clip]] = defaultdict(list)
    for clip in clips:
        notes: list[str] = []
        normalizer.annotations.remove(normalizer.replace_substrings(clip.utterance.text), notes, notes)
        for note in notes:
            occurrences[note].append(clip)
    for note, note_clips in occurrences.items():
        yield make_term_finding("tag", note, note, note_clips)


def _check_split_leaks(
    clips: Iterable[Clip], finding_type: str, get_key: Callable[[Clip], str | None]
) -> Iterator[Finding]:
    groups: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips:
        if clip.utterance.split and (key := get_key(clip)):
            groups[key][clip.utterance.split].append(clip)
    for key, clips_by_split in groups.items():
        if len(clips_by_split) > 1:
            splits = {name: clips_by_split[name] for name in SPLIT_NAMES if name in clips_by_split}
            locations = " and ".join(
                f"{name} ({format_count(len(members), 'clip')}, {members[0].utterance.origin})"
                for name, members in splits.items()
            )
            example = [*splits.values()][-1][0]
            subject = key if finding_type == "shared-speaker" else example.text
            yield Finding(finding_type, f"{subject} is in {locations}", [example])
