// The edits that the server has not confirmed. They are kept in localStorage, and sent one at a time.

import { HttpError, requestJson, waitForTimeout } from "../common/http.js";
import { clearError, showError, showSaveState } from "../common/notifications.js";
import { createId, getFields } from "../editor/segments.js";
import { getRecordingPath } from "./api.js";
import { askAboutConflicts, showRejectedEdit } from "./conflicts.js";

/** @import {Fields} from "../editor/segments.js" */
/** @typedef {{id: string, before: Fields | null, after: Fields | null, merged_into?: string}} StoredChange */
/** @typedef {{recordingId: string, changes: StoredChange[], wasSent?: boolean}} Edit */

const SEND_DELAY_MS = 300;
const RETRY_DELAY_MS = 1000;

export class SaveQueue {
  /** @type {Edit[]} */
  edits = [];
  /** By recording id, the revision that this tab displays; absent if it must reload. @type {Map<string, string>} */
  revisions = new Map();
  #isSending = false;
  #isStored = true;
  #failure = "";
  #keyPrefix;
  #storageKey;

  /** @param {string} projectId */
  constructor(projectId) {
    this.#keyPrefix = `unsaved-edits-v1:${projectId}:`;
    this.#storageKey = this.#keyPrefix + createId();
    // The browser releases this lock when the tab closes, which lets another tab adopt the edits.
    navigator.locks.request(this.#storageKey, () => new Promise(() => {}));
    addEventListener("beforeunload", (event) => {
      if (this.edits.length && (this.#failure || !this.#isStored)) event.preventDefault();
    });
    addEventListener("pagehide", () => this.#sendBeforeClosing());
  }

  /** @param {string} recordingId @param {StoredChange[]} changes */
  addEdit(recordingId, changes) {
    const stored = changes.map((change) => ({
      ...change,
      before: getFields(change.before),
      after: getFields(change.after),
    }));
    const last = this.edits.at(-1);
    // An edit that was sent may have been applied, so its retry must be identical.
    const canExtend = last?.recordingId === recordingId && !last.wasSent && isTextEdit(last.changes);
    if (canExtend && isTextEdit(stored) && last.changes[0].id === stored[0].id)
      last.changes[0].after = stored[0].after;
    else this.edits.push({ recordingId, changes: stored });
    this.#storeEdits();
    this.#sendEdits();
  }

  /** Take over the edits of closed tabs. */
  async adoptOrphanedEdits() {
    for (const key of Object.keys(localStorage)) {
      if (!key.startsWith(this.#keyPrefix) || key === this.#storageKey) continue;
      await navigator.locks.request(key, { ifAvailable: true }, (lock) => {
        if (!lock) return;
        /** @type {Edit[]} */
        const edits = JSON.parse(localStorage.getItem(key) ?? "[]");
        this.edits.push(...edits);
        for (const { recordingId } of edits) this.revisions.delete(recordingId);
        this.#storeEdits();
        if (this.#isStored) localStorage.removeItem(key);
        this.#sendEdits();
      });
    }
  }

  /** @param {string} recordingId */
  listChanges(recordingId) {
    return this.edits.filter((edit) => edit.recordingId === recordingId).flatMap((edit) => edit.changes);
  }

  /** Resolve when every edit is on disk; reject if saving fails. */
  async waitUntilSaved() {
    while (this.edits.length) {
      if (this.#failure) throw new Error(`The latest edits are not saved yet. ${this.#failure}`);
      await waitForTimeout(50);
    }
  }

  /** The edit also stays stored, because the response will not arrive. */
  #sendBeforeClosing() {
    const [edit] = this.edits;
    if (!edit) return;
    edit.wasSent = true;
    this.#storeEdits();
    const path = `${getRecordingPath(edit.recordingId)}/edits`;
    requestJson(path, "POST", { changes: edit.changes }, { keepalive: true }).catch(() => {});
  }

  #storeEdits() {
    try {
      if (this.edits.length) localStorage.setItem(this.#storageKey, JSON.stringify(this.edits));
      else localStorage.removeItem(this.#storageKey);
      this.#isStored = true;
    } catch {
      this.#isStored = false;
    }
    if (!this.edits.length) showSaveState("saved", "Saved");
    else showSaveState(this.#failure ? "failed" : "saving", this.#failure ? "Not saved" : "Saving…");
  }

  async #sendEdits() {
    if (this.#isSending) return;
    this.#isSending = true;
    await waitForTimeout(SEND_DELAY_MS);
    while (this.edits.length) {
      const [edit] = this.edits;
      edit.wasSent = true;
      this.#storeEdits();
      try {
        await this.#sendEdit(edit);
        this.#setFailure("");
      } catch (error) {
        this.#setFailure(describeFailure(error));
        await waitForTimeout(RETRY_DELAY_MS);
      }
    }
    this.#isSending = false;
  }

  /** @param {string} failure */
  #setFailure(failure) {
    const hasChanged = failure !== this.#failure;
    this.#failure = failure;
    this.#storeEdits();
    if (!hasChanged) return;
    if (!failure) return clearError();
    const advice = this.#isStored
      ? "Your edits are kept in this browser"
      : "Keep this tab open: it has the only copy of your edits";
    showError(`${failure} ${advice}, and they will be saved automatically.`);
  }

  /** @param {Edit} edit */
  async #sendEdit(edit) {
    const { recordingId, changes } = edit;
    try {
      const result = await requestJson(`${getRecordingPath(recordingId)}/edits`, "POST", { changes });
      if (this.revisions.get(recordingId) === result.previous_revision)
        this.revisions.set(recordingId, result.revision);
      else this.revisions.delete(recordingId);
      this.edits.shift();
    } catch (error) {
      if (!(error instanceof HttpError && (error.body?.conflicts || [400, 404].includes(error.status))))
        throw error;
      showSaveState("failed", "Not saved");
      if (error.body?.conflicts) await this.#resolveConflicts(edit, error.body.conflicts);
      else if (await showRejectedEdit(error.message, changes)) this.edits.shift();
      this.revisions.delete(recordingId);
    }
  }

  /** @param {Edit} edit @param {{id: string, current: Fields | null}[]} conflicts */
  async #resolveConflicts(edit, conflicts) {
    const changes = this.listChanges(edit.recordingId);
    const keepsOurs = await askAboutConflicts(
      conflicts.map(({ id, current }) => ({
        current,
        ours: changes.findLast((change) => change.id === id)?.after ?? null,
      })),
    );
    const currentById = new Map(conflicts.map(({ id, current }) => [id, current]));
    if (keepsOurs) {
      edit.changes = edit.changes.map((change) =>
        currentById.has(change.id) ? { ...change, before: currentById.get(change.id) ?? null } : change,
      );
      return;
    }
    // A split or a merge is discarded whole, because half of it would duplicate or delete text.
    for (const other of this.edits.filter(({ recordingId }) => recordingId === edit.recordingId)) {
      const remaining = other.changes.filter(({ id }) => !currentById.has(id));
      const isStructural = other.changes.some(({ before, after }) => !before || !after);
      if (remaining.length < other.changes.length) other.changes = isStructural ? [] : remaining;
    }
    this.edits = this.edits.filter((other) => other.changes.length);
  }
}

/** @param {StoredChange[]} changes */
function isTextEdit(changes) {
  const [{ before, after }] = changes;
  if (changes.length > 1 || !before || !after) return false;
  return before.start === after.start && before.end === after.end && before.speaker === after.speaker;
}

/** @param {unknown} error */
function describeFailure(error) {
  if (!(error instanceof HttpError)) return `${error}.`;
  return error.status ? error.message : "fewhours is not running. Start it again.";
}
