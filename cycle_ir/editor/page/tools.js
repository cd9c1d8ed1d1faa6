// The focus tool and the brushes on the source image, by pointer or by keyboard.

import { $, $$, clamp, setProperties } from "./dom.js";
import { drawStrokes, MASK_NAMES } from "./edits.js";
import { addShortcut, ARROW_STEPS, ignoreScrollTouches, isTyping, trackPointer } from "./input.js";
import { isIgnored } from "./options.js";
import { state, subscribe, updateState } from "./state.js";

const CANVAS_SIDE = 768;
const KEY_STEP = 0.025;

const canvas = $("#strokes");
const slider = $("#brush-size");
const colours = Object.fromEntries(MASK_NAMES.map((name) => [name, getComputedStyle(canvas).getPropertyValue(`--${name}`)]));

let cursor = [0.5, 0.5];
let extendKeyboardStroke = null;
let rendered = {};

const isDisabled = () => isIgnored(state.photo, state.size, "masks");
const isFocusIgnored = () => isIgnored(state.photo, state.size, "focus");
const getTool = () => (isDisabled() || (state.tool === "focus" && isFocusIgnored()) ? null : state.tool);
const beginStroke = () => state.photo.edits.beginStroke(state.tool, slider.value / 100, cursor);
const setPosition = ({ style }, [x, y]) => Object.assign(style, { left: `${100 * x}%`, top: `${100 * y}%` });

function renderCursor() {
  const { width, height } = state.photo.info;
  setPosition($("#cursor"), cursor);
  $("#cursor").style.width = state.tool === "focus" ? "14px" : `${(slider.value * Math.max(width, height)) / width}%`;
}

function moveCursor({ clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  cursor = [(clientX - left) / width, (clientY - top) / height];
  renderCursor();
}

function applyTool() {
  if (state.tool === "focus") state.photo.edits.setFocus(cursor.map((fraction) => clamp(fraction, 0.001, 0.999)));
  else beginStroke();
  updateState();
}

canvas.onpointermove = moveCursor;
canvas.onpointerdown = (downEvent) => {
  if (!getTool() || downEvent.button || !downEvent.isPrimary) return;
  moveCursor(downEvent);
  if (state.tool === "focus") return trackPointer(downEvent, () => {}, ({ type }) => type === "pointerup" && applyTool());
  const extendStroke = beginStroke();
  const onMove = () => {
    extendStroke(cursor);
    updateState();
  };
  trackPointer(downEvent, onMove, () => updateState({ isDragging: false }));
  updateState({ isDragging: true });
};

canvas.onkeydown = (event) => {
  const step = ARROW_STEPS[event.key];
  if (!getTool() || !(step || event.key === " " || event.key === "Enter")) return;
  event.preventDefault();
  extendKeyboardStroke = step && event.shiftKey && state.tool !== "focus" ? (extendKeyboardStroke ?? beginStroke()) : null;
  if (!step) return applyTool();
  cursor = cursor.map((fraction, axis) => clamp(fraction + KEY_STEP * step[axis], 0, 1));
  extendKeyboardStroke?.(cursor);
  updateState();
};
canvas.onkeyup = ({ shiftKey }) => {
  if (!shiftKey) extendKeyboardStroke = null;
};

function editHistory(action) {
  extendKeyboardStroke = null;
  if (state.photo && !isDisabled()) state.photo.edits[action]();
  updateState();
}

for (const action of ["undo", "redo", "clear"]) $(`#${action}`).onclick = () => editHistory(action);
addEventListener("keydown", (event) => {
  if (event.key?.toLowerCase() !== "z" || !(event.ctrlKey || event.metaKey) || isTyping(event)) return;
  event.preventDefault();
  editHistory(event.shiftKey ? "redo" : "undo");
});

for (const button of $$("[data-tool]")) {
  const { tool } = button.dataset;
  button.onclick = () => updateState({ tool: state.tool === tool ? null : tool });
  addShortcut(button.getAttribute("aria-keyshortcuts").toLowerCase(), () => updateState({ tool }));
}
ignoreScrollTouches(slider);
slider.oninput = () => updateState();
for (const [key, step] of Object.entries({ "[": -1, "]": 1 })) {
  addShortcut(key, () => {
    slider.stepUp(step);
    updateState();
  });
}

function renderStrokes({ edits, info }) {
  if (rendered.edits === edits && rendered.version === edits.version) return;
  if (rendered.edits !== edits) {
    const scale = CANVAS_SIDE / Math.max(info.width, info.height);
    [canvas.width, canvas.height] = [info.width, info.height].map((side) => Math.ceil(side * scale));
  }
  rendered = { edits, version: edits.version };
  drawStrokes(canvas.getContext("2d"), edits.strokes, colours);
}

subscribe(() => {
  const { photo } = state;
  if (!photo) return;
  const { canUndo, canRedo, canClear, focus } = photo.edits;
  setProperties($("#edit-tools"), { disabled: isDisabled() });
  for (const button of $$("[data-tool]")) setProperties(button, { ariaPressed: button.dataset.tool === getTool() });
  // A `disabled` button would lose the keyboard focus.
  for (const [id, isEnabled] of Object.entries({ undo: canUndo, redo: canRedo, clear: canClear })) {
    setProperties($(`#${id}`), { ariaDisabled: !isEnabled });
  }
  canvas.classList.toggle("pointing", getTool() === "focus");
  canvas.classList.toggle("painting", ![null, "focus"].includes(getTool()));
  canvas.classList.toggle("ignored", isDisabled());
  setProperties($("[data-tool=focus]"), { disabled: isFocusIgnored() });
  setProperties($("#focus-marker"), { hidden: !focus || isFocusIgnored() });
  if (focus) setPosition($("#focus-marker"), focus);
  renderCursor();
  renderStrokes(photo);
});
