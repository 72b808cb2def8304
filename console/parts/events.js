// Events, read and written.

import { messageOf } from "../api.js";
import { h } from "../dom.js";
import { field } from "./basics.js";

const SUMMARY_LETTERS = 200;
const OPENED_LETTERS = 100_000;

/** @type {(text: string, most: number) => string} */
const cut = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** @param {unknown} value */
export const brief = (value) =>
  cut(typeof value === "string" ? value : (JSON.stringify(value) ?? ""), SUMMARY_LETTERS);

/**
 * One line that opens to the whole event.
 * @type {(event: EventView, key: string | number) => HTMLElement}
 */
export function eventDetails(event, key) {
  const gist = event.undecodable ?? JSON.stringify(event.data) ?? "";
  return h(
    "details.event",
    { "data-key": key },
    h("summary", {}, h("strong", {}, event.type), h("code", {}, cut(gist, SUMMARY_LETTERS))),
    h("pre", {}, cut(JSON.stringify(event, null, 2), OPENED_LETTERS)),
  );
}

/** The fields that `writtenEvent` reads. */
export const eventFields = () => [
  h(
    "div.fields",
    {},
    field("Type", h("input", { name: "type", value: "Test/Event", placeholder: "DOMAIN/TYPE" })),
    field("Header", h("input.mono", { name: "header", placeholder: '{"Priority": 5}' })),
  ),
  field(
    "Data, as JSON",
    h("textarea.mono", { name: "data", rows: 4, required: true }, '{"severity": 3, "text": "only a test"}'),
  ),
];

/**
 * The event as JSON text. What was typed stays as it is, since 7.0 and 7 are different types to a filter.
 * @param {Record<string, string>} values
 */
export function writtenEvent(values) {
  /** @param {string} name */
  const json = (name) => {
    const text = values[name].trim() || "{}";
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`The ${name} is not JSON: ${messageOf(error)}`);
    }
    return text;
  };
  return `{"type": ${JSON.stringify(values.type)}, "header": ${json("header")}, "data": ${json("data")}}`;
}
