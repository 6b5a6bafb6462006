// The segment types, whose field names are those of the HTTP API.

/**
 * @typedef {{text: string, start: number, end: number, confidence: number, alternatives?: string[]}} Word
 * @typedef {{start: number, end: number, text: string, speaker: string | null, is_draft: boolean}} Fields
 * @typedef {Fields & {id: string, words: Word[], machine_text?: string}} Segment
 *   `words`, and in `serve` also `machine_text`, are the model's output, even after an edit.
 * @typedef {{id: string, before: Segment | null, after: Segment | null, merged_into?: string}} Change
 */

export const MIN_DURATION_SECONDS = 0.05;
export const STATE_LABELS = { empty: "Empty", draft: "Draft", verified: "Verified" };

/** @param {Fields} segment */
export function getState(segment) {
  if (!segment.text.trim()) return "empty";
  return segment.is_draft ? "draft" : "verified";
}

/** @param {Fields | null | undefined} segment @returns {Fields | null} */
export function getFields(segment) {
  if (!segment) return null;
  const { start, end, text, speaker, is_draft } = segment;
  return { start, end, text, speaker, is_draft };
}

/** @param {Fields | null | undefined} first @param {Fields | null | undefined} second */
export function hasEqualFields(first, second) {
  return JSON.stringify(getFields(first)) === JSON.stringify(getFields(second));
}

export function createId() {
  return `fh${crypto
    .getRandomValues(new Uint32Array(12))
    .map((value) => value % 10)
    .join("")}`;
}

/** Round to the millisecond, as an ELAN file does. @param {number} seconds */
export function roundTime(seconds) {
  return Math.round(seconds * 1000) / 1000;
}

/** @param {number} value @param {number} min @param {number} max */
export function clampValue(value, min, max) {
  return Math.max(min, Math.min(value, max));
}
