// The dialogs for edits that could not be saved as they were.

import { createBox, createElement, createHint } from "../common/dom.js";
import { showDialog } from "../common/notifications.js";

/** @import {Fields} from "../editor/segments.js" */

/**
 * Show both versions of each segment, and resolve to whether the user keeps this tab's.
 * @param {{ours: Fields | null, current: Fields | null}[]} conflicts
 */
export async function askAboutConflicts(conflicts) {
  const content = [
    createHint("ELAN or another tab changed what you edited. Choose which version to keep."),
    ...conflicts.map(({ ours, current }) =>
      createBox("comparison", describeVersion("Mine", ours), describeVersion("Theirs", current)),
    ),
  ];
  let choice = "";
  while (!choice)
    choice = await showDialog("Conflicting edits", content, { theirs: "Keep theirs", ours: "Keep mine" });
  return choice === "ours";
}

/** Resolve to whether the user discards the edit. @param {string} message @param {{after: Fields | null}[]} changes */
export async function showRejectedEdit(message, changes) {
  const content = [
    createElement("p", {}, message),
    ...changes.map(({ after }) => describeVersion("Your edit", after)),
  ];
  const choice = await showDialog("This edit cannot be saved", content, {
    retry: "Try again",
    discard: "Discard this edit",
  });
  return choice === "discard";
}

/** @param {string} title @param {Fields | null} fields */
function describeVersion(title, fields) {
  const details = fields && `${fields.start.toFixed(2)}–${fields.end.toFixed(2)} s ${fields.speaker ?? ""}`;
  return createBox(
    "version",
    createElement("h3", {}, title),
    createElement("p", { dir: "auto" }, fields?.text ?? ""),
    createHint(details ?? "The segment is deleted."),
  );
}
