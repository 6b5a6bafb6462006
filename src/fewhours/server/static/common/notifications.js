// Error messages, screen reader announcements and modal dialogs.

import { createBox, createButton, createElement, getElement } from "./dom.js";

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export function showError(error) {
  const message = createElement("span", {}, getErrorMessage(error));
  getElement("alert").replaceChildren(message, createButton("Dismiss", clearError));
}

export function clearError() {
  getElement("alert").replaceChildren();
}

/** Display every error that an event handler throws. */
export function showUncaughtErrors() {
  addEventListener("unhandledrejection", (event) => {
    event.preventDefault();
    if (event.reason?.name !== "AbortError") showError(event.reason);
  });
  addEventListener("error", (event) => event.error && showError(event.error));
}

/** @param {string} text */
export function announce(text) {
  getElement("announcement").textContent = text;
}

/**
 * Resolve to the key of the button that was pressed, or to "" after Escape.
 * @param {string} title @param {Node[]} content @param {Record<string, string>} buttonLabels
 * @returns {Promise<string>}
 */
export function showDialog(title, content, buttonLabels = { close: "Close" }) {
  // The heading takes the focus, so that a user who is still typing cannot press a button by accident.
  const heading = createElement("h2", { tabIndex: -1, autofocus: true }, title);
  const dialog = createElement("dialog", { ariaLabel: title }, heading, ...content);
  const buttons = Object.entries(buttonLabels).map(([key, label]) =>
    createButton(label, () => dialog.close(key)),
  );
  dialog.append(createBox("actions", ...buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** Resolve to the key of the chosen option, or to "". @param {string} title @param {Record<string, string>} options */
export function showMenu(title, options, hint = "") {
  const buttons = Object.entries(options).map(([key, label]) =>
    createButton(label, () => menu.closest("dialog")?.close(key)),
  );
  const menu = createBox("menu", ...buttons);
  return showDialog(title, [createElement("p", { className: "hint" }, hint), menu], { "": "Cancel" });
}

/** @param {string} state @param {string} text */
export function showSaveState(state, text) {
  const element = getElement("save-state");
  element.dataset.state = state;
  element.textContent = text;
}
