import { call, get } from "../api.js";
import { h } from "../dom.js";
import { count, words } from "../format.js";
import { card, code, heading, missingNodes, muted, trouble } from "../parts/basics.js";
import { attempt } from "../parts/dialogs.js";
import { listAt, paged } from "../parts/lists.js";
import { live } from "../parts/live.js";
import { NODE_COLUMN, table } from "../parts/table.js";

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

/** @param {Visit} visit */
export function servicePage({ signal, rights }) {
  const reload = () => attempt(() => call("POST", "reload").then(() => "Users and rules are reloaded."));
  const services = live(signal, async () => {
    /** @type {Page<Service>} */
    const page = await get("services");
    return [missingNodes(page), table(page.items, SERVICES, "")];
  });
  const groups = paged(signal, listAt("groups", { limit: 20 }), (/** @type {Group[]} */ all) =>
    table(all, GROUPS, ""),
  );
  return [
    heading("Service", {
      actions: rights.administer && h("button", { onclick: reload }, "Reload users and rules"),
    }),
    card("Connection services", services.node),
    card("Client groups", groups.node),
  ];
}
