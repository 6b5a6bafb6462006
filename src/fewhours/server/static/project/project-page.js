// The project page: the next step, the recordings, the written text, the models and the corpus check.

import { createBox, createButton, createElement, createField, createHint, setText } from "../common/dom.js";
import { acceptDroppedFiles, createFilePicker, runWithProgress } from "../common/files.js";
import { formatCount } from "../common/format.js";
import { pollUntilAborted, requestJson, sendUpload } from "../common/http.js";
import { getErrorMessage, showError } from "../common/notifications.js";
import { getEditorUrl, setPage } from "../common/router.js";
import {
  showLanguageForm,
  showLinkForm,
  showSelectionForm,
  showSettings,
  showTextRemovalDialog,
} from "./forms.js";
import { createSearchPanel } from "./search.js";
import {
  renderAlphabet,
  renderFindings,
  renderModels,
  renderRecordings,
  renderSelection,
  renderTexts,
} from "./sections.js";

/** @import {Project} from "./api.js" */
/** @import {JobMonitor} from "./job-monitor.js" */

const POLL_INTERVAL_MS = 3000;

export class ProjectPage {
  #summary = createHint("");
  #nextMessage = createElement("p");
  #nextButton = createButton("", () => this.#getNextStep()?.action(), { className: "primary" });
  #trainButton = createButton("Train", () => this.#startTraining());
  #filePicker = createFilePicker("Add files", (files) => this.#uploadRecordings(files));
  #draftAllButton = createButton("Draft all", () => this.#jobs.startJob("draft"));
  #selectButton = createButton("Select", () =>
    showSelectionForm((minutes) => this.#jobs.startJob("select", null, { minutes })),
  );
  #selfTraining = createElement("input", { type: "checkbox" });
  #selection = createBox("content");
  #uploads = createBox("uploads");
  #recordings = createBox("content");
  #textUploads = createBox("uploads");
  #texts = createBox("content");
  #alphabet = createBox("content");
  #models = createBox("content");
  #findings = createBox("content");
  #searchSection = createSection("Search", []);
  /** The data that each section displays, as JSON. @type {Map<HTMLElement, string>} */
  #renderedData = new Map();
  #hasStartedCheck = false;
  #jobs;

  /** @param {Project} project @param {JobMonitor} jobs */
  constructor(project, jobs) {
    this.project = project;
    this.#jobs = jobs;
  }

