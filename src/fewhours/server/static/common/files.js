// Choosing, dropping, uploading and downloading files.

import { createBox, createButton, createElement, setText } from "./dom.js";

/** @param {string} label @param {(files: File[]) => unknown} onFiles */
export function createFilePicker(label, onFiles) {
  const input = createElement("input", { type: "file", multiple: true, hidden: true });
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    input.value = "";
    onFiles(files);
  };
  return createElement(
    "span",
    {},
    createButton(label, () => input.click()),
    input,
  );
}

/** @param {(files: File[], target: Node) => unknown} onFiles @param {AbortSignal} signal */
export function acceptDroppedFiles(onFiles, signal) {
  /** @param {DragEvent} event */
  const handleDrag = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") onFiles([...event.dataTransfer.files], /** @type {Node} */ (event.target));
  };
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    addEventListener(type, handleDrag, { signal });
  }
}

/**
 * Show a progress bar and a Cancel button in `parent` while `task` runs.
 * @template Result
 * @param {HTMLElement} parent
 * @param {(report: (label: string, fraction: number) => void, signal: AbortSignal) => Promise<Result>} task
 */
export async function runWithProgress(parent, task) {
  const controller = new AbortController();
  const status = createElement("span", { role: "status" });
  const progress = createElement("progress", { ariaLabel: "Upload progress" });
  const box = createBox(
    "upload",
    status,
    progress,
    createButton("Cancel", () => controller.abort()),
  );
  parent.append(box);
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: controller.signal });
  try {
    return await task((label, fraction) => {
      setText(status, label);
      if (fraction < 1) progress.value = fraction;
      else progress.removeAttribute("value");
    }, controller.signal);
  } finally {
    controller.abort();
    box.remove();
  }
}

/** @param {Blob} blob @param {string} name */
export function downloadBlob(blob, name) {
  const link = createElement("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Return the last component of `path` without its suffix. @param {string} path */
export function getStem(path) {
  return path.replace(/^.*\/|\.[^./]*$/g, "");
}

/** @param {string} recordingName @param {string} format */
export function getExportName(recordingName, format) {
  return `${getStem(recordingName)}.${format === "textgrid" ? "TextGrid" : format}`;
}
