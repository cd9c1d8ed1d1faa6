// The server's endpoints. Downloads use the public ones, like any other client.

import { buildOptions, getMasks } from "./options.js";
import { RequestError, sendRequest } from "./request-queue.js";
import { state } from "./state.js";

const NOT_CACHED = 410;

function createBody(files) {
  if (!Object.keys(files).length) return "";
  const body = new FormData();
  for (const [name, file] of Object.entries(files)) body.append(name, file, name);
  return body;
}

const parseJson = async ({ blob }) => JSON.parse(await blob.text());

export const fetchServerInfo = () => sendRequest("health").then(parseJson);
export const fetchExample = async () => (await sendRequest("page/rocket.jpg")).blob;

/** Upload `file` to the server's cache, and return its id, size and other properties. */
export async function uploadPhoto(file) {
  // The server would close the connection during the upload, which looks like an outage.
  const maxBytes = state.server.max_body_bytes;
  if (file.size >= maxBytes) throw new RequestError(`the upload exceeds the limit of ${maxBytes / 1e6} MB`, 413);
  return parseJson(await sendRequest("photos", { body: createBody({ picture: file }) }));
}

/** If the server has evicted `photo`, or has restarted, repeat the request with the file attached. */
async function requestRendering(photo, path, query = {}, masks = {}) {
  const sendFiles = (files) => sendRequest(`photos/${photo.info.id}/${path}`, { query, body: createBody(files) });
  try {
    return await sendFiles(masks);
  } catch (error) {
    if (error.status !== NOT_CACHED) throw error;
    return sendFiles({ picture: photo.file, ...masks });
  }
}

/** Return an object URL of the photo itself, downscaled and in a format that browsers display. */
export const fetchSource = async (photo) => URL.createObjectURL((await requestRendering(photo, "source")).blob);

/** Return {url, legend} for the photo with its detections drawn. `legend` maps names to RGB colours. */
export async function fetchDetections(photo) {
  const { blob, headers } = await requestRendering(photo, "detections");
  return { url: URL.createObjectURL(blob), legend: JSON.parse(headers.get("Cycle-IR-Legend")) };
}

/** Return {url, report} for the output at `size`, rendered at most `maxSide` pixels long. */
export async function fetchPreview(photo, size, maxSide) {
  const { blob, headers } = await requestRendering(photo, `preview/${maxSide}`, buildOptions(photo, size), getMasks(photo, size));
  return { url: URL.createObjectURL(blob), report: JSON.parse(headers.get("Cycle-IR-Report")) };
}

/** Snapshot the options for `endpoint` ("retarget" or "plan"). Returns (signal) => Promise<Blob>. */
export function prepareRequest(endpoint, photo, size) {
  const format = endpoint === "retarget" && state.format ? { format: state.format } : {};
  const query = { ...buildOptions(photo, size), ...format };
  const body = createBody({ picture: photo.file, ...getMasks(photo, size) });
  return async (signal) => (await sendRequest(endpoint, { query, body, signal })).blob;
}

/** Return a zip archive of `files`, an array of {name, blob}. */
export async function fetchZip(files, signal) {
  const body = new FormData();
  for (const { name, blob } of files) {
    body.append("name", name);
    body.append("file", blob, "file");
  }
  return (await sendRequest("zip", { body, signal })).blob;
}
