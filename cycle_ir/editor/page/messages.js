// Dismissible messages. There is at most one per key: a newer one replaces it.

import { $, capitalise, cloneTemplate, formatCount } from "./dom.js";

const container = $("#messages");
const messages = new Map();
let previousFocus = null;

export const hasMessage = (key) => messages.has(key);

export function clearMessage(key) {
  const message = messages.get(key);
  const hadFocus = message?.contains(document.activeElement);
  message?.remove();
  messages.delete(key);
  if (!hadFocus) return;
  const candidates = [previousFocus, $("#photos [aria-current=true]"), $("#add")];
  candidates.find((element) => element?.checkVisibility() && !element.disabled).focus({ preventScroll: true });
}

/** `action` is an optional {label, run}, shown as a button. */
export function showMessage(key, { title, detail = "", action = null }) {
  if (!messages.has(key)) messages.set(key, container.appendChild(cloneTemplate("#message")));
  const message = messages.get(key);
  message.dataset.key = key;
  $("b", message).textContent = title;
  $("span", message).textContent = detail.includes("\n") ? detail : capitalise(detail);
  $(".dismiss", message).onclick = () => clearMessage(key);
  Object.assign($(".action", message), {
    hidden: !action,
    textContent: action?.label,
    onclick() {
      clearMessage(key);
      action.run();
    },
  });
}

/** Show one message for `failures`, an array of {name, cause}. Files with one cause share a line. */
export function showFailures(key, failures, noun, outcome) {
  if (!failures.length) return clearMessage(key);
  const [{ name, cause }] = failures;
  if (failures.length === 1) return showMessage(key, { title: `${name} was ${outcome}`, detail: cause });
  const groups = [...Map.groupBy(failures, ({ cause }) => cause)];
  const lines = groups.map(([cause, group]) => `${group.map(({ name }) => name).join(", ")}: ${cause}\n`);
  showMessage(key, { title: `${formatCount(failures.length, noun)} were ${outcome}`, detail: lines.join("") });
}

container.addEventListener("focusin", ({ relatedTarget }) => {
  if (!container.contains(relatedTarget)) previousFocus = relatedTarget;
});
addEventListener("keydown", ({ key, defaultPrevented }) => {
  if (key === "Escape" && !defaultPrevented) for (const messageKey of messages.keys()) clearMessage(messageKey);
});
