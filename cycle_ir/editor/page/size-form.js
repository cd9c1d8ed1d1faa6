// The settings of the selected size: width and height, zoom, and the safe area.

import { $, $$, setProperties, setText } from "./dom.js";
import { isIgnored } from "./options.js";
import { hasSafeArea, parseTarget, setTarget } from "./sizes.js";
import { state, subscribe, updateState } from "./state.js";

const inputs = { width: $("#width"), height: $("#height") };
const editedInputs = new Set(); // whose text is not applied yet, and must not be overwritten
let renderedTarget = null;

function showError(message, invalidInput = null) {
  setText($("#size-error"), message);
  for (const input of Object.values(inputs)) setProperties(input, { ariaInvalid: input === invalidInput });
}

function discardEdits() {
  editedInputs.clear();
  showError("");
}

function applyEdit(input) {
  let target;
  try {
    target = parseTarget({ width: inputs.width.value, height: inputs.height.value }, input.value, state.server);
  } catch (error) {
    return showError(error.message, input);
  }
  discardEdits();
  setTarget(target);
}

for (const input of Object.values(inputs)) {
  input.oninput = () => editedInputs.add(input);
  input.onblur = () => editedInputs.has(input) && applyEdit(input);
  input.onkeydown = (event) => {
    if (!editedInputs.size) return;
    if (event.key === "Enter") applyEdit(input);
    if (event.key !== "Escape") return;
    event.preventDefault();
    discardEdits();
    updateState();
  };
}

$("#zoom").onchange = ({ target }) => {
  state.size.zoom = target.value;
  updateState();
};
$("#use-safe-area").onchange = ({ target }) => {
  state.size.usesSafeArea = target.checked;
  updateState();
};

subscribe(() => {
  const { photo, size } = state;
  if (!photo) return;
  if (renderedTarget !== size.target) discardEdits();
  renderedTarget = size.target;
  const report = photo.previews.get(size)?.report;
  for (const [name, input] of Object.entries(inputs)) {
    if (editedInputs.has(input)) continue;
    const isSelected = input === document.activeElement && input.selectionEnd - input.selectionStart === input.value.length;
    setProperties(input, { value: size.target[name] ?? report?.[name] ?? "" });
    if (isSelected) input.select(); // so that typing still replaces the text
  }
  setProperties($("#zoom"), { disabled: isIgnored(photo, size, "zoom") });
  for (const radio of $$("#zoom input")) setProperties(radio, { checked: radio.value === size.zoom });
  setProperties($("#safe-area-row"), { hidden: !hasSafeArea(size) });
  setProperties($("#use-safe-area"), { checked: size.usesSafeArea, disabled: isIgnored(photo, size, "safe-area") });
});
