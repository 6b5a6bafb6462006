// The contents of the project page's sections.

import { createButton, createElement, createHint, createTable } from "../common/dom.js";
import { formatCount, formatDate, formatTime } from "../common/format.js";
import { getEditorUrl } from "../common/router.js";
import { createErrorChart } from "./chart.js";
import { replaceSettingNames } from "./forms.js";

/** @import {Alphabet, Finding, Model, Project, Recording, WrittenText} from "./api.js" */

/** @param {Project} project @param {(recordingId: string) => unknown} startDraft */
export function renderRecordings({ recordings, has_model: hasModel }, startDraft) {
  const rows = recordings.map((recording) => {
    const { id, name, duration_seconds: duration, verified_fraction: fraction } = recording;
    const draftLabel = hasModel ? "Draft" : "Find speech";
    const isUndrafted = recording.needs_speech_detection || (hasModel && recording.empty_count > 0);
    return createElement(
      "li",
      {},
      createElement("a", { href: getEditorUrl(id), dir: "auto" }, name),
      isUndrafted && !recording.error
        ? createButton(draftLabel, () => startDraft(id), { ariaLabel: `${draftLabel}: ${name}` })
        : createElement("progress", { value: fraction, ariaHidden: "true" }),
      recording.error
        ? createElement("p", { className: "error" }, replaceSettingNames(recording.error.message))
        : createHint(
            [duration && formatTime(duration), ...describeSegments(recording)].filter(Boolean).join(" · "),
          ),
      createHint(`${Math.floor(fraction * 100)}% verified`),
    );
  });
  if (!rows.length)
    return [
      createElement(
        "p",
        { className: "placeholder" },
        "Drop recordings here, with their ELAN files if you have any.",
      ),
    ];
  return [createElement("ul", { className: "recordings" }, ...rows)];
}

/** @param {Recording} recording */
function describeSegments(recording) {
  const { draft_count: draftCount, empty_count: emptyCount, tier_names: tierNames } = recording;
  return [
    formatCount(recording.segment_count, "segment"),
    draftCount && `${draftCount} to correct`,
    emptyCount && `${emptyCount} empty`,
    tierNames.length && `${tierNames.length === 1 ? "tier" : "tiers"} ${tierNames.join(", ")}`,
  ];
}

/** @param {WrittenText[]} texts @param {(name: string) => unknown} removeText */
export function renderTexts(texts, removeText) {
  const rows = texts.map(({ name, word_count: wordCount, error }) =>
    createElement(
      "li",
      {},
      createElement("bdi", {}, name),
      createButton("Remove", () => removeText(name), { ariaLabel: `Remove: ${name}` }),
      error ? createElement("p", { className: "error" }, error) : createHint(formatCount(wordCount, "word")),
    ),
  );
  const hint =
    "Stories, books or other plain text in the same spelling teach the model more words, and need no recording.";
  return [rows.length ? createElement("ul", { className: "recordings" }, ...rows) : createHint(hint)];
}

/** @param {Alphabet | null} alphabet @param {boolean} isCurrent */
export function renderAlphabet(alphabet, isCurrent) {
  if (!alphabet) return [createHint("The alphabet is inferred from the verified segments.")];
  const hint = isCurrent
    ? "Dropped characters are not learned as letters. If one is a letter, list all such marks under Settings."
    : "This does not include the latest changes yet.";
  return [
    ...renderCharacters("Letters", alphabet.character_counts),
    ...renderCharacters(
      "Marks that are letters",
      alphabet.letter_marks.map((mark) => [mark]),
    ),
    ...renderCharacters("Dropped characters", alphabet.dropped_counts),
    createHint(hint),
  ];
}

/** @param {string} title @param {[string, number?][]} counts */
function renderCharacters(title, counts) {
  if (!counts.length) return [];
  const items = counts.map(([character, count]) =>
    createElement(
      "li",
      {},
      createElement("bdi", {}, character),
      count ? createElement("small", {}, ` ${count.toLocaleString("en")}`) : "",
    ),
  );
  const list = createElement("ul", { className: "alphabet", ariaLabel: title }, ...items);
  return [createElement("h3", {}, title), list];
}

/** @param {Model[]} models */
export function renderModels(models) {
  if (!models.length)
    return [createHint("No model is trained yet. Training uses only the segments that you have verified.")];
  const rows = models.map((model, index) => [
    createElement(
      "span",
      { title: formatDate(model.time) },
      createReportLink(`Model ${index + 1}`, `/api/models/${encodeURIComponent(model.id)}/report`),
      model.is_current ? " (in use)" : "",
    ),
    model.training_minutes.toFixed(1),
    ...[model.test_wer, model.test_cer].map((rate) => `${rate.toFixed(1)}%`),
  ]);
  return [
    createErrorChart(models),
    createTable(["Report", "Minutes", "Word errors", "Character errors"], rows),
    ...renderForecast(models.find((model) => model.is_current)?.forecast),
    createHint("Every model is measured on the same test segments, which are never used for training."),
  ];
}

/** @param {Model["forecast"] | undefined} forecast */
function renderForecast(forecast) {
  if (!forecast) return [];
  const [minutes, wer, low, high] = [forecast.training_minutes, forecast.wer, ...forecast.interval].map(
    Math.round,
  );
  const text = `With twice the training speech (${formatCount(minutes, "minute")}), expect about ${wer}% word errors`;
  return [createElement("p", {}, `${text} (95% interval: ${low}% to ${high}%).`)];
}

/** @param {Project} project */
export function renderSelection({ recordings, selected_counts: counts }) {
  const items = recordings
    .filter(({ id }) => counts[id])
    .map(({ id, name }) => {
      const link = createElement("a", { href: getEditorUrl(id, { selection: "1" }), dir: "auto" }, name);
      return createElement("li", {}, link, `${formatCount(counts[id], "segment")} left`);
    });
  const hint = "A sample from all recordings covers more speakers and topics than one recording does.";
  return [items.length ? createElement("ul", { className: "findings" }, ...items) : createHint(hint)];
}

/** @param {Finding[]} findings @param {boolean} isCurrent @param {Project} project */
export function renderFindings(
  findings,
  isCurrent,
  { warnings, recordings, verified_minutes: verifiedMinutes },
) {
  const namesById = new Map(recordings.map(({ id, name }) => [id, name]));
  const items = findings.map(({ severity, message, recording_id: id, segment_id: segmentId, start }) => {
    const item = createElement("li", { className: severity }, replaceSettingNames(message));
    if (!id) return item;
    const href = getEditorUrl(id, { segment: segmentId ?? "", time: String(start ?? 0) });
    item.prepend(
      createElement(
        "a",
        { href },
        createElement("bdi", {}, namesById.get(id) ?? id),
        start === null ? "" : `, ${formatTime(start)}`,
      ),
    );
    return item;
  });
  items.unshift(
    ...warnings.map((warning) => createElement("li", { className: "warning" }, replaceSettingNames(warning))),
  );
  const list = createElement("ul", { className: "findings" }, ...items);
  if (!verifiedMinutes) return [list, createHint("Verified segments are checked for likely mistakes.")];
  if (!isCurrent) return [createHint("The latest edits have not been checked yet."), list];
  return [
    items.length ? list : createHint("No problem was found."),
    createReportLink("Corpus report", "/api/corpus-report"),
  ];
}

/** @param {string} label @param {string} href */
function createReportLink(label, href) {
  return createElement("a", { href, target: "_blank" }, label);
}
