// Parts of a page that keep themselves current.

import { get, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { count, time } from "../format.js";
import { remember } from "../routes.js";
import { empty, form, missingNodes, notice, valuesOf } from "./basics.js";

/** After a slow answer the pause grows, so that an open console takes a bounded share of the service's time. */
const PAUSE_PER_WAIT = 4;
const LONGEST_PAUSE_MILLISECONDS = 10_000;
/** Figures are marked as old once their successors have been awaited this long. */
const STALE_MILLISECONDS = 3000;
const TYPING_MILLISECONDS = 200;

/**
 * Draws now, and again after each pause while the tab is visible.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 * @returns {Region}
 */
export function live(signal, draw, pauseMilliseconds = 2000) {
  const node = h("div.live", { "aria-busy": "true" }, empty("Loading…"));
  let [timer, latest, drawnAt] = [0, 0, ""];
  /** @param {string} why */
  const markStale = (why) => {
    if (!drawnAt || node.querySelector(":scope > .stale")) return;
    node.append(h("div.notice.warn.stale", { "data-key": "stale" }, `Not current: as of ${time(drawnAt)}. ${why}`));
  };
  const refresh = async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    const [turn, began] = [++latest, performance.now()];
    let [again, failed] = [true, false];
    timer = setTimeout(() => markStale("The service is slow to answer."), STALE_MILLISECONDS);
    const content = await draw().catch((error) => {
      [again, failed] = [error.status !== 403, true];
      return notice(messageOf(error), again ? "bad" : "quiet");
    });
    if (turn !== latest || signal.aborted) return;
    clearTimeout(timer);
    patch(node, content);
    node.removeAttribute("aria-busy");
    drawnAt = failed ? "" : new Date().toISOString();
    const earned = failed ? 0 : (performance.now() - began) * PAUSE_PER_WAIT;
    const pause = Math.max(pauseMilliseconds, Math.min(earned, LONGEST_PAUSE_MILLISECONDS));
    // An event that somebody has opened to read must not move on.
    const tick = () => {
      if (node.querySelector("details[open]") && !signal.aborted) {
        markStale("It goes on when you close the event.");
        timer = setTimeout(tick, pause);
      } else if (!document.hidden) refresh();
    };
    if (again) timer = setTimeout(tick, pause);
  };
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return { node, refresh };
}

/**
 * A live list, a page at a time. In a list that is `keyed`, a page starts at an id and not after a count.
 * @template T
 * @param {AbortSignal} signal
 * @param {string} route
 * @param {() => Query} query
 * @param {(items: T[]) => Child} draw
 * @returns {Region & {restart: () => void}}
 */
export function paged(signal, route, query, draw, { limit = 50, keyed = false } = {}) {
  /** Where each page so far began, how many came before it, and how many there were in all at that time. */
  const trail = [{ start: 0, before: 0, total: 0 }];
  /** @type {() => Promise<Page<T> & {place: typeof trail[0]}>} */
  const fetchPage = async () => {
    const place = trail[trail.length - 1];
    const page = await get(route, { ...query(), start: place.start, limit });
    if (page.items.length || place === trail[0]) return { ...page, place };
    // All that was on this page has gone.
    if (trail[trail.length - 1] === place) trail.pop();
    return fetchPage();
  };
  const region = live(signal, async () => {
    const { items, total, next, place, unanswered } = await fetchPage();
    const before = next === null ? total - items.length : place.before;
    const isPlaceKnown = !keyed || next === null || place === trail[0] || place.total === total;
    const shown = isPlaceKnown ? `${count(before + 1)}–${count(before + items.length)}` : count(items.length);
    const back = () => (trail.length > 1 && trail.pop(), region.refresh());
    const forward = () => {
      if (next !== null && trail[trail.length - 1] === place)
        trail.push({ start: next, before: before + items.length, total: isPlaceKnown ? total : NaN });
      region.refresh();
    };
    const pager = h(
      "div.pager",
      {},
      h("span", {}, items.length > 0 && `${shown} of ${count(total)}`),
      h("button.small", { disabled: trail.length === 1, onclick: back }, "Previous"),
      h("button.small", { disabled: next === null, onclick: forward }, "Next"),
    );
    return [missingNodes({ unanswered }), draw(items), (next !== null || trail.length > 1) && pager];
  });
  return { ...region, restart: () => (trail.splice(1), region.refresh()) };
}

/**
 * A live list under the controls that narrow it.
 * @template T
 * @param {AbortSignal} signal
 * @param {string} route
 * @param {Child} controls
 * @param {(items: T[]) => Child} draw
 */
export function searchable(signal, route, controls, draw) {
  const toolbar = form("toolbar", () => void list.restart(), controls);
  const list = paged(signal, route, () => valuesOf(toolbar), draw);
  let timer = 0;
  toolbar.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(
      () => signal.aborted || (remember(valuesOf(toolbar)), list.restart()),
      TYPING_MILLISECONDS,
    );
  };
  return h("section.card", {}, toolbar, list.node);
}
