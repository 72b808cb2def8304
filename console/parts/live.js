// Parts of a page that keep themselves current, and say so when they are not.

import { isPassing, messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { time } from "../format.js";
import { empty, notice } from "./basics.js";

/** After a slow answer the pause grows, so that an open console takes a bounded share of the service's time. */
const PAUSE_PER_WAIT = 4;
const LONGEST_PAUSE_MILLISECONDS = 5000;
/** Figures are marked as old once their successors have been awaited this long. */
const STALE_MILLISECONDS = 3000;

/**
 * Draws now, and again after each pause while the tab is visible. While the service is away, the last figures stay.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 * @param {{pause?: number, isFinal?: boolean, isAside?: boolean}} options One that `isFinal` stops at its first
 *   success. One that `isAside` says nothing while it has nothing to show.
 * @returns {Region}
 */
export function live(signal, draw, { pause = 2000, isFinal = false, isAside = false } = {}) {
  const node = h("div.live", { "aria-busy": "true" }, !isAside && empty("Loading…"));
  let [timer, latest, drawnAt, isDone] = [0, 0, 0, false];
  const isBeingRead = () => !isFinal && node.querySelector("details[open]");
  /** @param {string} why */
  const markStale = (why) => {
    if (isAside && !node.hasChildNodes()) return;
    const text = drawnAt ? `Not current: as of ${time(new Date(drawnAt).toISOString())}. ${why}` : why;
    const mark = node.querySelector(":scope > .stale") ?? h("div.notice.warn.stale", { "data-key": "stale" });
    patch(mark, [...notice(text, "warn").childNodes]);
    if (!mark.parentNode) node.prepend(mark);
  };
  /** @param {unknown} error */
  const showFailure = (error) => {
    node.classList.toggle("failing", isPassing(error));
    if (isPassing(error)) return markStale(messageOf(error));
    [drawnAt, isDone] = [0, Object(error).status === 403];
    patch(node, !isAside && notice(messageOf(error), isDone ? "quiet" : "bad"));
  };
  // An event that somebody has opened to read must not move on.
  const tick = () => {
    if (signal.aborted || document.hidden) return;
    if (!isBeingRead()) return void update(false);
    markStale("It goes on when you close the event.");
    timer = setTimeout(tick, pause);
  };
  /** @param {boolean} isAskedFor */
  const update = async (isAskedFor) => {
    clearTimeout(timer);
    if (signal.aborted) return;
    const [turn, began] = [++latest, Date.now()];
    if (!node.classList.contains("failing"))
      timer = setTimeout(() => markStale("The service is slow to answer."), STALE_MILLISECONDS);
    const show = await draw().then(
      (content) => () => {
        if (isBeingRead() && !isAskedFor) return;
        // What is final may hold regions of its own, which must not be merged into other nodes.
        if (isFinal && !drawnAt) node.replaceChildren();
        patch(node, content);
        node.classList.remove("failing");
        [drawnAt, isDone] = [Date.now(), isFinal];
      },
      (error) => () => showFailure(error),
    );
    if (turn !== latest || signal.aborted) return;
    clearTimeout(timer);
    show();
    node.removeAttribute("aria-busy");
    const earned = Math.min((Date.now() - began) * PAUSE_PER_WAIT, LONGEST_PAUSE_MILLISECONDS);
    if (!isDone) timer = setTimeout(tick, Math.max(pause, earned));
  };
  const resume = () => {
    if (document.hidden || isDone || node.hasAttribute("aria-busy")) return;
    if (Date.now() - drawnAt > pause + STALE_MILLISECONDS) markStale("The page was in the background.");
    clearTimeout(timer);
    tick();
  };
  document.addEventListener("visibilitychange", resume, { signal });
  update(true);
  return { node, refresh: () => update(true) };
}

/**
 * What is drawn only once, as soon as the service answers.
 * @type {(signal: AbortSignal, draw: () => Promise<Child>) => HTMLElement}
 */
export const once = (signal, draw) => live(signal, draw, { isFinal: true }).node;
