// Live lists: their pages, and the controls that narrow and sort them.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { remember } from "../routes.js";
import { field, form, missingNodes, notice, select, valuesOf } from "./basics.js";
import { live } from "./live.js";

const TYPING_MILLISECONDS = 200;
const PAGE_ROWS = 50;

/**
 * A list that the API gives in pages.
 * @type {(route: string, options?: {limit?: number, keyed?: boolean}) => List<any>}
 */
export const listAt = (route, { limit = PAGE_ROWS, keyed = false } = {}) => ({
  name: route,
  keyed,
  read: (query, start) => get(route, { ...query, start, limit }),
});

/**
 * A list that is read whole, and cut into pages here.
 * @type {<T>(name: string, readAll: (query: Query) => Promise<Omit<Part<T>, "next">>, limit?: number) => List<T>}
 */
export const wholeList = (name, readAll, limit = PAGE_ROWS) => ({
  name,
  async read(query, start = 0) {
    const [{ items, ...rest }, end] = [await readAll(query), Number(start) + limit];
    const next = end < items.length ? end : null;
    return { ...rest, items: items.slice(Number(start), end), total: items.length, next };
  },
});

/**
 * Where a page begins, how many rows came before it, and how many there were in all at that time.
 * @typedef {{start?: Start, before: number, total?: number}} Place
 */

/** @type {(list: List<unknown>, place: Place, part: Part<unknown>) => number | null} */
function rowsBefore({ keyed }, place, { items, total, next }) {
  if (next === null && total !== undefined) return Math.max(0, total - items.length);
  return !keyed || place.start === undefined || place.total === total ? place.before : null;
}

/**
 * A live list, a page at a time. The page is noted in the browser's history, for Back and reload.
 * @template T
 * @param {AbortSignal} signal
 * @param {List<T>} list
 * @param {(items: T[]) => Child} draw
 * @param {{query?: () => Query, pause?: number, isFinal?: boolean}} options
 * @returns {Region & {restart: () => void}}
 */
export function paged(signal, list, draw, { query = () => ({}), ...pace } = {}) {
  /** @type {Place[]} The pages up to the one that is shown. */
  const trail = history.state?.[list.name] ?? [{ before: 0 }];
  const last = () => trail[trail.length - 1];
  const note = () => signal.aborted || history.replaceState({ ...history.state, [list.name]: trail }, "");
  const turn = () => (note(), region.refresh());
  /** @type {() => Promise<[Place, Part<T>]>} */
  const read = async () => {
    const place = last();
    const part = await list.read(query(), place.start);
    if (part.items.length || part.next !== null || place === trail[0]) return [place, part];
    // All that was on this page has gone.
    if (last() === place) (trail.pop(), note());
    return read();
  };
  const drawPage = async () => {
    const [place, part] = await read();
    const { items, total, next } = part;
    const before = rowsBefore(list, place, part);
    const shown = before === null ? count(items.length) : `${count(before + 1)}–${count(before + items.length)}`;
    const back = () => (trail.length > 1 && trail.pop(), turn());
    const forward = () => {
      if (next !== null && last() === place)
        trail.push({ start: next, before: (before ?? 0) + items.length, total: before === null ? -1 : total });
      turn();
    };
    const pager = h(
      "div.pager",
      {},
      h("span", {}, items.length > 0 && [shown, total !== undefined && ` of ${count(total)}`]),
      h("button.small", { disabled: trail.length === 1, onclick: back }, "Previous"),
      h("button.small", { disabled: next === null, onclick: forward }, "Next"),
    );
    return [
      missingNodes(part),
      part.note && notice(part.note, "warn"),
      (items.length > 0 || next === null) && draw(items),
      (next !== null || trail.length > 1) && pager,
    ];
  };
  const region = live(signal, drawPage, pace);
  return { ...region, restart: () => (trail.splice(1), turn()) };
}

/** @type {(query: URLSearchParams, orders: [string, string][]) => HTMLElement} */
export const sortField = (query, orders) => field("First", select("sort", orders, query.get("sort")));

/**
 * A live list under the controls that narrow it, whose values are noted in the address.
 * @template T
 * @param {AbortSignal} signal
 * @param {List<T>} list
 * @param {Child} controls
 * @param {(items: T[], sorting: Sorting) => Child} draw
 * @param {Query} fixed what else the address holds
 */
export function narrowed(signal, list, controls, draw, fixed = {}) {
  const toolbar = form("toolbar", () => void region.restart(), controls);
  const query = () => valuesOf(toolbar);
  let timer = 0;
  const changed = () => {
    if (signal.aborted) return;
    remember({ ...fixed, ...query() });
    clearTimeout(timer);
    timer = setTimeout(region.restart, TYPING_MILLISECONDS);
  };
  /** @param {string} order */
  const choose = (order) => {
    Object.assign(toolbar.querySelector("[name=sort]") ?? {}, { value: order });
    changed();
  };
  const region = paged(signal, list, (items) => draw(items, { chosen: query().sort, choose }), { query });
  toolbar.oninput = changed;
  return { nodes: [toolbar, region.node], query, refresh: region.refresh };
}

/** @type {<T>(signal: AbortSignal, list: List<T>, controls: Child, draw: (items: T[], sorting: Sorting) => Child) => HTMLElement} */
export const searchable = (signal, list, controls, draw) =>
  h("section.card", {}, narrowed(signal, list, controls, draw).nodes);
