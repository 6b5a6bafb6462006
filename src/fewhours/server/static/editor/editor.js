// The editor's state, and the actions that its buttons and shortcuts call.

import { announce } from "../common/notifications.js";
import { insertSegment, mergeWithNext, splitSegment, updateSegment, updateText } from "./operations.js";
import { Player } from "./player.js";
import { SegmentList } from "./segment-list.js";
import { getState } from "./segments.js";
import { getTokens, getWordRange, isDoubtful } from "./tokens.js";

/** @import {Change, Segment} from "./segments.js" */
/** @import {Token} from "./tokens.js" */
/** @import {Transcript} from "./transcript.js" */

// A word's times span its CTC emissions, which start late and end early.
const WORD_MARGIN_SECONDS = 0.2;
const NEW_SEGMENT_SECONDS = 3;

export class Editor {
  /** "segment", "loop" or "continuous". */
  playMode = "segment";
  /** Whether moving to a segment or a word plays it. */
  isAutoplay = true;
  /** If there are any, accepting goes to the next unverified segment in these times. @type {number[][]} */
  selectedSpans = [];
  /** Where the user last placed the playhead; a split uses it. @type {number | undefined} */
  #chosenTime;

  /** @param {Transcript} transcript @param {string} audioUrl @param {AbortSignal} signal */
  constructor(transcript, audioUrl, signal) {
    this.transcript = transcript;
    this.signal = signal;
    this.player = new Player(audioUrl, signal);
    this.list = new SegmentList(transcript);
    this.list.addEventListener("activate", () => {
      this.#chosenTime = undefined;
    });
  }

  get segment() {
    return this.list.activeRow?.segment;
  }

  get caretOffset() {
    return this.list.activeRow?.field.selectionStart ?? 0;
  }

  playSegment(time = this.segment?.start ?? 0) {
    const { segment, playMode } = this;
    if (!segment || playMode === "continuous" || time < segment.start || time >= segment.end) {
      this.player.playRange(time, Infinity);
    } else {
      this.player.playRange(segment.start, segment.end, playMode === "loop", time);
    }
  }

