// The requests of the `serve` page.

import { createElement, createField, createHint } from "../common/dom.js";
import { defaultHeaders, HttpError, requestJson, sendRequest, sendUpload } from "../common/http.js";
import { showDialog } from "../common/notifications.js";
import { createId } from "../editor/segments.js";
import { getTokens } from "../editor/tokens.js";

/** @import {Segment} from "../editor/segments.js" */
/** @import {StoredRecording} from "./storage.js" */
/** @typedef {{id: string, language: string, max_minutes: number, max_megabytes: number}} ServedModel */
/** @typedef {{word: string, start: number, end: number, probability: number, alternatives?: string[]}} ResponseWord */

const PEAKS_PER_SECOND = 100;

/** Ask for the API key and retry, whenever the server rejects it. @template Result @param {() => Promise<Result>} request */
async function retryWithKey(request) {
  while (true) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof HttpError && error.status === 401 && (await askForKey()))) throw error;
    }
  }
}

async function askForKey() {
  const input = createElement("input", { type: "password", autocomplete: "current-password" });
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    input.closest("dialog")?.close("submit");
  };
  const hint = createHint(defaultHeaders.Authorization ? "The server did not accept the previous key." : "");
  const choice = await showDialog("This server needs its key", [createField("API key", input), hint], {
    "": "Cancel",
    submit: "Unlock",
  });
  // A key is ASCII, and other characters are invalid in a header.
  if (choice) defaultHeaders.Authorization = `Bearer ${input.value.trim().replace(/[^!-~]/g, "?")}`;
  return Boolean(choice);
}

/** @returns {Promise<ServedModel>} */
export async function requestModel() {
  return (await retryWithKey(() => requestJson("v1/models"))).data[0];
}

/**
 * Return the transcript of `file`, and its audio in a format that every browser plays.
 * @param {File} file @param {File | undefined} transcriptFile If given, it is read instead of transcribing.
 * @param {(label: string, fraction: number) => void} report @param {AbortSignal} signal
 * @returns {Promise<{recording: StoredRecording, segments: Segment[]}>}
 */
export async function loadRecording(file, transcriptFile, report, signal) {
  const importedSegments = transcriptFile && (await parseTranscript(transcriptFile, signal));
  const body = new FormData();
  body.append("file", file);
  body.append("response_format", "verbose_json");
  /** @param {string} path @param {string} activity */
  const postFile = (path, activity) =>
    retryWithKey(() =>
      sendUpload(
        path,
        "POST",
        body,
        (fraction) => report(`${fraction < 1 ? "Uploading" : activity} ${file.name}…`, fraction),
        signal,
      ),
    );
  report(`Uploading ${file.name}…`, 0);
  const playback = await postFile("v1/audio/playback", "Decoding");
  const audioSize = Number(playback.getResponseHeader("X-Audio-Bytes"));
  const [audio, peaks] = [
    playback.response.slice(0, audioSize, "audio/wav"),
    playback.response.slice(audioSize),
  ];
  const fields = { id: createId(), name: file.name, time: Date.now(), audio, peaks };
  if (importedSegments) {
    const { language } = await requestModel();
    return {
      recording: { ...fields, duration: peaks.size / PEAKS_PER_SECOND, language },
      segments: importedSegments,
    };
  }
  const { duration, language, segments } = JSON.parse(
    await (await postFile("v1/audio/transcriptions", "Transcribing")).response.text(),
  );
  return { recording: { ...fields, duration, language }, segments: segments.map(parseSegment) };
}

/** @param {File} file @param {AbortSignal} signal @returns {Promise<Segment[]>} */
async function parseTranscript(file, signal) {
  const body = new FormData();
  body.append("file", file);
  const request = await retryWithKey(() => sendUpload("v1/parse", "POST", body, () => {}, signal));
  /** @type {{segments: Omit<Segment, "id">[]}} */
  const { segments } = JSON.parse(await request.response.text());
  return segments.map((segment) => ({ ...segment, id: createId() }));
}

/** @param {{start: number, end: number, text: string, words: ResponseWord[]}} segment @returns {Segment} */
function parseSegment({ start, end, text, words }) {
  const parsedWords = words.map(({ word, probability, ...fields }) => ({
    ...fields,
    text: word,
    confidence: probability,
  }));
  return {
    id: createId(),
    start,
    end,
    text,
    speaker: null,
    is_draft: true,
    words: parsedWords,
    machine_text: text,
  };
}

/** @param {StoredRecording} recording @param {Segment[]} segments @param {string} format */
export async function renderFile({ name, duration }, segments, format) {
  const body = { format, media: name, duration, segments: segments.map(serializeSegment) };
  return (await retryWithKey(() => sendRequest("v1/render", "POST", body))).blob();
}

/** @param {Segment} segment */
function serializeSegment(segment) {
  const words = (segment.words.length ? getTokens(segment) : []).map(({ text, start, end, word }) => {
    return { word: text, start, end, probability: word?.confidence ?? 1 };
  });
  const isEdited = segment.is_draft && segment.text !== segment.machine_text;
  return { ...segment, words, corrected_text: segment.text, is_edited: isEdited };
}
