"""Writing drafts into a user's TextGrid."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from fewhours.execution.progress import logger
from fewhours.formats.document import Tier
from fewhours.formats.draft_target import (
    DraftFile,
    add_other_speakers,
    build_draft_record,
    remove_annotated_spans,
    require_single_tier,
    select_target_tiers,
)
from fewhours.formats.registry import extract_segments, read_document
from fewhours.formats.textgrid import GridInterval, GridTier, parse_textgrid, quote_string, serialize_tiers
from fewhours.formats.tiers import get_speaker, is_named_after_speaker, list_tier_patterns
from fewhours.formats.times import compute_duration_ms, make_disjoint_intervals
from fewhours.messages import format_count
from fewhours.transcript import Segment, Transcript

# Praat has no gaps, so pauses are empty intervals too. A shorter one is the gap between two utterances.
MIN_INTERVAL_SECONDS = 0.25


class TextGridTarget:
    """With `keep_annotations` false, only the file's tier names and types are used.

    With `has_speakers`, the drafts have speakers, so `tiers` can select one tier for each.
    """

    def __init__(
        self, path: Path, tiers: Sequence[str], keep_annotations: bool = True, has_speakers: bool = False
    ) -> None:
        self._grid, document = parse_textgrid(path, None), read_document(path)
        candidates = [
            tier
            for tier, grid_tier in zip(document.tiers, self._grid.tiers, strict=True)
            if grid_tier.has_intervals
        ]
        # A pattern such as `#2` counts the point tiers too.
        selected = select_target_tiers(document if tiers else replace(document, tiers=candidates), tiers)
        selected = [tier for tier in selected if tier in candidates]
        # One speaker's pauses contain the other's speech, so only one tier can be filled at a time.
        self._tier = require_single_tier(document, selected, has_speakers)
        self._tier_index = document.tiers.index(self._tier)
        self._selected_indices = [document.tiers.index(tier) for tier in selected]
        self._keeps_annotations = keep_annotations
        if not keep_annotations:
            empty_tiers = [tier._replace(intervals=[]) for tier in self._grid.tiers]
            self._grid = self._grid._replace(start=0, end=0, tiers=empty_tiers)
        self.document = document if keep_annotations else replace(document, drafts=[])
        self._intervals = self._grid.tiers[self._tier_index].intervals
        patterns = list_tier_patterns(document, selected)
        self._transcribed_segments = [
            Segment(
                text=item.text,
                start=item.start or 0,
                end=item.end or 0,
                speaker=item.speaker,
                is_draft=item.is_draft,
            )
            for item in (extract_segments(document, patterns) if keep_annotations else ())
        ]
        self._empty_intervals = self._find_empty_intervals()

    def list_transcribed_segments(self) -> list[Segment]:
        return self._transcribed_segments

    def list_empty_segments(self) -> list[Segment]:
        return list(map(self._make_segment, self._empty_intervals))

    def list_turns(self) -> list[Segment]:
        return self.list_empty_segments() + [
            Segment(text=item.text, start=item.start or 0, end=item.end or 0, speaker=get_speaker(tier))
            for tier in add_other_speakers(self.document, [self._tier])
            for item in tier.annotations
        ]

    def fill_segments(self, texts: Sequence[str]) -> DraftFile:
        """Replace only the quoted strings, which preserves the file's form and number format."""
        if pause_count := sum(not item.text.strip() for item in self._intervals) - len(self._empty_intervals):
            logger.info(
                "%s: skipping %s: under %g s, or containing another speaker's utterance.",
                *(self.document.path, format_count(pause_count, "empty interval"), MIN_INTERVAL_SECONDS),
            )
        parts, offset, drafts = [], 0, []
        for interval, text in zip(self._empty_intervals, texts, strict=True):
            if text:
                parts += [self._grid.content[offset : interval.text_span[0]], quote_string(text)]
                offset = interval.text_span[1]
                drafts.append(replace(self._make_segment(interval), text=text, is_draft=True))
        return self._build_file("".join([*parts, self._grid.content[offset:]]), drafts)

    def insert_segments(self, transcript: Transcript) -> DraftFile:
        tiers, duration_ms = list(self._grid.tiers), compute_duration_ms(transcript)
        indices_by_speaker = {
            speaker: self._ensure_speaker_tier(tiers, speaker)
            for speaker in dict.fromkeys(segment.speaker for segment in transcript.segments)
        }
        labeled = {
            index: [interval for interval in tiers[index].intervals if interval.text.strip()]
            for index in (*self._selected_indices, *indices_by_speaker.values())
        }
        existing = [self._make_segment(interval) for intervals in labeled.values() for interval in intervals]
        if self._keeps_annotations:
            existing += [segment for segment in self.list_turns() if segment.text]
        drafts = remove_annotated_spans(transcript.segments, existing, self.document)
        for index in set(indices_by_speaker.values()):
            segments = [draft for draft in drafts if indices_by_speaker[draft.speaker] == index]
            intervals = [
                GridInterval(start_ms / 1000, end_ms / 1000, text)
                for start_ms, end_ms, text in make_disjoint_intervals(segments, duration_ms)
            ]
            tiers[index] = tiers[index]._replace(intervals=_merge_intervals(labeled[index], intervals))
        end = max(self._grid.end, duration_ms / 1000, 0.001)
        return self._build_file(serialize_tiers(tiers, end, min(self._grid.start, 0)), drafts)

    def _ensure_speaker_tier(self, tiers: list[GridTier], speaker: str | None) -> int:
        """Return the index in `tiers` of the tier of `speaker`; append one if there is none."""
        name = f"{self._tier.name.partition('@')[0]}@{speaker}"
        for index in self._selected_indices:
            if speaker in (None, get_speaker(self.document.tiers[index])):
                return index
        for index, tier in enumerate(tiers):
            if tier.name == name and tier.has_intervals:
                return index
        tiers.append(GridTier(name, []))
        return len(tiers) - 1

    def _find_empty_intervals(self) -> list[GridInterval]:
        """Return the intervals without text, except pauses that contain another speaker's utterance."""
        other_utterances = [
            item for tier in self.document.tiers if self._has_other_speaker(tier) for item in tier.annotations
        ]
        return [
            interval
            for interval in self._intervals
            if not interval.text.strip()
            and len(self._intervals) > 1
            and interval.end - interval.start >= MIN_INTERVAL_SECONDS
            and not any(
                interval.start <= (item.start or 0) < (item.end or 0) <= interval.end
                for item in other_utterances
            )
        ]

    def _has_other_speaker(self, tier: Tier) -> bool:
        if speaker := get_speaker(self._tier):
            return get_speaker(tier) not in (None, speaker)
        # A name such as `Ben` is no proof. Analyses have single words, or the boundaries of their sentences.
        spans = {(interval.start, interval.end) for interval in self._intervals}
        count = sum(" " in item.text and (item.start, item.end) not in spans for item in tier.annotations)
        return all(map(is_named_after_speaker, (self._tier, tier))) and 2 * count > len(tier.annotations)

    def _make_segment(self, interval: GridInterval) -> Segment:
        start, speaker = max(interval.start, 0), get_speaker(self._tier)
        return Segment(text=interval.text.strip(), start=start, end=max(interval.end, start), speaker=speaker)

    def _build_file(self, content: str, drafts: Iterable[Segment]) -> DraftFile:
        return DraftFile(content, build_draft_record(self.document, [*self._transcribed_segments, *drafts]))


def _merge_intervals(existing: list[GridInterval], inserted: list[GridInterval]) -> list[GridInterval]:
    """Remove the overlaps that rounding `inserted` to milliseconds creates. `existing` is unchanged."""
    merged, inserted_set = sorted([*existing, *inserted]), set(inserted)
    for index, interval in enumerate(merged):
        if interval in inserted_set:
            start = max(interval.start, merged[index - 1].end) if index else interval.start
            end = min([interval.end, *(following.start for following in merged[index + 1 : index + 2])])
            merged[index] = interval._replace(start=start, end=end)
    return merged
