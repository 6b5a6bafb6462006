// The scrolling list of segments, of which one is active.

import { createBox, createElement } from "../common/dom.js";
import { SegmentRow } from "./segment-row.js";
import { getTokens } from "./tokens.js";

/** @import {Transcript} from "./transcript.js" */

// CTC emits a word slightly after its sound starts.
const HIGHLIGHT_LEAD_SECONDS = 0.04;
// The browser skips a whole group outside the viewport, so the cost of a frame does not grow with the row count.
const ROWS_PER_GROUP = 50;

/** Dispatches "activate" when another segment becomes active. */
export class SegmentList extends EventTarget {
  list = createElement("div", {
    className: "segments",
    role: "list",
    ariaLabel: "Segments",
    translate: false,
  });
  element = createBox("segment-list", this.list);
  /** @type {SegmentRow | undefined} */
  activeRow;
  /** @type {Map<string, SegmentRow>} */
  #rows = new Map();
  /** @type {HTMLElement | undefined} */
  #highlightedElement;
  #transcript;

  /** @param {Transcript} transcript */
  constructor(transcript) {
    super();
    this.#transcript = transcript;
    transcript.addEventListener("change", () => this.#reconcileRows());
    // The browser reports each row that nears the viewport, and reading `field` renders it.
    this.list.addEventListener(
      "contentvisibilityautostatechange",
      (event) => {
        if (!(/** @type {ContentVisibilityAutoStateChangeEvent} */ (event).skipped))
          this.findRow(event)?.field;
      },
      { capture: true },
    );
    this.list.addEventListener("focusin", (event) => this.#activateRow(this.findRow(event)));
    this.#reconcileRows();
  }

  /** @param {Event} event */
  findRow({ target }) {
    return this.#rows.get(/** @type {Element} */ (target).closest(".segment")?.getAttribute("data-id") ?? "");
  }

  /** Activate a segment and select a range of its text. @param {string} id */
  selectText(id, from = Infinity, to = from, shouldFocus = true) {
    const row = this.#rows.get(id);
    if (!row) return;
    const { field } = row;
    field.setSelectionRange(Math.min(from, field.value.length), Math.min(to, field.value.length));
    // Moving the focus commits a typed speaker or time, which belongs to the previous active segment.
    if (shouldFocus) field.focus({ preventScroll: true });
    this.#activateRow(row);
    row.element.scrollIntoView({ block: "nearest" });
  }

  /** Highlight the word that is spoken at `time`. @param {number | null} time @param {boolean} shouldScroll */
  highlightWord(time, shouldScroll) {
    const element = time === null ? undefined : this.#findSpokenElement(time);
    if (element === this.#highlightedElement) return;
    this.#highlightedElement?.classList.remove("playing");
    this.#highlightedElement = element;
    element?.classList.add("playing");
    if (shouldScroll) element?.scrollIntoView({ block: "nearest" });
  }

  /** Return the whole row if the segment has no word times. @param {number} time */
  #findSpokenElement(time) {
    const candidates = this.#transcript.segments.filter(({ start, end }) => start <= time && time < end);
    const segment = candidates.find((candidate) => candidate === this.activeRow?.segment) ?? candidates[0];
    const row = this.#rows.get(segment?.id);
    if (!row?.field || !segment.words.length) return row?.element;
    const index = getTokens(segment).findLastIndex((token) => token.start <= time + HIGHLIGHT_LEAD_SECONDS);
    return row.tokenElements[index];
  }

  /** @param {SegmentRow | undefined} row */
  #activateRow(row) {
    if (row === this.activeRow) return;
    for (const candidate of [this.activeRow, row]) {
      if (!candidate) continue;
      candidate.element.classList.toggle("active", candidate === row);
      candidate.field.tabIndex = candidate === row ? 0 : -1;
    }
    this.activeRow = row;
    this.dispatchEvent(new Event("activate"));
  }

  /**
   * Leave a row that already follows `previous` in its group, because moving it would drop the focus.
   * @param {Element} element @param {Element | undefined} previous
   */
  #placeRow(element, previous) {
    const group = previous?.parentElement;
    const nextGroup = group ? group.nextElementSibling : this.list.firstElementChild;
    if (element === (previous?.nextElementSibling ?? nextGroup?.firstElementChild)) return;
    detachRow(element);
    if (previous && group && (previous.nextElementSibling || group.childElementCount < ROWS_PER_GROUP)) {
      previous.after(element);
    } else {
      this.list.insertBefore(createBox("segment-group", element), nextGroup);
    }
  }

  #reconcileRows() {
    const transcript = this.#transcript;
    for (const [id, row] of this.#rows) {
      if (transcript.getSegment(id)) continue;
      detachRow(row.element);
      this.#rows.delete(id);
    }
    /** @type {Element | undefined} */
    let previous;
    for (const segment of transcript.segments) {
      let row = this.#rows.get(segment.id);
      if (!row) {
        row = new SegmentRow(segment);
        this.#rows.set(segment.id, row);
      }
      row.setSegment(segment);
      this.#placeRow(row.element, previous);
      previous = row.element;
    }
    if (!this.activeRow || this.#rows.get(this.activeRow.segment.id) !== this.activeRow) {
      const time = this.activeRow?.segment.start ?? 0;
      const nearest = transcript.segments.find(({ end }) => end > time) ?? transcript.segments.at(-1);
      this.#activateRow(nearest && this.#rows.get(nearest.id));
    }
  }
}

/** @param {Element} element */
function detachRow(element) {
  const group = element.parentElement;
  element.remove();
  if (group && !group.firstElementChild) group.remove();
}
