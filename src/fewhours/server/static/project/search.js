// Keyword search in the audio of all recordings.

import { createBox, createButton, createElement, createHint } from "../common/dom.js";
import { formatCount, formatTime } from "../common/format.js";
import { getEditorUrl } from "../common/router.js";

/** @import {Hit} from "./api.js" */
/** @import {JobMonitor} from "./job-monitor.js" */

/** @param {JobMonitor} jobs @param {AbortSignal} signal */
export function createSearchPanel(jobs, signal) {
  const input = createElement("input", {
    dir: "auto",
    className: "spacer",
    ariaLabel: "Words to search for",
  });
  const status = Object.assign(createHint(""), { role: "status" });
  const list = createElement("ul", { className: "findings" });

  const startSearch = async () => {
    const queries = input.value.split(/[,،、，]/).flatMap((query) => query.trim() || []);
    if (queries.length) await jobs.startJob("search", null, { queries });
  };
  const showHits = () => {
    const { hits } = jobs;
    status.textContent = hits
      ? `${formatCount(hits.length, "result")}, the most likely first.`
      : "Finds words in the audio, also where nothing is transcribed. Separate them with commas; end a stem with *.";
    list.replaceChildren(...(hits ?? []).map(renderHit));
  };
  input.onkeydown = (event) => (event.key === "Enter" && !event.isComposing ? startSearch() : undefined);
  jobs.addEventListener("change", showHits, { signal });
  showHits();
  return createBox("content", createBox("group", input, createButton("Search", startSearch)), status, list);
}

/** @param {Hit} hit */
function renderHit({ recording_id: id, recording_name: name, start, score, text }) {
  const link = createElement(
    "a",
    { href: getEditorUrl(id, { time: String(start) }) },
    createElement("bdi", {}, name),
    `, ${formatTime(start)}`,
  );
  return createElement("li", {}, link, createElement("bdi", {}, text), ` (score ${score.toFixed(2)})`);
}
