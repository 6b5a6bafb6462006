// The dialogs for a project's settings and for linking recordings.

import { createElement, createField, createHint } from "../common/dom.js";
import { requestJson } from "../common/http.js";
import { getErrorMessage, showDialog, showError } from "../common/notifications.js";

const MAX_LISTED_WARNINGS = 10;
const NO_LETTERS = "none";
const LANGUAGE_HINT = "The language's ISO 639 code, such as qvi or ml. If it has none, enter qaa.";
/** The label of the field for each parameter of the library. @type {Record<string, string>} */
const SETTING_LABELS = {
  language: "Language code",
  letters: "Marks that are letters",
  tiers: "Transcription tiers",
};

/** Replace each backticked parameter that is a setting with its field. @param {string} message */
export function replaceSettingNames(message) {
  return message.replace(/`([a-z_]+)`/g, (match, name) =>
    SETTING_LABELS[name] ? `“${SETTING_LABELS[name]}” in Settings` : match,
  );
}

/**
 * Show a form until `submit` succeeds or the user cancels.
 * @param {string} title @param {string} submitLabel
 * @param {{label: string, value: string, hint: string}[]} fields
 * @param {(values: string[]) => Promise<unknown>} submit
 */
async function showForm(title, submitLabel, fields, submit) {
  const inputs = fields.map(({ value }) => createElement("input", { value, dir: "auto", spellcheck: false }));
  const errorMessage = createElement("p", { className: "error", role: "alert" });
  const content = fields.flatMap(({ label, hint }, index) => [
    createField(label, inputs[index]),
    createHint(hint),
  ]);
  for (const input of inputs) {
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      input.closest("dialog")?.close("submit");
    };
  }
  while (await showDialog(title, [...content, errorMessage], { "": "Cancel", submit: submitLabel })) {
    try {
      return await submit(inputs.map((input) => input.value.trim()));
    } catch (error) {
      errorMessage.textContent = getErrorMessage(error);
    }
  }
}

/** @param {import("./api.js").Settings} settings */
export function showSettings(settings) {
  const fields = [
    { label: SETTING_LABELS.language, value: settings.language ?? "", hint: LANGUAGE_HINT },
    {
      label: SETTING_LABELS.letters,
      value: settings.letters === "" ? NO_LETTERS : [...(settings.letters ?? "")].join(" "),
      hint: `All punctuation marks, symbols and digits that your spelling uses as letters, such as ' for a glottal stop, separated by spaces; or the word ${NO_LETTERS}. Leave this empty to detect them. A change needs a full training.`,
    },
    {
      label: "Character buttons",
      value: settings.characters.join(" "),
      hint: "Characters that your keyboard lacks, separated by spaces. Those in your transcripts are added automatically.",
    },
    {
      label: SETTING_LABELS.tiers,
      value: settings.tiers.join(", "),
      hint: "ELAN tier names, separated by commas; tx also selects tx@Ana and tx@Ben. Leave this empty to detect them.",
    },
    {
      label: "Model for the first drafts",
      value: settings.draft_model ?? "",
      hint: "The directory of a model that you already have. It is optional.",
    },
  ];
  return showForm("Settings", "Save", fields, ([language, letters, characters, tiers, draftModel]) =>
    requestJson("/api/project", "PATCH", {
      language: language || null,
      letters: letters.toLowerCase() === NO_LETTERS ? "" : letters || null,
      characters: characters.split(/\s+/).filter(Boolean),
      tiers: tiers.split(/\s*,\s*/).filter(Boolean),
      draft_model: draftModel || null,
    }),
  );
}

export function showLanguageForm() {
  const fields = [{ label: SETTING_LABELS.language, value: "", hint: LANGUAGE_HINT }];
  return showForm("Which language is spoken?", "Save", fields, ([language]) =>
    requestJson("/api/project", "PATCH", { language: language || null }),
  );
}

/** @param {string} name */
export async function showTextRemovalDialog(name) {
  const hint = createHint("This deletes the project's copy. The file that you added it from is not changed.");
  if (await showDialog(`Remove ${name}?`, [hint], { "": "Cancel", remove: "Remove" }))
    await requestJson(`/api/texts/${encodeURIComponent(name)}`, "DELETE");
}

export function showLinkForm() {
  const hint = "Paste the path of a recording, or of a directory of recordings. Nothing is copied.";
  return showForm("Link recordings", "Link", [{ label: "Path", value: "", hint }], async ([path]) => {
    /** @type {{warnings: string[]}} */
    const { warnings } = await requestJson("/api/links", "POST", { path });
    if (!warnings.length) return;
    const summary = `${warnings.length} of the files or rows could not be read. Correct them and relink.`;
    showError([summary, ...warnings.slice(0, MAX_LISTED_WARNINGS)].join("\n"));
  });
}

/** @param {(minutes: number) => Promise<unknown>} startSelection */
export function showSelectionForm(startSelection) {
  const hint =
    "The speech that is not verified is sampled evenly from all recordings, and drafted if there is a model.";
  return showForm(
    "Select what to transcribe",
    "Start",
    [{ label: "Minutes of speech", value: "10", hint }],
    async ([value]) => {
      const minutes = Number(value.replace(",", "."));
      if (!(minutes > 0)) throw new Error("The minutes of speech must be a number greater than 0.");
      await startSelection(minutes);
    },
  );
}

/** @param {(speakerCount: number | null) => Promise<unknown>} startDiarization */
export function showSpeakerForm(startDiarization) {
  const hint =
    "Leave this empty to estimate it. Only segments without a speaker are labeled, with the names that you have already given.";
  return showForm(
    "Find the speakers",
    "Start",
    [{ label: "Number of speakers", value: "", hint }],
    async ([count]) => {
      if (!/^\d*$/.test(count)) throw new Error("The number of speakers must be a whole number.");
      await startDiarization(count ? Number(count) : null);
    },
  );
}
