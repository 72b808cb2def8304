// Parts of a page that keep themselves current.

import { get, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { count } from "../format.js";
import { remember } from "../routes.js";
import { empty, form, notice, valuesOf } from "./basics.js";

/** After a slow answer the pause grows, so that an open console takes a bounded share of the service's time. */
const PAUSE_PER_WAIT = 4;
const TYPING_MILLISECONDS = 200;

/**
 * Draws now, and again after each pause while the tab is visible.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 * @returns {Region}
 */
export function live(signal, draw, pauseMilliseconds = 2000) {
  const node = h("div.live", { "aria-busy": "true" }, empty("Loading…"));
  let [timer, latest] = [0, 0];
  const refresh = async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    const [turn, began] = [++latest, performance.now()];
    let again = true;
    const content = await draw().catch((error) => {
      again = error.status !== 403;
      return notice(messageOf(error), again ? "bad" : "quiet");
    });
    if (turn !== latest || signal.aborted) return;
    patch(node, content);
    node.removeAttribute("aria-busy");
    const pause = Math.max(pauseMilliseconds, (performance.now() - began) * PAUSE_PER_WAIT);
    // An event that somebody has opened to read must not move on.
    const tick = () => {
      if (node.querySelector("details[open]") && !signal.aborted) timer = setTimeout(tick, pause);
      else if (!document.hidden) refresh();
    };
    if (again) timer = setTimeout(tick, pause);
  };
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return { node, refresh };
}

/**
 * A live list, a page at a time.
 * @template T
 * @param {AbortSignal} signal
 * @param {string} route
 * @param {() => Query} query
 * @param {(items: T[]) => Child} draw
 * @returns {Region & {restart: () => void}}
 */
export function paged(signal, route, query, draw, limit = 50) {
  /** Where each page so far began, and how many came before it. */
  const trail = [{ start: 0, before: 0 }];
  const region = live(signal, async () => {
    const { start, before } = trail[trail.length - 1];
    /** @type {Page<T>} */
    const { items, total, next } = await get(route, { ...query(), start, limit });
    const back = () => (trail.length > 1 && trail.pop(), region.refresh());
    const forward = () => {
      if (next !== null && trail[trail.length - 1].start === start)
        trail.push({ start: next, before: before + items.length });
      region.refresh();
    };
    const pager = h(
      "div.pager",
      {},
      h(
        "span",
        {},
        items.length > 0 && `${count(before + 1)}–${count(before + items.length)} of ${count(total)}`,
      ),
      h("button.small", { disabled: trail.length === 1, onclick: back }, "Previous"),
      h("button.small", { disabled: next === null, onclick: forward }, "Next"),
    );
    return [draw(items), (next !== null || trail.length > 1) && pager];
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
  const toolbar = form("toolbar", () => list.restart(), controls);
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
