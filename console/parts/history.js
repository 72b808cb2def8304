// A channel's history: a plot of a period, and its events.

import { get, serviceTime } from "../api.js";
import { h, patch } from "../dom.js";
import { counted, duration, fullTime, readTime, time } from "../format.js";
import { channelPath, href } from "../routes.js";
import { card, form, moment, notice, selectionFields, textField } from "./basics.js";
import { complain } from "./dialogs.js";
import { eventDetails } from "./events.js";
import { histogram, stepOf } from "./histogram.js";
import { paged } from "./lists.js";
import { once } from "./live.js";
import { INCOMPLETE, exportButton, notKept, readPast, replayButton, settingsOf } from "./past.js";
import { table } from "./table.js";

/** @typedef {import("./histogram.js").Period} Period */

const MINUTE = 60_000;
/** @type {[string, number][]} */
const RECENT = [
  ["15 minutes", 15 * MINUTE],
  ["Hour", 60 * MINUTE],
  ["Day", 24 * 60 * MINUTE],
  ["All", Infinity],
];
/** Plotting reads every event, so a longer history opens with its last hour. */
const MAX_EVENTS_AT_FIRST = 1_000_000;

/** @type {Column<PastEvent>[]} */
const COLUMNS = [
  ["Time", (one) => moment(one.time)],
  ["Position", (one) => String(one.position), "number"],
  ["Source", (one) => one.source, "name"],
  ["Event", (one) => eventDetails(one, one.position), "fills"],
];

/** @param {number} milliseconds */
const iso = (milliseconds) => new Date(milliseconds).toISOString();

/**
 * Counts a period into its plot, which grows as the answers come.
 * @type {(signal: AbortSignal, route: string, selection: Query, period: Period, choose: (period: Period) => void) => Child}
 */
function plot(signal, route, selection, period, choose) {
  const [{ node, draw }, step, summary] = [histogram(period, choose), stepOf(period), h("span")];
  /** @type {Map<number, number>} */
  const counts = new Map();
  let [start, total] = [/** @type {string | null} */ (null), 0];
  const countNext = async () => {
    /** @type {Histogram} */
    const { steps, next } = await get(`${route}/counts`, { ...selection, step: `${step}ms`, start });
    for (const { since, events } of steps) {
      counts.set(Date.parse(since), (counts.get(Date.parse(since)) ?? 0) + events);
      total += events;
    }
    start = next;
    draw(counts);
    const state = next === null ? `as of ${time(iso(Date.now()))}` : "so far, and still counting";
    summary.textContent = `${counted(total, "event")} ${state}. A bar is ${duration(step / 1000)}. Drag to choose a period.`;
  };
  /** @type {() => Promise<Child>} */
  const countRest = async () => {
    await countNext();
    // Each answer has a region of its own, which tries again if the service is away.
    if (start !== null) rest.replaceChildren(once(signal, countRest));
    else rest.remove();
    return null;
  };
  const rest = h("div");
  rest.append(once(signal, countRest));
  return [node, rest, h("div.pager", {}, summary)];
}

/** @type {(visit: Visit, key: string, channel: Channel) => Child} */
function browser(visit, key, channel) {
  const { signal, query } = visit;
  const [route, now] = [`${channelPath(key)}/history`, serviceTime()];
  const oldest = Math.min(now, Date.parse(channel.history_since ?? iso(now - MINUTE)));
  const usual = channel.history_events > MAX_EVENTS_AT_FIRST ? Math.max(oldest, now - 60 * MINUTE) : oldest;
  const until = Date.parse(query.get("until") ?? "") || now;
  const period = { since: Math.min(until, Date.parse(query.get("since") ?? "") || usual), until };
  const wanted = { type: query.get("type"), filter: query.get("filter") };
  // From the oldest event on nothing can be missing. The service's clock is finer than a millisecond.
  const range = {
    since: period.since === oldest ? "oldest" : iso(period.since),
    until: iso(until).replace("Z", "9999Z"),
  };
  const selection = { ...range, ...wanted };
  /** @type {(since?: number, until?: number, chosen?: Query) => void} */
  const show = (since, until, chosen = wanted) => {
    const times = {
      since: since === undefined ? null : iso(since),
      until: until === undefined ? null : iso(until),
    };
    const before = location.href;
    location.hash = href(channelPath(key), { tab: "history", ...times, ...chosen });
    if (location.href === before) dispatchEvent(new Event("hashchange"));
  };
  const problem = h("div.padded", { hidden: true });
  /** @param {Record<string, string>} values */
  const submit = ({ since, until, type, filter }) => {
    try {
      const [from, to] = [since, until].map((text) => (text.trim() ? readTime(text) : undefined));
      if ((from ?? 0) > (to ?? serviceTime())) throw new Error("The period ends before it begins.");
      patch(problem, null);
      show(from, to, { type, filter });
    } catch (error) {
      problem.hidden = false;
      complain(problem, error);
    }
  };
  const controls = form(
    "toolbar",
    submit,
    textField("Since", "since", fullTime(period.since)),
    textField("Until", "until", query.has("until") ? fullTime(until) : "", "Now"),
    selectionFields(wanted.type, wanted.filter),
    h("button.primary", {}, "Show"),
  );
  const shortcuts = RECENT.map(([label, length]) =>
    h("button.small", { onclick: () => show(length === Infinity ? oldest : serviceTime() - length) }, label),
  );
  /** @type {List<PastEvent>} */
  const list = {
    name: route,
    async read(_, start) {
      const { events, next, incomplete } = await readPast(route, selection, start, 50);
      const isSearching = !events.length && next !== null;
      return {
        items: events,
        next,
        note: isSearching ? "No match so far. Next looks further." : incomplete && INCOMPLETE,
      };
    },
  };
  const events = paged(signal, list, (all) => table(all, COLUMNS, "No event of this period matches."), {
    isFinal: true,
  });
  return [
    card(
      "History",
      [controls, problem, plot(signal, route, selection, period, ({ since, until }) => show(since, until))],
      shortcuts,
    ),
    card("Events, oldest first", events.node, [
      exportButton(signal, route, () => selection, `${channel.name ?? channel.id}-history.jsonl`),
      replayButton(visit, key, range, `the events from ${fullTime(period.since)} to ${fullTime(until)}`),
    ]),
  ];
}

/** @type {(visit: Visit, key: string) => Child} */
export const historyView = (visit, key) =>
  once(visit.signal, async () => {
    if (!visit.rights.subscribe) return notice("Reading events needs the right to subscribe.", "quiet");
    const [channel, settings] = await Promise.all([get(channelPath(key)), settingsOf(key)]);
    const isKept = [settings.HistoryDuration, settings.HistorySize].some((text) => parseInt(text) > 0);
    return isKept ? browser(visit, key, channel) : notKept(key, "history", "HistoryDuration or HistorySize");
  });
