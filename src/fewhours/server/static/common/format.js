// Display formats of times and counts, and the names of the export formats.

export const EXPORT_FORMATS = {
  eaf: "ELAN",
  textgrid: "Praat TextGrid",
  txt: "Plain text",
  srt: "SRT subtitles",
  vtt: "WebVTT subtitles",
  json: "JSON",
};

/** Return m:ss, or h:mm:ss from one hour. @param {number} seconds */
export function formatTime(seconds) {
  const [hours, minutes, remainder] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const [paddedMinutes, paddedSeconds] = [minutes, remainder].map((value) => String(value).padStart(2, "0"));
  return `${hours ? `${hours}:${paddedMinutes}` : minutes}:${paddedSeconds}`;
}

/** @param {number} count @param {string} noun */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string | number} time An ISO 8601 string, or milliseconds since the epoch. */
export function formatDate(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}
