// The commands with their shortcuts. None uses Alt, which types characters as AltGr or as Option on a Mac.

import { createElement, createHint, createTable, createToolButton } from "../common/dom.js";
import { clearError, showDialog } from "../common/notifications.js";

/** @import {Editor} from "./editor.js" */
/** @import {FindBar} from "./find-bar.js" */
/** @typedef {{label: string, description: string, keys: string[], action: () => unknown}} Command */
/** @typedef {Record<string, Command>} Commands */

const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.userAgent);

/** @param {Editor} editor @param {FindBar} findBar */
export function createCommands(editor, findBar) {
  /** @type {(label: string, description: string, keys: string[], action: () => unknown) => Command} */
  const defineCommand = (label, description, keys, action) => ({ label, description, keys, action });
  /** @type {Commands} */
  const commands = {
    accept: defineCommand("Accept", "Accept the segment and go to the next", ["Enter"], () =>
      editor.acceptAndAdvance(),
    ),
    reopen: defineCommand("Reopen", "Make a verified segment a draft again", ["Ctrl+K"], () =>
      editor.reopenSegment(),
    ),
    play: defineCommand("Play", "Play or pause", ["Escape"], () => editor.togglePlayback()),
    replay: defineCommand("Replay", "Play the segment from its start", ["Shift+Enter"], () =>
      editor.playSegment(),
    ),
    previous: defineCommand("Previous", "Go to the previous segment", ["PageUp"], () =>
      editor.goToAdjacentSegment(-1),
    ),
    next: defineCommand("Next", "Go to the next segment", ["PageDown"], () => editor.goToAdjacentSegment(1)),
    doubtful: defineCommand("Next doubtful", "Select the next doubtful word", ["Ctrl+D"], () =>
      editor.goToNextDoubtfulWord(),
    ),
    unverified: defineCommand("Next unverified", "Go to the next unverified segment", ["Ctrl+U"], () =>
      editor.goToNextUnverified(),
    ),
    split: defineCommand("Split", "Split the segment at the text cursor", ["Ctrl+Enter"], () =>
      editor.splitAtCaret(),
    ),
    merge: defineCommand("Merge", "Merge with the speaker's next segment", ["Ctrl+J"], () =>
      editor.mergeSegments(),
    ),
    insert: defineCommand("New", "Add a segment at the playhead", ["Ctrl+I"], () => editor.createSegment()),
    remove: defineCommand("Delete", "Delete the segment", [], () => editor.deleteSegment()),
    undo: defineCommand("Undo", "Undo the last edit", ["Ctrl+Z"], () => editor.undoEdit()),
    redo: defineCommand("Redo", "Redo the edit", ["Ctrl+Shift+Z", "Ctrl+Y"], () => editor.redoEdit()),
    find: defineCommand("Find", "Find and replace", ["Ctrl+F"], () => findBar.openBar()),
    help: defineCommand("Keys", "Show the keyboard shortcuts", ["F1"], () =>
      showShortcuts(Object.values(commands)),
    ),
  };
  return commands;
}

/** @param {Command} command */
export function createCommandButton(command) {
  const [keys] = command.keys;
  return createToolButton(command.label, () => runCommand(command), {
    title: keys ? `${command.description} (${formatKeys(keys)})` : command.description,
    ariaKeyShortcuts: keys?.replace("Ctrl", IS_APPLE ? "Meta" : "Control") ?? null,
  });
}

/** @param {Commands} commands @param {AbortSignal} signal */
export function connectShortcuts(commands, signal) {
  /** @param {KeyboardEvent} event */
  const handleKey = (event) => {
    // Safari ends a composition before its last keydown event, which only the key code 229 identifies.
    if (event.defaultPrevented || event.isComposing || event.keyCode === 229 || event.altKey) return;
    if (event.getModifierState("AltGraph") || (IS_APPLE ? event.ctrlKey : event.metaKey)) return;
    const keys = describeKeys(event);
    const command = Object.values(commands).find((candidate) => candidate.keys.includes(keys));
    const target = /** @type {Element} */ (event.target);
    if (!command || document.querySelector("dialog[open]")) return;
    if (command === commands.accept && !target.matches("textarea")) return;
    if (target.matches("input") && (command === commands.undo || command === commands.redo)) return;
    event.preventDefault();
    // A key that is held down must not verify segments that the user has not heard.
    if (!(event.repeat && command === commands.accept)) runCommand(command);
  };
  addEventListener("keydown", handleKey, { signal });
}

/** @param {Command} command */
function runCommand(command) {
  clearError();
  command.action();
}

/** @param {KeyboardEvent} event */
function describeKeys({ key = "", code, ctrlKey, metaKey, shiftKey }) {
  // With a layout for another script, the physical key identifies a shortcut's letter.
  const name = /^[!-~]+$/.test(key) ? key : code?.replace("Key", "");
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${shiftKey ? "Shift+" : ""}${name?.length === 1 ? name.toUpperCase() : name}`;
}

/** @param {string} keys */
function formatKeys(keys) {
  return IS_APPLE ? keys.replace("Ctrl", "⌘") : keys;
}

/** @param {Command[]} commands */
function showShortcuts(commands) {
  const rows = commands
    .filter(({ keys }) => keys.length)
    .map(({ keys, description }) => [createElement("kbd", {}, formatKeys(keys[0])), description]);
  rows.push([
    createElement("kbd", {}, "Tab"),
    "Go to the word's alternatives, then to the segment's speaker and times",
  ]);
  const hint =
    "On the waveform, click to move the playhead, drag a boundary to move it, and drag across a gap to add a segment.";
  return showDialog("Keyboard shortcuts", [createTable(["Key", "Action"], rows), createHint(hint)]);
}