  togglePlayback() {
    const { player, segment } = this;
    const { time } = player;
    const isInSegment = !segment || (segment.start <= time && time < segment.end - 0.05);
    if (player.isPlaying) player.pausePlayback();
    else if (isInSegment || this.playMode === "continuous" || this.#isAtChosenTime()) this.playSegment(time);
    else this.playSegment();
  }

  /** @param {Token} token */
  selectWord(token) {
    const { from, to } = getWordRange(token);
    if (this.segment) this.list.selectText(this.segment.id, from, to);
    if (!this.isAutoplay || this.player.isPlaying) return;
    this.player.playRange(token.start - WORD_MARGIN_SECONDS, token.end + WORD_MARGIN_SECONDS);
  }

  /** @param {number} time */
  goToTime(time) {
    const { segments } = this.transcript;
    const isInActiveSegment = this.segment && this.segment.start <= time && time < this.segment.end;
    const segment = segments.find(({ end }) => end > time) ?? segments.at(-1);
    if (segment && !isInActiveSegment) this.list.selectText(segment.id);
    this.player.seekTo(time);
    this.#chosenTime = time;
  }

  /** @param {number} step */
  goToAdjacentSegment(step) {
    const { segments } = this.transcript;
    const next = this.segment && segments[segments.indexOf(this.segment) + step];
    if (next) this.#goToSegment(next.id);
    else announce(step > 0 ? "This is the last segment." : "This is the first segment.");
  }

  goToNextUnverified() {
    const next = this.#listSegmentsFromActive()
      .slice(1)
      .find((segment) => this.isPending(segment));
    if (next) this.#goToSegment(next.id);
    else announce(`Every ${this.selectedSpans.length ? "selected " : ""}segment is verified.`);
  }

  /** Return whether `segment` is unverified and within any `selectedSpans`. @param {Segment} segment */
  isPending(segment) {
    const midpoint = (segment.start + segment.end) / 2;
    const isSelected = this.selectedSpans.some(([start, end]) => start <= midpoint && midpoint < end);
    return getState(segment) !== "verified" && (isSelected || !this.selectedSpans.length);
  }

  goToNextDoubtfulWord() {
    const minOffset = this.list.activeRow?.field.selectionEnd ?? 0;
    for (const [index, segment] of this.#listSegmentsFromActive().entries()) {
      if (!segment.words.length) continue;
      const token = getTokens(segment).find((item) => isDoubtful(item) && (index || item.from >= minOffset));
      if (!token) continue;
      this.list.selectText(segment.id);
      this.player.pausePlayback();
      return this.selectWord(token);
    }
    announce("No doubtful word remains.");
  }

  acceptAndAdvance() {
    const { segment } = this;
    if (segment?.is_draft) this.transcript.applyEdit([updateSegment(segment, { is_draft: false })]);
    if (this.selectedSpans.length) this.goToNextUnverified();
    else this.goToAdjacentSegment(1);
  }

  reopenSegment() {
    const { segment } = this;
    if (!segment || getState(segment) !== "verified") return;
    this.transcript.applyEdit([updateSegment(segment, { is_draft: true })]);
    announce("The segment is a draft again.");
  }

  splitAtCaret() {
    const { segment, player } = this;
    if (!segment) return;
    const isPlayheadInside = segment.start < player.time && player.time < segment.end - 0.05;
    const usesPlayhead =
      isPlayheadInside && !player.isPlaying && (this.#isAtChosenTime() || !segment.words.length);
    const changes = splitSegment(segment, this.caretOffset, usesPlayhead ? player.time : undefined);
    this.transcript.applyEdit(changes);
    this.list.selectText(changes[1].id, 0);
  }

  mergeSegments() {
    const { segment } = this;
    if (!segment) return;
    this.transcript.applyEdit(mergeWithNext(this.transcript, segment));
    this.list.selectText(segment.id, segment.text.length);
  }

  createSegment(start = this.player.time, end = start + NEW_SEGMENT_SECONDS) {
    const change = insertSegment(this.transcript, this.segment?.speaker ?? null, start, end);
    this.transcript.applyEdit([change]);
    this.#goToSegment(change.id);
  }

  deleteSegment() {
    if (this.segment) this.transcript.applyEdit([{ id: this.segment.id, before: this.segment, after: null }]);
    if (this.segment) this.list.selectText(this.segment.id);
    announce("The segment is deleted.");
  }

  /** Replace a range of the active segment, by default the selection. @param {string} text */
  insertText(
    text,
    { from, to } = { from: this.caretOffset, to: this.list.activeRow?.field.selectionEnd ?? 0 },
  ) {
    const { segment } = this;
    if (!segment) return;
    this.transcript.applyEdit([
      updateText(segment, segment.text.slice(0, from) + text + segment.text.slice(to)),
    ]);
    this.list.selectText(segment.id, from + text.length);
  }

  undoEdit() {
    this.#revealChanges(this.transcript.undoEdit());
  }

  redoEdit() {
    this.#revealChanges(this.transcript.redoEdit());
  }

  /** Place the caret after the text that changed. @param {Change[]} changes */
  #revealChanges(changes) {
    const { before, after } = changes.find((change) => change.after) ?? {};
    if (!after) return;
    let suffixLength = 0;
    const maxLength = Math.min(after.text.length, before?.text.length ?? 0);
    while (
      suffixLength < maxLength &&
      after.text.at(-1 - suffixLength) === before?.text.at(-1 - suffixLength)
    ) {
      suffixLength++;
    }
    this.list.selectText(after.id, after.text.length - suffixLength);
  }

  /** @param {string} id */
  #goToSegment(id) {
    this.list.selectText(id, 0);
    if (this.isAutoplay) this.playSegment();
    else this.player.seekTo(this.segment?.start ?? 0);
  }

  #isAtChosenTime() {
    return this.#chosenTime !== undefined && Math.abs(this.player.time - this.#chosenTime) < 0.01;
  }

  /** The list wraps around, so the active segment is both first and last. */
  #listSegmentsFromActive() {
    const { segments } = this.transcript;
    const index = this.segment ? segments.indexOf(this.segment) : 0;
    return [...segments.slice(index), ...segments.slice(0, index + 1)];
  }
}
