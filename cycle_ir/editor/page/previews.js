// Keeps the previews up to date: one worker for the selected output, and one for the thumbnails.
// A preview is {key, maxSide} with either {url, report} or {error, isTransient}.

import { fetchPreview } from "./api.js";
import { $ } from "./dom.js";
import { clearMessage, showMessage } from "./messages.js";
import { buildOptions } from "./options.js";
import { isOpen, releasePreviews } from "./photos.js";
import { getAspectRatio } from "./sizes.js";
import { startWorker, state, updateState } from "./state.js";

const THUMBNAIL_SIDE = 240;

let stageSize = { width: 0, height: 0 };

const getFormatError = (photo) => photo.info?.format_errors[state.format];
const computeKey = (photo, size) => JSON.stringify([buildOptions(photo, size), photo.edits.version, getFormatError(photo)]);

export function isUpToDate(photo, size, minSide = 0) {
  const preview = photo.previews.get(size);
  return preview?.key === computeKey(photo, size) && preview.maxSide >= minSide;
}

const hasTransientError = ({ previews }) => previews.values().some(({ isTransient }) => isTransient);

function retryFailedPreviews() {
  for (const photo of state.photos) releasePreviews(photo, state.sizes.filter((size) => photo.previews.get(size)?.isTransient));
  updateState();
}

async function loadPreview(photo, size, maxSide) {
  if (getFormatError(photo)) return { error: getFormatError(photo) };
  try {
    return await fetchPreview(photo, size, maxSide);
  } catch (error) {
    // A 4xx status is the answer for these options. Any other failure may be temporary.
    const isTransient = !(error.status < 500);
    if (isTransient) {
      showMessage("preview", { title: "A preview failed", detail: error.message, action: { label: "Retry", run: retryFailedPreviews } });
    }
    return { error: error.message, isTransient };
  }
}

async function refreshPreview({ photo, size, maxSide }) {
  const key = computeKey(photo, size);
  const preview = await loadPreview(photo, size, maxSide);
  // The other worker may have stored a better one, or the photo or size may have been removed.
  const isSuperseded = isUpToDate(photo, size, key === computeKey(photo, size) ? maxSide : 0);
  if (isSuperseded || !isOpen(photo) || !state.sizes.includes(size)) return URL.revokeObjectURL(preview.url);
  const previous = photo.previews.get(size);
  photo.previews.set(size, { ...preview, key, maxSide });
  updateState();
  URL.revokeObjectURL(previous?.url);
  if (previous?.isTransient && !state.photos.some(hasTransientError)) clearMessage("preview");
}

function findSelectedJob() {
  const { photo, size, isDragging } = state;
  if (!photo || !stageSize.width) return null;
  const ratio = getAspectRatio(size.target);
  const width = Math.min(stageSize.width, stageSize.height * ratio);
  const maxSide = Math.ceil(Math.max(width, width / ratio, 1) * (isDragging ? 1 : devicePixelRatio));
  return isUpToDate(photo, size, maxSide) ? null : { photo, size, maxSide };
}

function findThumbnailJob() {
  if (state.isDragging || !state.photo || findSelectedJob()) return null;
  for (const photo of [state.photo, ...state.photos.filter(isOpen)]) {
    const size = state.sizes.find((size) => (size.isChecked || photo === state.photo) && !isUpToDate(photo, size));
    if (size) return { photo, size, maxSide: Math.ceil(THUMBNAIL_SIDE * devicePixelRatio) };
  }
  return null;
}

startWorker(findSelectedJob, refreshPreview);
startWorker(findThumbnailJob, refreshPreview);
new ResizeObserver(([{ contentRect }]) => {
  stageSize = contentRect;
  updateState();
}).observe($("#output-pane .stage"));
