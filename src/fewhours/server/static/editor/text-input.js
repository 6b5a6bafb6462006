// Typing, clicking and caret movement in the segments' text fields.

import { updateText } from "./operations.js";
import { findTokenAt } from "./tokens.js";

/** @import {Editor} from "./editor.js" */

// Playback does not scroll the list for this long after a key press.
const TYPING_TIMEOUT_MS = 3000;

/** @param {Editor} editor */
export function connectTextInput(editor) {
  const { list, transcript, player } = editor;
  let lastInputTime = -Infinity;
  /** The word under the caret before a click. @type {unknown} */
  let previousToken;

  list.list.addEventListener("input", (event) => {
    const row = list.findRow(event);
    if (!row) return;
    if (performance.now() - lastInputTime > TYPING_TIMEOUT_MS) transcript.endTyping();
    lastInputTime = performance.now();
    const { value, selectionStart, selectionEnd } = row.field;
    // Pasted text can contain line breaks and tabs.
    const text = value.replace(/[\n\t]/g, " ");
    transcript.applyTyping(updateText(row.segment, text));
    if (text !== value) row.field.setSelectionRange(selectionStart, selectionEnd);
  });

  // Menus and on-screen keyboards send these events without a keydown event.
  list.list.addEventListener("beforeinput", (event) => {
    if (event.inputType === "historyUndo") editor.undoEdit();
    else if (event.inputType === "historyRedo") editor.redoEdit();
    else if (event.inputType === "insertLineBreak") editor.acceptAndAdvance();
    else return;
    event.preventDefault();
  });

  list.list.addEventListener("keydown", (event) => {
    const field = list.findRow(event)?.field;
    if (!field || event.isComposing || !/^(Arrow|Home|End)/.test(event.key)) return;
    transcript.endTyping();
    if (event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
    const isOneLine = field.clientHeight < 2 * Number.parseFloat(getComputedStyle(field).lineHeight);
    const isAtEnd = field.selectionStart === field.value.length;
    if (event.key === "ArrowUp" && (isOneLine || field.selectionEnd === 0)) editor.goToAdjacentSegment(-1);
    else if (event.key === "ArrowDown" && (isOneLine || isAtEnd)) editor.goToAdjacentSegment(1);
    else return;
    event.preventDefault();
  });

  list.list.addEventListener("pointerdown", (event) => {
    transcript.endTyping();
    const row = list.findRow(event);
    previousToken = row?.field === document.activeElement && findTokenAt(row.segment, editor.caretOffset);
  });

  // The first click on a word of the model selects it, and a second click places the caret in it.
  list.list.addEventListener("click", (event) => {
    const row = list.findRow(event);
    if (!row) return;
    const { field, segment } = row;
    if (event.target !== field) {
      list.selectText(segment.id, 0);
      return editor.playSegment();
    }
    const offset = field.selectionStart;
    const token = findTokenAt(segment, offset);
    if (!token?.word || token === previousToken || offset !== field.selectionEnd) return;
    if (token.from < offset && offset < token.to) editor.selectWord(token);
  });

  player.addEventListener("tick", () => {
    list.highlightWord(
      player.isPlaying ? player.time : null,
      performance.now() - lastInputTime > TYPING_TIMEOUT_MS,
    );
  });
}
