// The model's alternatives for the word at the caret.

import { createElement, createToolButton } from "../common/dom.js";
import { announce } from "../common/notifications.js";
import { findReplacedRange, findTokenAt, getTokens, isDoubtful } from "./tokens.js";

/** @import {Editor} from "./editor.js" */

/** The popup follows the text fields in the tab order, so Tab reaches the first alternative. @param {Editor} editor */
export function connectAlternatives(editor) {
  const { list, transcript, signal } = editor;
  const popup = createElement("div", {
    className: "alternatives",
    role: "group",
    ariaLabel: "Alternatives",
    hidden: true,
  });
  /** @type {unknown} */
  let shownToken;
  list.element.append(popup);

  const updatePopup = () => {
    const row = list.activeRow;
    const hasFocus = list.element.contains(document.activeElement);
    const token = row && hasFocus ? findTokenAt(row.segment, editor.caretOffset) : undefined;
    if (token === shownToken) return;
    shownToken = token;
    const alternatives = token?.word?.alternatives ?? [];
    popup.hidden = !alternatives.length;
    if (token && isDoubtful(token)) {
      announce(
        `Doubtful: ${token.text}. ${popup.hidden ? "" : `Tab for alternatives: ${alternatives.join(", ")}`}`,
      );
    }
    if (!row || !token || popup.hidden) return;
    const buttons = alternatives.map((text) =>
      createToolButton(text, () => editor.insertText(text, findReplacedRange(row.segment, token, text)), {
        dir: "auto",
      }),
    );
    popup.replaceChildren(createElement("kbd", { ariaHidden: "true" }, "Tab"), ...buttons);
    const wordBounds = row.tokenElements[getTokens(row.segment).indexOf(token)].getBoundingClientRect();
    const listBounds = list.element.getBoundingClientRect();
    popup.style.left = "0";
    const left = Math.min(
      wordBounds.left - listBounds.left,
      list.element.clientWidth - popup.offsetWidth - 8,
    );
    popup.style.left = `${Math.max(left, 0)}px`;
    popup.style.top = `${wordBounds.bottom - listBounds.top + list.element.scrollTop + 6}px`;
  };

  for (const type of ["selectionchange", "focusin", "keyup"]) {
    document.addEventListener(type, updatePopup, { signal, capture: true });
  }
  transcript.addEventListener("change", updatePopup);
}
