import { call } from "../api.js";
import { h } from "../dom.js";
import { ABSENT, channelName, count, duration } from "../format.js";
import { NODE_COLUMN, badge, field, heading, muted, searchBox, select, table, trouble } from "../parts/basics.js";
import { ask } from "../parts/dialogs.js";
import { searchable } from "../parts/live.js";
import { channelPath, href } from "../routes.js";

/** @type {Record<string, string>} */
const STORES = { events: "persistent", clients: "persistent clients", nothing: "best effort" };

/** @param {Channel} channel */
export const reliability = ({ stores }) => badge(STORES[stores], stores === "nothing" ? "quiet" : "info");

/** @param {(Channel | RemoteChannel)[]} channels */
export function channelTable(channels) {
  /** @type {(cell: (channel: Channel) => Child) => (channel: Channel | RemoteChannel) => Child} */
  const local = (cell) => (channel) => ("events" in channel ? cell(channel) : muted(ABSENT));
  /** @type {Column<Channel | RemoteChannel>[]} */
  const columns = [
    ["Channel", (one) => h("a", { href: href(channelPath(one.id)) }, channelName(one.id, one.name)), "name"],
    NODE_COLUMN,
    ["Reliability", local(reliability)],
    ["Suppliers", local((one) => count(one.suppliers)), "number"],
    ["Consumers", local((one) => count(one.consumers)), "number"],
    ["Received", local((one) => count(one.events.received)), "number"],
    ["Delivered", local((one) => count(one.events.delivered)), "number"],
    ["Lost", local((one) => trouble(one.events.lost)), "number"],
    ["Backlog", local((one) => count(one.backlog)), "number"],
    ["Oldest", local((one) => duration(one.oldest_event_age_seconds)), "number"],
  ];
  return table(channels, columns, "No channels. Clients create them, and so does the configuration.");
}

function create() {
  const body = [
    field("Name", h("input", { name: "name", required: true })),
    field(
      "Reliability",
      select("reliability", [
        ["Persistent", "Persistent: survives a restart"],
        ["BestEffort", "Best effort"],
      ]),
    ),
  ];
  ask({ title: "New channel", body, verb: "Create", destructive: false }, async ({ name, reliability }) => {
    const { id } = await call("POST", "channels", { name, qos: { ConnectionReliability: reliability } });
    location.hash = href(channelPath(id));
  });
}

/** @param {Visit} visit */
export const channelsPage = ({ signal, query }) => [
  heading("Channels", { actions: h("button.primary", { onclick: create }, "New channel") }),
  searchable(signal, "channels", searchBox("Name", query.get("search")), channelTable),
];
