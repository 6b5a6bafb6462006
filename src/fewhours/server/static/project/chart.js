// The chart of test error rates against minutes of training audio.

/** @import {Model} from "./api.js" */

const [WIDTH, HEIGHT] = [360, 210];
const [LEFT, RIGHT, TOP, BOTTOM] = [40, 345, 28, 170];
const SERIES = /** @type {const} */ ([
  ["test_wer", "Word errors"],
  ["test_cer", "Character errors"],
]);

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** Return round tick values from 0 to at least `max`. @param {number} max */
function computeTicks(max) {
  const magnitude = 10 ** Math.floor(Math.log10(max / 4));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude * 5 >= max) ?? 10);
  return Array.from({ length: Math.ceil(max / step) + 1 }, (_, index) =>
    Number((index * step).toPrecision(6)),
  );
}

/** @param {Model[]} models */
export function createErrorChart(models) {
  const xTicks = computeTicks(Math.max(1, ...models.map((model) => model.training_minutes)));
  const yTicks = computeTicks(Math.max(5, ...models.flatMap((model) => [model.test_wer, model.test_cer])));
  /** @param {number} minutes */
  const getX = (minutes) => LEFT + ((RIGHT - LEFT) * minutes) / Math.max(...xTicks);
  /** @param {number} percent */
  const getY = (percent) => BOTTOM - ((BOTTOM - TOP) * percent) / Math.max(...yTicks);
  /** @param {number} x @param {number} y @param {string} text */
  const createLabel = (x, y, text, anchor = "middle") =>
    createSvgElement("text", { x, y, "text-anchor": anchor }, text);
  const series = SERIES.map(([key, label], index) => {
    const points = models.map((model) => [getX(model.training_minutes), getY(model[key])]);
    const legendX = LEFT + 4 + index * 110;
    /** @param {number[]} point */
    const createMarker = ([x, y]) =>
      createSvgElement("rect", { x: x - 3.5, y: y - 3.5, width: 7, height: 7, rx: index ? 0 : 4 });
    return createSvgElement(
      "g",
      { class: key },
      createSvgElement("polyline", { points: points.join(" ") }),
      ...[...points, [legendX, 8]].map(createMarker),
      createLabel(legendX + 9, 12, label, "start"),
    );
  });
  const description = "Error rates against minutes of training audio. The table below has the values.";
  return createSvgElement(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description },
    ...yTicks.map((tick) =>
      createSvgElement("line", { x1: LEFT, x2: RIGHT, y1: getY(tick), y2: getY(tick) }),
    ),
    ...yTicks.map((tick) => createLabel(LEFT - 6, getY(tick) + 4, `${tick}%`, "end")),
    ...xTicks.map((tick) => createLabel(getX(tick), BOTTOM + 16, String(tick))),
    createLabel((LEFT + RIGHT) / 2, HEIGHT - 5, "Transcribed minutes used for training"),
    ...series,
  );
}
