// The list of photos, and the ways to add to it: the file picker, drop and paste.

import { $, createListRenderer, setImageSource, setProperties } from "./dom.js";
import { addListNavigation } from "./input.js";
import { addExample, addFiles, isOpen, removePhoto } from "./photos.js";
import { needsReview } from "./review.js";
import { getCheckedSizes } from "./sizes.js";
import { state, subscribe, updateState } from "./state.js";

const renderList = createListRenderer(
  $("#photos"),
  "#photo-item",
  (node, photo) => {
    Object.assign($(".select", node), { title: photo.file.name, onclick: () => updateState({ photo }) });
    $(".remove", node).ariaLabel = `Remove ${photo.file.name}`;
    $(".remove", node).onclick = () => {
      removePhoto(photo);
      ($("#photos [aria-current=true]") ?? $("#add")).focus();
    };
  },
  (node, photo) => {
    const isFlagged = getCheckedSizes().some((size) => needsReview(photo, size));
    setProperties($(".select", node), {
      disabled: !isOpen(photo),
      tabIndex: photo === state.photo ? 0 : -1,
      ariaCurrent: photo === state.photo,
      ariaLabel: photo.file.name + (isFlagged ? ", needs a look" : ""),
    });
    setImageSource($("img", node), photo.sourceUrl);
    setProperties($(".flag", node), { hidden: !isFlagged });
  },
);

subscribe(() => {
  if (state.isDragging) return;
  document.body.classList.toggle("empty", !state.photo);
  document.body.classList.toggle("has-photos", state.photos.length > 0);
  renderList(state.photos);
});

addListNavigation($("#photos"));
$("#add").onclick = $("#choose").onclick = () => $("#picker").click();
$("#example").onclick = addExample;
$("#picker").onchange = ({ target }) => {
  addFiles([...target.files]);
  target.value = "";
};
addEventListener("paste", (event) => addFiles([...event.clipboardData.files]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  $("#drop").hidden = !event.dataTransfer.types.includes("Files");
});
addEventListener("dragleave", (event) => ($("#drop").hidden ||= !event.relatedTarget));
addEventListener("drop", (event) => {
  event.preventDefault();
  $("#drop").hidden = true;
  addFiles([...event.dataTransfer.files]);
});
