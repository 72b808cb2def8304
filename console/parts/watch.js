// Watches a channel through its tap. That makes no client, so nothing is queued, lost or held up.

import { get, isPassing, messageOf, openLines, parse } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { keep, recall, withDraft } from "../memory.js";
import { channelPath } from "../routes.js";
import { card, form, moment, muted, notice, selectionFields } from "./basics.js";
import { eventDetails } from "./events.js";
import { paged, wholeList } from "./lists.js";
import { live } from "./live.js";
import { table } from "./table.js";

const KEPT_EVENTS = 200;
/** Large events are kept in smaller numbers, and the browser's storage takes fewer still. */
const [KEPT_LETTERS, STORED_LETTERS] = [50_000_000, 1_000_000];
const RETRY_MILLISECONDS = 2000;

/**
 * A line of the tap, or else the place where watching was interrupted.
 * @typedef {{key: number, line?: string}} Seen
 */

/** @type {(seen: Seen[], letters: number) => Seen[]} */
const newest = (seen, letters) =>
  seen.slice(0, KEPT_EVENTS).filter(({ line = "" }) => (letters -= line.length) >= 0);

/** @type {Column<{key: number, event?: Tapped & {missed?: number}}>[]} */
const COLUMNS = [
  ["Time", ({ event }) => event?.at && moment(event.at)],
  ["Source", ({ event }) => event?.supplier_name ?? event?.supplier, "name"],
  [
    "Event",
    ({ event, key }) => {
      if (!event) return muted("Watching was interrupted here, so events may be missing.");
      return event.missed
        ? muted(`${counted(event.missed, "event")} went by too fast.`)
        : eventDetails(event, key);
    },
    "fills",
  ],
];

/** @type {(signal: AbortSignal, channel: string) => {controls: HTMLElement, events: HTMLElement}} */
export function watcher(signal, channel) {
  const name = `watch ${channel}`;
  /** @type {{wanted: Query | null, seen: Seen[]}} */
  let { wanted, seen } = recall(name) ?? { wanted: null, seen: [] };
  let [watching, report, isSaved] = [new AbortController(), /** @type {Child} */ (null), true];
  const save = () => {
    keep(name, { wanted, seen: newest(seen, STORED_LETTERS) });
    isSaved = true;
  };
  /** @param {(string | undefined)[]} lines */
  const add = (lines) => {
    const last = seen[0]?.key ?? 0;
    const added = lines.slice(-KEPT_EVENTS).map((line, index) => ({ key: last + index + 1, line }));
    [seen, isSaved] = [newest([...added.reverse(), ...seen], KEPT_LETTERS), false];
  };
  /** @param {Child} news */
  const say = (news) => {
    report = news;
    state.refresh();
  };
  /** @param {Query | null} selection */
  const watch = async (selection) => {
    watching.abort();
    const own = (watching = new AbortController());
    wanted = selection;
    save();
    say(selection ? "Connecting…" : "Not watching.");
    while (selection && !own.signal.aborted) {
      try {
        const next = await openLines(`${channelPath(channel)}/tap`, { ...selection, greet: true }, own.signal);
        if (seen[0]?.line) add([undefined]);
        say("Watching. The channel has no client for this, and keeps nothing for it.");
        for (;;) add(await next());
      } catch (error) {
        if (own.signal.aborted) return;
        if (!isPassing(error)) return say(notice(messageOf(error), "bad"));
        say(notice(`${messageOf(error)} Trying again.`, "warn"));
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      }
    }
  };
  // A tap is silent both when the channel is idle and when the service hangs, so this asks.
  const state = live(signal, async () => {
    await get(channelPath(channel));
    return h("div.muted", {}, report instanceof Node ? report.cloneNode(true) : report);
  });
  const list = paged(
    signal,
    wholeList(name, async () => (isSaved || save(), { items: seen }), 20),
    (all) => {
      const rows = all.map(({ key, line }) => ({ key, event: line ? parse(line) : undefined }));
      return table(rows, COLUMNS, "Nothing has been seen yet.");
    },
    { pause: 500 },
  );
  const clear = () => {
    seen = [];
    save();
    list.restart();
  };
  addEventListener("pagehide", save, { signal });
  // The end of the login also ends the visit, and then nothing is to be kept.
  addEventListener("loggedout", () => (isSaved = true), { signal, capture: true });
  signal.addEventListener("abort", () => (watching.abort(), isSaved || save()));
  watch(wanted);
  const buttons = h(
    "div.actions",
    {},
    h("button.primary", {}, "Watch"),
    h("button", { type: "button", onclick: () => watch(null) }, "Stop"),
  );
  const controls = form(
    "stack.padded",
    (values) => void watch(values),
    h("div.fields", {}, selectionFields()),
    buttons,
    state.node,
  );
  return {
    controls: card("Watch", withDraft(`${name} form`, controls)),
    events: card(
      `Seen events, the newest ${KEPT_EVENTS}`,
      list.node,
      h("button.small", { onclick: clear }, "Clear"),
    ),
  };
}
