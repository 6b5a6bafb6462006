// Pure functions that compute the changes of each edit.

import { clampValue, createId, getState, MIN_DURATION_SECONDS, roundTime } from "./segments.js";
import { getTokens } from "./tokens.js";

/** @import {Change, Segment} from "./segments.js" */
/** @import {Transcript} from "./transcript.js" */

/** @param {Segment} segment @param {Partial<Segment>} overrides @returns {Change} */
export function updateSegment(segment, overrides) {
  return { id: segment.id, before: segment, after: { ...segment, ...overrides } };
}

/**
 * Only accepting verifies a segment, so that half-typed or half-corrected text is never trained on.
 * @param {Segment} segment @param {string} text
 */
export function updateText(segment, text) {
  return updateSegment(segment, { text, is_draft: Boolean(text.trim()) && getState(segment) !== "verified" });
}

/**
 * Split the text at `offset`. The audio is split at `time`, or else between the adjacent words.
 * @param {Segment} segment @param {number} offset @param {number} [time] @returns {Change[]}
 */
export function splitSegment(segment, offset, time) {
  const { start, end, text, words } = segment;
  // Without word times, an estimated boundary can misalign text and audio, so both parts need accepting.
  const isDraft = segment.is_draft || (time === undefined && !words.length);
  time ??= estimateTimeAt(segment, offset);
  if (end - start < 2 * MIN_DURATION_SECONDS) throw new Error("This segment is too short to split.");
  const boundary = roundTime(clampValue(time, start + MIN_DURATION_SECONDS, end - MIN_DURATION_SECONDS));
  /** @param {string} part @param {boolean} isLeft */
  const createPart = (part, isLeft) => ({
    text: part.trim(),
    is_draft: isDraft && Boolean(part.trim()),
    words: words.filter((word) => (word.start + word.end) / 2 < boundary === isLeft),
  });
  const right = { ...segment, ...createPart(text.slice(offset), false), id: createId(), start: boundary };
  return [
    updateSegment(segment, { ...createPart(text.slice(0, offset), true), end: boundary }),
    { id: right.id, before: null, after: right },
  ];
}

/** Merge `left` with its speaker's next segment. @param {Transcript} transcript @param {Segment} left */
export function mergeWithNext({ segments }, left) {
  const right = segments.slice(segments.indexOf(left) + 1).find((other) => other.speaker === left.speaker);
  if (!right) throw new Error("This speaker has no later segment to merge with.");
  const text = `${left.text.trim()} ${right.text.trim()}`.trim();
  const merged = {
    end: Math.max(left.end, right.end),
    text,
    // Text that covers only one of the two parts must not be used for training.
    is_draft: Boolean(text) && [left, right].some((part) => part.is_draft || !part.text.trim()),
    words: [...left.words, ...right.words],
  };
  return [updateSegment(left, merged), { id: right.id, before: right, after: null, merged_into: left.id }];
}

/**
 * Insert an empty segment, shortened so that it overlaps no other segment of `speaker`.
 * @param {Transcript} transcript @param {string | null} speaker @param {number} start @param {number} end
 * @returns {Change}
 */
export function insertSegment(transcript, speaker, start, end) {
  const others = transcript.segments.filter((other) => other.speaker === speaker && other.end > start);
  const freeStart = others[0]?.start <= start ? others[0].end : start;
  const freeEnd = Math.min(
    end,
    transcript.duration,
    others.find((other) => other.end > freeStart)?.start ?? end,
  );
  if (freeEnd - freeStart < MIN_DURATION_SECONDS) {
    throw new Error("There is no gap for a new segment here. Move the playhead, or split a segment.");
  }
  const id = createId();
  const times = { start: roundTime(freeStart), end: roundTime(freeEnd) };
  return { id, before: null, after: { id, ...times, text: "", speaker, is_draft: false, words: [] } };
}

/**
 * Limit a new boundary to the recording and to the speaker's adjacent segments.
 * @param {Transcript} transcript @param {Segment} segment @param {"start" | "end"} edge @param {number} time
 */
export function clampBoundary({ segments, duration }, segment, edge, time) {
  const others = segments.filter((other) => other.speaker === segment.speaker && other.id !== segment.id);
  const min = others.findLast((other) => other.start < segment.start)?.end ?? 0;
  const max = others.find((other) => other.start > segment.start)?.start ?? Math.max(duration, segment.end);
  return roundTime(
    edge === "start"
      ? clampValue(time, min, segment.end - MIN_DURATION_SECONDS)
      : Math.min(Math.max(time, segment.start + MIN_DURATION_SECONDS), max),
  );
}

/** @param {Segment} segment @param {number} offset */
function estimateTimeAt(segment, offset) {
  const tokens = getTokens(segment);
  const next = tokens.find((token) => token.to > offset);
  if (next && next.from < offset) {
    return next.start + ((next.end - next.start) * (offset - next.from)) / next.text.length;
  }
  const previous = tokens.findLast((token) => token.to <= offset);
  return ((previous?.end ?? segment.start) + (next?.start ?? segment.end)) / 2;
}
