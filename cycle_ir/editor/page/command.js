// The names of output files, and the shell command that writes the same file.

import { buildOptions, getMasks } from "./options.js";
import { state } from "./state.js";

export function getOutputStem(photo, size) {
  const { aspect, width, height, zoom, "safe-area": safeArea } = buildOptions(photo, size);
  return [photo.stem, aspect?.replace(":", "by") ?? `${width}x${height}`, zoom, safeArea && "safe"].filter(Boolean).join("-");
}

export const getOutputName = (photo, size) => `${getOutputStem(photo, size)}.${state.format || photo.info.suffix}`;
export const getMaskFileName = (photo, maskName) => `${photo.stem}-${maskName}.png`;

/** Quote `word` for a POSIX shell. */
const quoteWord = (word) => (/^[\w%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** Return the command as an array of fragments, each of which should stay on one line. */
export function buildCommand(photo, size) {
  const { name } = photo.file;
  const options = Object.entries(buildOptions(photo, size)).map(([option, value]) => [`--${option}`, String(value)]);
  const masks = Object.keys(getMasks(photo, size)).map((maskName) => [`--${maskName}`, getMaskFileName(photo, maskName)]);
  const fragments = [["cycle-ir"], [name.startsWith("-") ? `./${name}` : name], ...options, ...masks, ["-o", getOutputName(photo, size)]];
  return fragments.map((words) => words.map(quoteWord).join(" "));
}
