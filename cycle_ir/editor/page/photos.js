// Adding, opening and removing photos.

import { fetchExample, fetchSource, uploadPhoto } from "./api.js";
import { EditHistory } from "./edits.js";
import { clearMessage, hasMessage, showFailures, showMessage } from "./messages.js";
import { createId, startWorker, state, subscribe, updateState } from "./state.js";

const MAX_STEM_BYTES = 200; // file systems allow 255, including the size and the suffix

let failures = [];
let removedPhotos = [];
let photoToSelect = null;
const openingWaiters = [];

export const isOpen = (photo) => Boolean(photo.sourceUrl);
export const isExample = (photo) => Boolean(photo.credit);

/** Return a stem for the outputs of `file` that is valid on every file system. */
function createStem(file) {
  const characters = [...file.name.replace(/\.[^.]*$/, "").replace(/[\p{Cc}\\/:*?"<>|]/gu, "_").replace(/^[-.~\s]+/, "")];
  // Long names usually differ at the start or at the end, so shorten the middle.
  while (new TextEncoder().encode(characters.join("")).length > MAX_STEM_BYTES) characters.splice(characters.length >> 1, 1);
  return characters.join("") || "photo";
}

function makeStemUnique(base) {
  const existingStems = new Set(state.photos.filter((photo) => !isExample(photo)).map(({ stem }) => stem.toLowerCase()));
  let stem = base;
  for (let copyNumber = 2; existingStems.has(stem.toLowerCase()); copyNumber++) stem = `${base}-${copyNumber}`;
  return stem;
}

/** Append a photo of `file`. `fields` overrides the initial ones, as for a restored photo. */
export function appendPhoto(file, fields = {}) {
  const photo = {
    key: createId(),
    order: Math.max(Date.now(), (state.photos.at(-1)?.order ?? 0) + 1),
    file,
    options: state.batchOptions,
    edits: new EditHistory(),
    acceptedReports: {}, // by size id
    info: null, // from uploadPhoto()
    sourceUrl: null,
    previews: new Map(), // by size
    ...fields,
    stem: makeStemUnique(fields.stem ?? createStem(file)),
  };
  state.photos.push(photo);
  return photo;
}

/** Open `photo` before the others, and select it. */
export function selectWhenOpen(photo) {
  photoToSelect = photo;
}

export function addFiles(files, fields = {}) {
  if (!files.length) return;
  if (state.photos.every(isOpen)) {
    failures = [];
    clearMessage("import");
  }
  selectWhenOpen(files.map((file) => appendPhoto(file, fields))[0]);
  updateState();
}

export async function addExample() {
  try {
    const file = new File([await fetchExample()], "example.jpg");
    clearMessage("example");
    if (!state.photos.length) addFiles([file], { credit: "Example by SpaceX, public domain" });
  } catch (error) {
    showMessage("example", { title: "The example was not loaded", detail: error.message, action: { label: "Retry", run: addExample } });
  }
}

/** Revoke the object URLs of the previews of `photo` at `sizes`. */
export function releasePreviews(photo, sizes = [...photo.previews.keys()]) {
  for (const size of sizes) {
    URL.revokeObjectURL(photo.previews.get(size)?.url);
    photo.previews.delete(size);
  }
}

function deletePhoto(photo) {
  const index = state.photos.indexOf(photo);
  if (index < 0) return;
  state.photos.splice(index, 1);
  if (photoToSelect === photo) photoToSelect = state.photos.slice(index).find((other) => !isOpen(other));
  if (state.photo === photo) state.photo = state.photos.slice(index).find(isOpen) ?? state.photos.findLast(isOpen) ?? null;
  updateState();
  releasePreviews(photo);
  for (const url of [photo.sourceUrl, photo.detections?.url]) URL.revokeObjectURL(url);
  photo.sourceUrl = photo.detections = null;
}

function restoreRemovedPhotos() {
  for (const photo of removedPhotos) appendPhoto(photo.file, photo);
  state.photos.sort((first, second) => first.order - second.order);
  selectWhenOpen(state.photos.find(({ key }) => key === removedPhotos.at(-1).key));
  updateState();
}

/** Remove `photo`. Undo restores every photo that was removed while its message was visible. */
export function removePhoto(photo) {
  deletePhoto(photo);
  removedPhotos = hasMessage("photo-removal") ? [...removedPhotos, photo] : [photo];
  const title = removedPhotos.length > 1 ? `${removedPhotos.length} photos were removed` : `${photo.file.name} was removed`;
  showMessage("photo-removal", { title, action: { label: "Undo", run: restoreRemovedPhotos } });
}

async function openPhoto(photo) {
  try {
    await photo.file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Error("it cannot be read; if it is a directory, add the photos in it");
    });
    photo.info ??= await uploadPhoto(photo.file);
    photo.sourceUrl = await fetchSource(photo);
  } catch (error) {
    if (!state.photos.includes(photo)) return;
    failures.push({ name: photo.file.name, cause: error.message });
    showFailures("import", failures, "file", "not opened");
    photo.hasFailed = true;
    return deletePhoto(photo);
  }
  if (!state.photos.includes(photo)) return;
  if (photo === photoToSelect || !state.photo) state.photo = photo;
  if (state.photos.some((other) => isOpen(other) && !isExample(other))) state.photos.filter(isExample).forEach(deletePhoto);
  updateState();
}

const findUnopenedPhoto = () =>
  state.server && [photoToSelect, ...state.photos].find((photo) => photo && !isOpen(photo) && state.photos.includes(photo));

startWorker(findUnopenedPhoto, openPhoto);

/** Resolve when every photo is open or has failed. Reject when `signal` aborts. */
export function waitUntilOpen(signal) {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    openingWaiters.push(resolve);
    updateState();
  });
}

subscribe(() => {
  if (state.photos.every(isOpen)) for (const resolve of openingWaiters.splice(0)) resolve();
});
