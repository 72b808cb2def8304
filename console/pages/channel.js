import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { channelName, counted, time } from "../format.js";
import { card, field, heading, select } from "../parts/basics.js";
import { deadLettersCard } from "../parts/dead-letters.js";
import { diagram } from "../parts/diagram.js";
import { ask, attempt } from "../parts/dialogs.js";
import { live } from "../parts/live.js";
import { qosCard } from "../parts/qos.js";
import { traffic } from "../parts/traffic.js";
import { channelPath, href } from "../routes.js";
import { reliability } from "./channels.js";

const TABS = [
  ["", "Flow"],
  ["qos", "QoS"],
  ["dead-letters", "Dead letters"],
];

/** @param {Channel} channel */
function destroy({ id, name, suppliers, consumers, backlog }) {
  const body = `This disconnects ${counted(suppliers + consumers, "client")}, and drops ${counted(backlog, "queued event")} and all dead letters.`;
  ask({ title: `Destroy ${channelName(id, name)}?`, body, verb: "Destroy" }, async () => {
    await call("DELETE", channelPath(id));
    location.hash = href("channels");
    return "The channel is destroyed.";
  });
}

/** @param {Channel} channel */
async function move({ id, name, node }) {
  /** @type {Page<ClusterNode>} */
  const { items } = await get("nodes");
  const others = items.filter((one) => one.state === "serving" && one.name !== node);
  if (!others.length) throw new Error("No other node is serving.");
  const body = field(
    "Node",
    select(
      "node",
      others.map((one) => [one.name, one.name]),
    ),
  );
  ask({ title: `Move ${channelName(id, name)}`, body, verb: "Move", destructive: false }, (to) =>
    call("PUT", `${channelPath(id)}/node`, to),
  );
}

/** @param {Channel} channel */
const unpin = ({ id }) => attempt(() => call("DELETE", `${channelPath(id)}/node`));

/** @param {Channel} channel */
const header = (channel) =>
  heading(channelName(channel.id, channel.name), {
    above: h("a", { href: href("channels") }, "Channels"),
    beside: reliability(channel),
    below: [
      `Id ${channel.id}, created ${time(channel.created)}`,
      channel.owner && ` by ${channel.owner}`,
      channel.node && `, ${channel.pinned ? "pinned to" : "on"} node ${channel.node}`,
    ],
    actions: [
      h("a.button", { href: href("clients", { channel: channel.id }) }, "Clients"),
      h("a.button", { href: href("teardowns", { channel: channel.id }) }, "Teardowns"),
      h("a.button", { href: href("test-client", { channel: channel.id }) }, "Test client"),
      channel.node && h("button", { onclick: () => attempt(() => move(channel)) }, "Move"),
      channel.pinned && h("button", { onclick: () => unpin(channel) }, "Unpin"),
      h("button.danger", { onclick: () => destroy(channel) }, "Destroy"),
    ],
  });

/** @param {Visit} visit */
export function channelPage({ path: [, key], query, signal }) {
  const [route, tab, admin] = [channelPath(key), query.get("tab") ?? "", query.get("admin")];
  const tabs = h(
    "nav.tabs",
    { "aria-label": "Views of the channel" },
    TABS.map(([name, label]) =>
      h("a", { href: href(route, { tab: name }), "aria-current": name === tab && "page" }, label),
    ),
  );
  const top = [live(signal, async () => header(await get(route))).node, tabs];
  if (tab === "dead-letters") return [top, deadLettersCard(signal, route)];
  if (tab === "qos" && admin)
    return [top, qosCard(`${route}/${path("admins", admin)}`, `QoS of the admin ${admin}`, true)];
  if (tab === "qos") return [top, qosCard(route, "QoS and admin properties", true)];
  const drawing = live(signal, async () => diagram(await get(route)));
  const figures = live(signal, async () => traffic(route, await get(route)), 1000);
  return [top, card("Suppliers to consumers", drawing.node), figures.node];
}
