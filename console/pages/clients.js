import { h } from "../dom.js";
import { field, heading, searchBox, select, table } from "../parts/basics.js";
import { CLIENT_COLUMNS, STATES } from "../parts/clients.js";
import { searchable } from "../parts/live.js";

/** @param {URLSearchParams} query */
export const channelField = (query) =>
  field("Channel", h("input", { name: "channel", value: query.get("channel"), placeholder: "Name or id" }));

/** @param {Visit} visit */
export function clientsPage({ signal, query }) {
  /** @type {(label: string, name: string, options: [string, string][]) => HTMLElement} */
  const choice = (label, name, options) => field(label, select(name, options, query.get(name)));
  const controls = [
    searchBox("Id, name, application, group or address", query.get("search")),
    channelField(query),
    choice("Role", "role", [
      ["", "Any"],
      ["consumer", "Consumer"],
      ["supplier", "Supplier"],
    ]),
    choice("State", "state", [
      ["", "Any"],
      ...Object.keys(STATES).map((state) => /** @type {[string, string]} */ ([state, state])),
    ]),
    choice("First", "sort", [
      ["", "Oldest"],
      ["attention", "In trouble"],
      ["queued", "Largest backlog"],
      ["lost", "Most lost"],
    ]),
  ];
  return [
    heading("Clients", { below: "CORBA proxies, and native and HTTP clients." }),
    searchable(signal, "clients", controls, (/** @type {Client[]} */ clients) =>
      table(clients, CLIENT_COLUMNS, "No client matches."),
    ),
  ];
}