  /** @param {AbortSignal} signal */
  async showPage(signal) {
    await this.#refreshSections();
    signal.throwIfAborted();
    const settingsButton = createButton("Settings", () => this.#editSettings());
    const linkButton = createButton("Link files", () => showLinkForm().then(() => this.#repeatCheck()));
    this.#selfTraining.checked = this.project.settings.self_training;
    this.#selfTraining.onchange = () =>
      requestJson("/api/project", "PATCH", { self_training: this.#selfTraining.checked });
    const selfTrainingField = createField(
      "Also learn from untranscribed speech (slower)",
      this.#selfTraining,
    );
    const textPicker = createFilePicker("Add written text", (files) => this.#uploadTexts(files));
    const textSection = createSection("Written text", [textPicker], this.#textUploads, this.#texts);
    const page = createBox(
      "page project",
      createBox("heading", this.#summary, settingsButton),
      createBox(
        "card next-step",
        createBox("spacer", createElement("h2", {}, "Next step"), this.#nextMessage),
        this.#nextButton,
      ),
      createSection(
        "Recordings",
        [this.#draftAllButton, this.#filePicker, linkButton],
        this.#uploads,
        this.#recordings,
      ),
      createBox(
        "sidebar",
        this.#searchSection,
        createSection("What to transcribe", [this.#selectButton], this.#selection),
        textSection,
        createSection("Models", [this.#trainButton], this.#models, createBox("content", selfTrainingField)),
        createSection("Findings", [], this.#findings),
        createSection("Alphabet", [], this.#alphabet),
      ),
    );
    this.#searchSection.append(createSearchPanel(this.#jobs, signal));
    setPage(this.project.name, page);
    acceptDroppedFiles(
      (files, target) =>
        textSection.contains(target) ? this.#uploadTexts(files) : this.#uploadRecordings(files),
      signal,
    );
    this.#jobs.addEventListener("change", () => this.#refreshSections(), { signal });
    pollUntilAborted(() => this.#refreshSections(), POLL_INTERVAL_MS, signal);
  }

  async #refreshSections() {
    const [project, { models }, { findings, alphabet, is_current: isCurrent }] = await Promise.all(
      ["project", "models", "findings"].map((name) => requestJson(`/api/${name}`)),
    );
    this.project = project;
    const { recordings, verified_minutes: minutes, has_model: hasModel, warnings } = this.project;
    const nextStep = this.#getNextStep();
    setText(
      this.#summary,
      `${formatCount(recordings.length, "recording")} · ${minutes.toFixed(1)} minutes verified · ${project.directory}`,
    );
    setText(this.#nextMessage, project.next_step.message);
    setText(this.#nextButton, nextStep?.label ?? "");
    this.#nextButton.hidden = !nextStep;
    this.#searchSection.hidden = !hasModel;
    this.#draftAllButton.hidden =
      !hasModel || recordings.filter((item) => item.empty_count === item.segment_count).length < 2;
    this.#trainButton.disabled = !minutes || (this.#jobs.isRunning && this.#jobs.job?.type !== "check");
    this.#renderIfChanged(this.#recordings, [recordings, hasModel], () =>
      renderRecordings(project, (id) => this.#jobs.startJob("draft", id)),
    );
    this.#selectButton.disabled = !recordings.length;
    this.#renderIfChanged(this.#selection, project.selected_counts, () => renderSelection(project));
    this.#renderIfChanged(this.#texts, project.texts, () =>
      renderTexts(project.texts, (name) => showTextRemovalDialog(name).then(() => this.#repeatCheck())),
    );
    this.#renderIfChanged(this.#alphabet, [alphabet, isCurrent], () => renderAlphabet(alphabet, isCurrent));
    this.#renderIfChanged(this.#models, models, () => renderModels(models));
    this.#renderIfChanged(this.#findings, [findings, isCurrent, warnings, minutes], () =>
      renderFindings(findings, isCurrent, project),
    );
    if (
      !isCurrent &&
      minutes &&
      !this.#jobs.isRunning &&
      !this.#hasStartedCheck &&
      !this.#jobs.hasUnreadResult
    ) {
      this.#hasStartedCheck = true;
      // Another tab may have started a job in the meantime.
      this.#jobs.startJob("check").catch(() => {});
    }
  }

  /** Rendering again would drop the keyboard focus. @param {HTMLElement} section @param {unknown} data @param {() => Node[]} render */
  #renderIfChanged(section, data, render) {
    const json = JSON.stringify(data);
    if (this.#renderedData.get(section) !== json) section.replaceChildren(...render());
    this.#renderedData.set(section, json);
  }

  #getNextStep() {
    const { action, recording_id: id } = this.project.next_step;
    const openEditor = () => location.assign(getEditorUrl(id ?? ""));
    const startDraft = () => this.#jobs.startJob("draft", id);
    return {
      add_recordings: {
        label: "Add recordings",
        action: () => this.#filePicker.querySelector("input")?.click(),
      },
      segment: { label: "Find speech", action: startDraft },
      draft: { label: "Draft", action: startDraft },
      transcribe: { label: "Start transcribing", action: openEditor },
      transcribe_selection: {
        label: "Start transcribing",
        action: () => location.assign(getEditorUrl(id ?? "", { selection: "1" })),
      },
      correct: { label: "Start correcting", action: openEditor },
      set_language: {
        label: "Set the language",
        action: () => showLanguageForm().then(() => this.#repeatCheck()),
      },
      set_tiers: { label: "Choose the tiers", action: () => this.#editSettings() },
      train: { label: "Start training", action: () => this.#startTraining() },
    }[action];
  }

  async #editSettings() {
    await showSettings(this.project.settings);
    await this.#repeatCheck();
  }

  /** Refresh the page, and allow another corpus check if its inputs have changed. */
  async #repeatCheck() {
    this.#hasStartedCheck = false;
    await this.#refreshSections();
  }

  async #startTraining() {
    if (!this.project.settings.language) {
      await showLanguageForm();
      await this.#refreshSections();
    }
    if (this.project.settings.language) await this.#jobs.startJob("train");
  }

  /** @param {File[]} files */
  async #uploadRecordings(files) {
    await this.#uploadFiles(files, "/api/uploads", this.#uploads);
    await this.#repeatCheck();
  }

  /** @param {File[]} files */
  async #uploadTexts(files) {
    await this.#uploadFiles(files, "/api/uploads/texts", this.#textUploads);
    await this.#repeatCheck();
  }

  /**
   * A rejected file does not prevent the others.
   * @param {File[]} files @param {string} route @param {HTMLElement} progressParent
   */
  async #uploadFiles(files, route, progressParent) {
    /** @type {string[]} */
    const failures = [];
    await runWithProgress(progressParent, async (report, signal) => {
      for (const [index, file] of files.entries()) {
        const label = `Copying ${file.name} (${index + 1} of ${files.length})`;
        const path = `${route}/${encodeURIComponent(file.name)}`;
        await sendUpload(path, "PUT", file, (fraction) => report(label, fraction), signal).catch((error) => {
          signal.throwIfAborted();
          failures.push(getErrorMessage(error));
        });
      }
    });
    if (failures.length) showError(failures.join("\n"));
  }
}

/** @param {string} title @param {HTMLElement[]} buttons @param {HTMLElement[]} content */
function createSection(title, buttons, ...content) {
  const heading = createBox("heading", createElement("h2", {}, title), ...buttons);
  return createElement("section", { className: "card", ariaLabel: title }, heading, ...content);
}
