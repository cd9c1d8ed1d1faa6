// DOM utilities. User input is only ever set as text, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const createElement = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
export const cloneTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);

/** Assign the `properties` that differ. Assigning an equal one would still invalidate the layout. */
export function setProperties(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    if (String(element[name]) !== String(value)) element[name] = value;
  }
}

export const setText = (element, textContent) => setProperties(element, { textContent });

export function setImageSource(image, url) {
  if (!url) image.removeAttribute("src");
  else if (image.getAttribute("src") !== url) image.src = url;
}

/** Return a function that renders items into `parent`. An item keeps its element, and so its focus. */
export function createListRenderer(parent, template, initialiseNode, updateNode) {
  const nodes = new Map();
  return (items) => {
    const currentItems = new Set(items);
    for (const [item, node] of nodes) {
      if (currentItems.has(item)) continue;
      node.remove();
      nodes.delete(item);
    }
    for (const [index, item] of items.entries()) {
      if (!nodes.has(item)) {
        nodes.set(item, parent.insertBefore(cloneTemplate(template), parent.children[index]));
        initialiseNode(nodes.get(item), item);
      }
      updateNode(nodes.get(item), item);
    }
  };
}
