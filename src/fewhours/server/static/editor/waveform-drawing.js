// Canvas rendering of the waveform and of the overview of the whole recording.

import { formatTime } from "../common/format.js";
import { getState } from "./segments.js";

/** @import {Segment} from "./segments.js" */
/** @typedef {{start: number, duration: number}} Viewport The visible time range. */

const PEAKS_PER_SECOND = 100;
const RULER_HEIGHT = 18;
const MIN_TICK_SPACING = 70;
const TICK_INTERVALS_SECONDS = [1, 2, 5, 10, 30, 60, 300, 1800];
// A canvas cannot resolve light-dark(), so editor.css assigns the theme's colors to these properties.
const COLOR_PROPERTIES = {
  wave: "color",
  empty: "color",
  draft: "border-top-color",
  verified: "border-bottom-color",
  active: "border-left-color",
  playhead: "border-right-color",
};

/** @param {HTMLCanvasElement} canvas @param {Viewport} viewport */
function prepareCanvas(canvas, viewport) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const style = getComputedStyle(canvas);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [pixelWidth, pixelHeight] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
  }
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  /** @param {keyof typeof COLOR_PROPERTIES} name */
  const setColor = (name, opacity = 1) => {
    context.fillStyle = style.getPropertyValue(COLOR_PROPERTIES[name]);
    context.globalAlpha = opacity;
  };
  /** @param {number} time */
  const getX = (time) => ((time - viewport.start) / viewport.duration) * width;
  return { context, width, height, setColor, getX };
}

/**
 * @param {HTMLCanvasElement} canvas @param {Viewport} viewport @param {Uint8Array} peaks
 * @param {Segment[]} segments The visible segments. @param {string | undefined} activeId @param {number} time
 */
export function drawWaveform(canvas, viewport, peaks, segments, activeId, time) {
  const { context, width, height, setColor, getX } = prepareCanvas(canvas, viewport);
  const waveHeight = height - RULER_HEIGHT;
  for (const segment of segments) {
    const isActive = segment.id === activeId;
    const [left, right] = [getX(segment.start), getX(segment.end)];
    setColor(isActive ? "active" : getState(segment), isActive ? 0.18 : 0.1);
    context.fillRect(left, 0, right - left, waveHeight);
    context.globalAlpha = isActive ? 1 : 0.5;
    for (const x of [left, right]) {
      context.fillRect(x - 0.5, 0, 1, waveHeight);
      if (isActive) context.fillRect(x - 3, waveHeight / 2 - 14, 6, 28);
    }
    setColor(getState(segment));
    context.fillRect(left, waveHeight - 3, right - left, 3);
  }
  setColor("wave", 0.8);
  const firstPeak = viewport.start * PEAKS_PER_SECOND;
  const peaksPerPixel = (viewport.duration * PEAKS_PER_SECOND) / width;
  for (let x = 0; x < width; x++) {
    const position = firstPeak + x * peaksPerPixel;
    let peak = 0;
    for (let index = Math.floor(position); index < position + peaksPerPixel; index++) {
      peak = Math.max(peak, peaks[index] ?? 0);
    }
    // The exponent keeps quiet speech visible in a recording that also has loud noises.
    const barHeight = (peak / 255) ** 0.6 * (waveHeight - 12) + 1;
    context.rect(x, (waveHeight - barHeight) / 2, 1, barHeight);
  }
  context.fill();
  setColor("wave");
  context.font = "11px system-ui, sans-serif";
  const interval =
    TICK_INTERVALS_SECONDS.find((seconds) => (seconds / viewport.duration) * width >= MIN_TICK_SPACING) ??
    3600;
  for (let tick = Math.ceil(viewport.start / interval) * interval; getX(tick) < width; tick += interval) {
    context.fillRect(getX(tick), waveHeight, 1, 5);
    context.fillText(formatTime(tick), getX(tick) + 4, height - 4);
  }
  setColor("playhead");
  context.fillRect(getX(time) - 1, 0, 2, height);
}

/** @param {HTMLCanvasElement} canvas @param {Viewport} viewport @param {Segment[]} segments @param {number} duration */
export function drawOverview(canvas, viewport, segments, duration) {
  const { context, height, setColor, getX } = prepareCanvas(canvas, { start: 0, duration });
  for (const state of /** @type {const} */ (["verified", "empty", "draft"])) {
    setColor(state, 0.8);
    let drawnUntil = 0;
    for (const segment of segments) {
      const right = Math.ceil(getX(segment.end));
      if (right <= drawnUntil || getState(segment) !== state) continue;
      const left = Math.max(Math.floor(getX(segment.start)), drawnUntil);
      context.fillRect(left, height / 2 - 2, right - left, 4);
      drawnUntil = right;
    }
  }
  setColor("active", 0.28);
  context.fillRect(getX(viewport.start), 0, Math.max(getX(viewport.duration), 4), height);
}
