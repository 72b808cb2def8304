import { call, get, getAll, path } from "../api.js";
import { h } from "../dom.js";
import { ABSENT, bytes, count, counted, duration } from "../format.js";
import { badge, card, code, empty, heading, missingNodes, muted } from "../parts/basics.js";
import { ask, attempt } from "../parts/dialogs.js";
import { live } from "../parts/live.js";
import { table } from "../parts/table.js";
import { href } from "../routes.js";

/** @typedef {ClusterNode & {status?: NodeStatus}} Row */

/** @type {Record<string, Tone>} */
const STATES = { serving: "good", draining: "warn", silent: "bad", dead: "bad" };

/** @type {(node: ClusterNode, refresh: () => void) => Child} */
function action({ name, state, draining, channels }, refresh) {
  /** @type {(method: string, ...verb: string[]) => Promise<void>} */
  const send = (method, ...verb) => call(method, path("nodes", name, ...verb)).then(refresh);
  /** @type {(label: string, onclick: () => void) => Child} */
  const button = (label, onclick) => h("button.small", { onclick }, label);
  if (state === "dead") return button("Forget", () => attempt(() => send("DELETE")));
  if (draining) return button("Resume", () => attempt(() => send("POST", "resume")));
  const body = `It has ${counted(channels, "channel")}. They move to the other nodes, and lose their best-effort state.`;
  return button("Drain", () => ask({ title: `Drain ${name}?`, body, verb: "Drain" }, () => send("POST", "drain")));
}

/** @type {(cell: (status: NodeStatus) => Child) => (row: Row) => Child} */
const reported =
  (cell) =>
  ({ status }) =>
    status ? cell(status) : muted(ABSENT);

/** @type {Column<Row>[]} */
const COLUMNS = [
  ["Node", (one) => [h("strong", {}, one.name), one.this && muted(" (this one)")]],
  [
    "State",
    (one) => [
      badge(one.state, STATES[one.state]),
      one.status?.store_failure && h("small.trouble", {}, "store failing"),
    ],
  ],
  ["Version", reported((one) => one.version)],
  ["Up for", reported((one) => duration(one.uptime_seconds)), "number"],
  ["Memory", reported((one) => [bytes(one.memory_bytes), muted(` of ${bytes(one.max_memory_bytes)}`)]), "number"],
  ["Channels", (one) => h("a", { href: href("channels", { node: one.name }) }, count(one.channels)), "number"],
  ["Events per second", (one) => count(one.load), "number"],
  [
    "Addresses",
    (one) =>
      Object.entries(one.addresses).map(([service, address]) => h("div", {}, code(address), muted(` ${service}`))),
  ],
];

/** @param {Visit} visit */
export function clusterPage({ signal, rights }) {
  /** @type {Region} */
  const region = live(signal, async () => {
    /** @type {[Page<ClusterNode>, Status]} */
    const [{ items }, status] = await Promise.all([getAll("nodes"), get("status")]);
    if (!items.length) return empty("This service is no cluster.");
    const rows = items.map((node) => ({ ...node, status: status.nodes?.find((one) => one.node === node.name) }));
    /** @type {Column<Row>} */
    const actions = ["", (node) => rights.administer && action(node, region.refresh)];
    return [missingNodes(status), card("Nodes", table(rows, [...COLUMNS, actions], ""))];
  });
  return [
    heading("Cluster", { below: "Every page shows all nodes, whichever one serves the console." }),
    region.node,
  ];
}
