// The strip that shows the running job on every page.

import { createBox, createButton, createElement, getElement, setText } from "../common/dom.js";
import { formatCount } from "../common/format.js";
import { requestJson, waitForTimeout } from "../common/http.js";
import { replaceSettingNames } from "./forms.js";

/** @import {Hit, Job} from "./api.js" */

const JOB_LABELS = {
  draft: "Drafting",
  train: "Training",
  check: "Checking the corpus",
  search: "Searching",
  diarize: "Finding speakers",
  select: "Selecting",
};

// The stages whose names in the library presuppose machine learning. Others are shown as they are.
const STAGE_LABELS = new Map([
  ["Running the frozen layers", "Analyzing the audio"],
  ["Running the top layers", "Analyzing the audio"],
  ["Training", "Learning from the transcripts"],
  ["Training the neural language model", "Learning the spelling"],
  ["Pseudo-labeling", "Transcribing the untranscribed speech"],
]);

/** Dispatches "change" when a job starts or ends. */
export class JobMonitor extends EventTarget {
  /** @type {Job | null} */
  job = null;
  /** The result of the latest search. @type {Hit[] | undefined} */
  hits;
  #status = createElement("strong", { role: "status" });
  #details = createElement("span", { className: "spacer" });
  #progress = createElement("progress", { ariaLabel: "Progress of this stage" });
  #button = createButton("", () => this.#cancelOrDismiss());
  #warningList = createElement("ul");
  #warningSummary = createElement("summary");
  #warnings = createElement("details", {}, this.#warningSummary, this.#warningList);
  #strip = getElement("job");
  #lastRequest = Promise.resolve();

  constructor() {
    super();
    this.#strip.append(
      createBox("bar", this.#status, this.#details, this.#progress, this.#button),
      this.#warnings,
    );
  }

  get isRunning() {
    return this.job?.state === "running";
  }

  /** The server reports only its latest job, so a new job would replace this failure or training result. */
  get hasUnreadResult() {
    return !this.#strip.hidden && (this.job?.state === "failed" || this.job?.type === "train");
  }

  /** @param {Job["type"]} type @param {string | null} recordingId @param {object} options */
  startJob(type, recordingId = null, options = {}) {
    // A check whose request is still in flight is not `isRunning` yet, but the server would reject this job.
    const request = this.#lastRequest.then(() => this.#requestJob(type, recordingId, options));
    this.#lastRequest = request.catch(() => {});
    return request;
  }

  /** @param {Job["type"]} type @param {string | null} recordingId @param {object} options */
  async #requestJob(type, recordingId, options) {
    // A corpus check starts automatically, so it must not block what the user requests.
    while (this.isRunning && this.job?.type === "check" && type !== "check") {
      await requestJson("/api/job/cancel", "POST");
      await waitForTimeout(100);
      await this.refreshJob();
    }
    this.#showJob(
      await requestJson("/api/jobs", "POST", {
        type,
        recording_ids: recordingId && [recordingId],
        ...options,
      }),
    );
  }

  async refreshJob() {
    this.#showJob((await requestJson("/api/job")).job);
  }

  async #cancelOrDismiss() {
    if (this.isRunning) return this.#showJob(await requestJson("/api/job/cancel", "POST"));
    localStorage.dismissedJobId = this.job?.id;
    this.#showJob(this.job);
  }

  /** @param {Job | null} job */
  #showJob(job) {
    const hasChanged = job?.id !== this.job?.id || job?.state !== this.job?.state;
    this.job = job;
    this.hits = job?.result?.hits ?? this.hits;
    const isRoutineCheck = job?.type === "check" && job.state !== "failed";
    this.#strip.hidden =
      !job || isRoutineCheck || (!this.isRunning && localStorage.dismissedJobId === job.id);
    if (job) {
      const outcome = { running: "", done: " finished", failed: " failed", cancelled: " was cancelled" }[
        job.state
      ];
      this.#strip.dataset.state = job.state;
      setText(this.#status, JOB_LABELS[job.type] + outcome);
      setText(this.#details, replaceSettingNames(describeJob(job)));
      setText(this.#button, this.isRunning ? "Cancel" : "Dismiss");
      this.#progress.hidden = !this.isRunning;
      if (job.fraction === null) this.#progress.removeAttribute("value");
      else this.#progress.value = job.fraction;
      this.#warnings.hidden = !job.messages.length;
      setText(this.#warningSummary, formatCount(job.messages.length, "warning"));
      this.#warningList.replaceChildren(
        ...job.messages.map((message) => createElement("li", {}, replaceSettingNames(message))),
      );
    }
    if (hasChanged) this.dispatchEvent(new Event("change"));
  }
}

/** @param {Job} job */
function describeJob({ type, state, stage, remaining_seconds: remainingSeconds, error, result }) {
  if (state === "running") {
    const minutes = Math.ceil((remainingSeconds ?? 0) / 60);
    const label = stage ? (STAGE_LABELS.get(stage) ?? stage) : "Working";
    return `${label}${minutes ? ` · about ${formatCount(minutes, "minute")} left in this stage` : ""}`;
  }
  if (error || type !== "train") return error?.message ?? "";
  if (state === "cancelled") return "Train again to resume it.";
  return result?.is_adopted
    ? "The new model is in use, and has redrafted the unedited segments."
    : "The new model was no better, so the previous one stays in use.";
}
