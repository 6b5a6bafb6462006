// Requests to the server, with its errors as exceptions.

/** The headers of every request. @type {Record<string, string>} */
export const defaultHeaders = {};

export class HttpError extends Error {
  /** @param {number} status 0 if the server is unreachable. @param {any} body */
  constructor(status, body) {
    const fallback = status ? `The server failed with status ${status}.` : "The server cannot be reached.";
    const { path, message = fallback } = body?.error ?? {};
    super(path && !message.includes(path) ? `${path}: ${message}` : message);
    this.status = status;
    this.body = body;
  }
}

/** @param {string} path @param {string} method @param {unknown} body Sent as JSON. @param {RequestInit} options */
export async function sendRequest(path, method = "GET", body = undefined, options = {}) {
  const headers = { ...defaultHeaders, "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), ...options }).catch(
    () => null,
  );
  if (!response?.ok) throw new HttpError(response?.status ?? 0, await response?.json().catch(() => null));
  return response;
}

/** @param {Parameters<typeof sendRequest>} parameters @returns {Promise<any>} */
export async function requestJson(...parameters) {
  return (await sendRequest(...parameters)).json();
}

/**
 * Use XMLHttpRequest, because `fetch` does not report the progress of an upload.
 * @param {string} path @param {string} method @param {Blob | FormData} body
 * @param {(fraction: number) => void} onProgress @param {AbortSignal} signal
 * @returns {Promise<XMLHttpRequest>} A completed request whose `response` is a Blob.
 */
export async function sendUpload(path, method, body, onProgress, signal) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  request.open(method, path);
  request.responseType = "blob";
  for (const [name, value] of Object.entries(defaultHeaders)) request.setRequestHeader(name, value);
  request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(body);
  });
  signal.throwIfAborted();
  if (request.status >= 200 && request.status < 300) return request;
  throw new HttpError(request.status, await new Response(request.response).json().catch(() => null));
}

/**
 * Call `action` every `intervalMs` until `signal` aborts. A failed request is retried at the next call.
 * @param {() => Promise<unknown>} action @param {number} intervalMs @param {AbortSignal} signal
 */
export async function pollUntilAborted(action, intervalMs, signal) {
  while (true) {
    await waitForTimeout(intervalMs);
    if (signal.aborted) return;
    await action().catch((error) => error instanceof HttpError || reportError(error));
  }
}

/** @param {number} milliseconds */
export function waitForTimeout(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
