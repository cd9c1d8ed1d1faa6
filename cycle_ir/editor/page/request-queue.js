// The queue that every request goes through. It retries interrupted requests, waits while the
// server is busy, and pauses during an outage until /health responds again.

import { clearMessage, showMessage } from "./messages.js";

const MAX_ACTIVE_REQUESTS = 5; // browsers open 6 connections per host; the last is for /health
const MAX_ATTEMPTS = 5;
const HEALTH_TIMEOUT_MS = 5000;
const MIN_RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 2000;
const GATEWAY_STATUSES = [502, 503, 504];

/** `status` is the HTTP status, or undefined if no complete response arrived. */
export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const pendingRequests = [];
let activeCount = 0;
let isPaused = false;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const getRetryDelay = (attempt) => Math.min(MIN_RETRY_DELAY_MS * 2 ** attempt, MAX_RETRY_DELAY_MS);

async function isServerAvailable() {
  const response = await fetch("health", { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) }).catch(() => null);
  return Boolean(response?.ok);
}

async function pauseUntilAvailable() {
  if (isPaused) return;
  isPaused = true;
  for (let attempt = 0; !(await isServerAvailable()); attempt++) {
    if (attempt === 0) {
      const detail = "Check that cycle-ir-serve is running. Work resumes when it is back.";
      showMessage("outage", { title: "The server is not responding", detail });
    }
    await sleep(getRetryDelay(attempt));
  }
  clearMessage("outage");
  isPaused = false;
  dispatchRequests();
}

/** Return {response, blob}, or null if the connection failed before the body was complete. */
async function fetchWholeResponse({ url, body, signal }) {
  const watchdog = setInterval(pauseUntilAvailable, HEALTH_TIMEOUT_MS); // detects a hung server
  try {
    const response = await fetch(url, { method: body === undefined ? "GET" : "POST", body, signal });
    return { response, blob: await response.blob() };
  } catch {
    return null;
  } finally {
    clearInterval(watchdog);
  }
}

async function attemptRequest(request) {
  const { response, blob } = (await fetchWholeResponse(request)) ?? {};
  if (request.signal?.aborted) return;
  if (response?.ok) return request.resolve({ blob, headers: response.headers });
  if (response && !GATEWAY_STATUSES.includes(response.status)) {
    const message = blob.type.startsWith("text/plain") ? (await blob.text()).trim() : `HTTP status ${response.status}`;
    return request.reject(new RequestError(message, response.status));
  }
  const retryAfterSeconds = Number(response?.headers.get("Retry-After"));
  if (!retryAfterSeconds) {
    if (++request.failureCount === MAX_ATTEMPTS) {
      return request.reject(new RequestError(`the connection failed ${MAX_ATTEMPTS} times; check that the file still exists`));
    }
    pauseUntilAvailable();
  }
  await sleep(1000 * retryAfterSeconds || getRetryDelay(request.failureCount - 1));
  pendingRequests.unshift(request);
}

function dispatchRequests() {
  while (!isPaused && activeCount < MAX_ACTIVE_REQUESTS && pendingRequests.length) {
    activeCount++;
    attemptRequest(pendingRequests.shift()).finally(() => {
      activeCount--;
      dispatchRequests();
    });
  }
}

/** GET `path`, or POST `body` to it. Resolves to {blob, headers}. `signal` rejects it at once. */
export function sendRequest(path, { query = {}, body, signal } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", () => reject(signal.reason));
    pendingRequests.push({ url: `${path}?${new URLSearchParams(query)}`, body, signal, resolve, reject, failureCount: 0 });
    dispatchRequests();
  });
}
