// Pointer and keyboard handling that the views share.

import { $, $$, clamp } from "./dom.js";

const TOUCH_SLOP_PIXELS = 8;

export const ARROW_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Follow the pointer of `downEvent`. `onEnd` gets the pointerup or pointercancel event. */
export function trackPointer(downEvent, onMove, onEnd) {
  const controller = new AbortController();
  const addListener = (type, listener) =>
    addEventListener(type, (event) => event.pointerId === downEvent.pointerId && listener(event), {
      signal: controller.signal,
    });
  downEvent.currentTarget.setPointerCapture(downEvent.pointerId);
  addListener("pointermove", onMove);
  for (const type of ["pointerup", "pointercancel"]) {
    addListener(type, (event) => {
      controller.abort();
      onEnd(event);
    });
  }
}

/** Whether a touch has moved sideways. A vertical one scrolls the page. */
export function isHorizontalDrag(downEvent, { clientX, clientY }) {
  return Math.abs(clientX - downEvent.clientX) > Math.max(Math.abs(clientY - downEvent.clientY), TOUCH_SLOP_PIXELS);
}

/** Hold back the input events of a touch on `slider` until it is known to be a tap or a drag. */
export function ignoreScrollTouches(slider) {
  let heldValue = null;
  let isScrolling = false;
  const releaseInput = () => {
    if (heldValue === null) return;
    heldValue = null;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  };
  slider.addEventListener("pointerdown", (downEvent) => {
    if (downEvent.pointerType !== "touch") return;
    [heldValue, isScrolling] = [slider.value, false];
    const onEnd = ({ type }) => {
      isScrolling = type === "pointercancel" && heldValue !== null;
      if (isScrolling) slider.value = heldValue;
      else releaseInput();
    };
    trackPointer(downEvent, (event) => isHorizontalDrag(downEvent, event) && releaseInput(), onEnd);
  });
  slider.addEventListener("input", (event) => {
    if (heldValue !== null) event.stopImmediatePropagation();
    if (isScrolling) slider.value = heldValue;
  });
  // Touch events, which move the slider, continue after the pointer is cancelled.
  for (const type of ["touchend", "touchcancel"]) {
    slider.addEventListener(type, () => ([heldValue, isScrolling] = [null, false]), { passive: true });
  }
}

export const isTyping = ({ target }) => target.matches("input[type=text], select");

/** Call `action` when `key` is pressed without a modifier, outside a text field. */
export function addShortcut(key, action) {
  addEventListener("keydown", (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (event.key?.toLowerCase() === key && !hasModifier && !isTyping(event)) action(event);
  });
}

/** In `list`, arrows, Home and End select an item, and Delete removes it. */
export function addListNavigation(list) {
  list.addEventListener("keydown", (event) => {
    const buttons = $$(".select:enabled", list);
    const index = buttons.indexOf(event.target);
    if (index < 0 || event.altKey || event.metaKey) return;
    if (event.key === "Delete" || event.key === "Backspace") {
      return $(".remove:not([hidden])", event.target.parentNode)?.click();
    }
    const [dx, dy] = ARROW_STEPS[event.key] ?? [0, 0];
    const offset = { Home: -Infinity, End: Infinity }[event.key] ?? dx + dy;
    if (!offset) return;
    event.preventDefault();
    const button = buttons[clamp(index + offset, 0, buttons.length - 1)];
    button.click();
    button.focus();
  });
}
