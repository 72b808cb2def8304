import { call, get } from "../api.js";
import { h } from "../dom.js";
import { channelName, count, counted, duration, words } from "../format.js";
import { card, code, empty, facts, heading, moment, notice, stat } from "../parts/basics.js";
import { lost, nature, outlook, stateBadge } from "../parts/clients.js";
import { ask, askWith, attempt, leadTo } from "../parts/dialogs.js";
import { eventDetails } from "../parts/events.js";
import { explainCard, rules } from "../parts/explain.js";
import { listAt, paged } from "../parts/lists.js";
import { live } from "../parts/live.js";
import { qosCard } from "../parts/qos.js";
import { table } from "../parts/table.js";
import { channelPath, clientPath, href } from "../routes.js";

/** @type {(signal: AbortSignal, client: ClientDetail, refresh: () => void) => Child} */
function actions(signal, client, refresh) {
  const [route, name] = [clientPath(client.channel, client.id), client.name ?? client.id];
  const [stays, toggle] = [
    client.life_cycle === "explicit_destroy",
    client.state === "suspended" ? "resume" : "suspend",
  ];
  const isWebhook = client.kind === "webhook";
  /** @param {(loss: string) => void} question It gets the backlog of this moment, which the page may not show yet. */
  const withLoss = (question) => () =>
    askWith(
      signal,
      () => get(route),
      (/** @type {Client} */ { backlog }) => question(`The client is destroyed, with ${counted(backlog, "queued event")}.`),
    );
  const showTeardown = () => leadTo(signal, href("teardowns", { channel: client.channel }));
  const disconnect = withLoss((loss) =>
    ask(
      {
        title: `Disconnect ${name}?`,
        body: stays ? "Its sessions end. Its state stays, and goes on queueing." : loss,
        verb: "Disconnect",
      },
      async () => {
        (await call("POST", `${route}/disconnect`)).destroyed ? showTeardown() : refresh();
        return `Disconnected ${name}.`;
      },
    ),
  );
  const destroy = withLoss((loss) =>
    ask({ title: `Destroy ${name}?`, body: loss, verb: "Destroy" }, () =>
      call("DELETE", route).then(showTeardown),
    ),
  );
  return [
    client.suspendable &&
      h(
        "button",
        { onclick: () => attempt(() => call("POST", `${route}/${toggle}`).then(refresh)) },
        toggle === "resume" ? "Resume" : "Suspend",
      ),
    !isWebhook && h("button.danger", { onclick: disconnect, disabled: stays && !client.sessions }, "Disconnect"),
    (stays || isWebhook) && h("button.danger", { onclick: destroy }, "Destroy"),
  ];
}

/** @param {ClientDetail} client */
function figures(client) {
  const { role, events, backlog, in_flight, oldest_event_age_seconds: age, idle_seconds } = client;
  const losses = Object.entries(events.dropped).filter(([reason, number]) => number && reason !== "filtered");
  const own =
    role === "consumer"
      ? [
          stat("Delivered", count(events.delivered), "and acknowledged"),
          stat(
            "Backlog",
            count(backlog),
            backlog ? `${count(in_flight)} in flight, oldest ${duration(age)}` : "nothing waits",
          ),
          stat("Filtered out", count(events.dropped.filtered), "by its own rules"),
          stat(
            "Lost",
            events.lost ? lost(client) : "0",
            losses.map(([reason, number]) => `${count(number)} ${words(reason)}`).join(", ") || "nothing",
          ),
        ]
      : [
          stat("Accepted", count(events.received), "since the start"),
          stat("Stopped", count(events.stopped), "by its own filters"),
          stat("Refused", count(events.refused), "with an error"),
          stat("Duplicates", count(events.duplicates), "sent again, and dropped"),
        ];
  return h("div.stats", {}, own, stat("Idle", duration(idle_seconds), "since its last event"));
}

/** @param {ClientDetail} client */
const identity = (client) =>
  facts([
    ["Client id", client.name],
    ["Proxy", [code(client.id), ` ${words(client.kind)}`]],
    [
      "Admin",
      h("a", { href: href(channelPath(client.channel), { tab: "qos", admin: client.admin }) }, client.admin),
    ],
    ["Address", client.peer && code(client.peer)],
    ["Application", client.application],
    ["Group", client.group && `${client.group} (${words(client.life_cycle ?? "")})`],
    ["Sharing", client.sharing && words(client.sharing)],
    ["Owner", client.owner],
    ["Offers", client.offers.join(", ")],
    ["Created", moment(client.created)],
    ["After a restart", client.stored ? "comes back" : "is gone"],
  ]);

