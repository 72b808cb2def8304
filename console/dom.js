// Builds and updates elements. Strings only ever become text, never markup.

const SVG_TAGS = new Set(["svg", "path", "line", "rect", "title"]);
const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onsubmit"]);

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @param {string} selector a tag with any classes, as in `span.badge.good`
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const namespace = SVG_TAGS.has(tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const element = /** @type {HTMLElement} */ (document.createElementNS(namespace, tag));
  classes.filter(Boolean).forEach((name) => element.classList.add(name));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {(child: Child) => Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (typeof child === "string") return [document.createTextNode(child)];
  return child ? [child] : [];
}

/**
 * Makes `parent` hold the children, keeping the nodes that are there, and with them focus and selection.
 * An element with a `data-key` only ever stands for that one thing, wherever it moves.
 * @type {(parent: Node, children: Child) => void}
 */
export function patch(parent, children) {
  const before = [...parent.childNodes];
  /** @type {Map<string, Node[]>} */
  const unused = new Map();
  for (const old of before) unused.set(identity(old), [...(unused.get(identity(old)) ?? []), old]);
  const updated = nodes(children).map((fresh) => {
    const old = unused.get(identity(fresh))?.shift();
    if (old instanceof Element && fresh instanceof Element) patchElement(old, fresh);
    else if (old && old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old ?? fresh;
  });
  const wanted = parent.nodeName === "TBODY" ? heldForKeyboard(before, updated) : updated;
  before.filter((old) => !wanted.includes(old)).forEach((old) => old.remove());
  let place = /** @type {Node | null} */ (parent.firstChild);
  for (const node of wanted) {
    // A node that is moved loses the focus, so the others move around that one.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} node */
const identity = (node) =>
  node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}` : "";

/**
 * While the keyboard is in a table, its rows keep their order, and the row that it is on stays.
 * @type {(before: Node[], wanted: Node[]) => Node[]}
 */
function heldForKeyboard(before, wanted) {
  const focused = before.find((row) => row instanceof Element && row.querySelector(":focus-visible"));
  if (!(focused instanceof Element)) return wanted;
  focused.classList.toggle("gone", !wanted.includes(focused));
  const staying = before.filter((row) => row === focused || wanted.includes(row));
  return [...staying, ...wanted.filter((row) => !before.includes(row))];
}

/** @type {(old: Element, fresh: Element) => void} */
function patchElement(old, fresh) {
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const name of HANDLERS) Object.assign(old, { [name]: fresh[name] });
  }
  patch(old, [...fresh.childNodes]);
}
