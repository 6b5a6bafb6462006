// One segment in the list: a native text field above a copy of its text that carries the highlights.

import { createBox, createElement } from "../common/dom.js";
import { formatTime } from "../common/format.js";
import { getState, STATE_LABELS } from "./segments.js";
import { getTokens, isDoubtful } from "./tokens.js";

/** @import {Segment} from "./segments.js" */

export class SegmentRow {
  element = createElement("div", { className: "segment", role: "listitem" });
  /** One element per token. @type {HTMLElement[]} */
  tokenElements = [];
  /** @type {{field: HTMLTextAreaElement, backdrop: HTMLElement, details: HTMLElement} | undefined} */
  #parts;

  /** @param {Segment} segment */
  constructor(segment) {
    this.segment = segment;
    this.element.dataset.id = segment.id;
  }

  /** The row stays empty until this is first read, which keeps a long transcript fast to open. */
  get field() {
    if (!this.#parts) {
      const field = createElement("textarea", { dir: "auto", rows: 1, tabIndex: -1, spellcheck: false });
      Object.assign(field, { autocapitalize: "off", autocomplete: "off", enterKeyHint: "next" });
      field.setAttribute("autocorrect", "off");
      field.placeholder = "Type what you hear";
      const backdrop = createElement("div", { className: "backdrop", dir: "auto", ariaHidden: "true" });
      const details = createElement("div", { className: "details", ariaHidden: "true" });
      this.element.append(details, createBox("text", backdrop, field));
      this.#parts = { field, backdrop, details };
      this.#renderContent();
    }
    return this.#parts.field;
  }

  /** @param {Segment} segment */
  setSegment(segment) {
    if (segment === this.segment) return;
    this.segment = segment;
    this.#renderContent();
  }

  /** Return the DOM range of two text offsets in the backdrop. @param {number} from @param {number} to */
  createTextRange(from, to) {
    const range = new Range();
    let offset = 0;
    for (const child of this.#parts?.backdrop.childNodes ?? []) {
      const node = /** @type {Text} */ (child.firstChild ?? child);
      if (offset <= from && from <= offset + node.length) range.setStart(node, from - offset);
      if (offset <= to && to <= offset + node.length) range.setEnd(node, to - offset);
      offset += node.length;
    }
    return range;
  }

  #renderContent() {
    if (!this.#parts) return;
    const { field, backdrop, details } = this.#parts;
    const { text, start, speaker } = this.segment;
    const state = getState(this.segment);
    // Assigning an equal value would move the caret and cancel an input method's composition.
    if (field.value !== text) field.value = text;
    field.ariaLabel = [formatTime(start), speaker, STATE_LABELS[state]].filter(Boolean).join(", ");
    this.element.dataset.state = state;
    details.replaceChildren(
      createElement("time", {}, formatTime(start)),
      createElement("span", { className: "state" }, STATE_LABELS[state]),
      createElement("bdi", {}, speaker ?? ""),
    );
    const tokens = getTokens(this.segment);
    this.tokenElements = tokens.map((token) =>
      createElement(isDoubtful(token) ? "mark" : "span", {}, token.text),
    );
    backdrop.replaceChildren(
      ...tokens.flatMap((token, index) => [
        text.slice(tokens[index - 1]?.to ?? 0, token.from),
        this.tokenElements[index],
      ]),
      `${text.slice(tokens.at(-1)?.to ?? 0)}\n`,
    );
  }
}
