// Builds elements. A string only ever becomes a text node, so what a server wrote stays text.

/** @import { Child } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (Array.isArray(child)) dress(element, {}, child);
    else if (child) element.append(child);
  }
  return element;
}

/**
 * A function among the attributes listens to the event of its name.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Attributes | string} [attributes] or a class @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  return dress(document.createElement(tag), all, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Returns a function that draws `load`'s answer into `into` whenever that differs. The focus and
 * open sections stay with the elements of the same `data-key`.
 * @template T @param {HTMLElement} into @param {() => Promise<T>} load @param {(data: T) => Child} draw
 */
export function live(into, load, draw) {
  let [shown, started, finished] = ["", 0, 0];
  /** @param {Element | null} element */
  const keyOf = (element) => element?.getAttribute("data-key");
  /** @param {string | null | undefined} key */
  const find = (key) => key && into.querySelector(`[data-key="${CSS.escape(key)}"]`);
  return async () => {
    const turn = ++started;
    const data = await load();
    const text = JSON.stringify(data);
    if (turn < finished) return;
    finished = turn;
    if (text === shown) return;
    shown = text;
    const focused = into.contains(document.activeElement) ? document.activeElement : null;
    const open = [...into.querySelectorAll("details[open]")].map(keyOf);
    into.replaceChildren();
    dress(into, {}, [draw(data)]);
    for (const section of open.map(find)) if (section) section.setAttribute("open", "");
    const next = focused && (find(keyOf(focused)) || into.closest("main"));
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  };
}
