// The thumbnails of the selected photo at every size.

import { $, $$, createListRenderer, setImageSource, setProperties, setText } from "./dom.js";
import { addListNavigation } from "./input.js";
import { showMessage } from "./messages.js";
import { releasePreviews } from "./photos.js";
import { getConcerns, needsReview } from "./review.js";
import { addSize, formatSize, formatTarget, getAspectRatio, hasRoundPreview } from "./sizes.js";
import { state, subscribe, updateState } from "./state.js";

const LINK_PREVIEW_TARGET = { width: 1200, height: 630 };

function removeSize(size) {
  const index = state.sizes.indexOf(size);
  state.sizes.splice(index, 1);
  updateState(state.size === size ? { size: state.sizes[index - 1] } : {});
  for (const photo of state.photos) releasePreviews(photo, [size]);
  $("#sizes [aria-current=true]").focus();
  const restoreSize = () => {
    state.sizes.splice(index, 0, size);
    updateState({ size });
  };
  showMessage("size-removal", { title: `${formatSize(size)} was removed`, action: { label: "Undo", run: restoreSize } });
}

const renderList = createListRenderer(
  $("#sizes"),
  "#size-item",
  (node, size) => {
    $(".select", node).onclick = () => updateState({ size });
    $("input", node).onchange = ({ target }) => {
      size.isChecked = target.checked;
      updateState();
    };
    $("b", node).textContent = size.name;
    Object.assign($(".remove", node), { hidden: !size.isCustom, onclick: () => removeSize(size) });
  },
  (node, size) => {
    const preview = state.photo.previews.get(size);
    const isFlagged = needsReview(state.photo, size);
    const name = formatSize(size);
    node.style.setProperty("--ratio", getAspectRatio(size.target));
    $(".frame", node).classList.toggle("round", hasRoundPreview(size));
    setImageSource($("img", node), preview?.url);
    for (const control of $$(".select, input", node)) setProperties(control, { tabIndex: size === state.size ? 0 : -1 });
    setProperties($(".select", node), {
      ariaCurrent: size === state.size,
      ariaLabel: name + (isFlagged ? ", needs a look" : ""),
      title: getConcerns(preview).join("\n"),
    });
    setProperties($("input", node), { checked: size.isChecked, ariaLabel: `Include ${name}` });
    setProperties($(".remove", node), { ariaLabel: `Remove ${name}` });
    setProperties($(".flag", node), { hidden: !isFlagged });
    setText($(".muted", node), formatTarget(size.target));
  },
);

let selectedSize = state.size;

// Not during a drag: the row's layout and a second copy of the image would delay the preview.
subscribe(() => {
  if (!state.photo || state.isDragging) return;
  renderList(state.sizes);
  if (selectedSize !== state.size && state.size === state.sizes.at(-1)) $("#size-bar").scrollLeft = $("#size-bar").scrollWidth;
  selectedSize = state.size;
});

addListNavigation($("#sizes"));
$("#add-size").onclick = () => {
  addSize({ ...LINK_PREVIEW_TARGET });
  $("#width").select();
};
