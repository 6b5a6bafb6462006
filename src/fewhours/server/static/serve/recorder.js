// The Record button.

import { createButton } from "../common/dom.js";
import { getErrorMessage } from "../common/notifications.js";

/** @param {(file: File) => unknown} onRecorded @param {AbortSignal} signal */
export function createRecordButton(onRecorded, signal) {
  /** @type {MediaRecorder | undefined} */
  let recorder;
  let isOpening = false;

  const startRecording = async () => {
    if (!navigator.mediaDevices)
      throw new Error("Browsers record only on localhost or over HTTPS. Choose a file.");
    isOpening = true;
    const microphone = await navigator.mediaDevices
      .getUserMedia({ audio: true })
      .catch((error) => {
        throw new Error(
          `The microphone cannot be used (${getErrorMessage(error)}). Allow it, or choose a file.`,
        );
      })
      .finally(() => {
        isOpening = false;
      });
    const closeMicrophone = () => {
      for (const track of microphone.getTracks()) track.stop();
    };
    if (signal.aborted) return closeMicrophone();
    recorder = new MediaRecorder(microphone);
    recorder.ondataavailable = ({ data }) => {
      closeMicrophone();
      recorder = undefined;
      button.textContent = "Record";
      // An ELAN file links to its recording by name, so the name must be unique.
      const time = new Date().toISOString().slice(0, 19).replace(/[T:]/g, "-");
      onRecorded(new File([data], `recording-${time}.${data.type.match(/\/(\w+)/)?.[1] ?? "webm"}`));
    };
    recorder.start();
    button.textContent = "Stop";
  };

  const button = createButton("Record", () => {}, { className: "record" });
  button.onclick = (event) => {
    // The second click of a double click must neither open the microphone again nor stop the recording.
    if (isOpening || event.detail > 1) return;
    return recorder ? recorder.stop() : startRecording();
  };
  signal.addEventListener("abort", () => recorder?.stop());
  addEventListener("beforeunload", (event) => recorder && event.preventDefault(), { signal });
  return button;
}
