// The options of the selected photo, and the figures of its report.

import { $, setProperties, setText } from "./dom.js";
import { ignoreScrollTouches } from "./input.js";
import { isIgnored } from "./options.js";
import { state, subscribe, updateState } from "./state.js";

const form = $("#options");
const { layout, fill, colour, strength, protectSubject } = form.elements;
const formatPercentage = (fraction) => (fraction === undefined ? "–" : `${Math.round(100 * fraction)}%`);

let renderedOptions = null;

ignoreScrollTouches(strength);
form.oninput = () => {
  state.photo.options = {
    layout: layout.value,
    fill: fill.value === "colour" ? colour.value : fill.value,
    strength: strength.value,
    protectSubject: protectSubject.checked,
  };
  updateState();
};

$("#apply-all").onclick = () => {
  for (const photo of state.photos) photo.options = state.photo.options;
  updateState({ batchOptions: state.photo.options });
};
$("#remove-focus").onclick = () => {
  state.photo.edits.setFocus(null);
  updateState();
  protectSubject.focus();
};

function renderOptions(options) {
  const isColour = options.fill.startsWith("#");
  layout.value = options.layout;
  fill.value = isColour ? "colour" : options.fill;
  if (isColour) colour.value = options.fill;
  strength.value = options.strength;
  protectSubject.checked = options.protectSubject;
  $("#colour-row").hidden = !isColour;
  $("#paper-note").hidden = options.layout !== "paper";
  $("#strength-value").textContent = strength.ariaValueText = formatPercentage(options.strength);
}

subscribe(() => {
  const { photo, photos, size, batchOptions } = state;
  if (!photo) return;
  const report = photo.previews.get(size)?.report ?? {};
  for (const name of ["kept", "margin", "worst_shape"]) setText($(`[data-figure=${name}]`), formatPercentage(report[name]));
  if (state.isDragging) return;
  if (renderedOptions !== photo.options) renderOptions(photo.options);
  renderedOptions = photo.options;
  for (const [name, control] of Object.entries({ fill: $("#fill"), strength: $("#strength-group"), protect: protectSubject })) {
    setProperties(control, { disabled: isIgnored(photo, size, name) });
  }
  setProperties($("#remove-focus"), { hidden: !photo.edits.focus || isIgnored(photo, size, "focus") });
  const distinctOptions = new Set([batchOptions, ...photos.map(({ options }) => options)].map((options) => JSON.stringify(options)));
  setProperties($("#apply-all"), { ariaDisabled: distinctOptions.size === 1 });
});
