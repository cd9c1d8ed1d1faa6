// Persists the photos, their edits and the sizes in IndexedDB. A tab writes only the records that
// it has changed, so that it does not overwrite the photos of another.

import { $ } from "./dom.js";
import { EditHistory } from "./edits.js";
import { clearMessage, showMessage } from "./messages.js";
import { appendPhoto, isExample, selectWhenOpen } from "./photos.js";
import { startWorker, state } from "./state.js";

const DATABASE_VERSION = 1;
const STORES = ["files", "photos", "settings"]; // files are separate: rewriting one would copy it
const SETTINGS_KEY = "session";

let database = null;
let savedSettings = null;
const savedSignatures = new Map(); // by photo
const unsavedPhotos = new Set(); // whose last write failed or is in progress

const toPromise = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Call `action` with the stores by name, and resolve to its result once the transaction commits. */
function runTransaction(mode, action) {
  return new Promise((resolve, reject) => {
    const transaction = database.transaction(STORES, mode);
    const result = action(Object.fromEntries(STORES.map((name) => [name, transaction.objectStore(name)])));
    transaction.oncomplete = () => resolve(result);
    transaction.onabort = () => reject(transaction.error);
  });
}

function serialiseSettings() {
  const { sizes, size, photo, format, batchOptions } = state;
  return JSON.stringify({ sizes, sizeId: size.id, photoKey: photo && !isExample(photo) ? photo.key : null, format, batchOptions });
}

const computeSignature = ({ options, edits, acceptedReports, info, stem }) =>
  JSON.stringify([options, edits.version, acceptedReports, info?.id, stem]);

function showStorageError(detail) {
  showMessage("storage", { title: "Your work is not saved in this browser", detail: `${detail} Download it before you close the page.` });
}

async function runWrite(write) {
  try {
    await write();
  } catch (error) {
    if (database) showStorageError(error?.name === "QuotaExceededError" ? "Its storage is full." : "Writing to its storage failed.");
  }
}

const writeRecords = (action) => runTransaction("readwrite", action);

function saveSettings() {
  savedSettings = serialiseSettings();
  return writeRecords(({ settings }) => settings.put(JSON.parse(savedSettings), SETTINGS_KEY));
}

async function savePhoto(photo) {
  savedSignatures.set(photo, computeSignature(photo));
  const { key, order, file, stem, options, edits, acceptedReports, info } = photo;
  unsavedPhotos.add(photo);
  const hasFile = await runTransaction("readonly", ({ files }) => toPromise(files.count(key)));
  // A picked File only refers to the disk, where it may be moved or changed.
  const copy = hasFile ? null : new File([await file.arrayBuffer()], file.name);
  await writeRecords(({ files, photos }) => {
    photos.put({ key, order, stem, options, steps: edits.steps, acceptedReports, info }, key);
    if (copy) files.put({ key, file: copy }, key);
  });
  markSaved(photo);
}

function markSaved(photo) {
  if (unsavedPhotos.delete(photo) && !unsavedPhotos.size) clearMessage("storage");
}

async function deleteRecords(photo) {
  savedSignatures.delete(photo);
  markSaved(photo);
  // A photo that opened before may open again, for example on a server with higher limits.
  if (photo.hasFailed && photo.info) return;
  await writeRecords(({ files, photos }) => [files, photos].forEach((store) => store.delete(photo.key)));
}

/** Return the next write as a function, or undefined if the database is up to date. */
function findWrite() {
  if (!database || state.isDragging) return;
  const photos = new Set(state.photos.filter((photo) => !isExample(photo)));
  const removedPhoto = [...savedSignatures.keys()].find((photo) => !photos.has(photo));
  if (removedPhoto) return () => deleteRecords(removedPhoto);
  const changedPhoto = [state.photo, ...photos].find((photo) => photos.has(photo) && savedSignatures.get(photo) !== computeSignature(photo));
  if (changedPhoto) return () => savePhoto(changedPhoto);
  if (savedSettings !== serialiseSettings()) return saveSettings;
}

function restoreSettings({ sizes, sizeId, format, batchOptions }) {
  const presets = state.sizes.map((preset) => ({ ...preset, ...sizes.find(({ id }) => id === preset.id) }));
  state.sizes = [...presets, ...sizes.filter(({ isCustom }) => isCustom)];
  Object.assign(state, { size: state.sizes.find(({ id }) => id === sizeId) ?? state.sizes[0], format, batchOptions });
}

function restorePhotos(records, files, selectedKey) {
  const filesByKey = new Map(files.map(({ key, file }) => [key, file]));
  const entries = records.filter(({ key }) => filesByKey.has(key));
  for (const { steps, ...fields } of entries.sort((first, second) => first.order - second.order)) {
    const photo = appendPhoto(filesByKey.get(fields.key), { ...fields, edits: new EditHistory(steps) });
    savedSignatures.set(photo, computeSignature(photo));
    if (photo.key === selectedKey) selectWhenOpen(photo);
  }
}

/** Load the saved session into the state, and save every later change. */
export async function restoreSession() {
  try {
    const request = indexedDB.open("cycle-ir", DATABASE_VERSION);
    request.onupgradeneeded = () => STORES.forEach((name) => request.result.createObjectStore(name));
    database = await toPromise(request);
    const readStores = ({ files, photos, settings }) => Promise.all([files.getAll(), photos.getAll(), settings.get(SETTINGS_KEY)].map(toPromise));
    const [files, records, settings] = await runTransaction("readonly", readStores);
    if (settings) restoreSettings(settings);
    restorePhotos(records, files, settings?.photoKey);
  } catch {
    database = null;
    return showStorageError("Its storage cannot be opened.");
  }
  savedSettings = serialiseSettings();
  startWorker(findWrite, runWrite);
}

async function clearSession() {
  if (!confirm("Remove all photos, sizes and masks from this browser?")) return;
  if (database) await writeRecords((stores) => Object.values(stores).forEach((store) => store.clear()));
  database = null;
  state.photos = [];
  unsavedPhotos.clear();
  location.reload();
}

$("#clear-storage").onclick = clearSession;
addEventListener("beforeunload", (event) => {
  const hasUnsavedWork = database ? unsavedPhotos.size || findWrite() : state.photos.some((photo) => !isExample(photo));
  if (hasUnsavedWork) event.preventDefault();
});
