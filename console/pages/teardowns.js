import { h } from "../dom.js";
import { ABSENT, count, words } from "../format.js";
import { badge, code, field, heading, moment, muted, searchBox, select, trouble } from "../parts/basics.js";
import { channelLink, nature } from "../parts/clients.js";
import { listAt, searchable, sortField } from "../parts/lists.js";
import { NODE_COLUMN, table } from "../parts/table.js";
import { deadLettersHref } from "../routes.js";
import { channelField } from "./clients.js";

/** @type {Record<string, [Tone, string]>} */
const REASONS = {
  delivery_failed: ["bad", "A call failed under BestEffort"],
  reconnects_exhausted: ["bad", "It stayed away beyond its limits"],
  ping_failed: ["bad", "A probe found it dead"],
  access_denied: ["bad", "The access rules forbid calling it"],
  object_not_exist: ["bad", "Its object no longer exists"],
  inactivity: ["warn", "No event for MaxInactivityInterval"],
  never_connected: ["warn", "Nobody connected to the proxy"],
  connection_closed: ["warn", "Its connection was lost"],
  peer_disconnected: ["warn", "It answered Disconnected"],
  operator: ["info", "The log says who did it"],
  admin_destroyed: ["info", "It went with its admin"],
  channel_destroyed: ["info", "It went with its channel"],
  shutdown: ["info", "The service stopped, or the channel moved"],
  client_request: ["quiet", "It left by itself"],
};

/** @param {Teardown} teardown */
function reason({ reason }) {
  const [tone, meaning] = REASONS[reason] ?? ["quiet", ""];
  return [badge(words(reason), tone), h("small", {}, meaning)];
}

/** @type {Column<Teardown>[]} */
export const TEARDOWN_COLUMNS = [
  ["Time", ({ at }) => moment(at), "", "time"],
  ["Client", (one) => [h("strong", {}, one.client_name ?? one.client), h("small", {}, nature(one))], "name"],
  ["Channel", channelLink, "name"],
  NODE_COLUMN,
  ["Reason", reason],
  ["Peer", ({ peer }) => code(peer)],
  ["Last error", (one) => code(one.last_error), "name"],
  ["Attempts", (one) => (one.last_error ? count(one.attempts) : muted(ABSENT)), "number"],
  ["Lost", (one) => trouble(one.lost, deadLettersHref(one.channel, one.client)), "number", "lost"],
];

/** @param {Visit} visit */
export function teardownsPage({ signal, query }) {
  const reasons = Object.keys(REASONS).map((name) => /** @type {[string, string]} */ ([name, words(name)]));
  const controls = [
    searchBox("Any word of the list", query.get("search")),
    channelField(query),
    field(
      "Reason",
      select("reason", [["", "Any"], ["unasked", "All but client request"], ...reasons], query.get("reason")),
    ),
    sortField(query, [
      ["time", "Newest"],
      ["lost", "Most lost"],
    ]),
  ];
  return [
    heading("Teardowns", {
      below: "Who has gone, and why.",
    }),
    searchable(signal, listAt("teardowns"), controls, (/** @type {Teardown[]} */ all, sorting) =>
      table(all, TEARDOWN_COLUMNS, "No teardown matches.", sorting),
    ),
  ];
}
