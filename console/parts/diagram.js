// A channel drawn from left to right, as its events flow.

import { get } from "../api.js";
import { h } from "../dom.js";
import { channelName, count, counted, words } from "../format.js";
import { channelPath, clientPath, href } from "../routes.js";
import { STATES, isMqtt, nature, outlook } from "./clients.js";

/** For each side. Those in trouble come first, and the rest are a link away. */
const DRAWN_CLIENTS = 12;
const DRAWN_EMPTY_ADMINS = 3;

/** @param {Client} client */
function leaf(client) {
  const queue = client.backlog > 0 && `${count(client.backlog)} waiting`;
  const condition = [client.state, outlook(client) || queue].filter(Boolean).join(" · ");
  const page = href(clientPath(client.channel, client.id));
  const style = client.filters
    ? counted(client.filters, "filter")
    : isMqtt(client)
      ? "MQTT"
      : words(client.kind.replace(/_[a-z]+$/, ""));
  return h(
    "div.leaf",
    { "data-key": client.id },
    h("div.node.proxy", { title: client.kind }, h("strong", {}, client.id), h("small", {}, style)),
    h(
      `a.node.client.${STATES[client.state]}`,
      { href: page, title: `${nature(client)}: ${condition}` },
      h("strong", {}, client.name ?? client.peer ?? `CORBA ${client.role}`),
      h("small", {}, condition),
    ),
  );
}

/** @type {(channel: Channel, role: string) => Promise<HTMLElement>} */
async function side({ id: channel }, role) {
  const route = `${channelPath(channel)}/admins`;
  /** @type {[Page<Client>, Page<Admin>]} */
  const [clients, listed] = await Promise.all([
    get("clients", { channel, role, sort: "attention", limit: DRAWN_CLIENTS }),
    get(route, { role }),
  ]);
  const spare = listed.items.filter((admin) => !admin.clients).slice(0, DRAWN_EMPTY_ADMINS);
  const ids = [...new Set([...clients.items.map((client) => client.admin), ...spare.map((admin) => admin.id)])];
  // The drawing keeps its order while queues and states change.
  const byId = new Intl.Collator("en", { numeric: true }).compare;
  /** @type {Admin[]} */
  const admins = await Promise.all(
    ids.sort(byId).map((id) => listed.items.find((one) => one.id === id) ?? get(`${route}/${id}`)),
  );
  const branches = admins.map((admin) => {
    const own = clients.items
      .filter((client) => client.admin === admin.id)
      .sort((one, other) => byId(one.id, other.id));
    const more =
      admin.clients > own.length &&
      h(
        "div.leaf",
        {},
        h(
          "a.node.more",
          { href: href("clients", { channel, role }) },
          `${count(admin.clients - own.length)} more`,
        ),
      );
    return h(
      "div.branch",
      { "data-key": admin.id },
      h(
        "a.node.admin",
        { href: href(channelPath(channel), { tab: "qos", admin: admin.id }), title: "This admin's QoS" },
        h("strong", {}, admin.name ?? admin.id),
        h("small", {}, admin.filters ? `${admin.operator}, ${counted(admin.filters, "filter")}` : admin.operator),
      ),
      admin.clients > 0 && h("div.fork", {}, own.map(leaf), more),
    );
  });
  const more =
    listed.total > admins.length &&
    h(
      "div.branch",
      {},
      h(
        "a.node.more",
        { href: href("clients", { channel, role }) },
        counted(listed.total - admins.length, "more admin"),
      ),
    );
  return h(`div.fork.side.${role}`, {}, branches, more);
}

/** @param {Channel} channel */
export async function diagram(channel) {
  const [suppliers, consumers] = await Promise.all([side(channel, "supplier"), side(channel, "consumer")]);
  const titles = ["Suppliers", "Proxies", "Admins", "Channel", "Admins", "Proxies", "Consumers"];
  const hub = h(
    "div.node.hub",
    {},
    h("strong", {}, channelName(channel.id, channel.name)),
    h("small", {}, `${count(channel.backlog)} waiting`),
  );
  return h(
    "div.scrolls",
    {},
    h(
      "div.diagram",
      {},
      h(
        "div.titles",
        { "aria-hidden": "true" },
        titles.map((title) => h("span", {}, title)),
      ),
      h("div.flow", {}, suppliers, hub, consumers),
    ),
  );
}
