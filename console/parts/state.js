// A channel's current state, as a live table with a row for each key.

import { h } from "../dom.js";
import { count } from "../format.js";
import { channelPath } from "../routes.js";
import { card, moment, notice, selectionFields } from "./basics.js";
import { brief, eventDetails } from "./events.js";
import { narrowed, wholeList } from "./lists.js";
import { once } from "./live.js";
import { exportButton, notKept, readPast, replayButton, settingsOf } from "./past.js";
import { table } from "./table.js";

/** The table is read whole each time, since the service gives it in the order of change. */
const MAX_KEYS = 2000;
const MAX_OTHER_FIELDS = 5;
const collator = new Intl.Collator("en", { numeric: true });

/** @typedef {{key: string, event: PastEvent}} Row */

/**
 * The value of a component such as `$site` or `$type_name`. One that only a constraint can follow has none here.
 * @type {(event: PastEvent, component: string) => unknown}
 */
function valueOf({ type, name, header, data }, component) {
  const slash = type.indexOf("/");
  const fixed = {
    domain_name: type.slice(0, Math.max(slash, 0)),
    type_name: type.slice(slash + 1),
    event_name: name,
  };
  const all = { ...Object(data), ...header, ...fixed };
  const steps = component.replace(/^\$\.?/, "").split(".");
  return steps.reduce((/** @type {any} */ value, step) => value?.[step], all);
}

/** @param {PastEvent} event */
const fieldsOf = ({ data }) =>
  data && typeof data === "object" && !Array.isArray(data) && !JSON.isRawJSON?.(data) ? Object.keys(data) : [];

/**
 * Numbers have the largest first, and text goes by the alphabet.
 * @type {(order: string) => (one: Row, other: Row) => number}
 */
const comparing = (order) => (one, other) => {
  if (order === "time") return other.event.position - one.event.position;
  const [own, theirs] = [one, other].map(({ event }) =>
    order.startsWith("$") ? brief(Object(event.data)[order.slice(1)]) : "",
  );
  return Number(theirs) - Number(own) || collator.compare(own, theirs) || collator.compare(one.key, other.key);
};

/** @type {(visit: Visit, channel: string, components: string[]) => Child} */
function stateCard(visit, channel, components) {
  const { signal, query } = visit;
  const route = `${channelPath(channel)}/state`;
  /** @param {PastEvent} event */
  const rowOf = (event) => {
    const values = components.map((component) => valueOf(event, component));
    return { key: JSON.stringify(values.includes(undefined) ? event.position : values), event };
  };
  const list = wholeList(route, async ({ sort, ...wanted }) => {
    const { events, next } = await readPast(route, wanted, undefined, MAX_KEYS);
    // A key that changed during the reading comes twice, the newer event last.
    const rows = [...new Map(events.map(rowOf).map((row) => [row.key, row])).values()];
    const note = `These are only ${count(rows.length)} keys, those that changed longest ago. Narrow the table with a filter.`;
    return { items: rows.sort(comparing(String(sort))), note: next !== null && note };
  });
  /** @type {(rows: Row[], sorting: Sorting) => Child} */
  const draw = (rows, sorting) => {
    const fields = [...new Set(rows.flatMap(({ event }) => fieldsOf(event)))];
    const others = fields.filter((name) => !components.includes(`$${name}`)).slice(0, MAX_OTHER_FIELDS);
    /** @type {(component: string) => Column<Row>} */
    const keyColumn = (component) => [
      component.replace(/^\$\.?/, ""),
      ({ event }) => h("strong", {}, brief(valueOf(event, component))),
      "name",
      "key",
    ];
    /** @type {(name: string) => Column<Row>} */
    const fieldColumn = (name) => [name, ({ event }) => brief(Object(event.data)[name]), "name", `$${name}`];
    /** @type {Column<Row>[]} */
    const columns = [
      ...components.map(keyColumn),
      ...others.map(fieldColumn),
      ["Changed", ({ event }) => moment(event.time), "", "time"],
      ["Event", ({ event, key }) => eventDetails(event, key), "fills"],
    ];
    return table(rows, columns, "No key matches.", sorting);
  };
  const controls = [
    selectionFields(query.get("type"), query.get("filter")),
    h("input", { type: "hidden", name: "sort", value: query.get("sort") }),
  ];
  const { nodes, query: chosen } = narrowed(signal, list, controls, draw, { tab: "state" });
  return card("Current state", nodes, [
    exportButton(signal, route, () => ({ ...chosen(), sort: null }), `${channel}-state.jsonl`),
    replayButton(visit, channel, { since: "state" }, "the newest event of each key"),
  ]);
}

/** @type {(visit: Visit, channel: string) => Child} */
export const stateView = (visit, channel) =>
  once(visit.signal, async () => {
    if (!visit.rights.subscribe) return notice("Reading events needs the right to subscribe.", "quiet");
    const { StateKey } = await settingsOf(channel);
    const components = StateKey.split(",").map((component) => component.trim());
    return StateKey ? stateCard(visit, channel, components) : notKept(channel, "state", "StateKey");
  });
