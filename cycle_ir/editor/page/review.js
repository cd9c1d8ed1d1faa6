// The review pass: step through the flagged outputs, and accept each.

import { $, capitalise, createElement, setProperties, setText } from "./dom.js";
import { addShortcut } from "./input.js";
import { isUpToDate } from "./previews.js";
import { getCheckedSizes } from "./sizes.js";
import { state, subscribe, updateState } from "./state.js";

export const getConcerns = (preview) => (preview?.error ? [preview.error] : (preview?.report.concerns ?? []));

const isFlagged = (preview) => Boolean(preview?.error || preview?.report.codes.length);

/** An acceptance applies to one report, so that an output is flagged again when its layout changes. */
const serialiseReport = ({ error, report }) => error ?? JSON.stringify({ ...report, concerns: undefined });

export function needsReview(photo, size) {
  const preview = photo.previews.get(size);
  return isFlagged(preview) && photo.acceptedReports[size.id] !== serialiseReport(preview);
}

const listOutputs = () => state.photos.flatMap((photo) => state.sizes.map((size) => ({ photo, size })));
const isPending = ({ photo, size }) => size.isChecked && needsReview(photo, size);

export const countPendingReviews = () => listOutputs().filter(isPending).length;
export const countStalePreviews = () =>
  state.photos.flatMap((photo) => getCheckedSizes().filter((size) => !isUpToDate(photo, size))).length;

/** Select the first pending output from `offset` positions after the selected one, wrapping around. */
function selectPendingOutput(offset) {
  const outputs = listOutputs();
  const start = outputs.findIndex(({ photo, size }) => photo === state.photo && size === state.size) + offset;
  const output = [...outputs.slice(start), ...outputs.slice(0, start)].find(isPending);
  updateState(output);
  if (!output) return false;
  for (const selector of ["#photos [aria-current=true]", "#sizes [aria-current=true]", "#output-pane"]) {
    $(selector).scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  return true;
}

function acceptOutput() {
  const { photo, size } = state;
  if (!photo || !needsReview(photo, size)) return;
  photo.acceptedReports[size.id] = serialiseReport(photo.previews.get(size));
  if (!selectPendingOutput(1)) $("#download-all").focus();
}

$("#review").onclick = () => selectPendingOutput(0) && $("#accept").focus();
$("#accept").onclick = acceptOutput;
$("#next").onclick = () => selectPendingOutput(1);
addShortcut("a", ({ repeat }) => repeat || acceptOutput());
addShortcut("n", () => selectPendingOutput(1));

subscribe(() => {
  const { photo, size } = state;
  if (!photo) return;
  const preview = photo.previews.get(size);
  const concerns = getConcerns(preview).map(capitalise);
  const isUnreviewed = needsReview(photo, size);
  setProperties($("#output-flag"), { hidden: !isFlagged(preview), title: concerns.join("\n") });
  $("#output-flag").classList.toggle("accepted", !isUnreviewed);
  setText($("#output-flag"), isUnreviewed ? concerns.join(" · ") : "Accepted");
  setProperties($("#review-tools"), { hidden: !isUnreviewed });
  if ($("#concerns").textContent !== concerns.join("")) $("#concerns").replaceChildren(...concerns.map((text) => createElement("li", text)));
});
