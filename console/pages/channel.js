import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { channelName, counted, time } from "../format.js";
import { card, checkbox, field, heading, select } from "../parts/basics.js";
import { deadLetters } from "../parts/dead-letters.js";
import { diagram } from "../parts/diagram.js";
import { ask, askWith, attempt, leadTo } from "../parts/dialogs.js";
import { historyView } from "../parts/history.js";
import { live } from "../parts/live.js";
import { newClientButtons } from "../parts/new-clients.js";
import { qosCard } from "../parts/qos.js";
import { stateView } from "../parts/state.js";
import { traffic } from "../parts/traffic.js";
import { channelPath, href } from "../routes.js";
import { reliability } from "./channels.js";

const TABS = [
  ["", "Flow"],
  ["history", "History"],
  ["state", "State"],
  ["qos", "QoS"],
  ["dead-letters", "Dead letters"],
];

/** @type {(signal: AbortSignal, channel: Channel) => void} */
function destroy(signal, { id, name, suppliers, consumers, backlog }) {
  const body = `This disconnects ${counted(suppliers + consumers, "client")}, and drops ${counted(backlog, "queued event")} and all dead letters, history and state.`;
  ask({ title: `Destroy ${channelName(id, name)}?`, body, verb: "Destroy" }, async () => {
    await call("DELETE", channelPath(id));
    leadTo(signal, href("channels"));
    return "The channel is destroyed.";
  });
}

/** @type {(channel: Channel, nodes: Page<ClusterNode>) => void} */
function move({ id, name, node }, { items }) {
  const others = items.filter((one) => one.state === "serving" && one.name !== node);
  if (!others.length) throw new Error("No other node is serving.");
  const target = field(
    "Node",
    select(
      "node",
      others.map((one) => [one.name, one.name]),
    ),
  );
  const body = [target, checkbox("Even if best-effort clients and events are lost", "force")];
  ask({ title: `Move ${channelName(id, name)}`, body, verb: "Move", destructive: false }, (values) =>
    call("PUT", `${channelPath(id)}/node`, { node: values.node, force: "force" in values }),
  );
}

/** @param {Channel} channel */
const unpin = ({ id }) => attempt(() => call("DELETE", `${channelPath(id)}/node`));

/** @type {(visit: Visit, channel: Channel) => HTMLElement} */
const header = ({ signal, rights, serviceRights }, channel) =>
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
      rights.subscribe && h("a.button", { href: href("test-client", { channel: channel.id }) }, "Test client"),
      rights.administer && newClientButtons(signal, () => channel.name ?? String(channel.id)),
      serviceRights.administer && [
        channel.node &&
          h(
            "button",
            {
              onclick: () =>
                askWith(
                  signal,
                  () => get("nodes"),
                  (nodes) => move(channel, nodes),
                ),
            },
            "Move",
          ),
        channel.pinned && h("button", { onclick: () => unpin(channel) }, "Unpin"),
      ],
      rights.administer && h("button.danger", { onclick: () => destroy(signal, channel) }, "Destroy"),
    ],
  });

/** @param {Visit} visit */
export function channelPage(visit) {
  const {
    path: [, key],
    query,
    signal,
  } = visit;
  const [route, tab, admin] = [channelPath(key), query.get("tab") ?? "", query.get("admin")];
  const tabs = h(
    "nav.tabs",
    { "aria-label": "Views of the channel" },
    TABS.map(([name, label]) =>
      h("a", { href: href(route, { tab: name }), "aria-current": name === tab && "page" }, label),
    ),
  );
  const top = [live(signal, async () => header(visit, await get(route))).node, tabs];
  if (tab === "dead-letters") return [top, deadLetters(visit, key)];
  if (tab === "history") return [top, historyView(visit, key)];
  if (tab === "state") return [top, stateView(visit, key)];
  if (tab === "qos" && admin)
    return [top, qosCard(visit, `${route}/${path("admins", admin)}`, `QoS of the admin ${admin}`, true)];
  if (tab === "qos") return [top, qosCard(visit, route, "QoS and admin properties", true)];
  const drawing = live(signal, async () => diagram(await get(route)));
  const figures = live(signal, async () => traffic(route, await get(route)), { pause: 1000 });
  return [top, card("Suppliers to consumers", drawing.node), figures.node];
}
