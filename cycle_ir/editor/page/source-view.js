// The source image, with its detections, its attention map and the crop of the selected output.

import { fetchDetections } from "./api.js";
import { $, capitalise, createElement, setImageSource, setProperties, setText } from "./dom.js";
import { addShortcut } from "./input.js";
import { clearMessage, showMessage } from "./messages.js";
import { startWorker, state, subscribe, updateState } from "./state.js";

const ATTENTION_COLOUR = [255, 255, 255];
const ATTENTION_OPACITY = 0.7;

let rendered = {};

async function loadDetections(photo) {
  try {
    photo.detections = await fetchDetections(photo);
    clearMessage("detections");
    updateState();
  } catch (error) {
    showMessage("detections", { title: "The detections were not loaded", detail: error.message });
    updateState({ showsDetections: false });
  }
}

startWorker(() => state.showsDetections && !state.photo?.detections && state.photo, loadDetections);

function renderAttention(rows) {
  const canvas = Object.assign($("#attention"), { width: rows[0].length, height: rows.length });
  const bytes = rows.flat().flatMap((value) => [...ATTENTION_COLOUR, 255 * ATTENTION_OPACITY * value]);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(bytes), canvas.width), 0, 0);
}

function renderLegend(legend) {
  $("#legend ul").replaceChildren();
  for (const [name, colour] of Object.entries(legend)) {
    $("#legend ul").appendChild(createElement("li", capitalise(name))).style.setProperty("--tint", `rgb(${colour})`);
  }
}

/** Darken the source outside `crop`, which is [left, top, right, bottom] in source pixels. */
function renderCrop(crop, { width, height }) {
  const [left, top, right, bottom] = crop ?? [0, 0, width, height];
  const insets = [top / height, 1 - right / width, 1 - bottom / height, left / width];
  setProperties($("#crop"), { hidden: !(state.showsCrop && insets.some(Boolean)) });
  $("#crop").style.inset = insets.map((fraction) => `${100 * fraction}%`).join(" ");
}

subscribe(() => {
  const { photo, size, showsDetections, showsAttention, showsCrop } = state;
  if (!photo) return;
  const { info } = photo;
  const detections = showsDetections && photo.detections;
  setText($("#source-note"), photo.credit ?? `${photo.file.name} · ${info.width} × ${info.height}`);
  $("#source-frame").style.setProperty("--ratio", info.width / info.height);
  document.body.classList.toggle("has-alpha", info.has_alpha);
  setProperties($("#show-detections"), { ariaPressed: showsDetections });
  setProperties($("#show-crop"), { ariaPressed: showsCrop });
  setProperties($("#legend"), { hidden: !detections });
  setProperties($("#attention"), { hidden: !(detections && showsAttention) });
  setImageSource($("#source"), detections?.url ?? photo.sourceUrl);
  if (detections && rendered !== detections) {
    renderLegend((rendered = detections).legend);
    renderAttention(info.attention);
  }
  renderCrop(photo.previews.get(size)?.report?.crop, info);
});

addShortcut("f", ($("#show-detections").onclick = () => updateState({ showsDetections: !state.showsDetections })));
addShortcut("t", ($("#show-crop").onclick = () => updateState({ showsCrop: !state.showsCrop })));
$("#show-attention").onchange = ({ target }) => updateState({ showsAttention: target.checked });
