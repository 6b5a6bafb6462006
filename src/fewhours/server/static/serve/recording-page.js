// The editor of a transcript that is stored in the browser.

import { createButton } from "../common/dom.js";
import { downloadBlob, getExportName } from "../common/files.js";
import { EXPORT_FORMATS } from "../common/format.js";
import { getErrorMessage, showError, showMenu, showSaveState } from "../common/notifications.js";
import { listSpecialCharacters } from "../editor/toolbars.js";
import { Transcript } from "../editor/transcript.js";
import { showEditor } from "../editor/view.js";
import { renderFile } from "./api.js";
import { readRecording, readSegments, writeChanges } from "./storage.js";

/** @import {Change} from "../editor/segments.js" */

/** @param {string} id @param {URLSearchParams} parameters @param {AbortSignal} signal */
export async function showRecordingPage(id, parameters, signal) {
  const recording = await readRecording(id);
  if (!recording) throw new Error("This browser does not have that transcript.");
  const { name, duration, language, audio } = recording;
  const peaks = new Uint8Array(await recording.peaks.arrayBuffer());
  // Other tabs that display this transcript reload it after each edit.
  const channel = new BroadcastChannel(id);
  /** The latest change of each segment that is not committed yet. @type {Map<string, Change>} */
  const unsavedChanges = new Map();

  const transcript = new Transcript(await readSegments(id), duration, async (newChanges) => {
    for (const change of newChanges) unsavedChanges.set(change.id, change);
    const changes = [...unsavedChanges.values()];
    showSaveState("saving", "Saving…");
    try {
      await writeChanges(id, changes);
    } catch (error) {
      showSaveState("failed", "Not saved");
      return showError(
        `The browser could not store the edit (${getErrorMessage(error)}). Export the transcript.`,
      );
    }
    for (const change of changes)
      if (unsavedChanges.get(change.id) === change) unsavedChanges.delete(change.id);
    if (!unsavedChanges.size) showSaveState("saved", "Saved in this browser");
    if (!signal.aborted) channel.postMessage(null);
  });
  channel.onmessage = async () => {
    const segments = await readSegments(id);
    if (!unsavedChanges.size) transcript.loadSegments(segments);
  };
  addEventListener("beforeunload", (event) => unsavedChanges.size && event.preventDefault(), { signal });

  const exportFile = async () => {
    const format = await showMenu("Export", { ...EXPORT_FORMATS, wav: "Audio (WAV)" });
    if (!format) return;
    const blob = format === "wav" ? audio : await renderFile(recording, transcript.segments, format);
    downloadBlob(blob, getExportName(name, format));
  };

  const audioUrl = URL.createObjectURL(audio);
  signal.addEventListener("abort", () => {
    URL.revokeObjectURL(audioUrl);
    channel.close();
  });
  const characters = listSpecialCharacters(transcript.segments.map((segment) => segment.text));
  const fileButtons = [createButton("Export", exportFile)];
  showEditor({ name, transcript, audioUrl, peaks, characters, language, fileButtons, parameters, signal });
}
