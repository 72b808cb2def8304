// A channel's dead letters.

import { call, getAll } from "../api.js";
import { h } from "../dom.js";
import { count, counted, words } from "../format.js";
import { channelPath, href } from "../routes.js";
import { badge, card, field, moment, muted, select, textField } from "./basics.js";
import { ask, askWith } from "./dialogs.js";
import { eventDetails } from "./events.js";
import { listAt, narrowed, paged } from "./lists.js";
import { recipient } from "./recipient.js";
import { table } from "./table.js";

const IDS_PER_REQUEST = 1000;
const TAB = { tab: "dead-letters" };
const REASONS = ["expired", "overflow", "teardown", "rejected", "skipped", "unencodable"];
const KEPT_BECAUSE = {
  no_consumer: "their consumer is gone",
  no_room: "there is no room for them",
  unreadable: "their events cannot be read",
};
const NONE = "None. Only persistent events that could not be delivered are kept here. Purged ones are not.";

/** @param {{client: string, client_name: string | null}} letter */
const missedBy = ({ client, client_name }) => client_name ?? client;

/**
 * Replays or discards letters, and says what became of them.
 * @param {string} route
 * @param {string} verb
 * @param {number[]} ids
 * @param {string} [to]
 */
async function apply(route, verb, ids, to) {
  /** @type {Record<string, number>} */
  const outcome = { replayed: 0, no_consumer: 0, no_room: 0, unreadable: 0 };
  for (let done = 0; done < ids.length; done += IDS_PER_REQUEST) {
    const some = ids.slice(done, done + IDS_PER_REQUEST);
    const answer = await call("POST", `${route}/${verb}`, { ids: some, to }).catch((error) => {
      throw done ? new Error(`It stopped after ${count(done)} of ${count(ids.length)}: ${error.message}`) : error;
    });
    for (const name in outcome) outcome[name] += answer?.[name] ?? 0;
  }
  const kept = Object.entries(KEPT_BECAUSE)
    .filter(([name]) => outcome[name])
    .map(([name, why]) => ` ${count(outcome[name])} kept: ${why}.`);
  return `${counted(verb === "replay" ? outcome.replayed : ids.length, "dead letter")} ${verb}ed.${kept.join("")}`;
}

/** @type {(signal: AbortSignal, channel: string) => Region} */
function breakdown(signal, channel) {
  /** @type {(one: LetterCount, reason?: string) => string} */
  const link = ({ client }, reason) => href(channelPath(channel), { ...TAB, client, reason });
  /** @type {Column<LetterCount>[]} */
  const columns = [
    ["Missed by", (one) => h("a", { href: link(one) }, missedBy(one)), "name"],
    ["Reason", (one) => badge(words(one.reason), "warn")],
    ["Letters", (one) => h("a", { href: link(one, one.reason) }, count(one.letters)), "number"],
  ];
  const list = listAt(`${channelPath(channel)}/dead-letters/counts`, { limit: 5 });
  return paged(signal, list, (/** @type {LetterCount[]} */ all) => table(all, columns, "Nobody has any."));
}

/** @type {(visit: Visit, channel: string) => Child} */
export function deadLetters({ signal, query, rights }, channel) {
  const route = `${channelPath(channel)}/dead-letters`;
  const counts = breakdown(signal, channel);
  const refresh = () => (counts.refresh(), list.refresh());
  /** @type {() => Promise<Letter[]>} */
  const allListed = async () => {
    const { items } = await getAll(route, { ...list.query(), contents: false });
    if (!items.length) throw new Error("There is no such dead letter.");
    return items;
  };
  /** @type {(verb: string, letters: Letter[]) => string} */
  const title = (verb, letters) => {
    const isOfOne = letters.every(({ client }) => client === letters[0].client);
    return `${verb} ${counted(letters.length, "dead letter")} of ${isOfOne ? missedBy(letters[0]) : "several clients"}?`;
  };
  /** @param {Letter[]} letters */
  const idsOf = (letters) => letters.map(({ id }) => id);
  /** @param {() => Promise<Letter[]>} find */
  const discard = (find) =>
    askWith(signal, find, (letters) =>
      ask({ title: title("Discard", letters), body: "The events are gone for good.", verb: "Discard" }, () =>
        apply(route, "discard", idsOf(letters)).finally(refresh),
      ),
    );
  /** @param {() => Promise<Letter[]>} find */
  const replay = (find) =>
    askWith(
      signal,
      () => Promise.all([find(), recipient(channel, "Replay to another consumer", false)]),
      ([letters, choice]) => {
        const rule = "Each goes to the consumer that missed it, or to the one that has its client id now.";
        const body = [h("p", {}, rule), choice.field];
        ask({ title: title("Replay", letters), body, verb: "Replay", destructive: false }, ({ to }) =>
          apply(route, "replay", idsOf(letters), to ? choice.idOf(to) : undefined).finally(refresh),
        );
      },
    );
  /** @type {(find: () => Promise<Letter[]>, suffix: string) => Child} */
  const buttons = (find, suffix) =>
    rights.administer && [
      h("button.small", { onclick: () => replay(find) }, `Replay${suffix}`),
      h("button.small.danger", { onclick: () => discard(find) }, `Discard${suffix}`),
    ];
  /** @type {Column<Letter>[]} */
  const columns = [
    ["Id", ({ id }) => String(id), "number"],
    ["Time", ({ at }) => moment(at)],
    ["Missed by", missedBy, "name"],
    ["Reason", ({ reason }) => badge(words(reason), "warn")],
    ["Event", ({ event, id }) => (event ? eventDetails(event, id) : muted("not shown")), "fills"],
    [
      "",
      (letter) =>
        h(
          "div.actions",
          {},
          buttons(async () => [letter], ""),
        ),
    ],
  ];
  const reasons = [...new Set([...REASONS, query.get("reason") || REASONS[0]])];
  const controls = [
    textField("Missed by", "client", query.get("client"), "Name or id"),
    field(
      "Reason",
      select(
        "reason",
        [["", "Any"], ...reasons.map((name) => /** @type {[string, string]} */ ([name, words(name)]))],
        query.get("reason"),
      ),
    ),
    h("input", { type: "hidden", name: "contents", value: rights.subscribe ? "" : "false" }),
  ];
  const list = narrowed(
    signal,
    listAt(route, { limit: 20, keyed: true }),
    controls,
    (/** @type {Letter[]} */ letters) => table(letters, columns, NONE),
    TAB,
  );
  return [card("By client and reason", counts.node), card("Dead letters", list.nodes, buttons(allListed, " all"))];
}
