// The pieces that every page is made of.

import { h } from "../dom.js";
import { ABSENT, count, time } from "../format.js";

export const brand = () => h("div.brand", {}, h("img", { src: "console/icon.svg", alt: "" }), "cosnotify");

/** @type {(title: string, options?: {above?: Child, beside?: Child, below?: Child, actions?: Child}) => HTMLElement} */
export function heading(title, { above, beside, below, actions } = {}) {
  document.title = `${title} · cosnotify`;
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      above && h("div.crumbs", {}, above),
      h("div.title", {}, h("h1", {}, title), beside),
      below && h("p", {}, below),
    ),
    h("div.actions", {}, actions),
  );
}

/** @type {(title: string, body: Child, actions?: Child) => HTMLElement} */
export const card = (title, body, actions) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div.actions", {}, actions)),
    body,
  );

/** @type {(text: string, tone: Tone) => HTMLElement} */
export const badge = (text, tone) => h(`span.badge.${tone}`, {}, text);

/**
 * The service's messages put commands and expressions between backquotes.
 * @param {string} text
 */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @type {(content: Child, tone: Tone) => HTMLElement} */
export const notice = (content, tone) =>
  h(
    `div.notice.${tone}`,
    { role: tone === "bad" ? "alert" : null },
    typeof content === "string" ? prose(content) : content,
  );

/** @param {Child} content */
export const empty = (content) => h("p.empty", {}, content);

/** @param {Child} content */
export const muted = (content) => h("span.muted", {}, content);

/** @param {string | null} text */
export const code = (text) => (text ? h("code", {}, text) : muted(ABSENT));

/**
 * A count that is worth noticing unless it is 0.
 * @type {(number: number, link?: string) => HTMLElement}
 */
export const trouble = (number, link) =>
  number ? h(link ? "a.trouble" : "span.trouble", { href: link }, count(number)) : muted("0");

/** @param {string} timestamp */
export const moment = (timestamp) => h("time", { datetime: timestamp, title: timestamp }, time(timestamp));

/** @type {(label: string, value: Child, note?: Child) => HTMLElement} */
export const stat = (label, value, note) =>
  h("div.stat", {}, h("span", {}, label), h("strong", {}, value), h("small", {}, note));

/**
 * Those without a value are left out.
 * @param {[string, Child][]} pairs
 */
export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @param {Aggregated} answer */
export const missingNodes = ({ unanswered = [] }) =>
  unanswered.map(({ node, cause }) => notice(`The part of the node ${node} is missing: ${cause}.`, "warn"));

/** @type {(label: string, control: Child, style?: string) => HTMLElement} */
export const field = (label, control, style = "") => h(`label.field.${style}`, {}, h("span", {}, label), control);

/** @type {(name: string, options: [string, string][], chosen?: string | null) => HTMLElement} */
export const select = (name, options, chosen) =>
  h(
    "select",
    { name },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** @type {(label: string, name: string, value?: string | null, placeholder?: string) => HTMLElement} */
export const textField = (label, name, value, placeholder) =>
  field(label, h("input", { name, value, placeholder }));

/**
 * The fields that choose events.
 * @type {(type?: string | null, filter?: string | null) => Child}
 */
export const selectionFields = (type, filter) => [
  textField("Type pattern", "type", type, "*/*"),
  field("Filter", h("input.mono", { name: "filter", value: filter, placeholder: "$severity >= 3" }), "wide"),
];

/** @type {(label: string, name: string) => HTMLElement} */
export const checkbox = (label, name) => h("label.check", {}, h("input", { type: "checkbox", name }), label);

/** @type {(name: string, value: string | null) => HTMLElement} */
export const searchBox = (name, value) =>
  field("Search", h("input", { type: "search", name: "search", value, placeholder: name }), "wide");

/**
 * @param {HTMLElement} form
 * @returns {Record<string, string>}
 */
export const valuesOf = (form) =>
  Object.fromEntries(
    [...new FormData(/** @type {HTMLFormElement} */ (form))].map(([name, value]) => [name, String(value)]),
  );

/**
 * @param {string} style
 * @param {(values: Record<string, string>, button: string) => unknown} submit gets the name of the button too
 * @param {Child[]} children
 */
export function form(style, submit, ...children) {
  /** @type {Set<string>} The buttons whose actions are under way. */
  const busy = new Set();
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const button = event.submitter?.getAttribute("name") ?? "";
    if (busy.has(button)) return;
    busy.add(button);
    try {
      await submit(valuesOf(/** @type {HTMLElement} */ (event.target)), button);
    } finally {
      busy.delete(button);
    }
  };
  return h(`form.${style}`, { onsubmit, autocomplete: "off", spellcheck: "false" }, children);
}
