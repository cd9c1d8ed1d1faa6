// A photo's edit history: brush strokes and the focus point, and the masks that the strokes produce.

const MAX_MASK_SIDE = 512;

export const MASK_NAMES = ["protect", "discard"];

/** Draw `strokes` in order. `colours` has an entry per tool that paints; every other tool erases. */
export function drawStrokes(context, strokes, colours) {
  const { width, height } = context.canvas;
  context.clearRect(0, 0, width, height);
  context.lineCap = context.lineJoin = "round";
  for (const { tool, diameter, points } of strokes) {
    context.globalCompositeOperation = tool in colours ? "source-over" : "destination-out";
    context.strokeStyle = context.fillStyle = colours[tool] ?? "#000";
    context.lineWidth = diameter * Math.max(width, height);
    const path = points.map(([x, y]) => [x * width, y * height]);
    context.beginPath();
    context.arc(...path[0], context.lineWidth / 2, 0, 2 * Math.PI);
    context.fill();
    context.beginPath();
    for (const point of path) context.lineTo(...point);
    context.stroke();
  }
}

const maskContext = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** Return the mask `name` of a photo in the alpha channel of an ImageData. */
function rasteriseMask(strokes, name, photoSize) {
  const scale = Math.min(MAX_MASK_SIDE / Math.max(photoSize.width, photoSize.height), 1);
  const [width, height] = [photoSize.width, photoSize.height].map((side) => Math.max(Math.round(side * scale), 1));
  Object.assign(maskContext.canvas, { width, height });
  drawStrokes(maskContext, strokes, { [name]: "#fff" });
  return maskContext.getImageData(0, 0, width, height);
}

/** Threshold an RGBA pixel's alpha, because the anti-aliased eraser leaves a faint outline. */
const isMasked = (pixel) => pixel >>> 31;

/** Return a binary PBM file, or null if the mask is empty. PNG is too slow for every pointer move. */
function encodePbm({ width, height, data }) {
  const pixels = new Uint32Array(data.buffer);
  const stride = Math.ceil(width / 8);
  const bits = new Uint8Array(stride * height).fill(0xff); // 1 is black
  let isEmpty = true;
  for (let y = 0, index = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      if (!isMasked(pixels[index++])) continue;
      bits[y * stride + (x >> 3)] ^= 0x80 >> (x & 7);
      isEmpty = false;
    }
  }
  return isEmpty ? null : new Blob([`P4\n${width} ${height}\n`, bits]);
}

/** Points are fractions of the photo's width and height, and diameters of its longer side. */
export class EditHistory {
  version = 0; // changes with every edit
  #steps;
  #undoneSteps = [];
  #masks = null;

  constructor(steps = []) {
    this.#steps = steps;
  }

  get steps() {
    return this.#steps;
  }

  get #activeSteps() {
    return this.#steps.slice(this.#steps.findLastIndex(({ tool }) => tool === "clear") + 1);
  }

  get strokes() {
    return this.#activeSteps.filter(({ points }) => points);
  }

  /** [x, y], or null. */
  get focus() {
    return this.#activeSteps.findLast(({ tool }) => tool === "focus")?.point ?? null;
  }

  get canUndo() {
    return this.#steps.length > 0;
  }

  get canRedo() {
    return this.#undoneSteps.length > 0;
  }

  get canClear() {
    return Boolean(this.focus || this.strokes.length);
  }

  /** Return the non-empty masks by name, as PBM files, for a photo of `photoSize` {width, height}. */
  getMasks(photoSize) {
    if (!this.#masks) {
      const { strokes } = this;
      const names = MASK_NAMES.filter((name) => strokes.some(({ tool }) => tool === name));
      const entries = names.map((name) => [name, encodePbm(rasteriseMask(strokes, name, photoSize))]);
      this.#masks = Object.fromEntries(entries.filter(([, file]) => file));
    }
    return this.#masks;
  }

  /** Resolve to the mask `name` as a PNG file, white on black. */
  exportMask(name, photoSize) {
    const image = rasteriseMask(this.strokes, name, photoSize);
    const pixels = new Uint32Array(image.data.buffer);
    pixels.set(pixels.map((pixel) => (isMasked(pixel) ? 0xffffffff : 0xff000000)));
    maskContext.putImageData(image, 0, 0);
    return maskContext.canvas.convertToBlob();
  }

  #invalidateMasks() {
    this.version++;
    this.#masks = null;
  }

  #pushStep(step) {
    this.#steps.push(step);
    this.#undoneSteps = [];
    this.#invalidateMasks();
  }

  /** Start a stroke, and return the function that appends a point to it. */
  beginStroke(tool, diameter, point) {
    const points = [point];
    this.#pushStep({ tool, diameter, points });
    return (nextPoint) => {
      points.push(nextPoint);
      this.#invalidateMasks();
    };
  }

  /** `point` null removes the focus. */
  setFocus(point) {
    this.#pushStep({ tool: "focus", point });
  }

  clear() {
    if (this.canClear) this.#pushStep({ tool: "clear" });
  }

  undo() {
    this.#undoneSteps.push(...this.#steps.splice(-1));
    this.#invalidateMasks();
  }

  redo() {
    this.#steps.push(...this.#undoneSteps.splice(-1));
    this.#invalidateMasks();
  }
}
