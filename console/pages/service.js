import { call, get } from "../api.js";
import { h } from "../dom.js";
import { count, words } from "../format.js";
import { badge, card, code, heading, muted, table, trouble } from "../parts/basics.js";
import { attempt } from "../parts/dialogs.js";
import { live, paged } from "../parts/live.js";
import { consoleAt } from "./channels.js";

/** @type {Column<ClusterNode>[]} */
const NODES = [
  [
    "Node",
    (one) =>
      one.this
        ? [h("strong", {}, one.name), muted(" (this one)")]
        : h("a", { href: consoleAt(one.admin_url, "") }, one.name),
  ],
  ["State", (one) => (one.draining ? badge("draining", "warn") : badge("serving", "good"))],
  [
    "Addresses",
    (one) =>
      Object.entries(one.addresses).map(([service, address]) =>
        h("div", {}, code(address), muted(` ${service}`)),
      ),
  ],
  ["Channels", (one) => count(one.channels), "number"],
];

/** @type {Column<Service>[]} */
const SERVICES = [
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
      card("Connection services", table(services.items, SERVICES, "")),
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