/** @type {(rights: Rights, client: ClientDetail, refresh: () => void) => HTMLElement} */
function sessions(rights, client, refresh) {
  /** @param {Session} session */
  const end = ({ id, address }) =>
    ask(
      {
        title: `End the session from ${address}?`,
        body: "What it has not acknowledged is delivered again. A client that is not durable goes with its last session.",
        verb: "End session",
      },
      () => call("DELETE", `${clientPath(client.channel, client.id)}/sessions/${id}`).then(refresh),
    );
  /** @type {Column<Session>[]} */
  const columns = [
    ["Address", ({ address }) => code(address)],
    ["Service", ({ service, flow }) => `${service}, ${flow}`],
    ["Open for", (one) => duration(one.age_seconds), "number"],
    ["In flight", (one) => count(one.in_flight), "number"],
    ["Time left", (one) => duration(one.left_seconds), "number"],
    [
      "",
      (one) => rights.administer && h("button.small.danger", { onclick: () => end(one) }, "End session"),
      "number",
    ],
  ];
  return card("Sessions", table(client.open_sessions, columns, "None is open."));
}

/** @type {(visit: Visit, client: ClientDetail, refresh: () => void) => Child} */
const summary = ({ signal, rights }, client, refresh) => [
  heading(client.name ?? `Proxy ${client.id}`, {
    above: [
      h("a", { href: href("clients") }, "Clients"),
      " / ",
      h("a", { href: href(channelPath(client.channel)) }, channelName(client.channel, client.channel_name)),
    ],
    beside: stateBadge(client),
    below: nature(client),
    actions: rights.administer && actions(signal, client, refresh),
  }),
  // One container, so that what follows keeps its place, and its focus, as notices come and go.
  h(
    "div.stack",
    {},
    client.retry &&
      notice(
        `Calls have failed for ${duration(client.retry.outage_seconds)}, last with ${client.retry.last_error}. Next is ${outlook(client)}.`,
        "bad",
      ),
    client.teardown &&
      notice(
        `It is torn down in ${duration(client.teardown.left_seconds)} unless it is heard from (${words(client.teardown.reason)}).`,
        "warn",
      ),
    client.catching_up && notice("It is being sent a part of the past. Live events wait for that.", "info"),
    client.warnings.map((warning) => notice(warning, "warn")),
  ),
  figures(client),
  h(
    "div.pair",
    {},
    card("Identity", h("div.padded", {}, identity(client))),
    card(
      "Subscriptions and filters",
      client.rules.length ? h("div.stack.padded", {}, rules(client.rules)) : empty("None: every event passes."),
    ),
  ),
  client.group !== null && sessions(rights, client, refresh),
];

/** @type {(visit: Visit, route: string) => HTMLElement} */
function queueCard({ signal, rights }, route) {
  /** @type {Column<Queued>[]} */
  const columns = [
    ["Position", (one) => String(one.position), "number"],
    ["Arrived", (one) => moment(one.arrived)],
    ["Source", (one) => one.source, "name"],
    ["Priority", (one) => String(one.priority), "number"],
    [
      "Expires in",
      (one) => [
        duration(one.expires_in_seconds),
        one.starts_in_seconds !== null && h("small", {}, `starts in ${duration(one.starts_in_seconds)}`),
      ],
      "number",
    ],
    ["Event", (one) => eventDetails(one.event, one.position), "fills"],
  ];
  const list = paged(signal, listAt(`${route}/queue`, { limit: 10, keyed: true }), (/** @type {Queued[]} */ all) =>
    table(all, columns, "Nothing is queued. Events in flight are not listed."),
  );
  /** @param {Client} client */
  const confirmPurge = ({ name, id, queued, catching_up }) =>
    ask(
      {
        title: `Purge the queue of ${name ?? id}?`,
        body: [
          `It has ${counted(queued, "event")} now. Those that arrive before you confirm go too, and those in flight stay. `,
          catching_up && "The part of the past that it is being sent ends too. ",
          "The consumer will never get what is purged.",
        ],
        verb: "Purge",
      },
      async () => {
        const { purged } = await call("DELETE", `${route}/queue`);
        list.restart();
        return `Purged ${counted(purged, "event")}.`;
      },
    );
  const purge = () => askWith(signal, () => get(route), confirmPurge);
  return card("Queue", list.node, rights.administer && h("button.small.danger", { onclick: purge }, "Purge"));
}

/** @param {Visit} visit */
export function clientPage(visit) {
  const {
    path: [, channel, , key],
    signal,
    rights,
  } = visit;
  const route = clientPath(channel, key);
  const tools = h("div.stack");
  /** @type {Region} */
  const top = live(
    signal,
    async () => {
      /** @type {ClientDetail | null} */
      const client = await get(route).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
      tools.hidden = !client;
      if (!client) {
        const why = h(
          "a",
          { href: href("teardowns", { channel, search: key }) },
          "The teardown history says why.",
        );
        return [heading(key), notice(["There is no such client, or it has gone. ", why], "warn")];
      }
      if (!tools.hasChildNodes()) {
        if (client.role === "consumer" && rights.subscribe) tools.append(queueCard(visit, route));
        tools.append(explainCard(visit, route), qosCard(visit, route, "QoS", false));
      }
      return summary(visit, client, top.refresh);
    },
    { pause: 1000 },
  );
  return [top.node, tools];
}
