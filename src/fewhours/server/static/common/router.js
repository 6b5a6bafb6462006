// Hash routing.

import { createBox, createElement, getElement } from "./dom.js";
import { clearError, getErrorMessage } from "./notifications.js";

/** @param {string} id @param {Record<string, string>} parameters */
export function getEditorUrl(id, parameters = {}) {
  return `#/recordings/${encodeURIComponent(id)}?${new URLSearchParams(parameters)}`;
}

/**
 * Call `showPage` now and after each navigation. Its `signal` aborts when the user leaves that page.
 * @param {(recordingId: string | null, parameters: URLSearchParams, signal: AbortSignal) => Promise<void>} showPage
 */
export function startRouter(showPage) {
  let controller = new AbortController();
  const handleNavigation = async () => {
    controller.abort();
    controller = new AbortController();
    const { signal } = controller;
    const [, id, query] = location.hash.match(/^#\/recordings\/([^?]+)\??(.*)/) ?? [];
    clearError();
    const hint = id ? "Opening the recording. The first time takes several seconds per hour." : "Loading…";
    setPage("", createBox("placeholder", hint));
    try {
      await showPage(id ? decodeURIComponent(id) : null, new URLSearchParams(query), signal);
    } catch (error) {
      if (signal.aborted) return;
      setPage("", createElement("p", { className: "placeholder", role: "alert" }, getErrorMessage(error)));
    }
  };
  addEventListener("hashchange", handleNavigation);
  handleNavigation();
}

/** @param {string} title @param {HTMLElement} content */
export function setPage(title, content) {
  document.title = title ? `${title} · fewhours` : "fewhours";
  getElement("title").textContent = title;
  getElement("main").replaceChildren(content);
}
