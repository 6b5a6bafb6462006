// The start page of `serve`: new recordings, and the transcripts that this browser has.

import { createBox, createButton, createElement, createHint } from "../common/dom.js";
import {
  acceptDroppedFiles,
  createFilePicker,
  downloadBlob,
  getStem,
  runWithProgress,
} from "../common/files.js";
import { formatDate, formatTime } from "../common/format.js";
import { clearError, getErrorMessage, showDialog, showError } from "../common/notifications.js";
import { getEditorUrl, setPage } from "../common/router.js";
import { loadRecording, requestModel } from "./api.js";
import { createRecordButton } from "./recorder.js";
import { addRecording, deleteRecording, listRecordings } from "./storage.js";

/** @import {StoredRecording} from "./storage.js" */

const TRANSCRIPT_SUFFIX = /\.(eaf|json|textgrid|srt|vtt)$/i;

/** @param {AbortSignal} signal */
export async function showHomePage(signal) {
  const uploads = createBox("uploads");
  const list = createElement("ul", { className: "recordings" });
  const heading = createBox("heading", createElement("h2", {}, "Transcripts in this browser"));
  const section = createElement("section", { className: "card" }, heading, list);
  const refreshList = async () => {
    const recordings = (await listRecordings()).sort((first, second) => second.time - first.time);
    list.replaceChildren(...recordings.map((recording) => createRow(recording, refreshList)));
    section.hidden = !recordings.length;
  };

  /** @param {File[]} files */
  const transcribeFiles = async (files, isOnlyCopy = false) => {
    clearError();
    const pairs = await pairFiles(files);
    for (const [file, transcriptFile] of pairs) {
      try {
        const { max_megabytes: maxMegabytes } = await requestModel();
        if (!file.size) throw new Error("The file is empty.");
        if (file.size > maxMegabytes * 1e6)
          throw new Error(`It exceeds the limit of ${maxMegabytes} MB. Compress or split it.`);
        const { recording, segments } = await runWithProgress(uploads, (...parameters) =>
          loadRecording(file, transcriptFile, ...parameters),
        );
        if (isOnlyCopy) recording.name = recording.name.replace(/\w+$/, "wav");
        await addRecording(recording, segments);
        if (pairs.length === 1 && !signal.aborted) location.assign(getEditorUrl(recording.id));
        await refreshList();
      } catch (error) {
        if (isOnlyCopy) downloadBlob(file, file.name);
        if (error instanceof DOMException && error.name === "AbortError") return;
        showError(
          `${file.name}: ${getErrorMessage(error)}${isOnlyCopy ? " The recording has been downloaded." : ""}`,
        );
      }
    }
  };

  await refreshList();
  signal.throwIfAborted();
  const limits = createHint("");
  const buttons = [
    createFilePicker("Choose a file", transcribeFiles),
    createRecordButton((file) => transcribeFiles([file], true), signal),
  ];
  const dropArea = createBox(
    "card drop-area",
    createElement("h2", {}, "Drop a recording here"),
    limits,
    createHint("To continue a transcript, choose its ELAN or JSON file together with its recording."),
    createBox("actions", ...buttons),
    uploads,
  );
  const page = createBox("page", dropArea, section);
  setPage("", page);
  acceptDroppedFiles((files) => transcribeFiles(files), signal);
  // Stored transcripts stay available if this request fails.
  requestModel().then((model) => {
    limits.textContent = `Audio or video, up to ${model.max_minutes} minutes and ${model.max_megabytes} MB. The server keeps no copy. Model: ${model.id}.`;
  }, showError);
}

/**
 * Pair each transcript with the recording of the same name, from `files` or else from this browser.
 * @param {File[]} files @returns {Promise<[File, File?][]>}
 */
async function pairFiles(files) {
  const transcripts = files.filter(({ name }) => TRANSCRIPT_SUFFIX.test(name));
  const media = files.filter((file) => !transcripts.includes(file));
  if (transcripts.length === 1 && media.length === 1) return [[media[0], transcripts[0]]];
  const stored = transcripts.length ? await listRecordings() : [];
  const candidates = [...media, ...stored.map(({ audio, name }) => new File([audio], name))];
  /** @type {[File, File?][]} */
  const pairs = transcripts.map((transcript) => {
    const file = candidates.find(({ name }) => getStem(name) === getStem(transcript.name));
    if (!file) throw new Error(`${transcript.name}: Choose this transcript together with its recording.`);
    return [file, transcript];
  });
  for (const file of media) if (!pairs.some(([paired]) => paired === file)) pairs.push([file]);
  return pairs;
}

/** @param {StoredRecording} recording @param {() => unknown} onDeleted */
function createRow({ id, name, time, duration }, onDeleted) {
  const confirmDeletion = async () => {
    const hint = createHint("Its audio and your corrections will be removed from this browser.");
    if (!(await showDialog(`Delete ${name}?`, [hint], { "": "Cancel", confirm: "Delete" }))) return;
    await deleteRecording(id);
    onDeleted();
  };
  return createElement(
    "li",
    {},
    createElement("a", { href: getEditorUrl(id), dir: "auto" }, name),
    createButton("Delete", confirmDeletion, { ariaLabel: `Delete ${name}` }),
    createHint(`${formatTime(duration)} · ${formatDate(time)}`),
  );
}
