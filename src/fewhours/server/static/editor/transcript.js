// The segments of one recording, with their undo history.

import { hasEqualFields } from "./segments.js";

/** @import {Change, Segment} from "./segments.js" */

/** Dispatches "change" after any update. Segments are immutable, so views compare them by identity. */
export class Transcript extends EventTarget {
  /** In time order. @type {Segment[]} */
  segments = [];
  /** @type {Change[][]} */
  undoStack = [];
  /** @type {Change[][]} */
  redoStack = [];
  /** @type {Map<string, Segment>} */
  #segmentsById = new Map();
  #isTyping = false;
  #onEdit;

  /** @param {Segment[]} segments @param {number} duration @param {(changes: Change[]) => void} onEdit */
  constructor(segments, duration, onEdit) {
    super();
    this.duration = duration;
    this.#onEdit = onEdit;
    this.loadSegments(segments);
  }

  /** @param {string} id */
  getSegment(id) {
    return this.#segmentsById.get(id);
  }

  /** Replace all segments with a stored version; this is not an edit. @param {Segment[]} segments */
  loadSegments(segments) {
    const entries = segments.map((segment) => {
      const current = this.getSegment(segment.id);
      // The server omits the words of edited text, but their times and confidences are still useful.
      return /** @type {const} */ ([
        segment.id,
        current && hasEqualFields(current, segment) ? current : segment,
      ]);
    });
    this.#segmentsById = new Map(entries);
    this.#publishSegments();
  }

  /** Apply one undoable edit. @param {Change[]} changes */
  applyEdit(changes) {
    if (!changes.length) return;
    this.#validateOverlaps(changes);
    this.undoStack.push(changes);
    this.redoStack = [];
    this.#isTyping = false;
    this.#commitChanges(changes);
  }

  /** Apply typed text. Consecutive calls form one edit, until `endTyping`. @param {Change} change */
  applyTyping(change) {
    const previous = this.undoStack.at(-1)?.[0];
    if (this.#isTyping && previous?.id === change.id && previous.after === change.before) {
      previous.after = change.after;
      this.#commitChanges([change]);
    } else {
      this.applyEdit([{ ...change }]);
    }
    this.#isTyping = true;
  }

  endTyping() {
    this.#isTyping = false;
  }

  /** Return the changes that were applied. */
  undoEdit() {
    return this.#revertEdit(this.undoStack, this.redoStack);
  }

  redoEdit() {
    return this.#revertEdit(this.redoStack, this.undoStack);
  }

  /** @param {Change[][]} source @param {Change[][]} destination */
  #revertEdit(source, destination) {
    this.endTyping();
    const changes = (source.pop() ?? []).map((change) => ({
      ...change,
      before: change.after,
      after: change.before,
    }));
    if (changes.some((change) => !hasEqualFields(change.before, this.getSegment(change.id)))) {
      throw new Error(
        "This edit cannot be reverted, because another program or tab has changed its segment.",
      );
    }
    if (!changes.length) return changes;
    this.#validateOverlaps(changes);
    destination.push(changes);
    this.#commitChanges(changes);
    return changes;
  }

  /** @param {Change[]} changes */
  #validateOverlaps(changes) {
    const changedIds = new Set(changes.map((change) => change.id));
    for (const { before, after } of changes) {
      if (!after) continue;
      if (before?.start === after.start && before.end === after.end && before.speaker === after.speaker)
        continue;
      const hasOverlap = this.segments.some(
        ({ id, speaker, start, end }) =>
          speaker === after.speaker && start < after.end && after.start < end && !changedIds.has(id),
      );
      if (hasOverlap) throw new Error("Two segments of one speaker cannot overlap.");
    }
  }

  /** @param {Change[]} changes */
  #commitChanges(changes) {
    for (const { id, after } of changes) {
      if (after) this.#segmentsById.set(id, after);
      else this.#segmentsById.delete(id);
    }
    this.#onEdit(changes);
    this.#publishSegments();
  }

  #publishSegments() {
    this.segments = [...this.#segmentsById.values()].sort((first, second) => first.start - second.start);
    this.dispatchEvent(new Event("change"));
  }
}
