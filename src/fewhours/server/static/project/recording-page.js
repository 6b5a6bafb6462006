// The editor of a project's recording, synchronized with its ELAN file.

import { createButton } from "../common/dom.js";
import { downloadBlob, getExportName } from "../common/files.js";
import { EXPORT_FORMATS, formatDate } from "../common/format.js";
import { pollUntilAborted, requestJson, sendRequest } from "../common/http.js";
import { announce, showMenu } from "../common/notifications.js";
import { Transcript } from "../editor/transcript.js";
import { showEditor } from "../editor/view.js";
import { getRecordingPath } from "./api.js";
import { askAboutConflicts } from "./conflicts.js";
import { showSpeakerForm } from "./forms.js";

/** @import {Fields, Segment} from "../editor/segments.js" */
/** @import {JobMonitor} from "./job-monitor.js" */
/** @import {SaveQueue, StoredChange} from "./save-queue.js" */

const POLL_INTERVAL_MS = 1000;
/** @type {Record<string, string>} */
const VERSION_REASONS = {
  edit: "before edits",
  external: "before a change by another program",
  draft: "before a new draft",
  restore: "before a restore",
};

/**
 * @param {string} id @param {SaveQueue} queue @param {JobMonitor} jobs @param {string | null} language
 * @param {URLSearchParams} parameters @param {AbortSignal} signal
 */
export async function showRecordingPage(id, queue, jobs, language, parameters, signal) {
  const path = getRecordingPath(id);
  // Read these first: the response may predate changes that are saved while it loads.
  const pendingChanges = queue.listChanges(id);
  const [recording, peaksResponse, { characters }] = await Promise.all([
    requestJson(path),
    sendRequest(`${path}/peaks`),
    requestJson("/api/characters"),
  ]);
  const peaks = new Uint8Array(await peaksResponse.arrayBuffer());
  const duration = Number(peaksResponse.headers.get("X-Duration-Seconds"));
  let editCount = 0;
  const transcript = new Transcript(
    overlayChanges(recording.segments, pendingChanges),
    duration,
    (changes) => {
      editCount++;
      queue.addEdit(id, changes);
    },
  );
  if (pendingChanges.length || recording.overwritten.length) queue.revisions.delete(id);
  else queue.revisions.set(id, recording.revision);

  const reloadIfChanged = async () => {
    const initialEditCount = editCount;
    if (queue.listChanges(id).length) return;
    if ((await requestJson(`${path}/revision`)).revision === queue.revisions.get(id)) return;
    const { segments, revision, overwritten } = await requestJson(path);
    // The response predates any edit that was made while it was loading.
    if (editCount !== initialEditCount || signal.aborted) return;
    transcript.loadSegments(segments);
    queue.revisions.set(id, revision);
    if (overwritten.length) await resolveOverwritten(id, queue, overwritten);
  };

  const exportFile = async () => {
    const format = await showMenu("Export", EXPORT_FORMATS);
    if (!format) return;
    await queue.waitUntilSaved();
    downloadBlob(
      await (await sendRequest(`${path}/export/${format}`)).blob(),
      getExportName(recording.name, format),
    );
  };

  const restoreVersion = async () => {
    await queue.waitUntilSaved();
    /** @type {{versions: {id: string, time: string, reason: string}[]}} */
    const { versions } = await requestJson(`${path}/versions`);
    const labels = versions.map(({ time, reason }, index) => [
      index,
      `${formatDate(time)}, ${VERSION_REASONS[reason]}`,
    ]);
    const hint = versions.length
      ? "The current version is kept in this list too."
      : "There is no earlier version yet.";
    const choice = await showMenu("Restore an earlier version", Object.fromEntries(labels), hint);
    if (!choice) return;
    await requestJson(`${path}/versions/${encodeURIComponent(versions[Number(choice)].id)}/restore`, "POST");
    await reloadIfChanged();
    announce("The version is restored.");
  };

  const findSpeakers = async () => {
    await queue.waitUntilSaved();
    await showSpeakerForm((speakerCount) => jobs.startJob("diarize", id, { speaker_count: speakerCount }));
  };

  const fileButtons = [
    createButton("Speakers", findSpeakers),
    createButton("Versions", restoreVersion),
    createButton("Export", exportFile),
  ];
  const { name } = recording;
  showEditor({
    name,
    transcript,
    audioUrl: `${path}/audio`,
    peaks,
    characters,
    language,
    fileButtons,
    parameters,
    selectedSpans: parameters.has("selection") ? recording.selected_spans : [],
    signal,
  });
  pollUntilAborted(reloadIfChanged, POLL_INTERVAL_MS, signal);
}

/** @param {Segment[]} segments @param {StoredChange[]} changes */
function overlayChanges(segments, changes) {
  const segmentsById = new Map(segments.map((segment) => [segment.id, segment]));
  for (const { id, after } of changes) {
    if (after) segmentsById.set(id, { id, words: segmentsById.get(id)?.words ?? [], ...after });
    else segmentsById.delete(id);
  }
  return [...segmentsById.values()];
}

/**
 * Ask about the edits that ELAN replaced when it saved an outdated copy of the file.
 * @param {string} recordingId @param {SaveQueue} queue
 * @param {{id: string, ours: Fields | null, current: Fields | null}[]} overwritten
 */
async function resolveOverwritten(recordingId, queue, overwritten) {
  if (await askAboutConflicts(overwritten)) {
    queue.addEdit(
      recordingId,
      overwritten.map(({ id, ours, current }) => ({ id, before: current, after: ours })),
    );
  }
  queue.revisions.delete(recordingId);
  await queue.waitUntilSaved();
  await requestJson(`${getRecordingPath(recordingId)}/overwritten`, "DELETE");
}
