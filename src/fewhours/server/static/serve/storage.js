// The transcripts of `serve`, in IndexedDB. The server keeps no copy.

/** @import {Change, Segment} from "../editor/segments.js" */
/**
 * @typedef {object} StoredRecording
 * @property {string} id
 * @property {string} name
 * @property {number} time Milliseconds since the epoch.
 * @property {number} duration
 * @property {string | null} language
 * @property {Blob} audio A WAV file.
 * @property {Blob} peaks
 */

/** @type {Promise<IDBDatabase>} */
const databasePromise = new Promise((resolve, reject) => {
  const request = indexedDB.open("fewhours", 1);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("recordings", { keyPath: "id" });
    // The key is [recording id, segment id], so that an edit writes only its own segments.
    request.result.createObjectStore("segments");
  };
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

/**
 * Resolve, when the transaction is committed, to the result of the request that `action` returns.
 * @param {IDBTransactionMode} mode
 * @param {(recordings: IDBObjectStore, segments: IDBObjectStore) => IDBRequest | undefined} action
 * @returns {Promise<any>}
 */
async function runTransaction(mode, action) {
  const transaction = (await databasePromise).transaction(["recordings", "segments"], mode);
  const request = action(transaction.objectStore("recordings"), transaction.objectStore("segments"));
  // An explicit commit completes even if the tab closes now.
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request?.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @param {string} recordingId */
function getSegmentKeys(recordingId) {
  return IDBKeyRange.bound([recordingId], [recordingId, []]);
}

/** @returns {Promise<StoredRecording[]>} */
export function listRecordings() {
  return runTransaction("readonly", (recordings) => recordings.getAll());
}

/** @param {string} id @returns {Promise<StoredRecording | undefined>} */
export function readRecording(id) {
  return runTransaction("readonly", (recordings) => recordings.get(id));
}

/** @param {string} recordingId @returns {Promise<Segment[]>} */
export function readSegments(recordingId) {
  return runTransaction("readonly", (_, segments) => segments.getAll(getSegmentKeys(recordingId)));
}

/** @param {StoredRecording} recording @param {Segment[]} initialSegments */
export function addRecording(recording, initialSegments) {
  return runTransaction("readwrite", (recordings, segments) => {
    for (const segment of initialSegments) segments.put(segment, [recording.id, segment.id]);
    return recordings.put(recording);
  });
}

/** @param {string} recordingId @param {Change[]} changes */
export function writeChanges(recordingId, changes) {
  return runTransaction("readwrite", (_, segments) => {
    for (const { id, after } of changes) {
      if (after) segments.put(after, [recordingId, id]);
      else segments.delete([recordingId, id]);
    }
    return undefined;
  });
}

/** @param {string} id */
export function deleteRecording(id) {
  return runTransaction("readwrite", (recordings, segments) => {
    segments.delete(getSegmentKeys(id));
    return recordings.delete(id);
  });
}
