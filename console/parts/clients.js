// Clients in lists: their names, their states and what is about to happen to them.

import { h } from "../dom.js";
import { ABSENT, channelName, count, duration, words } from "../format.js";
import { channelPath, clientPath, deadLettersHref, href } from "../routes.js";
import { badge, code, muted, trouble } from "./basics.js";
import { NODE_COLUMN } from "./table.js";

/** @type {Record<string, Tone>} */
export const STATES = {
  active: "good",
  retrying: "bad",
  suspended: "warn",
  away: "warn",
  unconnected: "quiet",
};

/** A queue whose head is younger than this is merely in use. */
const LAGGING_SECONDS = 1;

/** @param {Client} client */
export const lag = ({ oldest_event_age_seconds: age }) =>
  (age ?? 0) > LAGGING_SECONDS ? `${duration(age)} behind` : "";

/** @param {Client} client */
export const stateBadge = ({ state }) => badge(state, STATES[state] ?? "quiet");

/** @param {{application?: string | null}} client */
export const isMqtt = ({ application }) => application === "MQTT";

/**
 * What the client itself is, where `kind` names its proxy.
 * @param {{kind: string, role: string, application?: string | null}} client
 */
export function nature(client) {
  const { kind, role } = client;
  if (isMqtt(client)) return words(kind).replace("native", "MQTT");
  return /^(native|webhook)/.test(kind) ? words(kind) : `CORBA ${words(kind.replace(/[a-z]+$/, role))}`;
}

/** @param {Client} client */
export const lost = ({ events, channel, id }) => trouble(events.lost, deadLettersHref(channel, id));

/** @param {Client} client */
export function outlook({ retry, teardown }) {
  const bound = retry?.max_attempts ? ` of ${retry.max_attempts}` : "";
  return [
    retry && `attempt ${retry.attempt}${bound} in ${duration(retry.next_try_seconds)}`,
    teardown && `${duration(teardown.left_seconds)} left`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** @param {{channel: number, channel_name: string | null}} row */
export const channelLink = ({ channel, channel_name }) =>
  h("a.plain", { href: href(channelPath(channel)) }, channelName(channel, channel_name));

/** @type {Column<Client>[]} */
export const CLIENT_COLUMNS = [
  [
    "Client",
    (one) => [
      h("a", { href: href(clientPath(one.channel, one.id)) }, one.name ?? one.id),
      h("small", {}, nature(one)),
    ],
    "name",
  ],
  ["Channel", channelLink, "name"],
  NODE_COLUMN,
  ["Address", (one) => code(one.peer)],
  ["State", (one) => [stateBadge(one), h("small", {}, outlook(one) || lag(one))], "", "attention"],
  ["Events", (one) => count(one.role === "consumer" ? one.events.delivered : one.events.received), "number"],
  ["Backlog", (one) => (one.role === "consumer" ? count(one.backlog) : muted(ABSENT)), "number", "queued"],
  ["Lost", (one) => (one.role === "consumer" ? lost(one) : muted(ABSENT)), "number", "lost"],
];
