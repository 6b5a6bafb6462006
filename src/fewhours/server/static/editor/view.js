// Assembly of the editor page, which `app` and `serve` share.

import { createBox } from "../common/dom.js";
import { setPage } from "../common/router.js";
import { connectAlternatives } from "./alternatives.js";
import { connectShortcuts, createCommands } from "./commands.js";
import { Editor } from "./editor.js";
import { FindBar } from "./find-bar.js";
import { connectTextInput } from "./text-input.js";
import {
  createCharacterBar,
  createMainToolbar,
  createSegmentToolbar,
  createSelectionBar,
} from "./toolbars.js";
import { Waveform } from "./waveform.js";

/**
 * @param {object} options
 * @param {string} options.name
 * @param {import("./transcript.js").Transcript} options.transcript
 * @param {string} options.audioUrl
 * @param {Uint8Array} options.peaks
 * @param {string[]} options.characters
 * @param {string | null} options.language
 * @param {HTMLElement[]} options.fileButtons
 * @param {URLSearchParams} options.parameters `segment` or `time` selects the first position.
 * @param {number[][]} [options.selectedSpans] The start and end times of the speech to transcribe.
 * @param {AbortSignal} options.signal
 */
export function showEditor({
  name,
  transcript,
  audioUrl,
  peaks,
  characters,
  language,
  fileButtons,
  parameters,
  selectedSpans = [],
  signal,
}) {
  signal.throwIfAborted();
  const editor = new Editor(transcript, audioUrl, signal);
  editor.selectedSpans = selectedSpans;
  const findBar = new FindBar(editor);
  const commands = createCommands(editor, findBar);
  editor.list.list.lang = language ?? "";
  connectTextInput(editor);
  connectAlternatives(editor);
  connectShortcuts(commands, signal);
  const page = createBox(
    "editor",
    createSelectionBar(editor),
    createMainToolbar(editor, commands, fileButtons),
    new Waveform(editor, peaks).element,
    findBar.element,
    editor.list.element,
    createSegmentToolbar(editor, commands),
    createCharacterBar(editor, characters),
    editor.player.audio,
  );
  setPage(name, page);

  const linkedSegment = transcript.getSegment(parameters.get("segment") ?? "");
  const firstSegment =
    linkedSegment ?? transcript.segments.find((segment) => editor.isPending(segment)) ?? editor.segment;
  if (!linkedSegment && Number(parameters.get("time")) > 0) {
    editor.goToTime(Number(parameters.get("time")));
  } else if (firstSegment) {
    editor.list.selectText(firstSegment.id, 0);
    editor.player.seekTo(firstSegment.start);
  }
}
