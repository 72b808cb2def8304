// The choice of the consumer that a replay goes to.

import { get } from "../api.js";
import { h } from "../dom.js";
import { field } from "./basics.js";
import { nature } from "./clients.js";

/** Any other can still be typed. */
const SUGGESTED = 1000;

/**
 * A field named `to`, and the id that its text stands for: a supplier may have the same name as the consumer.
 * @type {(channel: string | number, label: string, required: boolean) => Promise<{field: Child, idOf: (text: string) => string}>}
 */
export async function recipient(channel, label, required) {
  /** @type {Page<Client>} */
  const { items } = await get("clients", { channel, role: "consumer", limit: SUGGESTED });
  const options = items
    .filter((one) => one.state !== "unconnected")
    .map((one) => h("option", { value: one.name ?? one.id }, `${nature(one)}, ${one.state}`));
  const input = h("input", { name: "to", list: "consumers", placeholder: "A consumer's name or id", required });
  return {
    field: [field(label, input), h("datalist", { id: "consumers" }, options)],
    idOf: (text) => (items.find(({ id }) => id === text) ?? items.find(({ name }) => name === text))?.id ?? text,
  };
}
