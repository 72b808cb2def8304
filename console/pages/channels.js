import { call, getAll } from "../api.js";
import { h } from "../dom.js";
import { ABSENT, channelName, count, duration } from "../format.js";
import { badge, field, heading, muted, searchBox, select, textField, trouble } from "../parts/basics.js";
import { ask, leadTo } from "../parts/dialogs.js";
import { searchable, sortField, wholeList } from "../parts/lists.js";
import { NODE_COLUMN, table } from "../parts/table.js";
import { channelPath, deadLettersHref, href } from "../routes.js";

/** @type {Record<string, string>} */
const STORES = { events: "persistent", clients: "persistent clients", nothing: "best effort" };

/** @param {Channel} channel */
export const reliability = ({ stores }) => badge(STORES[stores], stores === "nothing" ? "quiet" : "info");

/**
 * By name: a label, and the figure of which the largest comes first.
 * @type {Record<string, [string, (channel: Channel) => number]>}
 */
const FIGURES = {
  backlog: ["Largest backlog", (one) => one.backlog],
  oldest: ["Oldest event", (one) => one.oldest_event_age_seconds ?? 0],
  lost: ["Most lost", (one) => one.events.lost],
  received: ["Most received", (one) => one.events.received],
  delivered: ["Most delivered", (one) => one.events.delivered],
  suppliers: ["Most suppliers", (one) => one.suppliers],
  consumers: ["Most consumers", (one) => one.consumers],
};
const collator = new Intl.Collator("en", { numeric: true });

/**
 * Each node of a cluster has the figures of its own channels only, so they are sorted here.
 * One whose node does not answer may be the worst of all.
 * @type {(channels: (Channel | RemoteChannel)[], order: string) => (Channel | RemoteChannel)[]}
 */
export function sortedChannels(channels, order) {
  if (order === "name")
    return channels.sort((one, other) =>
      collator.compare(channelName(one.id, one.name), channelName(other.id, other.name)),
    );
  /** @param {Channel | RemoteChannel} one */
  const weight = (one) => ("events" in one ? FIGURES[order][1](one) : Number.MAX_VALUE);
  return order in FIGURES ? channels.sort((one, other) => weight(other) - weight(one)) : channels;
}

/**
 * @param {(Channel | RemoteChannel)[]} channels
 * @param {Sorting} [sorting]
 */
export function channelTable(
  channels,
  sorting,
  none = "No channels. Clients create them, and so does the configuration.",
) {
  /** @type {(cell: (channel: Channel) => Child) => (channel: Channel | RemoteChannel) => Child} */
  const local = (cell) => (channel) => ("events" in channel ? cell(channel) : muted(ABSENT));
  /** @type {Column<Channel | RemoteChannel>[]} */
  const columns = [
    [
      "Channel",
      (one) => h("a", { href: href(channelPath(one.id)) }, channelName(one.id, one.name)),
      "name",
      "name",
    ],
    NODE_COLUMN,
    ["Reliability", local(reliability)],
    ["Suppliers", local((one) => count(one.suppliers)), "number", "suppliers"],
    ["Consumers", local((one) => count(one.consumers)), "number", "consumers"],
    ["Received", local((one) => count(one.events.received)), "number", "received"],
    ["Delivered", local((one) => count(one.events.delivered)), "number", "delivered"],
    ["Lost", local((one) => trouble(one.events.lost, deadLettersHref(one.id))), "number", "lost"],
    ["Backlog", local((one) => count(one.backlog)), "number", "backlog"],
    ["Oldest", local((one) => duration(one.oldest_event_age_seconds)), "number", "oldest"],
  ];
  return table(channels, columns, none, sorting);
}

/** @param {AbortSignal} signal */
function create(signal) {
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
    leadTo(signal, href(channelPath(id)));
  });
}

const LIST = wholeList("channels", async ({ search, node, sort }) => {
  /** @type {Page<Channel | RemoteChannel>} */
  const { items, unanswered } = await getAll("channels");
  const wanted = String(search).trim().toLowerCase();
  const found = items.filter((one) => {
    const shown = [channelName(one.id, one.name), one.node, "stores" in one ? STORES[one.stores] : null];
    return (!node || one.node === node) && shown.some((text) => text?.toLowerCase().includes(wanted));
  });
  return { items: sortedChannels(found, String(sort)), unanswered };
});

/** @param {Visit} visit */
export function channelsPage({ signal, query, rights }) {
  const figures = Object.entries(FIGURES).map(
    ([name, [label]]) => /** @type {[string, string]} */ ([name, label]),
  );
  const controls = [
    searchBox("Name or reliability", query.get("search")),
    query.has("node") && textField("Node", "node", query.get("node")),
    sortField(query, [["", "Lowest id"], ["name", "By name"], ...figures]),
  ];
  return [
    heading("Channels", {
      actions: rights.create_channels && h("button.primary", { onclick: () => create(signal) }, "New channel"),
    }),
    searchable(signal, LIST, controls, (channels, sorting) =>
      channelTable(channels, sorting, "No channel matches."),
    ),
  ];
}
