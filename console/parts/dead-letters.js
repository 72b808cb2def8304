// A channel's dead letters.

import { call, get } from "../api.js";
import { h } from "../dom.js";
import { count, counted } from "../format.js";
import { badge, card, moment, table } from "./basics.js";
import { ask, attempt } from "./dialogs.js";
import { eventDetails } from "./events.js";
import { paged } from "./live.js";

const IDS_PER_REQUEST = 1000;

/** @type {(signal: AbortSignal, channel: string) => HTMLElement} */
export function deadLettersCard(signal, channel) {
  const route = `${channel}/dead-letters`;
  /** @type {(verb: string, ids: number[]) => Promise<string>} */
  const apply = async (verb, ids) => {
    let applied = 0;
    for (let done = 0; done < ids.length; done += IDS_PER_REQUEST) {
      const some = ids.slice(done, done + IDS_PER_REQUEST);
      const answer = await call("POST", `${route}/${verb}`, { ids: some }).finally(list.refresh);
      applied += answer?.replayed ?? some.length;
    }
    const kept = ids.length - applied;
    const why = kept > 0 ? ` ${count(kept)} kept: their consumer is gone, or has no room for them.` : "";
    return `${counted(applied, "dead letter")} ${verb}ed.${why}`;
  };
  const allIds = async () => {
    /** @type {number[]} */
    const ids = [];
    for (let start = /** @type {number | null} */ (0); start !== null;) {
      /** @type {Page<Letter>} */
      const page = await get(route, { start, limit: IDS_PER_REQUEST, contents: false });
      ids.push(...page.items.map(({ id }) => id));
      start = page.next;
    }
    return ids;
  };
  /** @param {number[]} ids */
  const discard = (ids) =>
    ask(
      {
        title: `Discard ${counted(ids.length, "dead letter")}?`,
        body: "The events are gone for good.",
        verb: "Discard",
      },
      () => apply("discard", ids),
    );
  /** @param {number[]} ids */
  const replay = (ids) =>
    ask(
      {
        title: `Replay ${counted(ids.length, "dead letter")}?`,
        body: "Each goes to the consumer that missed it, or to the one that has its client id now.",
        verb: "Replay",
        destructive: false,
      },
      () => apply("replay", ids),
    );
  /** @type {Column<Letter>[]} */
  const columns = [
    ["Id", ({ id }) => count(id), "number"],
    ["Time", ({ at }) => moment(at)],
    ["Missed by", (letter) => letter.client_name ?? letter.client, "name"],
    ["Reason", ({ reason }) => badge(reason, "warn")],
    ["Event", ({ event, id }) => event && eventDetails(event, id), "fills"],
    [
      "",
      ({ id }) =>
        h(
          "div.actions",
          {},
          h("button.small", { onclick: () => replay([id]) }, "Replay"),
          h("button.small.danger", { onclick: () => discard([id]) }, "Discard"),
        ),
    ],
  ];
  const none = "None. Persistent events that expire, overflow or are lost to a teardown are kept here.";
  const list = paged(
    signal,
    route,
    () => ({}),
    (/** @type {Letter[]} */ letters) => table(letters, columns, none),
    { limit: 20, keyed: true },
  );
  return card("Dead letters", list.node, [
    h("button.small", { onclick: () => attempt(() => allIds().then(replay)) }, "Replay all"),
    h("button.small.danger", { onclick: () => attempt(() => allIds().then(discard)) }, "Discard all"),
  ]);
}
