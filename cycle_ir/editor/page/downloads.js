// Downloads of full-resolution outputs, masks and plans, and the equivalent command.

import { fetchZip, prepareRequest } from "./api.js";
import { buildCommand, getMaskFileName, getOutputName, getOutputStem } from "./command.js";
import { $, $$, createElement, formatCount, setProperties } from "./dom.js";
import { MASK_NAMES } from "./edits.js";
import { clearMessage, showFailures, showMessage } from "./messages.js";
import { getMasks } from "./options.js";
import { waitUntilOpen } from "./photos.js";
import { getCheckedSizes } from "./sizes.js";
import { state, subscribe, updateState } from "./state.js";

const MAX_FILES_PER_ZIP = 500;
const PART_OVERHEAD_BYTES = 1024;
const COPIED_FEEDBACK_MS = 1500;

const controllers = new Map(); // of the running downloads, by button

function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Await `task(signal)`, unless one is already running for `button`. The Stop button aborts it. */
async function runDownload(button, name, task) {
  if (controllers.has(button)) return;
  const { signal } = controllers.set(button, new AbortController()).get(button);
  clearMessage(button.id);
  button.ariaBusy = true;
  updateState({ downloadStatus: state.downloadStatus ?? "Downloading…" });
  try {
    await task(signal);
  } catch (error) {
    if (!signal.aborted) showMessage(button.id, { title: `${name} was not downloaded`, detail: error.message });
  }
  controllers.delete(button);
  button.ariaBusy = null;
  if (document.activeElement === $("#stop")) button.focus({ preventScroll: true });
  updateState(controllers.size ? {} : { downloadStatus: null });
}

function downloadFile(button, name, fetchBlob) {
  runDownload(button, name, async (signal) => saveFile(name, await fetchBlob(signal)));
}

/** Split `files` into groups that each fit in one request. */
function groupFiles(files) {
  const groups = [];
  let groupBytes = Infinity;
  for (const file of files) {
    const fileBytes = file.blob.size + PART_OVERHEAD_BYTES;
    if (groupBytes + fileBytes > state.server.max_body_bytes || groups.at(-1).length === MAX_FILES_PER_ZIP) {
      groups.push([]);
      groupBytes = 0;
    }
    groups.at(-1).push(file);
    groupBytes += fileBytes;
  }
  return groups;
}

async function saveArchives(files, signal) {
  const groups = groupFiles(files);
  for (const [index, group] of groups.entries()) {
    const part = groups.length > 1 ? `-${index + 1}-of-${groups.length}` : "";
    const isUnzipped = files.length === 1 || group[0].blob.size + PART_OVERHEAD_BYTES > state.server.max_body_bytes;
    if (isUnzipped) saveFile(group[0].name, group[0].blob);
    else saveFile(`cycle-ir${part}.zip`, await fetchZip(group, signal));
  }
}

function offerFinishedOutputs(files) {
  const run = () => runDownload($("#download-all"), "The zip", (signal) => saveArchives(files, signal));
  const action = files.length ? { label: `Save ${formatCount(files.length, "finished output")}`, run } : null;
  showMessage("download-all", { title: "The download was stopped", action });
}

async function downloadAll(signal) {
  const files = [];
  const failures = [];
  signal.addEventListener("abort", () => offerFinishedOutputs(files));
  await waitUntilOpen(signal);
  // By name, because two sizes may be equal.
  const requests = new Map(
    state.photos.flatMap((photo) => getCheckedSizes().map((size) => [getOutputName(photo, size), prepareRequest("retarget", photo, size)])),
  );
  for (const [name, fetchBlob] of requests) {
    updateState({ downloadStatus: `Downloading ${files.length + failures.length + 1} of ${requests.size}…` });
    try {
      files.push({ name, blob: await fetchBlob(signal) });
    } catch (error) {
      signal.throwIfAborted();
      failures.push({ name, cause: error.message });
    }
  }
  showFailures("batch", failures, "output", "left out");
  await saveArchives(files, signal);
}

/** Ignore the second click of a double click, which may come after a quick download has ended. */
function addDownloadButton(selector, listener) {
  $(selector).onclick = ({ detail, currentTarget }) => detail > 1 || listener(currentTarget, state);
}

addDownloadButton("#download-all", (button) => runDownload(button, "The zip", downloadAll));
addDownloadButton("#download", (button, { photo, size }) =>
  downloadFile(button, getOutputName(photo, size), prepareRequest("retarget", photo, size)),
);
addDownloadButton("#download-plan", (button, { photo, size }) =>
  downloadFile(button, `${getOutputStem(photo, size)}-plan.json`, prepareRequest("plan", photo, size)),
);
for (const name of MASK_NAMES) {
  addDownloadButton(`#download-${name}`, async (_, { photo }) =>
    saveFile(getMaskFileName(photo, name), await photo.edits.exportMask(name, photo.info)),
  );
}
$("#stop").onclick = () => controllers.forEach((controller) => controller.abort());
$("#format").onchange = ({ target }) => updateState({ format: target.value });
$("#copy").hidden = !navigator.clipboard; // it exists only in secure contexts
$("#copy").onclick = async () => {
  await navigator.clipboard.writeText($("#command").textContent);
  $("#copied").textContent = "Copied";
  setTimeout(() => ($("#copied").textContent = ""), COPIED_FEEDBACK_MS);
};
addEventListener("beforeunload", (event) => {
  if (controllers.size) event.preventDefault();
});

function renderFormats({ formats }) {
  if ($$("#format option").length === 1) $("#format").append(...formats.map(({ name, suffix }) => new Option(name, suffix)));
  setProperties($("#format"), { value: state.format });
  document.body.classList.toggle("opaque-format", formats.some(({ suffix, alpha }) => suffix === state.format && !alpha));
}

subscribe(() => {
  const { photo, size, server, isDragging } = state;
  setProperties($("#stop"), { hidden: !controllers.size });
  if (!photo || isDragging) return;
  renderFormats(server);
  setProperties($("#download-all"), { disabled: !getCheckedSizes().length });
  for (const name of MASK_NAMES) setProperties($(`#download-${name}`), { hidden: !getMasks(photo, size)[name] });
  const fragments = buildCommand(photo, size);
  if ($("#command").textContent === fragments.join(" ")) return;
  $("#command").replaceChildren(...fragments.flatMap((fragment) => [" ", createElement("span", fragment)]).slice(1));
});
