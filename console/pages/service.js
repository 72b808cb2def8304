import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { count, words } from "../format.js";
import { NODE_COLUMN, badge, card, code, heading, missingNodes, muted, table, trouble } from "../parts/basics.js";
import { ask, attempt } from "../parts/dialogs.js";
import { live, paged } from "../parts/live.js";

/** @type {Record<string, Tone>} */
const NODE_STATES = { serving: "good", draining: "warn", silent: "bad", dead: "bad" };

/** @param {ClusterNode} node */
function nodeAction({ name, state, draining }) {
  /** @type {(method: string, ...verb: string[]) => Promise<void>} */
  const send = (method, ...verb) => call(method, path("nodes", name, ...verb));
  /** @type {(label: string, onclick: () => void) => Child} */
  const button = (label, onclick) => h("button.small", { onclick }, label);
  if (state === "dead") return button("Forget", () => attempt(() => send("DELETE")));
  if (draining) return button("Resume", () => attempt(() => send("POST", "resume")));
  const body = "Its channels move to the other nodes, and lose their best-effort state.";
  return button("Drain", () => ask({ title: `Drain ${name}?`, body, verb: "Drain" }, () => send("POST", "drain")));
}

/** @type {Column<ClusterNode>[]} */
const NODES = [
  ["Node", (one) => [h("strong", {}, one.name), one.this && muted(" (this one)")]],
  ["State", (one) => badge(one.state, NODE_STATES[one.state])],
  [
    "Addresses",
    (one) =>
      Object.entries(one.addresses).map(([service, address]) =>
        h("div", {}, code(address), muted(` ${service}`)),
      ),
  ],
  ["Channels", (one) => count(one.channels), "number"],
  ["Events per second", (one) => count(one.load), "number"],
  ["", nodeAction],
];

/** @type {Column<Service>[]} */
const SERVICES = [
  NODE_COLUMN,
  ["Service", (one) => h("strong", {}, one.name)],
  ["Address", (one) => code(one.address)],
  ["Thread model", (one) => one.thread_model],
  ["Threads", (one) => count(one.threads), "number"],
  ["Connections", (one) => [count(one.connections), muted(` of ${count(one.max_connections)}`)], "number"],
  ["Refused", (one) => trouble(one.refused), "number"],
];

/** @type {Column<Group>[]} */
const GROUPS = [
  ["Group", (one) => h("strong", {}, one.name), "name"],
  ["Life cycle", (one) => words(one.life_cycle)],
  ["May publish", (one) => code(one.publish.join(", ")), "name"],
  ["May subscribe to", (one) => code(one.subscribe.join(", ")), "name"],
  ["Members", (one) => one.members?.join(", ") ?? muted("everybody"), "name"],
  [
    "May stay away",
    (one) => one.max_reconnect_duration ?? muted(one.life_cycle === "explicit_destroy" ? "for ever" : "no"),
  ],
];

/** @type {Column<DeclaredType>[]} */
const TYPES = [
  ["Type", (one) => h("strong", {}, one.name), "name"],
  ["Storage", (one) => badge(one.storage, one.storage === "guaranteed" ? "info" : "quiet")],
  ["Publishable", (one) => (one.publishable ? "yes" : "no")],
];

/** @param {Visit} visit */
export function servicePage({ signal }) {
  const reload = () => attempt(() => call("POST", "reload").then(() => "Users and rules are reloaded."));
  const process = live(signal, async () => {
    /** @type {[Page<ClusterNode>, Page<Service>]} */
    const [nodes, services] = await Promise.all([get("nodes"), get("services")]);
    return [
      nodes.total > 0 && card("Nodes", table(nodes.items, NODES, "")),
      card("Connection services", [missingNodes(services), table(services.items, SERVICES, "")]),
    ];
  });
  const undeclared = ["None is declared. ", code("cosnotify type create"), " declares one."];
  const groups = paged(
    signal,
    "groups",
    () => ({}),
    (/** @type {Group[]} */ all) => table(all, GROUPS, ""),
    { limit: 20 },
  );
  const types = paged(
    signal,
    "types",
    () => ({}),
    (/** @type {DeclaredType[]} */ all) => table(all, TYPES, undeclared),
    { limit: 20 },
  );
  return [
    heading("Service", { actions: h("button", { onclick: reload }, "Reload users and rules") }),
    process.node,
    card("Client groups", groups.node),
    card("Document types", types.node),
  ];
}
