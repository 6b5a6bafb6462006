// Playback of time ranges.

import { createElement } from "../common/dom.js";
import { showError } from "../common/notifications.js";

// The audio element's timeupdate event is too infrequent to stop at the end of a word.
const TICK_INTERVAL_MS = 20;

/** Dispatches "tick" whenever the position or the playing state changes. */
export class Player extends EventTarget {
  /** @type {{start: number, end: number, isLooped: boolean} | null} */
  #range = null;
  #timerId = 0;

  /** @param {string} url @param {AbortSignal} signal */
  constructor(url, signal) {
    super();
    this.audio = createElement("audio", { src: url, preload: "auto" });
    for (const type of ["play", "pause", "seeking"]) {
      this.audio.addEventListener(type, () => this.#handleTick(), { signal });
    }
    const reportFailure = () => showError("The audio could not be loaded. Press Play to try again.");
    this.audio.addEventListener("error", reportFailure, { signal });
    signal.addEventListener("abort", () => {
      clearTimeout(this.#timerId);
      this.audio.removeAttribute("src");
      this.audio.load();
    });
  }

  get time() {
    return this.audio.currentTime;
  }

  get isPlaying() {
    return !this.audio.paused;
  }

  /** @param {number} start @param {number} end @param {boolean} isLooped @param {number} time The first position. */
  playRange(start, end, isLooped = false, time = start) {
    if (this.audio.error) this.audio.load();
    this.#range = { start, end, isLooped };
    this.audio.currentTime = Math.max(time, 0);
    // A later call rejects this promise, and the error event reports a failure to load.
    this.audio.play().catch(() => {});
  }

  pausePlayback() {
    this.#range = null;
    this.audio.pause();
  }

  /** @param {number} time */
  seekTo(time) {
    this.pausePlayback();
    this.audio.currentTime = Math.max(time, 0);
    this.#handleTick();
  }

  /** @param {number} rate */
  setRate(rate) {
    this.audio.defaultPlaybackRate = rate;
    this.audio.playbackRate = rate;
  }

  #handleTick() {
    clearTimeout(this.#timerId);
    const range = this.#range;
    if (range && (this.time >= range.end || this.audio.ended)) {
      if (range.isLooped && range.start < this.audio.duration) this.playRange(range.start, range.end, true);
      else this.pausePlayback();
    }
    this.dispatchEvent(new Event("tick"));
    if (this.isPlaying) this.#timerId = setTimeout(() => this.#handleTick(), TICK_INTERVAL_MS);
  }
}
