// The playback toolbar, the active segment's toolbar and the character buttons.

import {
  createBox,
  createElement,
  createField,
  createSelect,
  createToolButton,
  setText,
} from "../common/dom.js";
import { formatCount } from "../common/format.js";
import { createCommandButton } from "./commands.js";
import { clampBoundary, updateSegment } from "./operations.js";
import { getState } from "./segments.js";

/** @import {Commands} from "./commands.js" */
/** @import {Editor} from "./editor.js" */

const PLAY_MODES = { segment: "One segment", loop: "Loop segment", continuous: "Continuous" };
const RATES = { 0.5: "0.5×", 0.75: "0.75×", "1.0": "1×", 1.25: "1.25×", 1.5: "1.5×" };

/** @param {Editor} editor @param {Commands} commands @param {HTMLElement[]} fileButtons */
export function createMainToolbar(editor, commands, fileButtons) {
  const { player, transcript } = editor;
  const playButton = Object.assign(createCommandButton(commands.play), { className: "primary play" });
  const [undoButton, redoButton] = [commands.undo, commands.redo].map(createCommandButton);
  const mode = createSelect(PLAY_MODES, {
    ariaLabel: "Playback mode",
    value: localStorage.playMode ?? "segment",
  });
  const rate = createSelect(RATES, { ariaLabel: "Speed", value: localStorage.playRate ?? "1.0" });
  const autoplay = createElement("input", { type: "checkbox", checked: localStorage.autoplay !== "false" });
  const progress = createElement("span", { className: "hint spacer" });

  const applyPreferences = () => {
    editor.playMode = mode.value;
    editor.isAutoplay = autoplay.checked;
    player.setRate(Number(rate.value));
    if (player.isPlaying) editor.playSegment(player.time);
  };
  const updateProgress = () => {
    const verifiedCount = transcript.segments.filter((segment) => getState(segment) === "verified").length;
    setText(progress, `${verifiedCount} of ${transcript.segments.length} verified`);
    undoButton.ariaDisabled = String(!transcript.undoStack.length);
    redoButton.ariaDisabled = String(!transcript.redoStack.length);
  };
  const playback = createBox("group", playButton, mode, rate, createField("Autoplay", autoplay));
  playback.onchange = () => {
    applyPreferences();
    Object.assign(localStorage, { playMode: mode.value, playRate: rate.value, autoplay: autoplay.checked });
  };
  player.addEventListener("tick", () => setText(playButton, player.isPlaying ? "Pause" : "Play"));
  transcript.addEventListener("change", updateProgress);
  applyPreferences();
  updateProgress();
  const otherButtons = [
    createCommandButton(commands.find),
    ...fileButtons,
    createCommandButton(commands.help),
  ];
  return createBox("bar", playback, progress, createBox("group", undoButton, redoButton, ...otherButtons));
}

/** @param {Editor} editor @param {Commands} commands */
export function createSegmentToolbar(editor, commands) {
  const { transcript, list } = editor;
  const speakerOptions = createElement("datalist", { id: "speakers" });
  const speaker = createElement("input", { dir: "auto", className: "speaker", autocomplete: "off" });
  speaker.setAttribute("list", speakerOptions.id);
  speaker.onfocus = () => {
    const names = new Set(transcript.segments.flatMap((segment) => segment.speaker || []));
    speakerOptions.replaceChildren(...[...names].map((name) => new Option(name)));
    // The browser lists only the options that match the current value.
    speaker.select();
  };
  const start = createElement("input", { type: "number", step: "any" });
  const end = createElement("input", { type: "number", step: "any" });

  const [doubtfulButton, reopenButton] = [commands.doubtful, commands.reopen].map(createCommandButton);
  const hint = createElement("span", { className: "hint spacer" });

  const updateInputs = () => {
    const { segment } = editor;
    setText(hint, segment?.is_draft ? "Press Enter to verify it." : "");
    // The two buttons share one position, because a phone has no room for both.
    doubtfulButton.hidden = Boolean(segment && getState(segment) === "verified");
    reopenButton.hidden = !doubtfulButton.hidden;
    speaker.value = segment?.speaker ?? "";
    start.value = segment?.start.toFixed(2) ?? "";
    end.value = segment?.end.toFixed(2) ?? "";
  };
  /** @param {Partial<import("./segments.js").Segment>} overrides */
  const applyOverrides = (overrides) => {
    try {
      if (editor.segment) transcript.applyEdit([updateSegment(editor.segment, overrides)]);
    } finally {
      updateInputs();
    }
  };
  speaker.onchange = () => applyOverrides({ speaker: speaker.value.trim() || null });
  for (const [edge, input] of /** @type {const} */ ([
    ["start", start],
    ["end", end],
  ])) {
    /** @param {number} time */
    const moveBoundary = (time) => {
      if (!editor.segment || Number.isNaN(time)) return updateInputs();
      applyOverrides({ [edge]: clampBoundary(transcript, editor.segment, edge, time) });
    };
    input.onchange = () => moveBoundary(input.valueAsNumber);
    input.onkeydown = (event) => {
      if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
      event.preventDefault();
      moveBoundary(input.valueAsNumber + (event.key === "ArrowUp" ? 0.05 : -0.05));
    };
  }
  list.addEventListener("activate", updateInputs);
  transcript.addEventListener("change", updateInputs);
  updateInputs();
  const { split, merge, insert, remove, accept } = commands;
  return createBox(
    "bar segment-bar",
    createBox(
      "group",
      createField("Speaker", speaker),
      speakerOptions,
      createField("Start", start),
      createField("End", end),
    ),
    hint,
    createBox(
      "group",
      ...[split, merge, insert, remove].map(createCommandButton),
      doubtfulButton,
      reopenButton,
      Object.assign(createCommandButton(accept), { className: "primary" }),
    ),
  );
}

/** Return the count of the selected segments that remain. @param {Editor} editor */
export function createSelectionBar(editor) {
  const { transcript } = editor;
  const status = createElement("span", { className: "spacer", role: "status" });
  const bar = createBox("bar selection-bar", status, createElement("a", { href: "#/" }, "All recordings"));
  bar.hidden = !editor.selectedSpans.length;
  const updateStatus = () => {
    const count = transcript.segments.filter((segment) => editor.isPending(segment)).length;
    const text = `${formatCount(count, "selected segment")} left here. Accepting one goes to the next.`;
    setText(status, count ? text : "Every selected segment of this recording is verified.");
  };
  if (!bar.hidden) transcript.addEventListener("change", updateStatus);
  updateStatus();
  return bar;
}

/** @param {Editor} editor @param {string[]} characters */
export function createCharacterBar(editor, characters) {
  const buttons = characters.map((character, index) =>
    createToolButton(character.replace(/^\p{M}/u, "◌$&"), () => editor.insertText(character), {
      tabIndex: index ? -1 : 0,
    }),
  );
  const bar = createElement(
    "div",
    { className: "bar characters", role: "toolbar", ariaLabel: "Characters" },
    ...buttons,
  );
  bar.hidden = !buttons.length;
  bar.onkeydown = (event) => {
    const index = buttons.indexOf(/** @type {HTMLButtonElement} */ (event.target));
    const next = buttons[index + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? Number.NaN)];
    if (!next) return;
    buttons[index].tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  };
  return bar;
}

/** Return the non-ASCII letters and marks of `texts`, in code point order. @param {string[]} texts */
export function listSpecialCharacters(texts) {
  return [...new Set(texts.join("").match(/(?!\p{ASCII})[\p{L}\p{M}]/gu))].sort().slice(0, 100);
}
