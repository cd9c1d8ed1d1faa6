// The selected output, its resize handles, and the centre crop to compare it with.

import { $, $$, clamp, setImageSource, setProperties, setText } from "./dom.js";
import { addShortcut, ARROW_STEPS, isHorizontalDrag, trackPointer } from "./input.js";
import { formatSize, formatTarget, getAspectRatio, hasRoundPreview, hasSafeArea, SAFE_AREA, setTarget } from "./sizes.js";
import { state, subscribe, updateState } from "./state.js";

const MAX_ASPECT_RATIO = 8;
const KEY_STEP_FACTOR = 1.04;

const frame = $("#output-frame");

/** A size in pixels changes only along `axis`. */
function setAspectRatio(requestedRatio, axis) {
  const ratio = clamp(requestedRatio, 1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO);
  const { aspect, width, height } = state.size.target;
  const roundTerm = (term) => Number(term.toFixed(2));
  if (aspect) setTarget({ aspect: ratio >= 1 ? `${roundTerm(ratio)}:1` : `1:${roundTerm(1 / ratio)}` });
  else if (axis === "x") setTarget({ width: Math.max(Math.round(height * ratio), 1), height });
  else setTarget({ width, height: Math.max(Math.round(width / ratio), 1) });
}

function beginResize(downEvent, axis) {
  const isTouch = downEvent.pointerType === "touch";
  if (downEvent.button || (isTouch && axis === "y")) return; // a vertical touch scrolls
  const { width, height } = frame.getBoundingClientRect();
  const [property, length] = axis === "x" ? ["--fixed-height", height] : ["--fixed-width", width];
  frame.style.setProperty(property, `${length}px`);
  const onMove = (event) => {
    // The frame is centred, so it grows by twice the pointer's displacement.
    const newWidth = axis === "x" ? width + 2 * (event.clientX - downEvent.clientX) : width;
    const newHeight = axis === "y" ? height + 2 * (event.clientY - downEvent.clientY) : height;
    state.isDragging ||= isTouch ? isHorizontalDrag(downEvent, event) : newWidth !== width || newHeight !== height;
    if (state.isDragging) setAspectRatio(Math.max(newWidth, 1) / Math.max(newHeight, 1), axis);
  };
  trackPointer(downEvent, onMove, () => {
    frame.style.removeProperty(property);
    updateState({ isDragging: false });
  });
}

for (const handle of $$(".handle")) {
  const { axis } = handle.dataset;
  handle.onpointerdown = (event) => beginResize(event, axis);
  handle.onkeydown = (event) => {
    if (!ARROW_STEPS[event.key]) return;
    event.preventDefault();
    const [dx, dy] = ARROW_STEPS[event.key];
    setAspectRatio(getAspectRatio(state.size.target) * KEY_STEP_FACTOR ** (dx - dy), axis);
  };
  Object.assign(handle, { ariaValueMin: 1 / MAX_ASPECT_RATIO, ariaValueMax: MAX_ASPECT_RATIO });
}

function toggleComparison(isVisible) {
  if (isVisible) setImageSource($("#centre-crop img"), state.photo?.sourceUrl);
  $("#centre-crop").hidden = !isVisible;
  $("#compare").ariaPressed = isVisible;
}

$("#compare").onpointerdown = (downEvent) => {
  toggleComparison(true);
  trackPointer(downEvent, () => {}, () => toggleComparison(false));
};
$("#compare").onkeydown = ({ key }) => {
  if (key === " " || key === "Enter") toggleComparison(true);
};
$("#compare").oncontextmenu = (event) => event.preventDefault(); // a long press would open it
addShortcut("c", () => toggleComparison(true));
for (const type of ["keyup", "blur"]) addEventListener(type, () => toggleComparison(false));

const [left, top, right, bottom] = SAFE_AREA;
$("#safe-area div").style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;

subscribe(() => {
  const { photo, size, isDragging } = state;
  if (!photo) return;
  const preview = photo.previews.get(size);
  const ratio = getAspectRatio(size.target);
  frame.style.setProperty("--ratio", ratio);
  frame.classList.toggle("round", hasRoundPreview(size));
  setProperties($("#safe-area"), { hidden: !hasSafeArea(size) });
  for (const handle of $$(".handle")) setProperties(handle, { ariaValueNow: ratio, ariaValueText: formatTarget(size.target) });
  // A size that a drag has just created keeps the previous image until its own arrives.
  if (preview || !isDragging) setImageSource($("#output"), preview?.url);
  const pixelSize = preview?.report && size.target.aspect ? ` · ${formatTarget(preview.report)}` : "";
  setText($("#output-note"), formatSize(size) + pixelSize);
});
