// Building elements. A string is always a text node, so nothing that an agent writes can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace an element's content. Whatever had the focus keeps it, if it has a `data-key`. */
export function show(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...present(children));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Like `show`, but only when `data` has changed, so that a selection or a click is not disturbed. */
export function showChanged(element, data, build) {
  const fingerprint = JSON.stringify(data);
  if (element.fingerprint !== fingerprint) show(element, build(data));
  element.fingerprint = fingerprint;
}

/** A function that runs `work` at most once in `milliseconds`, and always once after the last call. */
export function throttled(work, milliseconds) {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue) {
      isDue = false;
      await work().catch(() => {}); // The banner already tells of a lost connection.
      await new Promise((resolve) => setTimeout(resolve, milliseconds));
    }
    isRunning = false;
  };
}
