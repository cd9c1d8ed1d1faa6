// The options of one output, under the names that the command and the server share.

import { hasSafeArea, SAFE_AREA } from "./sizes.js";
import { DEFAULT_OPTIONS } from "./state.js";

// "masks" are the strokes, and "protect" is the option protect=subject.
const IGNORED_BY_LAYOUT = {
  joint: [],
  crop: ["fill", "strength"],
  paper: ["fill", "masks", "protect", "focus", "zoom", "safe-area"],
};
const IGNORED_BY_ZOOM = { none: [], head: ["strength", "protect"], subject: ["strength"] };
const IGNORED_AT_ZERO_STRENGTH = ["focus", "safe-area"];
const DEFAULT_VALUES = { ...DEFAULT_OPTIONS, zoom: "none" };

/** Whether the option `name` has no effect on `photo` at `size`, or contradicts another option. */
export function isIgnored(photo, size, name) {
  const { layout, strength } = photo.options;
  const ignored = [...IGNORED_BY_LAYOUT[layout]];
  if (!ignored.includes("zoom")) ignored.push(...IGNORED_BY_ZOOM[size.zoom]);
  if (!ignored.includes("strength") && Number(strength) === 0) ignored.push(...IGNORED_AT_ZERO_STRENGTH);
  return ignored.includes(name);
}

const formatPercentages = (values) => values.map((value) => `${Number(value.toFixed(1))}%`).join(",");

/** Return the options by name, without defaults and without those that are ignored. */
export function buildOptions(photo, size) {
  const { protectSubject, ...photoOptions } = photo.options;
  const { focus } = photo.edits;
  const options = {
    ...photoOptions,
    zoom: size.zoom,
    focus: focus && formatPercentages(focus.map((fraction) => 100 * fraction)),
    protect: protectSubject && "subject",
    "safe-area": size.usesSafeArea && hasSafeArea(size) && formatPercentages(SAFE_AREA),
  };
  const isSet = ([name, value]) => value && value !== DEFAULT_VALUES[name] && !isIgnored(photo, size, name);
  return { ...size.target, ...Object.fromEntries(Object.entries(options).filter(isSet)) };
}

/** Return {protect, discard} as mask files, without those that are empty or ignored. */
export const getMasks = (photo, size) => (isIgnored(photo, size, "masks") ? {} : photo.edits.getMasks(photo.info));
