// The waveform's viewport and its pointer and keyboard input.

import { createBox, createElement, createToolButton } from "../common/dom.js";
import { formatTime } from "../common/format.js";
import { clampBoundary, updateSegment } from "./operations.js";
import { clampValue } from "./segments.js";
import { drawOverview, drawWaveform } from "./waveform-drawing.js";

/** @import {Editor} from "./editor.js" */
/** @import {Segment} from "./segments.js" */

const MIN_DRAG_PIXELS = 4;
const MAX_VIEWPORT_SECONDS = 600;
const SEEK_STEPS_SECONDS = new Map([
  ["ArrowLeft", -0.1],
  ["ArrowRight", 0.1],
  ["ArrowDown", -5],
  ["ArrowUp", 5],
]);

export class Waveform {
  #canvas = createElement("canvas", {
    className: "wave",
    tabIndex: 0,
    role: "slider",
    ariaLabel: "Playhead",
  });
  #overview = createElement("canvas", { className: "overview", ariaHidden: "true" });
  #viewport = { start: 0, duration: 20 };
  /** The segment as it would be if the current drag ended now. @type {Segment | undefined} */
  #preview;
  #frameId = 0;
  #editor;
  #peaks;

  /** @param {Editor} editor @param {Uint8Array} peaks */
  constructor(editor, peaks) {
    this.#editor = editor;
    this.#peaks = peaks;
    const { transcript, player, list, signal } = editor;
    const zoomButtons = createBox(
      "zoom",
      createToolButton("−", () => this.#zoomViewport(1.5), { ariaLabel: "Zoom out" }),
      createToolButton("+", () => this.#zoomViewport(1 / 1.5), { ariaLabel: "Zoom in" }),
    );
    this.element = createBox("waveform", this.#canvas, this.#overview, zoomButtons);
    this.#canvas.ariaValueMax = String(transcript.duration);
    this.#setViewport(0, clampValue(innerWidth / 60, 10, 30));
    const requestDraw = () => this.#requestDraw();
    const resizeObserver = new ResizeObserver(requestDraw);
    resizeObserver.observe(this.#canvas);
    signal.addEventListener("abort", () => resizeObserver.disconnect());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", requestDraw, { signal });
    transcript.addEventListener("change", requestDraw);
    list.addEventListener("activate", () => editor.segment && this.#revealRange(editor.segment));
    player.addEventListener("tick", () => this.#revealRange({ start: player.time, end: player.time }));
    this.#addInputHandlers();
  }

  #addInputHandlers() {
    const { transcript, player } = this.#editor;
    const canvas = this.#canvas;
    canvas.onmousedown = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => event.button === 0 && this.#startDrag(event);
    canvas.onpointermove = (event) => canvas.classList.toggle("resizing", Boolean(this.#findBoundary(event)));
    canvas.onkeydown = (event) => {
      const step = SEEK_STEPS_SECONDS.get(event.key);
      if (!step || event.altKey) return;
      event.preventDefault();
      player.seekTo(player.time + step);
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      const { start, duration } = this.#viewport;
      if (event.ctrlKey) this.#zoomViewport(Math.exp(clampValue(event.deltaY, -30, 30) / 100));
      else
        this.#setViewport(start + ((event.deltaX + event.deltaY) / canvas.clientWidth) * duration, duration);
    };
    this.#overview.onmousedown = canvas.onmousedown;
    this.#overview.onclick = (event) => {
      this.#editor.goToTime((event.offsetX / this.#overview.clientWidth) * transcript.duration);
    };
  }

  /** A drag moves a boundary, or else creates a segment. A click moves the playhead. @param {PointerEvent} downEvent */
  #startDrag(downEvent) {
    const editor = this.#editor;
    const boundary = this.#findBoundary(downEvent);
    const downTime = this.#getTime(downEvent);
    const controller = new AbortController();
    const options = { signal: controller.signal };
    this.#canvas.setPointerCapture(downEvent.pointerId);
    /** @param {PointerEvent} event */
    const updatePreview = (event) => {
      if (!this.#preview && Math.abs(event.clientX - downEvent.clientX) < MIN_DRAG_PIXELS) return;
      const time = this.#getTime(event);
      if (boundary) {
        const { segment, edge } = boundary;
        this.#preview = { ...segment, [edge]: clampBoundary(editor.transcript, segment, edge, time) };
      } else {
        const [start, end] = [Math.min(downTime, time), Math.max(downTime, time)];
        this.#preview = { id: "", start, end, text: "", speaker: null, is_draft: false, words: [] };
      }
      this.#requestDraw();
    };
    /** @param {PointerEvent} event */
    const endDrag = (event) => {
      const preview = this.#preview;
      const segment = editor.transcript.getSegment(preview?.id ?? "");
      controller.abort();
      this.#preview = undefined;
      this.#requestDraw();
      if (event.type === "pointercancel") return;
      if (!preview) editor.goToTime(downTime);
      else if (!boundary) editor.createSegment(preview.start, preview.end);
      else if (segment) {
        editor.transcript.applyEdit([updateSegment(segment, { [boundary.edge]: preview[boundary.edge] })]);
      }
    };
    this.#canvas.addEventListener("pointermove", updatePreview, options);
    this.#canvas.addEventListener("pointerup", endDrag, options);
    this.#canvas.addEventListener("pointercancel", endDrag, options);
  }

  /** Of two boundaries at one time, return that of the segment under the pointer. @param {PointerEvent} event */
  #findBoundary(event) {
    const time = this.#getTime(event);
    const tolerancePixels = event.pointerType === "touch" ? 18 : 7;
    const tolerance = (tolerancePixels / this.#canvas.clientWidth) * this.#viewport.duration;
    return this.#listVisibleSegments()
      .flatMap((segment) => [
        { segment, edge: /** @type {const} */ ("start"), distance: Math.abs(segment.start + 1e-4 - time) },
        { segment, edge: /** @type {const} */ ("end"), distance: Math.abs(segment.end - 1e-4 - time) },
      ])
      .sort((first, second) => first.distance - second.distance)
      .find(({ distance }) => distance <= tolerance);
  }

  /** @param {MouseEvent} event */
  #getTime(event) {
    const { left, width } = this.#canvas.getBoundingClientRect();
    return Math.max(this.#viewport.start + ((event.clientX - left) / width) * this.#viewport.duration, 0);
  }

  #listVisibleSegments() {
    const { start, duration } = this.#viewport;
    return this.#editor.transcript.segments.filter(
      (segment) => segment.end > start && segment.start < start + duration,
    );
  }

  /** @param {{start: number, end: number}} range */
  #revealRange({ start, end }) {
    const { start: viewportStart, duration } = this.#viewport;
    const isVisible = start >= viewportStart && end <= viewportStart + duration;
    this.#setViewport(isVisible || this.#preview ? viewportStart : start - duration / 10, duration);
  }

  /** The playhead keeps its position on the screen. @param {number} factor */
  #zoomViewport(factor) {
    const { start, duration } = this.#viewport;
    const anchor = clampValue(this.#editor.player.time, start, start + duration);
    const newDuration = clampValue(duration * factor, 1, MAX_VIEWPORT_SECONDS);
    this.#setViewport(anchor - ((anchor - start) * newDuration) / duration, newDuration);
  }

  /** @param {number} start @param {number} requestedDuration */
  #setViewport(start, requestedDuration) {
    const totalDuration = this.#editor.transcript.duration || 1;
    const duration = Math.min(requestedDuration, totalDuration);
    this.#viewport = { start: clampValue(start, 0, totalDuration - duration), duration };
    this.#requestDraw();
  }

  #requestDraw() {
    this.#frameId ||= requestAnimationFrame(() => {
      this.#frameId = 0;
      const { transcript, player, segment: activeSegment } = this.#editor;
      const preview = this.#preview;
      const segments = this.#listVisibleSegments().filter((segment) => segment.id !== preview?.id);
      if (preview) segments.push(preview);
      drawWaveform(
        this.#canvas,
        this.#viewport,
        this.#peaks,
        segments,
        (preview ?? activeSegment)?.id,
        player.time,
      );
      drawOverview(this.#overview, this.#viewport, transcript.segments, transcript.duration);
      // A screen reader would speak over the audio if the value changed during playback.
      if (player.isPlaying) return;
      this.#canvas.ariaValueNow = player.time.toFixed(1);
      this.#canvas.ariaValueText = `${formatTime(player.time)}.${Math.floor(player.time * 10) % 10}`;
    });
  }
}
