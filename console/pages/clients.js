import { field, heading, searchBox, select, textField } from "../parts/basics.js";
import { CLIENT_COLUMNS, STATES } from "../parts/clients.js";
import { listAt, searchable, sortField } from "../parts/lists.js";
import { newClientButtons } from "../parts/new-clients.js";
import { table } from "../parts/table.js";
import { current } from "../routes.js";

/** @param {URLSearchParams} query */
export const channelField = (query) => textField("Channel", "channel", query.get("channel"), "Name or id");

/** @param {Visit} visit */
export function clientsPage({ signal, query, rights }) {
  /** @type {(label: string, name: string, options: [string, string][]) => HTMLElement} */
  const choice = (label, name, options) => field(label, select(name, [["", "Any"], ...options], query.get(name)));
  const controls = [
    searchBox("Id, name, kind, channel, address or state", query.get("search")),
    channelField(query),
    choice("Protocol", "protocol", [
      ["corba", "CORBA"],
      ["native", "Native or HTTP"],
      ["mqtt", "MQTT"],
      ["webhook", "Webhook"],
    ]),
    choice("Role", "role", [
      ["consumer", "Consumer"],
      ["supplier", "Supplier"],
    ]),
    choice(
      "State",
      "state",
      Object.keys(STATES).map((state) => [state, state]),
    ),
    sortField(query, [
      ["", "Oldest"],
      ["attention", "In trouble"],
      ["queued", "Largest backlog"],
      ["lost", "Most lost"],
    ]),
  ];
  return [
    heading("Clients", {
      below: "CORBA proxies, webhooks, and native, HTTP and MQTT clients.",
      actions: rights.create_channels && newClientButtons(signal, () => current().query.get("channel") ?? ""),
    }),
    searchable(signal, listAt("clients"), controls, (/** @type {Client[]} */ clients, sorting) =>
      table(clients, CLIENT_COLUMNS, "No client matches.", sorting),
    ),
  ];
}
