"use strict";

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const collator = new Intl.Collator(undefined, { numeric: true });
const MIN_SIMILARITY = 0.5;

for (const table of queryAll("table:has(th)")) {
  const headers = queryAll("th", table);
  const initialRows = queryAll("tbody tr", table);
  for (const cell of queryAll("td.number, td.labeled", table)) cell.dataset.label = headers[cell.cellIndex].textContent;
  for (const button of queryAll("th button", table)) {
    button.addEventListener("click", () => sortTable(table, button.parentElement, initialRows));
  }
}

/** Sort by the column of `header`. Ties keep the order of `initialRows`, which decided what audio is embedded. */
function sortTable(table, header, initialRows) {
  const isNumeric = header.classList.contains("number");
  const previousOrder = header.getAttribute("aria-sort");
  const isDescending = previousOrder ? previousOrder === "ascending" : isNumeric;
  for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  const compareRows = (...rows) => {
    const [first, second] = rows.map((row) => row.cells[header.cellIndex]);
    return "value" in first.dataset
      ? first.dataset.value - second.dataset.value
      : collator.compare(first.textContent, second.textContent);
  };
  const sign = isDescending ? -1 : 1;
  table.tBodies[0].append(...initialRows.toSorted((first, second) => sign * compareRows(first, second)));
}

const foldCase = (text) => text.normalize("NFKC").toLowerCase();
const removePunctuation = (text) => text.replace(/[^\p{L}\p{M}\p{N}]/gu, "");

function collectTrigrams(text) {
  const characters = [...removePunctuation(text)];
  return new Set(characters.slice(2).map((last, index) => characters[index] + characters[index + 1] + last));
}

/** Return the Dice coefficient of two sets, from 0 to 1. */
function computeSimilarity(first, second) {
  return (2 * [...first].filter((item) => second.has(item)).length) / (first.size + second.size || 1);
}

function listFields(row) {
  const cells = queryAll("td:not(.number)", row);
  return cells.flatMap((cell) => foldCase(cell.dataset.search ?? cell.textContent).split("\t"));
}

function findExactRows(rows, query) {
  const normalize = removePunctuation(query) ? removePunctuation : (text) => text;
  const substring = normalize(query);
  return rows.filter((row) => listFields(row).some((field) => normalize(field).includes(substring)));
}

/** A line from the user's file may have other columns, notes or spellings that normalization has removed. */
function findSimilarRows(rows, query) {
  const queryFields = [query, ...query.split(/[\t,|]/)].map(collectTrigrams);
  const scores = rows.map((row) => {
    const fields = listFields(row).map(collectTrigrams);
    // The sum favors the row that matches in both its id and its text.
    const similarities = fields.map((field) => Math.max(...queryFields.map((part) => computeSimilarity(part, field))));
    return similarities.filter((value) => value >= MIN_SIMILARITY).reduce((sum, value) => sum + value, 0);
  });
  const maxScore = scores.reduce((first, second) => Math.max(first, second), 0);
  return rows.filter((_, index) => maxScore > 0 && scores[index] >= 0.95 * maxScore);
}

for (const section of queryAll(".filterable")) {
  const rows = queryAll("tbody tr", section);
  section.querySelector("input").addEventListener("input", (event) => {
    const query = foldCase(event.target.value).trim();
    const exactRows = findExactRows(rows, query);
    const matches = new Set(exactRows.length ? exactRows : findSimilarRows(rows, query));
    for (const row of rows) row.hidden = !matches.has(row);
    let message = query ? `Matching rows: ${matches.size} of ${rows.length}.` : "";
    if (query && !exactRows.length) {
      message = matches.size ? "No exact match. The most similar rows are shown." : "No row matches.";
      if ("truncated" in section.dataset) message += ` This table has only ${rows.length} of the rows.`;
    }
    section.querySelector("[role=status]").textContent = message;
  });
}

for (const tab of queryAll("nav button")) {
  tab.addEventListener("click", () => {
    for (const other of queryAll("nav button")) other.setAttribute("aria-pressed", other === tab);
    for (const system of queryAll(".system")) system.hidden = system.dataset.system !== tab.dataset.system;
  });
}

const players = new Map(queryAll("audio").map((player) => [player.dataset.clip, player]));
for (const button of queryAll(".play-button")) {
  const player = players.get(button.dataset.clip);
  for (const eventName of ["play", "pause"]) {
    player.addEventListener(eventName, () => button.setAttribute("aria-pressed", !player.paused));
  }
  button.addEventListener("click", () => {
    const shouldPlay = player.paused;
    for (const other of players.values()) other.pause();
    player.currentTime = 0;
    // Starting another clip before this one has loaded rejects the promise, which is not an error.
    if (shouldPlay) player.play().catch(() => {});
  });
}
