// Output sizes: parsing, formatting, and editing the list.

import { createId, createSize, state, updateState } from "./state.js";

/** Left, top, right and bottom of the region that a story app's controls leave free, in percent. */
export const SAFE_AREA = [6, 14, 94, 75];

export function getAspectRatio({ aspect, width, height }) {
  const [horizontal, vertical] = aspect ? aspect.split(":") : [width, height];
  return horizontal / vertical;
}

export const formatTarget = ({ aspect, width, height }) => aspect ?? `${width} × ${height}`;
export const formatSize = (size) => `${size.name} ${formatTarget(size.target)}`;
export const hasSafeArea = (size) => Math.abs(getAspectRatio(size.target) - 9 / 16) < 0.005;
export const hasRoundPreview = (size) => size.isRound && getAspectRatio(size.target) === 1;
export const getCheckedSizes = () => state.sizes.filter(({ isChecked }) => isChecked);

export function addSize(target, overrides = {}) {
  const size = createSize(createId(), "Custom", target, { ...overrides, isCustom: true });
  state.sizes.push(size);
  updateState({ size });
}

/** Set the target of the selected size. A preset is copied to a custom size instead. */
export function setTarget(target) {
  const { isCustom, isRound, zoom, usesSafeArea } = state.size;
  if (!isCustom) return addSize(target, { isRound, zoom, usesSafeArea });
  state.size.target = target;
  updateState();
}

function parseSide(name, text, maxSide) {
  const side = Number(/^(\d+)\s*(px)?$/i.exec(text.trim())?.[1]);
  if (side >= 1 && side <= maxSide) return side;
  throw new RangeError(`The ${name} must be a whole number from 1 to ${maxSide}, not “${text}”.`);
}

/**
 * Return the target for the texts {width, height}, or throw a RangeError.
 * `editedText` may instead hold a whole aspect ratio (3:2) or a whole size (1200x630).
 */
export function parseTarget(texts, editedText, { max_side: maxSide, max_pixels: maxPixels }) {
  if (/[:/]/.test(editedText)) {
    const terms = editedText.split(/[:/]/).map((term) => Number(term.replace(",", ".")));
    if (terms.length === 2 && terms.every((term) => term >= 0.01 && term <= maxSide)) return { aspect: terms.join(":") };
    throw new RangeError(`An aspect ratio is two positive numbers, such as 3:2, not “${editedText}”.`);
  }
  const [widthText, heightText] = /^(.*?(?:\d|px))\s*[x×*]\s*(.+)$/i.exec(editedText)?.slice(1) ?? [texts.width, texts.height];
  const target = { width: parseSide("width", widthText, maxSide), height: parseSide("height", heightText, maxSide) };
  if (target.width * target.height <= maxPixels) return target;
  throw new RangeError(`${formatTarget(target)} exceeds the limit of ${maxPixels / 1e6} megapixels.`);
}
