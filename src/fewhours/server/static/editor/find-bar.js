// Find and replace in one transcript.

import { createButton, createElement, createField } from "../common/dom.js";
import { formatCount } from "../common/format.js";
import { updateText } from "./operations.js";

/** @import {Editor} from "./editor.js" */
/** @import {Segment} from "./segments.js" */

// Many orthographies write the glottal stop with an apostrophe.
const WORD_CHARACTER = String.raw`[\p{L}\p{M}\p{N}'’\u200c\u200d]`;

export class FindBar {
  #query = createElement("input", { dir: "auto", ariaLabel: "Find", placeholder: "Find", spellcheck: false });
  #replacement = createElement("input", {
    dir: "auto",
    ariaLabel: "Replace with",
    placeholder: "Replace with",
    spellcheck: false,
  });
  #matchCase = createElement("input", { type: "checkbox" });
  #wholeWord = createElement("input", { type: "checkbox" });
  #status = createElement("span", { className: "hint", role: "status" });
  /** @type {{segment: Segment, from: number, to: number} | undefined} */
  #match;
  #highlight = new Highlight();
  #editor;

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    this.element = createElement(
      "search",
      { className: "bar find", hidden: true },
      this.#query,
      createButton("Next", () => this.#selectNextMatch()),
      this.#replacement,
      createButton("Replace", () => this.#replaceMatch()),
      createButton("Replace all", () => this.#replaceAllMatches()),
      createField("Match case", this.#matchCase),
      createField("Whole word", this.#wholeWord),
      this.#status,
      createButton("Close", () => this.#closeBar()),
    );
    CSS.highlights.set("match", this.#highlight);
    for (const input of [this.#query, this.#matchCase, this.#wholeWord]) {
      input.oninput = () => {
        this.#match = undefined;
        this.#highlight.clear();
        this.#status.textContent = `${formatCount(this.#listMatches().length, "result")}`;
      };
    }
    this.element.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.#closeBar();
      else if (event.key === "Enter" && event.target === this.#query) this.#selectNextMatch();
      else if (event.key === "Enter" && event.target === this.#replacement) this.#replaceMatch();
      else return;
      event.preventDefault();
    };
  }

  openBar() {
    this.element.hidden = false;
    this.#query.focus();
    this.#query.select();
  }

  #closeBar() {
    this.element.hidden = true;
    this.#highlight.clear();
    this.#editor.list.activeRow?.field.focus();
  }

  /** The pattern matches the composed and the decomposed form of the query. */
  #compilePattern() {
    const { value } = this.#query;
    const forms = [value, value.normalize("NFC"), value.normalize("NFD")].map((form) => RegExp.escape(form));
    const source = value ? `(?:${forms.join("|")})` : "(?!)";
    return new RegExp(
      this.#wholeWord.checked ? `(?<!${WORD_CHARACTER})${source}(?!${WORD_CHARACTER})` : source,
      this.#matchCase.checked ? "gu" : "giu",
    );
  }

  #listMatches() {
    const pattern = this.#compilePattern();
    return this.#editor.transcript.segments.flatMap((segment) =>
      Array.from(segment.text.matchAll(pattern), ({ 0: text, index }) => ({
        segment,
        from: index,
        to: index + text.length,
      })),
    );
  }

  #selectNextMatch() {
    const { list, transcript, segment: activeSegment } = this.#editor;
    const matches = this.#listMatches();
    const minOffset = list.activeRow?.field.selectionEnd ?? 0;
    const laterSegments = new Set(
      activeSegment && transcript.segments.slice(transcript.segments.indexOf(activeSegment) + 1),
    );
    const match =
      matches.find(({ segment, from }) =>
        segment === activeSegment ? from >= minOffset : laterSegments.has(segment),
      ) ?? matches[0];
    this.#match = match;
    this.#highlight.clear();
    this.#status.textContent = match ? `${matches.indexOf(match) + 1} of ${matches.length}` : "0 results";
    if (!match) return;
    list.selectText(match.segment.id, match.from, match.to, false);
    // A text field without the focus does not display its selection.
    if (list.activeRow) this.#highlight.add(list.activeRow.createTextRange(match.from, match.to));
  }

  #replaceMatch() {
    const { transcript, list } = this.#editor;
    const { segment, from = 0, to = 0 } = this.#match ?? {};
    if (segment && transcript.getSegment(segment.id) === segment) {
      const prefix = segment.text.slice(0, from) + this.#replacement.value;
      transcript.applyEdit([updateText(segment, prefix + segment.text.slice(to))]);
      list.selectText(segment.id, prefix.length, prefix.length, false);
    }
    this.#selectNextMatch();
  }

  #replaceAllMatches() {
    const pattern = this.#compilePattern();
    const matches = this.#listMatches();
    const changes = [...new Set(matches.map((match) => match.segment))].map((segment) =>
      updateText(
        segment,
        segment.text.replace(pattern, () => this.#replacement.value),
      ),
    );
    this.#editor.transcript.applyEdit(changes);
    this.#status.textContent = `${matches.length} replaced`;
  }
}
